"""The options of written-out attention. Applying them is not seen, so they come from the numbers."""

from __future__ import annotations

import math
import traceback
from typing import Any

import torch

from ..arguments import Arguments
from ..written_out import Found
from .call import Call
from .masks import HIDING_BIAS, MaskReader


def typical_ratio(values: Any, of: Any) -> float:
    usable = (values > HIDING_BIAS) & (of.abs() >= of.abs().mean()) & (of != 0)
    return float((values[usable] / of[usable]).median()) if usable.any() else 1.0


def rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def sizes_of(found: Found) -> tuple[int, int, int, int]:
    """Batch, KV heads, heads in a group, and queries. A product may have a group's heads among its rows."""
    outer = list(found.scores.logits.shape[:-1])
    inner = [outer.pop()] if outer[-1] == 1 else []
    while outer and math.prod(inner) < found.scores.rows:
        inner.insert(0, outer.pop())
    if math.prod(inner) != found.scores.rows:
        return 1, found.scores.product.shape[0], 1, found.scores.rows
    return math.prod(outer[:-1]), math.prod(outer[-1:]), math.prod(inner[:-1]), math.prod(inner[-1:])


def dropout_of(logits: Any, weights: Any) -> float:
    """The weights that dropout keeps are larger by 1 / (1 - rate)."""
    plain, is_kept = logits.softmax(-1)[..., : weights.shape[-1]], weights > 0
    if not is_kept.any() or not (plain[~is_kept] > 1e-4).any():
        return 0.0
    return min(max(round(1 - float((plain / weights)[is_kept].median()), 2), 0.0), 0.99)


def likeness(bias: Any, raw: Any) -> float:
    """At the wrong scale, some of q . k is left in the bias."""
    return abs(float((bias * raw)[bias > HIDING_BIAS].sum()))


def scale_and_bias(
    raw: Any, logits: Any, before_tanh: Any, default: float, rounding: float, has_sinks: bool
) -> tuple[float, Any, float | None]:
    """And the softcap. `rounding` is the relative error of the logits."""
    digits = 3 if rounding > 1e-4 else 5
    softcap = None
    if before_tanh is None:
        found = rounded(typical_ratio(logits, raw), digits)
    else:
        softcap = rounded(typical_ratio(logits, before_tanh.tanh()), 3)
        found = rounded(softcap * typical_ratio(before_tanh, raw), digits)

    def bias_at(scale: float) -> Any:
        scores = softcap * (raw * scale / softcap).tanh() if softcap else raw * scale
        bias, limit = logits - scores, rounding * float(scores.abs().max())
        # Some models take each row's maximum off, which changes nothing.
        if has_sinks or not logits.amax(-1).where(logits.amax(-1) > HIDING_BIAS, 0).any():
            top = bias.amax(-1, keepdim=True)
            bias, limit = bias - top.where(top > HIDING_BIAS, 0), 2 * limit
        return bias.where(bias.abs() > limit, 0)

    biases = {scale: bias_at(scale) for scale in (default, 1.0, found)}
    exact = [scale for scale, bias in biases.items() if not bias[bias > HIDING_BIAS].any()]
    scale = exact[0] if exact else min(default, 1.0, key=lambda one: likeness(biases[one], raw))
    return scale, biases[scale], softcap


def is_flex_training() -> bool:
    """flex_attention computes its products without autograd, and has a backward pass of its own."""
    return any(
        frame.f_code.co_name == "flex_attention_autograd" and frame.f_locals.get("input_requires_grad", False)
        for frame, _line in traceback.walk_stack(None)
    )


def call_of(found: Found, masks: MaskReader) -> Call:
    scores = found.scores
    batch, kv_heads, group, queries = sizes_of(found)
    heads, keys = kv_heads * group, scores.keys
    q, k = scores.product.left, scores.product.right.mT
    q, k = (k, q) if scores.is_swapped else (q, k)
    q, k = q.reshape(batch, heads, queries, -1), k.reshape(batch, kv_heads, keys, -1)
    v = found.v.reshape(batch, -1, keys, found.v.shape[-1])
    k, v = (
        one.repeat_interleave(heads // one.shape[1], 1) if one.shape[1] < heads else one for one in (k, v)
    )
    keeps_gradients = found.keeps_gradients or is_flex_training()
    all_logits = scores.logits.reshape(batch, heads, queries, -1).float()
    logits, sinks = all_logits[..., :keys], all_logits[0, :, -1, keys] if all_logits.shape[3] > keys else None
    if q.is_meta:
        return Call(Arguments(q, k, v), masks, keeps_gradients, sinks=sinks)

    before_tanh = scores.before_tanh
    if before_tanh is not None:
        before_tanh = before_tanh.float().reshape(scores.product.shape)
        before_tanh = (before_tanh.mT if scores.is_swapped else before_tanh).reshape(logits.shape)
    rounding = max(4e-5, *(2 * torch.finfo(one.dtype).eps for one in (q, scores.logits)))
    raw = q.float() @ k.float().mT
    scale, bias, softcap = scale_and_bias(
        raw, logits, before_tanh, q.shape[3] ** -0.5, rounding, sinks is not None
    )
    if sinks is not None:  # They moved with their row, if its maximum was taken off.
        scored = softcap * (raw * scale / softcap).tanh() if softcap else raw * scale
        sinks = sinks - (logits - scored)[0, :, -1].amax(-1)
    dropout = dropout_of(all_logits[:1], found.weights.reshape(logits.shape)[:1])
    return Call(Arguments(q, k, v, bias, dropout, False, scale), masks, keeps_gradients, softcap, sinks)
