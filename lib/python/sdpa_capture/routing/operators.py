"""Our kernels as PyTorch operators, for autograd and for whatever traces a program."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ..arguments import Arguments
from ..dispatcher import count_modes
from . import library
from .library import checked, describe, empty_output, with_dense_rows

OPTIONS = "Tensor? mask, float dropout, bool is_causal, float? scale, Tensor? seed, str backend"
PLUGIN_PREFIX = "plugin:"

operators = torch.library.Library("sdpa_bench", "FRAGMENT")
operators.define(f"forward(Tensor q, Tensor k, Tensor v, {OPTIONS}, bool trains) -> (Tensor, Tensor)")
operators.define(
    f"backward(Tensor grad_out, Tensor out, Tensor statistics, Tensor q, Tensor k, Tensor v, {OPTIONS})"
    " -> (Tensor, Tensor, Tensor)"
)


@functools.cache
def number_of(backend: str) -> int:
    if backend.startswith(PLUGIN_PREFIX):
        return checked(library.find_plugin(backend.removeprefix(PLUGIN_PREFIX).encode()))
    return checked(library.find_backend(backend.encode()))


def as_taken(tensor: Any, backend: str) -> Any:
    """A C plugin is promised dense tensors."""
    if tensor is None:
        return None
    return tensor.contiguous() if backend.startswith(PLUGIN_PREFIX) else with_dense_rows(tensor)


def call_for(backend: str, q: Any, k: Any, v: Any, mask: Any, *options: Any) -> Arguments:
    mask = as_taken(mask, backend) if backend.startswith(PLUGIN_PREFIX) else mask
    return Arguments(as_taken(q, backend), as_taken(k, backend), as_taken(v, backend), mask, *options)


def empty_results(q: Any, k: Any, v: Any, *options: Any) -> tuple[Any, Any]:
    backend, trains = options[-2:]
    precision = torch.float64 if q.dtype == torch.float64 else torch.float32
    statistics = q.new_empty((*q.shape[:3], 2 if trains else 0), dtype=precision)
    return empty_output(as_taken(q, backend), v), statistics


def run_forward(*arguments: Any) -> tuple[Any, Any]:
    *inputs, seed, backend, trains = arguments
    call = call_for(backend, *inputs)
    out, statistics = empty_results(*call[:3], backend, trains)
    seed = 0 if seed is None else int(seed)
    checked(library.run(describe(number_of(backend), call, out, None, seed, statistics if trains else None)))
    return out, statistics


def empty_gradients(_grad_out: Any, _out: Any, _statistics: Any, *arguments: Any) -> tuple[Any, ...]:
    return tuple(empty_output(as_taken(one, arguments[-1]), one) for one in arguments[:3])


def run_backward(grad_out: Any, out: Any, statistics: Any, *arguments: Any) -> tuple[Any, ...]:
    *inputs, seed, backend = arguments
    call = call_for(backend, *inputs)
    gradients = empty_gradients(grad_out, out, statistics, *call[:3], backend)
    if grad_out.stride() != out.stride():
        grad_out = torch.empty_like(out).copy_(grad_out)
    extras = dict(zip((library.GRAD_OUT, library.DQ, library.DK, library.DV), (grad_out, *gradients)))
    if backend.startswith(PLUGIN_PREFIX):  # It computes the forward pass again.
        out = torch.empty_like(out)
    seed = 0 if seed is None else int(seed)
    checked(library.run(describe(number_of(backend), call, out, extras, seed, statistics)))
    return gradients


def keep_for_backward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, Any]) -> None:
    q, k, v, mask, dropout, is_causal, scale, seed, backend, _trains = inputs
    ctx.save_for_backward(*output, q, k, v, mask, seed)
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.options, ctx.backend = (dropout, is_causal, scale), backend


def differentiate(ctx: Any, grad_out: Any, _grad_statistics: Any) -> tuple[Any, ...]:
    *tensors, seed = ctx.saved_tensors
    if grad_out is None:
        return (None,) * 10
    return (*torch.ops.sdpa_bench.backward(grad_out, *tensors, *ctx.options, seed, ctx.backend), *[None] * 7)


def refuse_second_derivative(*_arguments: Any) -> None:
    raise RuntimeError("sdpa_bench's attention has no second derivative; PyTorch's math kernel has one")


operators.impl("forward", run_forward, "CompositeExplicitAutograd")
operators.impl("backward", run_backward, "CompositeExplicitAutograd")
torch.library.register_fake("sdpa_bench::forward", empty_results, lib=operators)
torch.library.register_fake("sdpa_bench::backward", empty_gradients, lib=operators)
torch.library.register_autograd(
    "sdpa_bench::forward", differentiate, setup_context=keep_for_backward, lib=operators
)
torch.library.register_autograd("sdpa_bench::backward", refuse_second_derivative, lib=operators)


def stand_in_words(tensor: Any) -> tuple[int, ...]:
    """For a traced tensor, which has no memory, and whose lengths must stay symbols."""
    offset, *sizes = (
        one.node.hint or 16 if isinstance(one, torch.SymInt) else int(one)
        for one in (tensor.storage_offset(), *tensor.shape, *tensor.stride())
    )
    return (256 + offset * tensor.element_size(), library.DTYPES[tensor.dtype], *sizes)


class EagerForward(torch.autograd.Function):  # type: ignore[misc]
    """The operator, at a fraction of its cost."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Any, Any]:
        output = run_forward(*inputs)
        keep_for_backward(ctx, inputs, output)
        return output

    backward = staticmethod(differentiate)


def attend_with_autograd(backend: str, call: Arguments, seed: Any) -> Any:
    trains = call.keeps_gradients()
    if not count_modes() and not torch._C._is_tracing():
        return EagerForward.apply(*call[:7], seed, backend, trains)[0]
    # Once the operator is in a graph, it is too late to refuse.
    call = call_for(backend, *call)
    with torch.no_grad():
        out, statistics = empty_results(*call[:3], backend, True)
    question = describe(
        number_of(backend), call, out, None, 0, statistics if trains else None, None, stand_in_words
    )
    checked(library.ask(question))
    return torch.ops.sdpa_bench.forward(*call[:7], seed, backend, trains)[0]
