"""The CUDA side of sdpa_bench.attention. PyTorch cannot use the emulator, so tensors get stand-ins."""

import ctypes
import importlib
import os
import shutil
import sys

import pytest
import torch
from conftest import BUILD
from plugin_helpers import not_sanitized
from torch.nn.functional import scaled_dot_product_attention as sdpa

EMULATED = BUILD / "tests/run/program/cuda/libemulated_binding.so"
pytestmark = [not_sanitized, pytest.mark.skipif(not EMULATED.exists(), reason="it needs nvcc")]


def driver(function, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), function)(*arguments) == 0, function


class OnGpu:
    """The storage of a tensor, copied to the emulated GPU."""

    is_cuda = True

    def __init__(self, tensor, is_written=True):
        self.tensor, self.base = tensor, ctypes.c_uint64()
        self.dtype, self.shape, self.stride = tensor.dtype, tensor.shape, tensor.stride
        storage = tensor.untyped_storage()
        self.host = ctypes.c_void_p(storage.data_ptr()), ctypes.c_size_t(storage.nbytes())
        driver("cuMemAlloc_v2", ctypes.byref(self.base), self.host[1])
        if is_written:
            driver("cuMemcpyHtoDAsync_v2", self.base, *self.host, None)

    def data_ptr(self):
        return self.base.value + self.tensor.storage_offset() * self.tensor.element_size()

    def get_device(self):
        return 0

    def fetched(self):
        driver("cuMemcpyDtoHAsync_v2", self.host[0], self.base, self.host[1], None)
        return self.tensor.double()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    os.environ["SDPA_EMULATED_GPU"] = "sm_90"
    folder = tmp_path_factory.mktemp("packages")
    shutil.copytree(BUILD / "lib/sdpa-bench/python/sdpa_capture", folder / "emulated_capture")
    (folder / "libsdpa_worker.so").symlink_to(EMULATED)
    sys.path.insert(0, str(folder))
    module = importlib.import_module("emulated_capture.routing.library")
    context, stream = ctypes.c_void_p(), ctypes.c_void_p()
    driver("cuInit", 0)
    driver("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    driver("cuCtxSetCurrent", context)
    driver("cuStreamCreate", ctypes.byref(stream), 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: stream.value, raising=False)
        yield module


def inputs(dtype=torch.float16):
    torch.manual_seed(0)
    return torch.randn(1, 20, 4, 64).to(dtype).transpose(1, 2).split([2, 1, 1], 1)


def run(library, backend, *described, **more):
    number = library.checked(library.find_backend(backend.encode()))
    library.checked(library.run(library.describe(number, *described, **more)))


@pytest.mark.parametrize("backend", ["flash", "efficient", "math", "flash:hopper"])
def test_a_forward_and_a_later_backward_pass_on_slices_of_one_buffer(library, backend):
    tensors = inputs()
    leaves = [tensor.double().requires_grad_() for tensor in tensors]
    exact = sdpa(*leaves, is_causal=True, enable_gqa=True)
    grad_out = torch.randn(exact.shape).half()
    call = library.Arguments(*map(OnGpu, tensors), is_causal=True)
    out, *gradients = (OnGpu(library.empty_output(one, one), False) for one in (tensors[0], *tensors))
    statistics = OnGpu(torch.empty(1, 2, 20, 2), False)
    run(library, backend, call, out, statistics=statistics)
    roles = library.GRAD_OUT, library.DQ, library.DK, library.DV
    run(
        library,
        backend,
        call,
        out,
        dict(zip(roles, (OnGpu(grad_out), *gradients), strict=True)),
        statistics=statistics,
    )
    expected = [exact.detach(), *torch.autograd.grad(exact, leaves, grad_out.double())]
    torch.testing.assert_close([one.fetched() for one in (out, *gradients)], expected, atol=5e-3, rtol=5e-3)


def test_a_quantised_cache_and_a_refusal(library):
    q, k, v = inputs()
    cache = library.quantised(library.Arguments(q, k, v), library.cache_form("int8"))
    rounded = library.with_values_of(cache, library.Arguments(q.double(), k, v))
    call, out = library.Arguments(*map(OnGpu, (q, k, v))), OnGpu(library.empty_output(q, v), False)
    run(library, "flash", call, out, cache=cache._replace(stored=OnGpu(cache.stored)))
    expected = sdpa(rounded.q, rounded.k.double(), rounded.v.double(), enable_gqa=True)
    torch.testing.assert_close(out.fetched(), expected, atol=3e-3, rtol=3e-3)
    with pytest.raises(library.Refusal, match="float32; accepted on CUDA"):
        run(
            library, "flash", library.Arguments(*map(OnGpu, inputs(torch.float32))), OnGpu(out.tensor.float())
        )
