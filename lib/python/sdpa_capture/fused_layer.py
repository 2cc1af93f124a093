"""The fast path of torch.nn.MultiheadAttention: projections and attention in one operator."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch.nn.functional import linear

from .arguments import Arguments

KEY_PADDING = 1


class FusedLayer(NamedTuple):
    """The arguments of aten::_native_multi_head_attention."""

    query: Any
    key: Any
    value: Any
    embed_dim: int
    heads: int
    qkv_weight: Any
    qkv_bias: Any
    out_weight: Any
    out_bias: Any
    hidden: Any = None
    need_weights: bool = True
    average_weights: bool = True
    mask_type: int | None = None

    def attention(self) -> Arguments:
        """Nested sequences are padded, and the mask hides the padding."""
        inputs, mask = self[:3], None
        if self.query.is_nested:
            inputs = tuple(one.to_padded_tensor(0) for one in inputs)
            lengths = torch.tensor(self.lengths(), device=self.query.device)
            is_real = torch.arange(inputs[0].shape[1], device=lengths.device) < lengths[:, None]
            mask = is_real[:, None, :, None] & is_real[:, None, None]
        elif self.hidden is not None:
            mask = ~self.hidden.bool()
            mask = mask[:, None, None] if mask.dim() == 2 and self.mask_type == KEY_PADDING else mask
        q, k, v = (
            linear(one, weight, bias).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for one, weight, bias in zip(inputs, self.qkv_weight.chunk(3), self.qkv_bias.chunk(3))
        )
        return Arguments(q, k, v, mask)

    def lengths(self) -> list[int]:
        return [len(sequence) for sequence in self.query.unbind()]

    def results(self, attended: Any) -> tuple[Any, None]:
        return linear(attended.transpose(1, 2).flatten(2), self.out_weight, self.out_bias), None
