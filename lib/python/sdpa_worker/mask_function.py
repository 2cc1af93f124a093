"""Writes out the masks of the function of --mask-mod, for run/mask_function.cpp."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import socket
import sys
from typing import Any, Callable

from .errors import Fault, require, traceback_text
from .loading import MaskFunction, load_mask_function

CHANNEL = 3
# All different, so that a result's shape tells which arguments went into it.
PROBE = (2, 3, 4, 5)


class Evaluator:
    """On PyTorch's tensors, as FlexAttention gives them, or without PyTorch on NumPy's."""

    def __init__(self, function: MaskFunction) -> None:
        self.function = function
        self.on_torch = importlib.util.find_spec("torch") is not None
        self.library = require("torch", "torch") if self.on_torch else require("numpy", "numpy")
        self.place: dict[str, str] = {}

    def call(self, indices: list[Any], shape: tuple[int, ...]) -> Any:
        try:
            result = self.function(*indices)
        except Exception as error:
            raise Fault(f"it raised {traceback_text(error)}") from error
        if getattr(result, "dtype", None) != (self.library.bool if self.on_torch else bool):
            raise Fault(
                f"it returned {getattr(result, 'dtype', type(result).__name__)}; expected a tensor of bool"
            )
        if result.ndim not in (0, 4) or any(size not in (1, due) for size, due in zip(result.shape, shape)):
            raise Fault(
                f"it returned the shape {tuple(result.shape)} for arguments that broadcast to {shape}"
            )
        return result

    def zeros(self) -> list[Any]:
        """Every table that it looks into has an entry 0."""
        shapes = [[size if axis == own else 1 for axis in range(4)] for own, size in enumerate(PROBE)]
        return [self.library.zeros(shape, dtype=self.library.int64, **self.place) for shape in shapes]

    def varying_axes(self) -> bytes:
        try:
            result = self.call(self.zeros(), PROBE)
        except Fault:
            if not (self.on_torch and self.library.cuda.is_initialized()):
                raise
            self.place = {"device": "cuda"}  # Its tables are there.
            result = self.call(self.zeros(), PROBE)
        return bytes(size > 1 for size in result.shape or (1, 1, 1, 1))

    def rows(self, _batch: int, heads: int, queries: int, keys: int, first: int, count: int) -> bytes:
        row = self.library.arange(first, first + count, **self.place).reshape(1, 1, count, 1)
        key = self.library.arange(keys, **self.place).reshape(1, 1, 1, keys)
        shape = (1, 1, count, keys)
        result = self.call([row // (heads * queries), row // queries % heads, row % queries, key], shape)
        result = self.library.broadcast_to(result, shape)
        if not self.on_torch:
            return bytes(result.tobytes())
        result = result.cpu().contiguous()
        return ctypes.string_at(result.data_ptr(), count * keys)


def serve_masks(source: str, name: str) -> None:
    """Each answer is an error's text and a zero byte. If the text is empty, the mask's bytes follow."""
    sys.argv = [source]
    channel = socket.socket(fileno=CHANNEL)

    def answer(work: Callable[[], bytes]) -> bool:
        try:
            channel.sendall(b"\0" + work())
        except Exception as error:
            channel.sendall((str(error) or "it failed").replace("\0", "").encode(errors="replace") + b"\0")
            return False
        return True

    evaluator = functools.cache(lambda: Evaluator(load_mask_function(source, name)))
    if answer(lambda: evaluator().varying_axes()):
        for line in channel.makefile():
            answer(functools.partial(evaluator().rows, *map(int, line.split())))
