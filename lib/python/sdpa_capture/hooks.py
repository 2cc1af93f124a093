"""Wraps the PyTorch functions through which attention goes. Each returns what it always did."""

from __future__ import annotations

import atexit
import contextlib
import functools
import sys
import threading
from typing import Any, Callable

import torch
import torch.nn.functional as functional

from .call import Call
from .journal import Journal
from .written_out import Watcher

UNSEEN_LIBRARIES = ("flash_attn", "flash_attn_interface", "flashinfer", "xformers", "sageattention")


class Hooks:
    """An observer gets the function's result, and then its arguments."""

    def __init__(self, folder: str) -> None:
        self.journal = Journal(folder)
        self.watcher = Watcher()
        self.thread = threading.local()

    def wrap(
        self, owner: Any, name: str, observe: Callable[..., Any], run: Callable[..., Any] | None = None
    ) -> None:
        function = getattr(owner, name)

        @functools.wraps(function)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            result = (run or function)(*arguments, **keywords)
            is_real = type(result) is torch.Tensor and not result.is_meta
            if is_real and not getattr(self.thread, "is_observing", False):
                self.observe(functools.partial(observe, result, *arguments, **keywords), name, result)
            return result

        setattr(owner, name, wrapper)

    def observe(self, observer: Callable[[], Call | None], name: str, result: Any) -> None:
        # Looking at values waits for the GPU, which would spoil a graph that is being captured.
        if result.is_cuda and torch.cuda.is_current_stream_capturing():
            return self.journal.note("calls inside CUDA graphs are not recorded")
        self.thread.is_observing = True
        try:
            has_autocast = result.device.type in ("cpu", "cuda")
            plain = (
                torch.autocast(result.device.type, enabled=False)
                if has_autocast
                else contextlib.nullcontext()
            )
            with plain:
                if call := observer():
                    self.journal.add(call)
        except Exception as error:  # The program must go on as it would have.
            cause = str(error).partition("\n")[0][:200] or type(error).__name__
            self.journal.note(f"a call of {name} could not be recorded: {cause}")
        finally:
            self.thread.is_observing = False

    def run_attention(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """A mask of torch.nn.attention.bias acts only if the function that we have replaced calls it."""
        mask = arguments[3] if len(arguments) > 3 else keywords.get("attn_mask")
        if not hasattr(mask, "_dispatch"):
            return function(*arguments, **keywords)
        was_observing, self.thread.is_observing = getattr(self.thread, "is_observing", False), True
        try:
            return type(mask)._dispatch(*arguments, **keywords)  # type: ignore[union-attr]
        finally:
            self.thread.is_observing = was_observing

    @staticmethod
    def attention(
        out: Any,
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Any = None,
        dropout_p: float = 0,
        is_causal: bool = False,
        scale: float | None = None,
        **_others: Any,
    ) -> Call:
        if hasattr(attn_mask, "_materialize"):  # One of torch.nn.attention.bias, which has no values.
            attn_mask = attn_mask._materialize(out.device)
        return Call(query, key, value, out, attn_mask, is_causal, scale, dropout_p)

    def product(self, result: Any, *arguments: Any, **keywords: Any) -> Call | None:
        tensors = [
            one
            for name, one in [*enumerate(arguments), *keywords.items()]
            if torch.is_tensor(one) and name != "out"
        ]
        return self.watcher.saw_product(tensors[-2], tensors[-1], result)

    def softmax(self, _result: Any, input: Any, dim: int, *_more: Any, **_others: Any) -> None:
        self.watcher.saw_softmax(input, dim)

    def tanh(self, _result: Any, input: Any, **_others: Any) -> None:
        self.watcher.saw_tanh(input)

    def dropout(
        self, result: Any, input: Any, p: float = 0.5, training: bool = True, *_more: Any, **_others: Any
    ) -> None:
        self.watcher.saw_dropout(result, p if training else 0)

    def note_unseen_libraries(self) -> None:
        for name in UNSEEN_LIBRARIES:
            if name in sys.modules:
                self.journal.note(f"the program imported {name}, whose calls are not recorded")


def install(folder: str) -> None:
    hooks = Hooks(folder)
    run = functools.partial(hooks.run_attention, functional.scaled_dot_product_attention)
    hooks.wrap(functional, "scaled_dot_product_attention", hooks.attention, run)
    hooks.wrap(functional, "dropout", hooks.dropout)
    hooks.wrap(torch.Tensor, "__matmul__", hooks.product)
    for owner in (torch, torch.Tensor):
        for name in ("matmul", "bmm", "baddbmm"):
            hooks.wrap(owner, name, hooks.product)
        hooks.wrap(owner, "softmax", hooks.softmax)
        hooks.wrap(owner, "tanh", hooks.tanh)
    # torch.nn.MultiheadAttention's fast path is one call of C++, inside which nothing can be seen.
    if hasattr(torch.backends, "mha"):
        torch.backends.mha.set_fastpath_enabled(False)
    atexit.register(hooks.note_unseen_libraries)
