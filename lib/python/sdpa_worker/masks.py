"""A case's mask written out in full, in any array library, for a kernel that takes nothing else."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Callable

from .case import Case

# Makes a vector of 64-bit integers in that library, on the case's device.
Integers = Callable[[Sequence[int]], Any]


def visible_keys(case: Case, queries: int, keys: int, integers: Integers) -> Any:
    """Bool (queries, keys), for one sequence: the corner, prefix, window, chunks and documents."""
    query, key = integers(range(queries))[:, None], integers(range(keys))[None, :]
    centre = query + (0 if case.causal == "top_left" else keys - queries)
    visible = (query >= 0) & (key >= 0)
    if case.causal:
        visible &= (key <= centre) | (key < (case.prefix_len or 0))
    if case.window_right is not None:
        visible &= key <= centre + min(case.window_right, queries + keys)
    if case.window_left is not None:
        visible &= key >= centre - min(case.window_left, queries + keys)
    if case.chunk_size:
        visible &= centre // case.chunk_size == key // case.chunk_size
    if case.documents:
        document = integers([index for index, length in enumerate(case.documents) for _ in range(length)])
        visible &= document[:, None] == document[None, :]
    return visible


def additive_mask(visible: Any, mask: Any, zero: Any, where: Callable[[Any, Any, Any], Any]) -> Any:
    """Minus infinity where `visible` or a bool `mask` hides a key; else an additive `mask`, or `zero`."""
    if mask is not None and mask.dtype == visible.dtype:
        visible, mask = visible & mask, None
    return where(visible, zero if mask is None else mask, -math.inf)
