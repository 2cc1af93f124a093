"""A kernel to copy: sdpa-bench run --plugin examples/plugins/mine.py:mine"""

from __future__ import annotations

import torch


def mine(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: str | None = None, scale: float | None = None
) -> torch.Tensor:
    """Each tensor is (batch, heads, length, dim); K and V keep their own number of heads."""
    dtype = q.dtype
    q, k, v = (tensor.to(torch.promote_types(dtype, torch.float32)) for tensor in (q, k, v))
    k, v = (tensor.repeat_interleave(q.shape[1] // k.shape[1], dim=1) for tensor in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if causal is None:
        return (scores.softmax(-1) @ v).to(dtype)
    shift = 0 if causal == "top_left" else k.shape[2] - q.shape[2]
    visible = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).tril(shift)
    # The second mask makes zeros of a row that sees no key.
    weights = scores.masked_fill(~visible, torch.finfo(scores.dtype).min).softmax(-1) * visible
    return (weights @ v).to(dtype)
