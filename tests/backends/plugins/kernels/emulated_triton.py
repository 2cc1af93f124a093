"""The Triton example without a GPU: Triton compiles it for sm_80, and the stand-in driver interprets the PTX.

Triton's own interpreter is no substitute, since it is silently wrong in bfloat16.
"""

import ctypes
import os
import sys
import types
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget

sys.path.insert(0, str(Path(__file__).parents[4] / "examples/plugins"))
import triton_attention as example  # noqa: E402

DRIVER = ctypes.CDLL(os.environ["EMULATED_DRIVER"])
MAX_DYNAMIC_SHARED_BYTES = 8
SCALARS = {"i32": ctypes.c_int32, "i64": ctypes.c_int64, "fp32": ctypes.c_float}


def call(name, *arguments):
    if code := getattr(DRIVER, name)(*arguments):
        text = ctypes.c_char_p()
        DRIVER.cuGetErrorString(code, ctypes.byref(text))
        raise RuntimeError(f"{name}: {text.value.decode()}")


def make(name, *arguments):
    handle = ctypes.c_void_p()
    call(name, ctypes.byref(handle), *arguments)
    return handle


def flatten(values):
    return [one for value in values for one in (flatten(value) if isinstance(value, tuple) else [value])]


def span_of(tensor):
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return ctypes.c_size_t((last + 1) * tensor.element_size())


class Launcher:
    """Takes the place of a @triton.jit function. Triton specialises the arguments as it does for a launch."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.functions = {}

    def load(self, compiled):
        if compiled.hash not in self.functions:
            module = make("cuModuleLoadData", compiled.asm["ptx"].encode())
            function = make("cuModuleGetFunction", module, compiled.name.encode())
            call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_BYTES, compiled.metadata.shared)
            self.functions[compiled.hash] = function
        return self.functions[compiled.hash]

    def __getitem__(self, grid):
        return lambda *arguments, **options: self.launch(grid, arguments, options)

    def launch(self, grid, arguments, options):
        compiled = self.kernel.warmup(*arguments, grid=grid, **options)
        values, copies = [], []
        for value, kind in zip(flatten(arguments), flatten(compiled.src.signature.values()), strict=False):
            if isinstance(value, torch.Tensor):
                copy = make("cuMemAlloc_v2", span_of(value))
                call("cuMemcpyHtoD_v2", copy, ctypes.c_void_p(value.data_ptr()), span_of(value))
                copies.append((value, copy))
                values.append(copy)
            elif kind != "constexpr":
                values.append(SCALARS[kind](value))
        values += [ctypes.c_void_p(), ctypes.c_void_p()]  # Triton's scratch buffers, which go unused.
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = (*grid, 1, 1, 32 * compiled.metadata.num_warps, 1, 1, compiled.metadata.shared)
        call("cuLaunchKernel", self.load(compiled), *shape, None, addresses, None)
        for tensor, copy in copies:
            call("cuMemcpyDtoH_v2", ctypes.c_void_p(tensor.data_ptr()), copy, span_of(tensor))
            call("cuMemFree_v2", copy)


call("cuInit", 0)
call("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))
triton.runtime.driver.set_active(
    types.SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 80, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
)
example.forward_kernel = Launcher(example.forward_kernel)
example.require_gpu = lambda device: None
attention = example.triton_attention
