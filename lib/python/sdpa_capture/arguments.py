"""The arguments of scaled_dot_product_attention, and the same in our four dimensions."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch


class Refusal(Exception):
    """Why a call is left to PyTorch, or is not recorded."""


class Arguments(NamedTuple):
    q: Any
    k: Any
    v: Any
    mask: Any = None
    dropout: float = 0.0
    is_causal: bool = False
    scale: float | None = None
    enable_gqa: bool = False

    def keeps_gradients(self) -> bool:
        return bool(
            torch.is_grad_enabled() and (self.q.requires_grad or self.k.requires_grad or self.v.requires_grad)
        )

    def has_default_scale(self) -> bool:
        """As float32 or as a decimal, the default is not quite 1 / sqrt(head_dim)."""
        return self.scale is None or bool(abs(self.scale * self.q.shape[-1] ** 0.5 - 1) <= 1e-6)


def on_pytorch(call: Arguments) -> Any:
    return torch.nn.functional.scaled_dot_product_attention(
        *call[:6], scale=call.scale, enable_gqa=call.enable_gqa
    )


def in_four_dimensions(call: Arguments) -> tuple[Arguments, tuple[int, ...] | None]:
    """As (batch, heads, length, dim), and the result's leading dimensions where those are others."""
    q, k, v, mask = call[:4]
    q_shape, k_shape, v_shape = q.shape, k.shape, v.shape
    is_plain = (
        len(q_shape) == len(k_shape) == len(v_shape) == 4
        and q_shape[0] == k_shape[0] == v_shape[0]
        and k_shape[1] == v_shape[1]
        and (call.enable_gqa or q_shape[1] == k_shape[1])
    )
    if is_plain and (mask is None or mask.dim() == 4):
        return call, None
    if min(q.dim(), k.dim(), v.dim()) < 2 + call.enable_gqa:
        raise Refusal("a tensor has too few dimensions")
    most = max(q.dim(), k.dim(), v.dim())
    if mask is not None and mask.dim() > most:
        raise Refusal("the mask has more dimensions than q")
    q, k, v = (tensor[(None,) * (max(most, 4) - tensor.dim())] for tensor in (q, k, v))
    try:
        batch = torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3])
        kv_heads = max(k.shape[-3], v.shape[-3])
        heads = q.shape[-3] if call.enable_gqa or kv_heads == 1 else kv_heads
        q, k, v = (
            tensor.expand(*batch, count, -1, -1).flatten(0, -4)
            for tensor, count in ((q, heads), (k, kv_heads), (v, kv_heads))
        )
        if mask is not None:
            mask = mask[(None,) * (len(batch) + 3 - mask.dim())]
            is_shared = math.prod(mask.shape[:-3]) == 1
            mask = (mask if is_shared else mask.expand(*batch, -1, -1, -1)).flatten(0, -4)
    except RuntimeError as error:
        raise Refusal("the shapes do not broadcast") from error
    leading = (*batch, heads)[len(batch) + 3 - most :]
    return call._replace(q=q, k=k, v=v, mask=mask, enable_gqa=heads != kv_heads), leading


def repeats_of_a_head(k: Any, v: Any) -> int:
    """Models copy each KV head for its query heads where the kernel that they call takes no groups."""
    if k.is_meta:
        return 1
    # Of all rows, since padding may fill any one with zeros.
    marks = torch.cat([tensor.amax(2).transpose(0, 1).flatten(1) for tensor in (k, v)], 1)
    heads = len(marks)
    sizes = (size for size in range(heads, 1, -1) if heads % size == 0 and marks.any())
    return next((size for size in sizes if torch.equal(marks, marks[::size].repeat_interleave(size, 0))), 1)
