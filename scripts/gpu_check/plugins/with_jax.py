"""Attention on JAX's arrays, to try their path through the harness."""

from __future__ import annotations

from typing import Any

import jax


def with_jax(q: Any, k: Any, v: Any, is_causal: bool = False) -> Any:
    # The case is in float16, whose products JAX would sum in that type.
    q32, k32, v32 = (tensor.swapaxes(1, 2).astype("float32") for tensor in (q, k, v))
    with jax.default_matmul_precision("highest"):
        out = jax.nn.dot_product_attention(q32, k32, v32, is_causal=is_causal)
    return out.swapaxes(1, 2).astype(q.dtype)


with_jax.arrays = "jax"  # type: ignore[attr-defined]
