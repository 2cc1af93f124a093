"""A test of an attention function. Run it with pytest, where the sdpa-bench wheel is installed."""

from __future__ import annotations

import sdpa_bench
import torch


def mine(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float | None = None) -> torch.Tensor:
    k, v = (tensor.repeat_interleave(q.shape[1] // k.shape[1], dim=1) for tensor in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    return scores.softmax(dim=-1) @ v


def test_it_is_right() -> None:
    sdpa_bench.check(mine, dtypes=["float32"], cases=200)  # Without `cases`, it searches for a minute.
