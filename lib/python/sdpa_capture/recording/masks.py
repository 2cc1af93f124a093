"""What a mask tensor amounts to. Models spell out lengths, causality and windows that a case can name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

# Older models hide a key with -10000.
HIDING_BIAS = -5000


class Reading(NamedTuple):
    """The indices of the rows and of the keys in use: one for all batch entries, or one for each."""

    fields: dict[str, Any]
    rows: list[Any]
    keys: list[Any]


class Spans(NamedTuple):
    """Of each row of a matrix that sees a key."""

    row: Any
    first: Any
    last: Any
    has_holes: bool
    queries: int
    keys: int


def spans_of(visible: Any) -> Spans:
    queries, keys = visible.shape
    flags = visible.to(torch.uint8)
    count, first, last = flags.sum(1), flags.argmax(1), keys - 1 - flags.flip(1).argmax(1)
    row = count.nonzero()[:, 0]
    has_holes = bool((count != last - first + 1).any())
    return Spans(row, first[row], last[row], has_holes, queries, keys)


def band_at(corner: str, spans: Sequence[Spans]) -> tuple[dict[str, Any], bool]:
    """The narrowest band around that corner's diagonal that has all visible keys, and whether it is exact."""
    centre = torch.cat([one.row + (0 if corner == "top_left" else one.keys - one.queries) for one in spans])
    first, last = torch.cat([one.first for one in spans]), torch.cat([one.last for one in spans])
    end = torch.cat([torch.full_like(one.row, one.keys - 1) for one in spans])
    left, right = int((centre - first).max()), int((last - centre).max())
    is_exact = (
        min(left, right) >= 0
        and (right == 0 or corner != "top_left")
        and not any(one.has_holes for one in spans)
        and torch.equal(first, (centre - left).clamp(min=0))
        and torch.equal(last, (centre + right).minimum(end))
    )
    hides_later_keys = bool((last < end).any())
    fields: dict[str, Any] = {"causal": corner} if right == 0 and hides_later_keys else {}
    if is_exact and first.any():
        fields["window_left"] = left
    if is_exact and right > 0 and hides_later_keys:
        fields["window_right"] = right
    return fields, is_exact


def band_of(matrices: Sequence[Any]) -> tuple[dict[str, Any], bool]:
    if all(visible.all() for visible in matrices):
        return {}, True
    spans = [spans_of(visible) for visible in matrices if visible.numel()]
    bands = [band_at(corner, spans) for corner in ("top_left", "bottom_right")]
    return max(bands, key=lambda band: (band[1], len(band[0])))


def without_padding(visible: Any) -> Reading | None:
    """`visible` is (batch, queries, keys). None unless what is left of each entry is the same band."""
    rows = [entry.any(1).nonzero()[:, 0] for entry in visible]
    keys = [entry.any(0).nonzero()[:, 0] for entry in visible]
    fields, is_exact = band_of([entry[own][:, theirs] for entry, own, theirs in zip(visible, rows, keys)])
    return Reading(fields, rows, keys) if is_exact else None


def read_mask(mask: Any, queries: int, keys: int) -> Reading:
    """`mask` has four dimensions. A "mask" field is among the fields unless the others say it all."""
    all_rows, all_keys = (torch.arange(length, device=mask.device) for length in (queries, keys))
    if mask.is_meta:
        return Reading({"mask": "bool" if mask.dtype == torch.bool else "additive"}, [all_rows], [all_keys])
    visible = mask if mask.dtype == torch.bool else mask > HIDING_BIAS
    has_bias = mask.dtype != torch.bool and bool((mask.where(visible, 0) != 0).any())
    visible = visible.expand(-1, -1, queries, keys)
    to_any_head = visible.any(1)
    if not to_any_head.any():
        return Reading({"mask": "bool"}, [all_rows], [all_keys])
    is_same_for_heads = visible.shape[1] == 1 or torch.equal(to_any_head, visible.all(1))
    if not has_bias and is_same_for_heads and (reading := without_padding(to_any_head)):
        return reading
    anywhere = to_any_head.any(0)
    in_use = anywhere.any(0).nonzero()
    used = slice(int(in_use[0]), int(in_use[-1]) + 1)
    fields = {**band_of([anywhere[:, used]])[0], "mask": "additive" if has_bias else "bool"}
    return Reading(fields, [all_rows], [all_keys[used]])


class MaskReader:
    """Every layer of a model gets the same mask, and comparing costs less than reading."""

    def __init__(self) -> None:
        self.last: tuple[Any, Any, Reading] | None = None

    def read(self, mask: Any, queries: int, keys: int) -> Reading:
        kind, last = (mask.dtype, mask.device, queries, keys), self.last
        if mask.is_meta or not (last and last[0] == kind and torch.equal(last[1], mask)):
            last = self.last = kind, mask.clone(), read_mask(mask, queries, keys)
        assert last
        return last[2]
