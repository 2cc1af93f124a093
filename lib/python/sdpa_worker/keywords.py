"""What a user's function is told of a case: in our keywords, or in PyTorch's."""

from __future__ import annotations

import inspect
from typing import Any

from .case import Case
from .errors import Fault

TENSOR_KEYWORDS = ("mask", "alibi_slopes", "sinks", "q_offsets", "kv_offsets", "block_table")
# Ours, for which a function may have PyTorch's instead.
PYTORCH_NAMES = {"mask": "attn_mask", "causal": "is_causal", "dropout": "dropout_p"}
# What turns each off.
SWITCHES = {"causal": False, "dropout": 0.0, "return_lse": False, "kv_rotation": False}


def keywords_of(case: Case, tensors: dict[str, Any]) -> dict[str, Any]:
    """Each of our keywords; None for those that the case does not set."""
    return {
        "causal": case.causal,
        "scale": case.scale,
        "window_left": case.window_left,
        "window_right": case.window_right,
        "softcap": case.softcap,
        "dropout": case.dropout or None,
        # No shape tells how much of the last page is filled.
        "kv_len": case.kv_len if case.page_size and not case.is_ragged else None,
        **{name: tensors.get(name) for name in TENSOR_KEYWORDS},
    }


def named_keywords_of(case: Case, tensors: dict[str, Any]) -> dict[str, Any]:
    """Those that only a function that names them gets: one with `**options` may be older than they are."""
    sparsity = {"block": case.block_size, "keep": case.block_keep, "mask": tensors.get("block_mask")}
    return {
        "kv_dtype": case.kv_dtype,
        "v_dtype": case.v_dtype,
        "kv_rotation": case.kv_rotation,
        "top_k": case.top_k,
        "top_k_block": case.top_k_block if case.top_k_block > 1 else None,
        "shared_kv": case.shared_kv or None,
        "documents": case.documents,
        "prefix_len": case.prefix_len,
        "chunk_size": case.chunk_size,
        "block_sparsity": sparsity if case.block_size else None,
        "return_lse": case.return_lse or None,
        **{
            name: tensors.get(name)
            for name in ("q_scale", "k_scale", "v_scale", "document_offsets", "block_mask", "key_indices")
        },
    }


def like_pytorch(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> None:
    """Lends its signature to PyTorch's own function, which is compiled and has none."""


class Keywords:
    """Those that one function takes after q, k and v."""

    def __init__(self, function: Any, name: str) -> None:
        self.name = name
        self.parameters = self.read_parameters(function)
        self.names = {one.name for one in self.parameters if one.kind is not one.VAR_KEYWORD}
        self.renamed = {
            ours: theirs
            for ours, theirs in PYTORCH_NAMES.items()
            if theirs in self.names and ours not in self.names
        }

    def read_parameters(self, function: Any) -> list[inspect.Parameter]:
        try:
            # A torch.nn.Module's own signature takes anything.
            signature = inspect.signature(getattr(function, "forward", function))
        except ValueError:  # A compiled function need not have one.
            if getattr(function, "__name__", "") != "scaled_dot_product_attention":
                return []
            signature = inspect.signature(like_pytorch)
        try:
            taken = signature.bind_partial("q", "k", "v").arguments
        except TypeError as error:
            raise Fault(
                f"{self.name}{signature} must take q, k and v as its first three arguments"
            ) from error
        return [parameter for name, parameter in signature.parameters.items() if name not in taken]

    def takes(self, keyword: str) -> bool:
        return keyword in self.names or any(one.kind is one.VAR_KEYWORD for one in self.parameters)

    def causal_needs_a_mask(self, case: Case) -> bool:
        """`is_causal` means the top left corner, and goes with no mask."""
        with_mask = "mask" in case.views and "mask" in self.renamed
        top_left = case.causal == "top_left" or case.is_square
        return "causal" in self.renamed and case.causal_hides_keys and (with_mask or not top_left)

    def refusals(self, case: Case, can_make_masks: bool) -> list[str]:
        # Where every page is full, the shapes tell the length.
        optional = ["kv_len"] if case.page_size and case.kv_len % case.page_size == 0 else []
        reasons = [
            f"the case sets {name}, and {self.name} has no keyword `{name}`"
            for name, value in keywords_of(case, case.views).items()
            if value is not None and name not in optional and not self.takes(self.renamed.get(name, name))
        ]
        # The others say all that these do.
        spare = ["document_offsets", "block_mask", "top_k"]
        spare += ["kv_dtype"] if "k_scale" in case.views and case.kv_dtype != "nvfp4" else []
        reasons += [
            f"the case needs the keyword `{name}`, and {self.name} does not name it in its signature"
            for name, value in named_keywords_of(case, case.views).items()
            if value is not None and name not in spare and name not in self.names
        ]
        # A mask is off by default, so a size there is a function's own, as that of its tiles is.
        reasons += [
            f"the case sets {one.name}, but that of {self.name} is its own: its default is {one.default}"
            for one in self.parameters
            if one.name in ("chunk_size", "prefix_len")
            and getattr(case, one.name)
            and one.default not in (one.empty, None, 0, -1)
        ]
        if (
            case.chunk_size
            and case.causal == "top_left"
            and not case.is_square
            and self.causal_needs_a_mask(case)
        ):
            reasons.append(
                "chunk_size is set, and without `is_causal` nothing says from which corner it counts"
            )
        if self.causal_needs_a_mask(case) and not (
            can_make_masks and "mask" in self.renamed and not case.is_ragged
        ):
            reasons.append(f"causal is {case.causal}, and `is_causal` cannot say that for these lengths")
        return reasons

    def values(self, case: Case, inputs: dict[str, Any]) -> dict[str, Any]:
        """A keyword that the case does not set is left out, unless it has no default, or is on by default."""
        given = keywords_of(case, inputs) | {"mask_mod": None}
        given |= {
            name: value for name, value in named_keywords_of(case, inputs).items() if name in self.names
        }
        if case.top_k and "top_k_block" in self.names:
            given["top_k_block"] = case.top_k_block
        if "causal" in self.renamed:
            given["causal"] = case.causal_hides_keys and not self.causal_needs_a_mask(case)
        if "dropout" in self.renamed:
            given["dropout"] = case.dropout
        if "enable_gqa" in self.names:
            given["enable_gqa"] = case.kv_heads != case.heads
        for one in self.parameters:
            is_unset = one.name in SWITCHES and given.get(one.name) is None
            if is_unset and one.default not in (one.empty, None, 0, "none"):
                given[one.name] = SWITCHES[one.name]
        without_default = {one.name for one in self.parameters if one.default is one.empty}
        return {
            name: value
            for name, value in ((self.renamed.get(ours, ours), value) for ours, value in given.items())
            if name in without_default or (value is not None and self.takes(name))
        }
