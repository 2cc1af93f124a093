"""A layer as a class, which is built with our weights and judged against our float64 layer."""

from __future__ import annotations

import inspect
from typing import Any

from ..case import Case
from ..errors import Fault
from ..keywords import keywords_of, named_keywords_of
from .plan import Layer

SIZES = ("batch", "heads", "kv_heads", "seq_len", "kv_len", "head_dim", "value_dim", "embed_dim")


def options_of(case: Case, tensors: dict[str, Any]) -> dict[str, Any]:
    """What a class must name to take the case."""
    options = {
        **keywords_of(case, tensors),
        **named_keywords_of(case, tensors),
        "causal": bool(case.causal) or None,
        "document_offsets": None,
        "kv_heads": case.kv_heads if case.kv_heads != case.heads else None,
        "head_dim": case.head_dim if case.head_dim * case.heads != case.embed_dim else None,
        "value_dim": case.value_dim if case.value_dim != case.head_dim else None,
    }
    return {name: value for name, value in options.items() if value is not None}


class LayerClass(Layer):
    kind: Any
    parameters: dict[str, Any]

    def signature(self) -> dict[str, inspect.Parameter]:
        found = inspect.signature(self.kind).parameters
        return {
            name: one for name, one in found.items() if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
        }

    def refusals(self, case: Case) -> list[str]:
        names = self.signature()
        return [
            f"the case sets {name}, and {self.kind.__name__} has no argument `{name}`"
            for name in options_of(case, case.views)
            if name not in names
            and not (name == "mask" and self.mask_source)
            and not (name == "alibi_slopes" and "alibi" in names)
        ]

    def build(self, case: Case, inputs: dict[str, Any], weights: dict[str, Any]) -> Any:
        torch, signature = self.arrays.torch, self.signature()
        given = {name: getattr(case, name) for name in SIZES} | {"causal": False, "weights": weights}
        given |= {"dtype": inputs["x"].dtype, "device": inputs["x"].device, **options_of(case, inputs)}
        given["alibi"] = "alibi_slopes" in given
        if self.mask_source and "mask_mod" in signature:
            given |= {"mask": None, "mask_mod": self.mask_function()}
        given |= self.parameters
        known = {*given, *keywords_of(case, inputs), *named_keywords_of(case, inputs), "mask_mod"}
        for name, one in signature.items():
            if name not in known and one.default is one.empty:
                raise Fault(f"{self.kind.__name__} needs `{name}`, which no case gives; set it with --param")
        arguments = {
            name: given.get(name)
            for name, one in signature.items()
            if name in given or one.default is one.empty
        }
        # So that it can copy our weights into layers that it makes.
        before = torch.get_default_dtype()
        torch.set_default_dtype(given["dtype"])
        try:
            with torch.device(given["device"]):
                return self.kind(**arguments)
        finally:
            torch.set_default_dtype(before)
