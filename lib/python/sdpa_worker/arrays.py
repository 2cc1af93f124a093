"""What the harness needs from an array library, and the libraries without autograd."""

from __future__ import annotations

import abc
import ctypes
import warnings
from typing import Any, Callable

from . import abi
from .case import Case, View
from .errors import Fault, Refusal, require

Forward = Callable[..., Any]
Step = Callable[[], Any]
# q, k and v; or a layer's x and its weights.
Operands = tuple[Any, ...]


class Arrays(abc.ABC):
    array_type: Any
    array_name: str
    version: str
    # False for a library that can work only on a CUDA stream of its own.
    takes_our_stream = True
    # True where the memory that it holds on a GPU says nothing of what a call needs.
    hides_memory = False
    # True for a library that must know of a CUDA graph's capture, and so has a `capture` of its own.
    captures = False
    # Whether a function of these arrays has no state, and so draws the same dropout mask in every call.
    is_pure = False

    def __init__(self, context: abi.Context) -> None:
        self.on_cuda = context.device.device_type == abi.DEVICE_CUDA
        self.device_index: int = context.device.device_id
        self.stream: int = context.stream or 0

    @abc.abstractmethod
    def wrap(self, view: View) -> Any:
        """Without a copy: the harness writes new inputs at the same addresses."""

    def view_of(self, case: Case, name: str) -> View:
        return case.views[name]

    def write(self, view: View, result: Any) -> None:
        self.wrap(view)[...] = result

    def may_be_lazy(self, result: Any) -> bool:
        """Whether its class, or one between that and the library's, has methods of its own."""
        classes = type(result).__mro__
        own = classes[: classes.index(self.array_type)] if self.array_type in classes else ()
        library = self.array_type.__module__.partition(".")[0]
        return any(
            callable(member) or isinstance(member, (classmethod, staticmethod, property))
            for one in own
            if one.__module__.partition(".")[0] not in (library, f"{library}lib")
            for member in vars(one).values()
        )

    def in_place_of(self, old: Any, new: Any) -> Any:
        """`new`; on a GPU, at the addresses of `old` where it fits there, since a CUDA graph reads those."""
        if not self.on_cuda:
            return new
        if type(new) in (tuple, list) and isinstance(old, (tuple, list)) and len(old) == len(new):
            return type(new)(map(self.in_place_of, old, new))
        if not all(isinstance(one, self.array_type) for one in (old, new)):
            return new
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            return new
        old[...] = new
        return old

    def wait(self, results: Any) -> None:
        """Until they are finished."""
        if self.on_cuda:
            ctypes.CDLL("libcuda.so.1").cuCtxSynchronize()
        self.finish(results)

    def refusals(self, case: Case) -> list[str]:
        if case.has_backward:
            return [f"pass is {case.pass_}; a {self.array_name} has no autograd"]
        return []

    def begin_case(self, case: Case) -> None:
        return

    def refresh_inputs(self) -> None:
        """Brings any copies of the inputs up to date."""
        return

    def release_cache(self) -> None:
        """Gives back the GPU's memory that is not in use."""
        return

    def end_case(self) -> None:
        self.release_cache()

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """Records the work in a CUDA graph, and returns a call that replays it."""
        raise NotImplementedError

    def peak_bytes(self) -> int | None:
        """Of the case, since `release_cache`, where the library counts it."""
        return None

    def differentiate_too(self, biases: list[Any]) -> None:
        """Until the next case, the steps give the gradients of these after those of q, k and v."""
        raise NotImplementedError

    def forward_step(self, forward: Forward, qkv: Operands) -> Step:
        return lambda: forward(*qkv)

    def backward_step(self, forward: Forward, qkv: Operands, grad_out: Any) -> tuple[Any, Step]:
        """Runs the forward pass. Returns its result, and a repeatable step that gives the gradients."""
        raise NotImplementedError

    def training_step(self, forward: Forward, qkv: Operands, grad_out: Any) -> Step:
        """A step that gives the result and the three gradients."""
        raise NotImplementedError

    def finish(self, results: Any) -> Any:
        """Waits for work that is not on our stream."""
        return results

    def timed(self, step: Step) -> Step:
        if self.takes_our_stream or not self.on_cuda:
            return step
        warnings.warn(
            "it runs on a stream of its own, so its time includes launching and waiting", stacklevel=1
        )
        driver, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(self.stream)

        def fenced() -> Any:
            # Else its work could start before the timer's first event.
            driver.cuStreamSynchronize(stream)
            return self.finish(step())

        return fenced

    def write_dense(self, view: View, address: int) -> None:
        """For libraries whose arrays cannot be written to: from finished memory that is laid out alike."""
        if not self.on_cuda:
            ctypes.memmove(view.address, address, view.byte_size)
            return
        driver, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(self.stream)
        sizes = map(ctypes.c_uint64, (view.address, address, view.byte_size))
        if status := driver.cuMemcpyDtoDAsync_v2(*sizes, stream) or driver.cuStreamSynchronize(stream):
            raise Fault(f"copying its result failed with CUDA error {status}")


def foreign_dtypes(case: Case) -> list[str]:
    """Those of the case that NumPy itself lacks."""
    return sorted({view.dtype for view in case.views.values() if view.dtype.startswith(("bfloat", "float8"))})


class NumpyArrays(Arrays):
    array_name = "NumPy array"

    def __init__(self, context: abi.Context) -> None:
        super().__init__(context)
        if self.on_cuda:
            raise Refusal("the device is cuda; NumPy arrays need --device cpu")
        self.numpy = require("numpy", "numpy")
        self.array_type = self.numpy.ndarray
        self.version = f"NumPy {self.numpy.__version__}"

    def refusals(self, case: Case) -> list[str]:
        if foreign_dtypes(case):
            require("ml_dtypes", "ml_dtypes")  # Teaches NumPy the names.
        return super().refusals(case)

    def wrap(self, view: View) -> Any:
        storage = view.storage
        memory = (ctypes.c_char * storage.byte_size).from_address(storage.address)
        return self.numpy.ndarray(view.shape, view.dtype, memory, view.offset, view.byte_strides)


class CupyArrays(Arrays):
    array_name = "CuPy array"

    def __init__(self, context: abi.Context) -> None:
        super().__init__(context)
        if not self.on_cuda:
            raise Refusal("the device is cpu; CuPy arrays need --device cuda")
        self.cupy = require("cupy", "cupy-cuda13x")
        self.array_type = self.cupy.ndarray
        self.version = f"CuPy {self.cupy.__version__}"
        self.cupy.cuda.Device(self.device_index).use()
        self.our_stream = self.cupy.cuda.ExternalStream(self.stream, self.device_index)
        self.our_stream.use()

    def refusals(self, case: Case) -> list[str]:
        return super().refusals(case) + [f"CuPy has no {dtype} arrays" for dtype in foreign_dtypes(case)]

    def wrap(self, view: View) -> Any:
        cuda = self.cupy.cuda
        memory = cuda.UnownedMemory(view.storage.address, view.storage.byte_size, None, self.device_index)
        start = cuda.MemoryPointer(memory, view.offset)
        return self.cupy.ndarray(view.shape, view.dtype, start, view.byte_strides)

    def release_cache(self) -> None:
        self.cupy.get_default_memory_pool().free_all_blocks()
