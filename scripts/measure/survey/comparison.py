"""Whether an imported sweep is what the model really called: each kind of call, and its count."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

from real_calls import DECODER_TOKENS, TOKENS

# What a real run cannot show. Granite applies its sinks after the softmax, and beside Inkling's bias only the
# usual scales can be told.
UNSEEN = {
    "granite_swa": "sinks",
    "granitemoe_swa": "sinks",
    "inkling_text": "scale",
    "inkling_mm_model": "scale",
}


class Kind(NamedTuple):
    heads: int
    kv_heads: int
    head_dim: int
    value_dim: int
    causal: bool
    window_left: int | None
    window_right: int | None
    softcap: float | None
    sinks: bool
    mask: str | None
    most_keys: int | None
    scale: float
    is_cross: bool
    fixed_sizes: tuple[int, int, int] | None


def kind_of(case: dict[str, Any], is_cross: bool, is_fixed: bool) -> Kind:
    """`capture` calls chunks and picks a mask of bools, and ALiBi an additive one. Long ones it misses."""
    left, right = (
        reach if reach is not None and reach < TOKENS else None
        for reach in (case.get("window_left"), case.get("window_right"))
    )
    most_keys = case.get("most_keys") or case.get("chunk_size")
    most_keys = most_keys or (case.get("top_k") or TOKENS) * case.get("top_k_block", 1)
    return Kind(
        case["heads"],
        case["kv_heads"],
        case["head_dim"],
        case.get("value_dim", case["head_dim"]),
        bool(case.get("causal")),
        left,
        right,
        case.get("softcap"),
        bool(case.get("sinks")),
        "additive" if case.get("alibi") else "bool" if most_keys < TOKENS else case.get("mask"),
        most_keys if most_keys < TOKENS else None,
        float(f"{case.get('scale', case['head_dim'] ** -0.5):.3g}"),
        is_cross,
        (case.get("batch", 1), case["seq_len"], case.get("kv_len", case["seq_len"])) if is_fixed else None,
    )


def differences(real: list[dict[str, Any]], sweep: dict[str, Any], config: dict[str, Any]) -> str:
    """Empty if there is none. The length of a sound is ours to choose, as is that of a text."""
    is_text = "conv_stride" in config or any(call["seq_len"] in (TOKENS, DECODER_TOKENS) for call in real)
    made: collections.Counter[Kind] = collections.Counter()
    block = max({**sweep, **case}.get("top_k_block", 1) for case in sweep["cases"])
    picks = any({**sweep, **case}.get("top_k") for case in sweep["cases"])
    for call in real:
        if "most_keys" in call and call["seq_len"] == TOKENS and picks:
            # `capture` drops the keys that no query picked. A query's own block, if not full, comes on top.
            call = {**call, "kv_len": TOKENS, "most_keys": call["most_keys"] // block * block}
        is_cross = call["seq_len"] == DECODER_TOKENS != call["kv_len"]
        is_regrouped = not is_cross and (call["batch"] > 1 or call["seq_len"] != call["kv_len"])
        made[kind_of(call, is_cross, not is_text or is_regrouped)] += call["calls"]
    imported: collections.Counter[Kind] = collections.Counter()
    for case in sweep["cases"]:
        whole = {**sweep, **case}
        if sweep["description"].startswith("Recorded"):
            whole.pop(UNSEEN.get(config["model_type"], ""), None)
        if case["name"].startswith("decode compressed"):  # It stands for the last query of the real call.
            whole["top_k"] = whole["top_k"] or whole["kv_len"]
        if case["name"] in ("prefill", "encoder", "cross prefill") or "decode compressed" in case["name"]:
            is_fixed = not is_text and isinstance(whole["seq_len"], int)
            imported[kind_of(whole, case["name"] == "cross prefill", is_fixed)] += case["calls"]
    # Some models scale q beforehand, and then call with a scale of 1. The config says what they compute.
    if all(kind.scale == 1 for kind in made) and not sweep["description"].startswith("Recorded"):
        usual = {kind: kind.scale == float(f"{kind.head_dim**-0.5:.3g}") for kind in imported}
        imported = collections.Counter(
            {kind._replace(scale=1) if usual[kind] else kind: calls for kind, calls in imported.items()}
        )
    if made == imported:
        return ""
    only_made, only_imported = (
        [(calls, *kind) for kind, calls in one.items() if other[kind] != calls]
        for one, other in ((made, imported), (imported, made))
    )
    return f"real {only_made}, imported {only_imported}"
