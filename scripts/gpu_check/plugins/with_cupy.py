"""Attention on CuPy's arrays, to try their path through the harness."""

from __future__ import annotations

from typing import Any

import cupy


def with_cupy(q: Any, k: Any, v: Any, is_causal: bool = False) -> Any:
    keys, values = (tensor.astype("float32").repeat(q.shape[1] // k.shape[1], axis=1) for tensor in (k, v))
    scores = q.astype("float32") @ keys.swapaxes(2, 3) * q.shape[3] ** -0.5
    if is_causal:
        scores = cupy.where(cupy.tri(*scores.shape[2:], dtype=bool), scores, -cupy.inf)
    weights = cupy.exp(scores - scores.max(axis=3, keepdims=True))
    return (weights @ values / weights.sum(axis=3, keepdims=True)).astype(q.dtype)


with_cupy.arrays = "cupy"  # type: ignore[attr-defined]
