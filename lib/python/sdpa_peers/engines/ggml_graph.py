"""ggml through ctypes. Only its public functions are used, so that no struct's layout is relied on."""

from __future__ import annotations

import ctypes
import os
import weakref
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy

from ..cpu_engines import GGML_FOLDER
from .operands import Array, Call

# enum ggml_type, whose numbers are fixed by the GGUF format.
TYPES = {"float32": 0, "float16": 1, "q4_0": 2, "q8_0": 8, "bfloat16": 30, "mxfp4": 39}
Tensor = int


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


SIGNATURES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "init": (c_void_p, InitParams),
    "free": (None, c_void_p),
    "type_size": (c_size_t, c_int),
    "blck_size": (c_int64, c_int),
    "get_data": (c_void_p, c_void_p),
    "new_tensor_1d": (c_void_p, c_void_p, c_int, c_int64),
    "view_4d": (c_void_p, c_void_p, c_void_p, *[c_int64] * 4, *[c_size_t] * 4),
    "flash_attn_ext": (c_void_p, *[c_void_p] * 5, *[c_float] * 3),
    "flash_attn_ext_add_sinks": (None, c_void_p, c_void_p),
    "reshape_4d": (c_void_p, c_void_p, c_void_p, *[c_int64] * 4),
    "cast": (c_void_p, c_void_p, c_void_p, c_int),
    "mul_mat": (c_void_p, *[c_void_p] * 3),
    "soft_max_ext_inplace": (c_void_p, *[c_void_p] * 3, c_float, c_float),
    "new_graph": (c_void_p, c_void_p),
    "build_forward_expand": (None, c_void_p, c_void_p),
    "backend_cpu_init": (c_void_p,),
    "backend_cpu_set_n_threads": (None, c_void_p, c_int),
    "backend_cpu_buffer_from_ptr": (c_void_p, c_void_p, c_size_t),
    "backend_tensor_alloc": (c_int, *[c_void_p] * 3),
    "backend_alloc_ctx_tensors": (c_void_p, c_void_p, c_void_p),
    "backend_graph_compute": (c_int, c_void_p, c_void_p),
    "backend_buffer_free": (None, c_void_p),
    "backend_free": (None, c_void_p),
}


class Functions:
    """ggml_NAME as NAME."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL(os.path.join(GGML_FOLDER, "libggml-cpu.so"))

    def __getattr__(self, name: str) -> Any:
        function = getattr(self.library, f"ggml_{name}")
        function.restype, *function.argtypes = SIGNATURES[name]
        return function


ggml = Functions()


def release(context: int, backend: int, buffers: list[int]) -> None:
    for buffer in buffers:
        ggml.backend_buffer_free(buffer)
    ggml.backend_free(backend)
    ggml.free(context)


class Graph:
    def __init__(self, threads: int) -> None:
        self.context: int = ggml.init(InitParams(1 << 20, None, True))
        self.backend: int = ggml.backend_cpu_init()
        self.buffers: list[int] = []
        self.arrays: list[Array] = []
        ggml.backend_cpu_set_n_threads(self.backend, threads)
        weakref.finalize(self, release, self.context, self.backend, self.buffers)

    def tensor(self, array: Array | None, dtype: str | None = None) -> Tensor | None:
        """A view of four dimensions. `dtype` names the blocks that an array of bytes holds."""
        if array is None:
            return None
        self.arrays.append(array)
        kind = TYPES[dtype or array.dtype.name]
        block_bytes, block = ggml.type_size(kind), ggml.blck_size(kind)
        # NumPy gives an extent of one any stride, and ggml tells by those if a tensor is contiguous.
        strides = [array.shape[3] * array.itemsize]
        for axis in (2, 1, 0):
            strides[-1] = array.strides[axis] if array.shape[axis] > 1 else strides[-1]
            strides.append(strides[-1] * array.shape[axis])
        size = array.itemsize + sum((extent - 1) * step for extent, step in zip(array.shape, array.strides))
        whole = ggml.new_tensor_1d(self.context, kind, size // block_bytes * block)
        self.buffers.append(ggml.backend_cpu_buffer_from_ptr(array.ctypes.data, size))
        ggml.backend_tensor_alloc(self.buffers[-1], whole, array.ctypes.data)
        width = array.shape[3] * array.itemsize // block_bytes * block
        return int(ggml.view_4d(self.context, whole, width, *array.shape[2::-1], *strides[:3], 0))

    def call(self, result: Tensor, shape: tuple[int, ...]) -> Call:
        graph = ggml.new_graph(self.context)
        ggml.build_forward_expand(graph, result)
        if not (buffer := ggml.backend_alloc_ctx_tensors(self.context, self.backend)):
            raise MemoryError("ggml could not allocate its results")
        self.buffers.append(buffer)
        compute, backend = ggml.backend_graph_compute, self.backend

        def run() -> None:
            if status := compute(backend, graph):
                raise RuntimeError(f"ggml_backend_graph_compute gave status {status}")

        run()
        out = numpy.ctypeslib.as_array(ctypes.cast(ggml.get_data(result), ctypes.POINTER(c_float)), shape)
        return Call(run, out, self)
