"""attention and apply. Only this module of the package needs PyTorch."""

from __future__ import annotations

import collections
import contextlib
import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Callable, Union

import torch
from torch.compiler import is_compiling

from sdpa_capture import dispatcher
from sdpa_capture.arguments import Arguments, Refusal, on_pytorch
from sdpa_capture.dispatcher import PLAIN_TYPES, count_modes, is_transformed
from sdpa_capture.routing.operators import operators
from sdpa_capture.routing.router import Router, attend_on
from sdpa_capture.routing.shortcut import kernels_for_shortcut, take_shortcut
from sdpa_capture.routing.targets import LibraryKernel, Target, targets_of

from ._program import InputError

Kernel = Union[str, Callable[..., Any]]
TRACED_TYPES = ("FakeTensor", "FunctionalTensor")
is_autocasting, is_tracing = torch._C._is_any_autocast_enabled, torch._C._is_tracing


@functools.cache
def targets_for(names: str) -> list[Target]:
    try:
        return targets_of(names or "auto")
    except ValueError as error:
        raise InputError(str(error)) from None


@functools.cache
def kernels_for(names: str) -> list[LibraryKernel]:
    return kernels_for_shortcut(targets_for(names))


def is_usable(tensor: Any) -> bool:
    if type(tensor) in PLAIN_TYPES:
        return not tensor.is_nested and tensor.layout is torch.strided
    return type(tensor).__name__ in TRACED_TYPES and count_modes() > 0


def after_autocast(call: Arguments) -> Arguments:
    device = call.q.device.type
    if not torch.amp.is_autocast_available(device) or not torch.is_autocast_enabled(device):
        return call
    dtype = torch.get_autocast_dtype(device)
    tensors = (
        one.to(dtype) if one is not None and one.is_floating_point() and one.dtype != torch.float64 else one
        for one in call[:4]
    )
    return Arguments(*tensors, *call[4:])  # type: ignore[call-arg]


def attend_directly(targets: list[Target], call: Arguments) -> Any:
    try:
        return attend_on(targets, call)
    except Refusal as refusal:
        return left_to_pytorch(call, str(refusal))


def left_to_pytorch(call: Arguments, reason: str) -> Any:
    out = on_pytorch(call)
    warnings.warn(f"sdpa_bench.attention left a call to PyTorch: {reason}", stacklevel=5)
    return out


def attend(call: Arguments, names: str) -> Any:
    targets = targets_for(names)
    q, k, v, mask = call[:4]
    if not (is_usable(q) and is_usable(k) and is_usable(v) and (mask is None or is_usable(mask))):
        return left_to_pytorch(call, "a tensor is nested, sparse or of a subclass")
    if is_transformed():
        return left_to_pytorch(call, "it is under vmap, torch.func or forward-mode autograd")
    if is_autocasting():
        call = after_autocast(call)
    if not dispatcher.listeners or dispatcher.thread.is_inside or count_modes():
        return attend_directly(targets, call)
    run = functools.partial(attend_directly, targets, call)
    return dispatcher.inside(dispatcher.listeners[-1].attend, call, run, bool(names))


# Dynamo does not look inside an operator. Its tracer then calls this one with tensors that have no values.
operators.define(
    "attention(Tensor q, Tensor k, Tensor v, Tensor? mask, float dropout, bool is_causal, float? scale,"
    " bool enable_gqa, str backends) -> Tensor"
)
operators.impl("attention", lambda *all: attend(Arguments(*all[:8]), all[8]), "CompositeImplicitAutograd")


def attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    backend: str | Sequence[str] | None = None,
) -> torch.Tensor:
    """torch.nn.functional.scaled_dot_product_attention, on our kernels.

    `backend` is a name, or a list in order of priority. Without it, that of the enclosing `apply` is used,
    or else the first of flash, efficient and math that takes the call. A call that all refuse goes to
    PyTorch, with a warning that says why.
    """
    if backend is None or isinstance(backend, str):
        names = backend or ""
    elif isinstance(backend, (list, tuple)) and backend and all(isinstance(one, str) for one in backend):
        names = ",".join(backend)
    else:
        raise InputError(f"backend is {backend!r}; expected a name or a list of names")
    if is_compiling():
        return torch.ops.sdpa_bench.attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa, names
        )
    if not (dispatcher.listeners or is_autocasting() or is_tracing()):
        kernels = kernels_for(names)
        taken = take_shortcut(kernels, query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)
        if taken:
            return taken[0]
    return attend(Arguments(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa), names)


class Routing:
    """The calls of one block."""

    def __init__(self) -> None:
        self._events: dict[str, int] = collections.defaultdict(int)

    def _count(self, event: str) -> None:
        self._events[event] += 1

    def _counts(self, prefix: str) -> collections.Counter[str]:
        events = self._events.items()
        return collections.Counter(
            {name[len(prefix) :]: calls for name, calls in events if name.startswith(prefix)}
        )

    @property
    def routed(self) -> collections.Counter[str]:
        """How many each backend took."""
        return self._counts("routed: ")

    @property
    def left(self) -> collections.Counter[str]:
        """How many were left to PyTorch, for each reason."""
        return self._counts("left: ")

    @property
    def calls_routed(self) -> int:
        return sum(self.routed.values())

    @property
    def calls_left(self) -> int:
        return sum(self.left.values())


@contextlib.contextmanager
def apply(backend: Kernel | Sequence[Kernel] = "auto", *, kv_dtype: str | None = None) -> Iterator[Routing]:
    """Routes all attention of PyTorch's, on every thread, until the block ends.

    `backend` is a name, a function as for `run`, or a list of them in order of priority. A call that all
    refuse goes to PyTorch, and a warning at the end gives the reasons. `kv_dtype` rounds K and V as a cache
    of that type would; the program still keeps its own.
    """
    routing = Routing()
    try:
        router = Router(targets_of(backend), None if kv_dtype is None else str(kv_dtype), routing._count)
    except ValueError as error:
        raise InputError(str(error)) from None
    dispatcher.add_listener(router)
    try:
        yield routing
    finally:
        dispatcher.remove_listener(router)
    if routing.left:
        reasons = "".join(f"\n  {calls}: {reason}" for reason, calls in routing.left.most_common(10))
        total = routing.calls_left + routing.calls_routed
        warnings.warn(
            f"sdpa_bench.apply left {routing.calls_left} of {total} calls to PyTorch:{reasons}", stacklevel=3
        )
