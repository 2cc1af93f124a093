"""Between our (batch, heads, length, dim) and the libraries that put the length before the heads."""

from __future__ import annotations

from typing import Any

from sdpa_worker.case import Case

# FlashAttention-3's bound. No other kernel of these libraries takes a head that is larger.
SMALLEST_LATENT = 256


def is_pages(case: Case, name: str) -> bool:
    return case.page_size is not None and name in ("k", "v")


def is_latent(case: Case) -> bool:
    """Whether to call the kernels for latent attention, which take the columns that K has beyond V apart."""
    return case.shared_kv and case.head_dim > case.value_dim >= SMALLEST_LATENT and not case.has_backward


def to_rows(case: Case, name: str, tensor: Any) -> Any:
    """A view: (batch or pages, length, heads, dim), or (all lengths, heads, dim) for a ragged batch."""
    rows = tensor.transpose(1, 2)
    return rows.squeeze(0) if case.is_ragged and not is_pages(case, name) else rows


def from_rows(case: Case, name: str, result: Any) -> Any:
    batch, _, length = case.views[name].shape[:3]
    return (result.unflatten(0, (batch, length)) if result.dim() == 3 else result).transpose(1, 2)
