"""Sends each call to the first target that takes it, and the rest to PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

import torch

from ..arguments import Arguments, Refusal, in_four_dimensions, on_pytorch, repeats_of_a_head
from ..dispatcher import Listener, Run
from ..fused_layer import FusedLayer
from ..written_out import Found
from . import library
from .library import DTYPES, Cache, CacheForm
from .shortcut import kernels_for_shortcut, take_shortcut
from .targets import LatePlugin, Target


def check_call(call: Arguments) -> None:
    """Refuses what no target takes. That includes what PyTorch rejects, which then raises its own error."""
    q, k, v, mask, dropout, is_causal = call[:6]
    dtype, device = q.dtype, q.device
    if not (dtype is k.dtype is v.dtype and dtype in DTYPES and dtype.is_floating_point):
        raise Refusal("q, k and v are not of one floating type")
    if not (device == k.device == v.device and (q.is_cpu or q.is_cuda)):
        raise Refusal("the tensors are not all on the CPU, or all on one GPU")
    if not (q.numel() and v.numel() and 0 <= dropout < 1):
        raise Refusal("a tensor is empty, or dropout leaves nothing")
    if mask is not None and (
        is_causal or mask.device != device or mask.dtype not in (torch.bool, torch.float32, dtype)
    ):
        raise Refusal("the mask comes with is_causal, or is of another type or device than q")


def attend_on(
    targets: Sequence[Target], call: Arguments, attend: Callable[[Target, Arguments], Any] | None = None
) -> Any:
    """Raises a Refusal with the reasons of all."""
    check_call(call)
    call, leading = in_four_dimensions(call)
    refusers: dict[str, list[str]] = {}
    for target in targets:
        try:
            out = attend(target, call) if attend else target.attend(call)
        except Refusal as refusal:
            refusers.setdefault(str(refusal), []).append(target.name)
        else:
            return out if leading is None else out.reshape(*leading, *out.shape[2:])
    raise Refusal("; ".join(f"{', '.join(names)}: {reason}" for reason, names in refusers.items()))


class Router(Listener):
    """`count` gets "routed: TARGET" or "left: REASON"."""

    def __init__(
        self, targets: Sequence[Target], cache_form: CacheForm | None, count: Callable[[str], None]
    ) -> None:
        self.targets, self.count = targets, count
        self.cache_form = cache_form
        self.changes_nothing = targets[0].name == "torch:auto" and cache_form is None
        self.cache_bytes = self.plain_cache_bytes = 0
        self.kernels = kernels_for_shortcut(targets)
        if self.kernels and cache_form is None:
            self.shortcut = self.attend_by_shortcut

    def attend_by_shortcut(self, q: Any, *arguments: Any, **keywords: Any) -> Any:
        start = self.clock.mark(q)
        if not (taken := take_shortcut(self.kernels, q, *arguments, **keywords)):
            return None
        self.clock.add_attention(start, self.clock.mark(q))
        self.count(taken[1].event)
        return taken[0]

    def missed(self, reason: str) -> None:
        self.count(f"left: {reason}")

    def saw_written_out(self, found: Found) -> None:
        self.missed("the model writes attention out as two products and a softmax, or calls flex_attention")

    def cache_for(self, call: Arguments) -> Cache | None:
        """It also adds the call to the cache's size, without the copies of its KV heads."""
        if self.cache_form is None:
            return None
        check_call(call)
        call = in_four_dimensions(call)[0]
        is_same = self.cache_form == (DTYPES[call.k.dtype], DTYPES[call.v.dtype], False)
        cache = None if is_same else library.quantised(call, self.cache_form)
        plain_bytes = (call.k.numel() + call.v.numel()) * call.k.element_size()
        copies = repeats_of_a_head(call.k.detach(), call.v.detach())
        self.plain_cache_bytes += plain_bytes // copies
        self.cache_bytes += (cache.stored.nbytes if cache else plain_bytes) // copies
        return cache

    def attend_on_targets(self, call: Arguments, cache: Cache | None, lse: Any = None) -> Any:
        return attend_on(
            self.targets, call, lambda target, shaped: self.attend_with(target, shaped, cache, lse)
        )

    def attend_with(self, target: Target, call: Arguments, cache: Cache | None, lse: Any = None) -> Any:
        if isinstance(target, LatePlugin) and "target" not in vars(target):
            self.clock.leave_out(lambda: target.target)
        if cache and not target.reads_caches:
            call, cache = library.with_values_of(cache, call), None
            self.count("rounded")
        out = self.clock.timed_with_backward(lambda: target.attend(call, cache, lse), call.q)
        self.count(target.event)
        if call.dropout and target.name != "torch:auto":
            self.count("own dropout")
        return out

    def attend(self, call: Arguments, run: Run, is_pinned: bool = False) -> Any:
        if self.changes_nothing:
            self.count("routed: torch:auto")
            return self.clock.timed_with_backward(run, call.q)
        cache = None
        try:
            if is_pinned:
                raise Refusal("the program names a backend of its own")
            cache = self.cache_for(call)
            return self.attend_on_targets(call, cache)
        except Refusal as refusal:
            reason = str(refusal)
        if cache:  # The output must not depend on which kernel reads the cache.
            shaped, leading = in_four_dimensions(call)
            out = on_pytorch(library.with_values_of(cache, shaped))
            out = out if leading is None else out.reshape(*leading, *out.shape[2:])
            self.count("rounded")
        else:
            out = self.clock.timed_with_backward(run, call.q)
        self.missed(reason)
        return out

    def attend_fused(self, call: Arguments, run: Run, allocate: Run) -> Any:
        if self.changes_nothing:
            self.count("routed: torch:auto")
            return self.clock.timed(run, call.q)
        try:
            if call.q.dtype == torch.float64:
                raise Refusal("compiled code needs the softmax's denominators in float64")
            if call.is_causal and call.q.is_cuda and call.q.shape[2] != call.k.shape[2]:
                raise Refusal("PyTorch's CUDA kernels differ in what is_causal means for unequal lengths")
            lse = call.q.new_empty((1, *call.q.shape[:3]), dtype=torch.float32)
            with torch.no_grad():
                out = self.attend_on_targets(call, self.cache_for(call), lse)
        except Refusal as refusal:
            self.missed(str(refusal))
            return self.clock.timed(run, call.q)
        results = allocate()
        results[0] = out if out.stride() == results[0].stride() else results[0].copy_(out)
        if results[1] is not None and results[1].numel():
            # Some kernels pad it, and PyTorch's backward pass wants a finite one for a row without keys.
            rows = results[1].zero_().view(*results[1].shape[:3])[..., : call.q.shape[2]]
            rows.copy_(lse[0].masked_fill_(lse[0] == -torch.inf, 0))
        return tuple(results)

    def attend_layer(self, layer: FusedLayer, run: Run) -> Any:
        if self.changes_nothing:
            self.count("routed: torch:auto")
            return run()
        try:
            if layer.need_weights:
                raise Refusal("nn.MultiheadAttention is asked for its weights; pass need_weights=False")
            if layer.query.is_nested:
                raise Refusal("the tensors are nested; give nn.TransformerEncoder enable_nested_tensor=False")
            call = layer.attention()
            return layer.results(self.attend_on_targets(call, self.cache_for(call)))
        except Refusal as refusal:
            self.missed(str(refusal))
        return run()
