"""One attention call, as the fields of a case."""

from __future__ import annotations

import traceback
from dataclasses import dataclass
from typing import Any

import torch

from .masks import fields_of_mask


def in_four_dimensions(tensor: Any) -> Any:
    return tensor.flatten(0, -4) if tensor.dim() > 4 else tensor[(None,) * (4 - tensor.dim())]


def repeats_of_a_head(k: Any, v: Any) -> int:
    """Models copy each KV head for its query heads where the kernel that they call takes no groups."""
    ends = torch.cat([tensor[0, :, row].float() for tensor in (k, v) for row in (0, -1)], dim=-1)
    heads = len(ends)
    sizes = (size for size in range(heads, 1, -1) if heads % size == 0 and ends.any())
    return next((size for size in sizes if torch.equal(ends, ends[::size].repeat_interleave(size, 0))), 1)


def is_recomputing() -> bool:
    """A checkpoint that is not reentrant keeps gradients in both runs, and has only one backward pass."""
    return any(
        frame.f_code.co_name == "recompute_fn" and frame.f_globals.get("__name__") == "torch.utils.checkpoint"
        for frame, _line in traceback.walk_stack(None)
    )


@dataclass
class Call:
    q: Any
    k: Any
    v: Any
    out: Any
    mask: Any = None
    is_causal: bool = False
    scale: float | None = None
    dropout: float = 0
    softcap: float | None = None
    sinks: Any = None

    def describe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Its fields, less those at their defaults, and its tensors as a case's file has them."""
        leading = self.out.shape[:-3]
        q, k, v = (
            in_four_dimensions(tensor.detach().expand(*leading, *tensor.shape[-3:]))
            for tensor in (self.q, self.k, self.v)
        )
        q = q.expand(-1, max(q.shape[1], k.shape[1]), -1, -1)
        step = repeats_of_a_head(k, v) if k.shape[1] == v.shape[1] else 1
        along = q if q.shape[2] > 1 and q.shape[1] > 1 else k
        tensors = {"q": q, "k": k[:, ::step], "v": v[:, ::step]}
        fields: dict[str, Any] = {
            "batch": q.shape[0],
            "heads": q.shape[1],
            "kv_heads": k.shape[1] // step,
            "seq_len": q.shape[2],
            "kv_len": k.shape[2],
            "head_dim": q.shape[3],
            "value_dim": v.shape[3],
            "dtype": str(self.out.dtype).rpartition(".")[2],  # Under autocast it is not that of q.
        }
        options = {
            "causal": self.is_causal and "top_left",
            "layout": min(along.shape[1:3]) > 1 and 0 < along.stride(1) < along.stride(2) and "bshd",
            "pass": self.out.requires_grad and not is_recomputing() and "forward_backward",
            "softcap": self.softcap,
            "sinks": self.sinks is not None,
            "dropout": float(self.dropout),
        }
        fields.update({name: value for name, value in options.items() if value})
        # As float32 or as a decimal, the default is not quite 1 / sqrt(head_dim).
        if self.scale is not None and abs(self.scale * q.shape[3] ** 0.5 - 1) > 1e-6:
            fields["scale"] = float(self.scale)
        if self.mask is not None:
            mask = self.mask.detach()
            mask = in_four_dimensions(mask.expand(*leading, *mask.shape[-3:]) if len(leading) > 1 else mask)
            fields.update(fields_of_mask(mask, q.shape[2], k.shape[2]))
            if "mask" in fields:
                tensors["mask"] = mask if mask.dtype == torch.bool else mask.to(self.out.dtype)
        if self.sinks is not None:
            tensors["sinks"] = self.sinks.detach().float()
        return fields, tensors
