"""A user's function, from --plugin FILE.py:FUNCTION or --plugin package.module:FUNCTION."""

from __future__ import annotations

import dataclasses
import functools
import time
import warnings
from typing import Any, Callable

from . import abi
from .abi import Feature
from .arrays import Arrays, CupyArrays, Forward, NumpyArrays, Operands
from .backend import ANY_CACHE, ANY_TENSORS, ANY_VIEW, SCORE_OPTIONS, SELECTED_KEYS, STRUCTURED_MASKS, Backend
from .case import Case
from .compilation import check_compilations, forget_compilations
from .errors import Fault
from .jax_arrays import JaxArrays
from .keywords import PYTORCH_NAMES, TENSOR_KEYWORDS, Keywords, named_keywords_of
from .loading import choices
from .torch_arrays import TorchArrays

ARRAYS: dict[str, Callable[[abi.Context], Arrays]] = {
    "torch": TorchArrays,
    "numpy": NumpyArrays,
    "jax": JaxArrays,
    "cupy": CupyArrays,
}
SET_BY_THE_CASE = {
    *TENSOR_KEYWORDS,
    *PYTORCH_NAMES,
    *PYTORCH_NAMES.values(),
    *("scale", "window_left", "window_right", "softcap", "kv_len", "enable_gqa", "mask_mod"),
}


def attribute_of(function: Any, name: str) -> Any:
    """A functools.partial has those of its function, and binds its keywords in `prepare` too."""
    if hasattr(function, name) or not isinstance(function, functools.partial):
        return getattr(function, name, None)
    value = attribute_of(function.func, name)
    if name != "prepare" or not callable(value):
        return value
    takes = Keywords(value, name).takes
    return functools.partial(value, **{key: one for key, one in function.keywords.items() if takes(key)})


def tolerance_of(code: Any, name: str) -> float | None:
    tolerance: float | None = attribute_of(code, "tolerance")
    if tolerance is not None and not (isinstance(tolerance, float) and 0 < tolerance < 1):
        raise Fault(f"{name}.tolerance is {tolerance!r}; expected a relative error above 0 and below 1")
    return tolerance


class UserFunction(Backend):
    features = (
        ANY_TENSORS
        | SCORE_OPTIONS
        | Feature.DROPOUT
        | Feature.RAGGED
        | Feature.PAGED
        | ANY_CACHE
        | STRUCTURED_MASKS
        | SELECTED_KEYS
        | Feature.FLOAT8_E4M3
        | Feature.SHARED_KV
        | Feature.RETURN_LSE
        | ANY_VIEW
        | Feature.BIAS_GRAD
    )

    def __init__(self, function: Any, name: str, parameters: dict[str, Any]) -> None:
        self.function = function
        self.name = name
        self.parameters = parameters
        self.prepare_again: Callable[[], None] | None = None
        self.keywords = Keywords(function, name)
        self.read_attributes()
        self.check_parameters()

    def open(self, context: abi.Context) -> str:
        self.arrays = ARRAYS[self.choice("arrays", list(ARRAYS)) or "torch"](context)
        self.cuts_v_from_k = isinstance(self.arrays, TorchArrays)
        return self.arrays.version

    def choice(self, attribute: str, accepted: list[str]) -> str | None:
        value = attribute_of(self.function, attribute)
        if value is not None and str(value) not in accepted:
            raise Fault(f'{self.name}.{attribute} is "{value}"; accepted: {", ".join(accepted)}')
        return None if value is None else str(value)

    def read_attributes(self) -> None:
        self.layout = self.choice("layout", ["bhsd", "bshd"])
        self.prepare = attribute_of(self.function, "prepare")
        if self.prepare is not None and not callable(self.prepare):
            raise Fault(f"{self.name}.prepare is {self.prepare!r}; expected a function of q, k and v")
        self.prepare_keywords = Keywords(self.prepare, f"{self.name}.prepare") if self.prepare else None

    def check_parameters(self) -> None:
        takers = [self.keywords, *([self.prepare_keywords] if self.prepare_keywords else [])]
        for key in self.parameters:
            if key in SET_BY_THE_CASE:
                raise Fault(f"--param {key}: the case sets that keyword; sweep the case's field instead")
            if not any(taker.takes(key) for taker in takers):
                own = sorted(set().union(*(taker.names for taker in takers)) - SET_BY_THE_CASE)
                raise Fault(f"--param {key}: {self.name} has no such keyword; {choices(key, own)}")

    def as_told(self, case: Case) -> Case:
        """Without a mask function's tensor, if the kernel takes the function or has the mask built in."""
        takes_tensor = self.keywords.takes(self.keywords.renamed.get("mask", "mask"))
        if not self.mask_source or (takes_tensor and "mask_mod" not in self.keywords.names):
            return case
        return dataclasses.replace(
            case, views={name: view for name, view in case.views.items() if name != "mask"}
        )

    def refusals(self, case: Case) -> list[str]:
        on_torch = isinstance(self.arrays, TorchArrays)
        reasons = self.keywords.refusals(self.as_told(case), can_make_masks=on_torch)
        reasons += [
            f"the case sets {key}, and so does --param"
            for key, value in named_keywords_of(case, case.views).items()
            if value is not None and key in self.parameters
        ]
        if self.layout and on_torch and case.view != "packed":
            reasons.append(f"view is {case.view}; {self.name} has a `layout`, so it takes contiguous tensors")
        if self.prepare and case.has_backward:
            reasons.append(f"pass is {case.pass_}; no gradient goes through {self.name}.prepare")
        # jax.jit would take copies for constants, and miss new inputs.
        if isinstance(self.arrays, JaxArrays) and (self.prepare or self.layout == "bshd"):
            reasons.append(f"{self.name} has a `prepare` or the layout bshd; JAX functions can have neither")
        return reasons

    def arrange(self, case: Case, name: str, tensor: Any) -> Any:
        if self.layout == "bshd":
            tensor = tensor.swapaxes(1, 2)
        if self.layout and isinstance(self.arrays, TorchArrays):
            return self.arrays.contiguous(tensor, self.layout)
        return tensor

    def restore(self, case: Case, name: str, result: Any) -> Any:
        return (
            result.swapaxes(1, 2)
            if self.layout == "bshd" and name != "lse" and len(result.shape) == 4
            else result
        )

    def bind(self, case: Case, inputs: dict[str, Any]) -> Forward:
        forget_compilations()
        if (told := self.as_told(case)) is not case:
            case, inputs = told, {**inputs, "mask": None}
            if "mask_mod" not in self.keywords.names:
                warnings.warn(
                    "it names neither `mask_mod` nor `mask`, so it must have that mask built in", stacklevel=1
                )
        if isinstance(self.arrays, TorchArrays) and self.keywords.causal_needs_a_mask(case):
            inputs = {**inputs, "mask": self.arrays.with_causal_mask(case, inputs.get("mask"))}
        forward = self.bound(self.function, self.keywords, case, inputs)
        if not self.prepare_keywords:
            return forward
        prepare = self.bound(self.prepare, self.prepare_keywords, case, inputs)
        return self.after_preparing(forward, prepare, (inputs["q"], inputs["k"], inputs["v"]))

    def bound(self, function: Any, keywords: Keywords, case: Case, inputs: dict[str, Any]) -> Forward:
        own = {key: value for key, value in self.parameters.items() if keywords.takes(key)}
        if self.mask_source and "mask_mod" in keywords.names:
            own["mask_mod"] = self.mask_function()
        return functools.partial(function, **(keywords.values(case, inputs) | own))

    def after_preparing(self, forward: Forward, prepare: Forward, qkv: Operands) -> Forward:
        prepared: list[Any] = []

        def prepare_again() -> None:
            start = time.perf_counter()
            results = prepare(*qkv)
            if not isinstance(results, (tuple, list)) or len(results) != 3:
                raise Fault(f"{self.name}.prepare returned {type(results).__name__}; expected q, k and v")
            self.arrays.wait(results)
            # The least, since the first time may include compiling.
            self.prepare_ms = min(1e3 * (time.perf_counter() - start), self.prepare_ms or float("inf"))
            prepared[:] = self.arrays.in_place_of(prepared, results) if prepared else results

        self.prepare_again = prepare_again
        prepare_again()
        warnings.warn("its `prepare` sees the inputs, and is not timed", stacklevel=1)
        return lambda _q, _k, _v: forward(*prepared)

    def refresh_inputs(self) -> None:
        super().refresh_inputs()
        if self.prepare_again:
            self.prepare_again()

    def check_conduct(self) -> None:
        check_compilations()

    def end_case(self) -> None:
        self.prepare_again = self.prepare_ms = None
        super().end_case()
