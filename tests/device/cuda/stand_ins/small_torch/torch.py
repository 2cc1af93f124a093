"""What the harness asks of PyTorch on a GPU, on the stand-in driver: a caching allocator, graphs and a
generator. As in PyTorch, a graph has its own memory, and the generator works only in PyTorch's captures."""

import contextlib
import ctypes
import math
import types
import warnings
from ctypes import byref, c_size_t, c_uint64, c_void_p

from sdpa_worker import abi

__version__ = "0.stand-in"
version = types.SimpleNamespace(cuda="0")
driver = ctypes.CDLL("libcuda.so.1")
state = types.SimpleNamespace(stream=None, graph=None, allocated=0, peak=0, cache=[], spoilt=False)
set_num_threads = manual_seed = set_grad_enabled = lambda _: None
nn = types.SimpleNamespace(Module=type("Module", (), {}))
_C = types.SimpleNamespace(_cuda_clearCublasWorkspaces=lambda: None)


def call(function, *arguments):
    if status := getattr(driver, function)(*arguments):
        raise RuntimeError(f"{function} returned {status}")


class Tensor:
    dtype = "torch.float32"

    def __init__(self, shape, address=None):
        self.shape, self.address, self.nbytes, self.pool = tuple(shape), address, 4 * math.prod(shape), None
        if address is not None:
            return
        self.pool = state.graph.pool if state.graph else state.cache
        if cached := next((block for block in self.pool if block[1] == self.nbytes), None):
            self.pool.remove(cached)
        else:
            cached = c_uint64(), self.nbytes
            call("cuMemAlloc_v2", byref(cached[0]), c_size_t(self.nbytes))
        self.address = cached[0]
        state.allocated += self.nbytes
        state.peak = max(state.peak, state.allocated)

    def __del__(self):
        if self.pool is not None:
            self.pool.append((self.address, self.nbytes))
            state.allocated -= self.nbytes

    def detach(self):
        return self

    def copy_(self, source):
        """With a kernel, since only those take time on the made-up clock."""
        call("cuMemcpyDtoDAsync_v2", self.address, source.address, c_size_t(self.nbytes), state.stream)
        call("cuLaunchKernel", state.kernel, 1, 1, 1, 1, 1, 1, 0, state.stream, None, None)
        return self


def from_dlpack(capsule):
    pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    tensor = abi.Tensor.from_address(pointer(capsule, b"dltensor"))
    return Tensor(tensor.shape[: tensor.ndim], c_uint64(tensor.data))


def draw_random_numbers():
    if state.spoilt:
        raise RuntimeError("the generator still takes a capture to be under way")
    if state.graph is None:
        call("cuStreamBeginCapture_v2", state.stream, 1)  # It fails inside another capture.
        call("cuStreamEndCapture", state.stream, byref(c_void_p()))


class cuda:
    is_available = staticmethod(lambda: True)
    set_device = staticmethod(lambda device: None)
    ExternalStream = staticmethod(lambda stream_ptr, device=None: c_void_p(stream_ptr))
    current_stream = staticmethod(lambda: state.stream)
    memory_allocated = staticmethod(lambda: state.allocated)
    max_memory_allocated = staticmethod(lambda: state.peak)
    reset_peak_memory_stats = staticmethod(lambda: setattr(state, "peak", state.allocated))
    synchronize = staticmethod(lambda: call("cuStreamSynchronize", state.stream))

    @staticmethod
    def set_stream(stream):
        state.stream, state.kernel, module = stream, c_void_p(), c_void_p()
        ptx = b".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry nothing() { ret; }\n"
        call("cuModuleLoadData", byref(module), ptx)
        call("cuModuleGetFunction", byref(state.kernel), module, b"nothing")

    @staticmethod
    def empty_cache():
        cuda.synchronize()
        while state.cache:
            call("cuMemFree_v2", state.cache.pop()[0])

    class CUDAGraph:
        def __init__(self):
            self.pool, self.executable = [], c_void_p()

        def __del__(self):
            state.cache += self.pool

        def replay(self):
            call("cuGraphLaunch", self.executable, state.stream)

    @staticmethod
    @contextlib.contextmanager
    def graph(cuda_graph, stream=None, capture_error_mode="global"):
        assert stream is state.stream
        cuda.empty_cache()
        call("cuStreamBeginCapture_v2", stream, 1)
        state.graph, state.spoilt, handle, nodes = cuda_graph, False, c_void_p(), c_size_t()
        try:
            yield
        finally:
            state.graph, state.spoilt = None, True
            call("cuStreamEndCapture", stream, byref(handle))
            state.spoilt = False
        call("cuGraphGetNodes", handle, None, byref(nodes))
        if nodes.value == 0:
            warnings.warn("The CUDA Graph is empty.", stacklevel=1)
        call("cuGraphInstantiateWithFlags", byref(cuda_graph.executable), handle, c_uint64())
