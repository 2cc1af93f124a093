"""Attention that a model writes out as a product, a softmax and another product."""

from __future__ import annotations

import collections
import math
import threading
from typing import Any

import torch

from .call import Call
from .masks import HIDING_BIAS


def typical_ratio(values: Any, of: Any) -> float:
    usable = (values > HIDING_BIAS) & (of.abs() >= of.abs().mean()) & (of != 0)
    return float((values[usable] / of[usable]).median()) if usable.any() else 1.0


def rounded(value: float, precision: float) -> float:
    return float(f"{value:.{max(2, -int(math.log10(precision)))}g}")


class Scores:
    """What went into a softmax, and the q and k that it came from."""

    def __init__(self, q: Any, k: Any, logits: Any, before_tanh: Any) -> None:
        leading = logits.shape[:-2]
        product = torch.broadcast_shapes(q.shape[:-2], k.shape[:-2])
        self.q, self.k = (one.expand(*product, -1, -1).reshape(*leading, *one.shape[-2:]) for one in (q, k))
        keys = k.shape[-2]
        self.logits = logits[..., :keys]
        # One more column is a sink for each head.
        self.sinks = logits[..., 0, keys].reshape(-1, leading[-1])[0] if logits.shape[-1] > keys else None
        self.before_tanh = before_tanh
        self.dropout = 0.0

    def call_with(self, v: Any, out: Any) -> Call:
        """The scale and the bias are not seen as they are applied, so they come from the numbers."""
        raw = torch.matmul(self.q.float(), self.k.float().transpose(-1, -2))
        logits = self.logits.float()
        precision = max(4 * torch.finfo(self.q.dtype).eps, 1e-5)
        scales, softcap = [self.q.shape[-1] ** -0.5, 1.0], None
        if self.before_tanh is not None:
            inner = self.before_tanh.float().reshape(raw.shape)
            softcap = rounded(typical_ratio(logits, inner.tanh()), 1e-3)
            scales.append(rounded(softcap * typical_ratio(inner, raw), precision))
        else:
            scales.append(rounded(typical_ratio(logits, raw), precision))

        def bias_at(scale: float) -> Any:
            scores = softcap * (raw * scale / softcap).tanh() if softcap else raw * scale
            # Some models take each row's maximum off, which changes nothing.
            bias = logits - scores
            bias = (
                bias - bias.amax(-1, keepdim=True)
                if not logits.amax(-1).any() or self.sinks is not None
                else bias
            )
            return bias.where(bias.abs() > 4 * precision * float(scores.abs().max()), 0)

        biases = {scale: bias_at(scale) for scale in scales}
        exact = [scale for scale, bias in biases.items() if not bias[bias > HIDING_BIAS].any()]
        scale = exact[0] if exact else min(scales[:2], key=lambda one: self.likeness(biases[one], raw))
        leading = self.logits.shape[:-2]
        v = v.expand(*out.shape[:-2], -1, -1).reshape(*leading, *v.shape[-2:])
        out = out.detach().reshape(*leading, *out.shape[-2:]).requires_grad_(out.requires_grad)
        return Call(self.q, self.k, v, out, biases[scale], False, scale, self.dropout, softcap, self.sinks)

    @staticmethod
    def likeness(bias: Any, raw: Any) -> float:
        """At the wrong scale, some of q . k is left in the bias."""
        return abs(float((bias * raw)[bias > HIDING_BIAS].sum()))


class Watcher(threading.local):
    """Follows one thread's operations, and knows attention by the shapes that follow each other."""

    def __init__(self) -> None:
        # Some models make a bias from further products before the softmax.
        self.products: collections.deque[tuple[Any, Any, Any]] = collections.deque(maxlen=4)
        self.before_tanh: Any = None
        self.scores: Scores | None = None

    def saw_product(self, left: Any, right: Any, result: Any) -> Call | None:
        if min(left.dim(), right.dim()) < 3:
            return None
        scores, self.scores = self.scores, None
        if scores and left.shape[-2:] == scores.logits.shape[-2:] and left.numel() == scores.logits.numel():
            return scores.call_with(right.detach(), result)
        self.products.append((left.detach(), right.detach().transpose(-1, -2), result.shape))
        self.before_tanh = None
        return None

    def saw_tanh(self, values: Any) -> None:
        if self.products and values.numel() == self.products[-1][2].numel():
            self.before_tanh = values.detach()

    def saw_softmax(self, logits: Any, dim: int) -> None:
        for q, k, shape in (
            reversed(self.products) if logits.dim() >= 3 and dim in (-1, logits.dim() - 1) else ()
        ):
            same_rows = logits.shape[-2] == shape[-2] and logits.shape[:-1].numel() == shape[:-1].numel()
            if same_rows and logits.shape[-1] - shape[-1] in (0, 1):
                self.scores = Scores(q, k, logits.detach(), self.before_tanh)
                self.products.clear()
                return

    def saw_dropout(self, weights: Any, rate: float) -> None:
        if self.scores and weights.numel() == self.scores.logits.numel():
            self.scores.dropout = rate
