"""Attention on JAX's arrays, to try their path through the harness."""

from __future__ import annotations

from typing import Any

import jax


def with_jax(q: Any, k: Any, v: Any, is_causal: bool = False) -> Any:
    by_position = (tensor.swapaxes(1, 2) for tensor in (q, k, v))
    return jax.nn.dot_product_attention(*by_position, is_causal=is_causal).swapaxes(1, 2)


with_jax.arrays = "jax"  # type: ignore[attr-defined]
