"""Takes the real GPU libraries through their own argument checks, up to the launch, on a CPU.

Python loads this by itself. A case that gets so far, with results of the right shapes, is refused as
"accepted".
"""

import os
import sys
from unittest import mock

import torch
from sdpa_peers import flash_attention, flash_infer, library
from sdpa_worker import errors, plan, torch_arrays
from torch._subclasses.fake_tensor import FakeTensorMode


def collect(self, collect=plan.Plan.collect):
    collect(self)
    raise errors.Refusal("accepted")


def use_fake_tensors():
    FakeTensorMode().__enter__()

    def wrap(_arrays, view):
        return torch.empty_strided(view.shape, view.strides, dtype=getattr(torch, view.dtype))

    torch_arrays.TorchArrays.wrap = wrap


def flash_attention_3():
    sys.modules["flash_attn_3"] = sys.modules["flash_attn_3._C"] = mock.Mock()
    sys.modules["flash_attn_config"] = mock.MagicMock()
    torch.cuda.get_device_capability = lambda device: (9, 0)
    import flash_attn_interface  # noqa: F401

    # Only its compiled part can choose the number of splits.
    splitting = flash_attention.splitting
    flash_attention.splitting = lambda case: dict.fromkeys(splitting(case), 2)
    use_fake_tensors()


def flash_attention_4():
    arch = os.environ.setdefault("FLASH_ATTENTION_ARCH", "sm_90")
    os.environ.update(CUTE_DSL_ARCH=f"{arch}a", FLASH_ATTENTION_NUM_SMS="132")
    from flash_attn.cute import interface

    # As under its autotuner, it notes each kernel that it would compile.
    interface._compile_misses.set(set())
    # The backward pass would still be compiled, and cannot be for tensors on a CPU.
    interface.cute.compile = mock.MagicMock()
    use_fake_tensors()


def flashinfer():
    import flashinfer

    flash_infer.WORKSPACE_BYTES = 32 << 20
    empty = torch.empty
    torch.empty = lambda *shape, pin_memory=False, **options: empty(*shape, **options)
    torch.cuda.device = torch.cuda.Event = torch.cuda.current_stream = mock.MagicMock()
    torch.cuda.is_current_stream_capturing = lambda: False
    for module in (flashinfer.prefill, flashinfer.decode, flashinfer.utils):
        module.get_compute_capability = lambda device: (8, 0)
        module.device_support_pdl = lambda device: False
        module.get_batch_prefill_module = mock.MagicMock()
    compiled = mock.MagicMock()
    compiled.plan_with_staged_workspace_bytes.return_value = ([], 0)
    for name, module in list(sys.modules.items()):
        if name.startswith("flashinfer.mla._batch_mla"):
            module.get_compute_capability = module._get_compute_capability = lambda device: (9, 0)
            module.get_device_sm_count = lambda device: 132
            module.is_sm90a_supported = lambda device: True
            module._get_fa_shared_memory_limits = lambda device: (228 << 10, 227 << 10)
            module.get_batch_mla_module = lambda *arguments: compiled
    # Packing a custom mask is a kernel too.
    flashinfer.prefill.segment_packbits = lambda mask, offsets, bitorder: (mask.to(torch.uint8), offsets)


def cudnn():
    import cudnn

    class Graph(cudnn.pygraph):
        def __init__(self, **options):
            # From FP8 to bfloat16 it needs Blackwell.
            is_fp8 = options["io_data_type"] == cudnn.data_type.FP8_E4M3
            super().__init__(sm_version=100 if is_fp8 else 90, **options)

        def build(self, heuristics):
            self.validate()
            # The checks in C++ too, which hold the keywords to its signatures.
            self._ensure_lowered()

        _backend_handle_for_lowering = mock.Mock(return_value=None)
        get_workspace_size = mock.Mock(return_value=0)
        execute = mock.Mock()

    cudnn.pygraph, cudnn.create_handle, cudnn.set_stream = Graph, lambda: None, mock.Mock()


library.Library.require_cuda = lambda *arguments: None
plan.Plan.collect = collect
{
    "flash-attn:3": flash_attention_3,
    "flash-attn:4": flash_attention_4,
    "flashinfer:auto": flashinfer,
    "cudnn:graph": cudnn,
}[sys.argv[-1]]()
