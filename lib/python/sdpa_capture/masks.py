"""What a mask tensor amounts to. Models spell out causality and windows that a kernel could be told of."""

from __future__ import annotations

from typing import Any

import torch

# Older models hide a key with -10000.
HIDING_BIAS = -5000


def fields_of_mask(mask: Any, queries: int, keys: int) -> dict[str, Any]:
    """`mask` has four dimensions. A "mask" field is among them unless the others say it all."""
    visible = mask if mask.dtype == torch.bool else mask > HIDING_BIAS
    has_bias = mask.dtype != torch.bool and bool((mask.where(visible, 0) != 0).any())
    visible = visible.expand(-1, -1, queries, keys)
    anywhere = visible.flatten(0, 1).any(0)
    if not anywhere.any():
        return {"mask": "bool"}

    rows, columns = (torch.arange(length, device=mask.device) for length in (queries, keys))
    ahead = columns - rows[:, None]
    fields: dict[str, Any] = {}
    if queries > 1 and int(ahead[anywhere].max()) == 0:
        fields["causal"] = "top_left"
    else:
        ahead = ahead - (keys - queries)
        if queries > 1 and int(ahead[anywhere].max()) == 0:
            fields["causal"] = "bottom_right"
    band = ahead <= 0 if fields else torch.ones_like(anywhere)

    # Padding alone is the simpler reading of a mask that is not exactly a window, or has one row.
    left, right = -int(ahead[anywhere].min()), int(ahead[anywhere].max())
    window = (ahead >= -left) & (ahead <= right)
    keys_in_use = visible.any(2, keepdim=True)
    is_window = bool((visible == window).all()) or (
        bool((visible == window & keys_in_use).all()) and not bool((visible == band & keys_in_use).all())
    )
    if is_window and queries > 1 and min(left, right) >= 0:
        fields |= {"window_left": left} if bool((band & (ahead < -left)).any()) else {}
        fields |= {"window_right": right} if bool((band & (ahead > right)).any()) else {}
        band = window

    if has_bias:
        return {**fields, "mask": "additive"}
    if bool((visible == band).all()):
        return fields
    return {**fields, "mask": "padding" if bool((visible == band & keys_in_use).all()) else "bool"}
