"""A user's function as a target. It is called as it would be as a plugin."""

from __future__ import annotations

import inspect
import operator
from typing import Any

import torch

from sdpa_worker.case import Case
from sdpa_worker.errors import Fault, first_line
from sdpa_worker.function import attribute_of
from sdpa_worker.keywords import Keywords, like_pytorch
from sdpa_worker.loading import load

from ..arguments import Arguments, Refusal
from .library import Cache, empty_output
from .targets import NEEDS_LSE, Target


class CaseOfCall(Case):
    """Every option that PyTorch's signature lacks is off."""

    def __init__(self, call: Arguments) -> None:
        batch, heads, seq_len, head_dim = call.q.shape
        _, kv_heads, kv_len, value_dim = call.v.shape
        vars(self).update(
            batch=batch,
            heads=heads,
            kv_heads=kv_heads,
            seq_len=seq_len,
            kv_len=kv_len,
            head_dim=head_dim,
            value_dim=value_dim,
            causal="top_left" if call.is_causal else None,
            scale=None if call.has_default_scale() else call.scale,
            dropout=call.dropout,
            top_k_block=1,
            views={} if call.mask is None else {"mask": call.mask},
        )

    def __getattr__(self, _name: str) -> None:
        return None


def keywords_of(function: Any, name: str) -> Keywords:
    """A function of *args can only be passing them on, and PyTorch's are the ones that it expects."""
    try:
        kinds = [
            one.kind for one in inspect.signature(getattr(function, "forward", function)).parameters.values()
        ]
    except ValueError:
        kinds = []
    try:
        return Keywords(like_pytorch if inspect.Parameter.VAR_POSITIONAL in kinds else function, name)
    except Fault as fault:
        raise ValueError(str(fault)) from None


class FunctionTarget(Target):
    def __init__(self, function: Any, name: str = "") -> None:
        self.name = name or getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        self.steps = [
            (step, keywords_of(step, self.name))
            for step in (attribute_of(function, "prepare"), function)
            if step
        ]
        self.layout = attribute_of(function, "layout")
        self.arrays = attribute_of(function, "arrays") or "torch"
        if self.arrays not in ("torch", "numpy"):
            raise ValueError(
                f'{self.name}.arrays is "{self.arrays}"; accepted inside a program: torch, numpy'
            )

    def arranged(self, tensor: Any) -> Any:
        tensor = tensor.transpose(1, 2) if self.layout == "bshd" else tensor
        return self.converted(tensor.contiguous() if self.layout else tensor)

    def converted(self, tensor: Any) -> Any:
        return tensor.detach().numpy() if self.arrays == "numpy" else tensor

    def attend(self, call: Arguments, cache: Cache | None = None, lse: Any = None) -> Any:
        if lse is not None:
            raise Refusal(NEEDS_LSE)
        if self.arrays == "numpy" and (call.q.is_cuda or call.q.dtype == torch.bfloat16):
            raise Refusal("NumPy has neither CUDA nor bfloat16")
        case = CaseOfCall(call)
        if reasons := self.steps[-1][1].refusals(case, can_make_masks=False):
            raise Refusal("; ".join(reasons).replace("the case", "the call"))
        tensors = {name: self.converted(mask) for name, mask in case.views.items()}
        result = [self.arranged(tensor) for tensor in call[:3]]
        try:
            for step, keywords in self.steps:
                result = step(*result, **keywords.values(case, tensors))
        except NotImplementedError as error:
            raise Refusal(first_line(error)) from error
        return self.restored(torch.from_numpy(result) if self.arrays == "numpy" else result, call)

    def restored(self, result: Any, call: Arguments) -> Any:
        if not isinstance(result, torch.Tensor):
            raise TypeError(f"{self.name} returned {type(result).__name__}; expected a tensor")
        result = result.transpose(1, 2) if self.layout == "bshd" and result.dim() == 4 else result
        out = empty_output(call.q, call.v)
        if result.shape != out.shape:
            raise ValueError(
                f"{self.name} returned the shape {tuple(result.shape)}; expected {tuple(out.shape)}"
            )
        if call.keeps_gradients() and not result.requires_grad:
            raise Refusal("the call needs gradients, and the result has none")
        return result if (result.stride(), result.dtype) == (out.stride(), out.dtype) else out.copy_(result)


def load_function(source: str, function: str, name: str) -> FunctionTarget:
    return FunctionTarget(operator.attrgetter(function)(load(source, False, False, None)), name)
