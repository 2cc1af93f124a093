"""One attention call, as the fields of a case and as the tensors of its file."""

from __future__ import annotations

import traceback
from typing import Any

import torch

from ..arguments import Arguments, in_four_dimensions, repeats_of_a_head
from .masks import MaskReader, Reading


def has_own_backward(keeps_gradients: bool) -> bool:
    """A checkpoint that is not reentrant keeps gradients in both runs, and has only one backward pass."""
    if torch._C._current_graph_task_id() == -1 or not keeps_gradients:
        return keeps_gradients
    return not any(
        frame.f_code.co_name == "recompute_fn" and frame.f_globals.get("__name__") == "torch.utils.checkpoint"
        for frame, _line in traceback.walk_stack(None)
    )


def gathered(tensor: Any, indices: list[Any], packs: bool) -> Any:
    """Those rows of each batch entry; packed, they follow each other in a batch of one."""
    if len(indices) == 1:
        return tensor[:, :, indices[0]]
    entries = [entry[None, :, own] for entry, own in zip(tensor, indices)]
    return torch.cat(entries, 2 if packs else 0)


class Call:
    def __init__(
        self,
        arguments: Arguments,
        masks: MaskReader,
        keeps_gradients: bool,
        softcap: float | None = None,
        sinks: Any = None,
    ) -> None:
        self.arguments = arguments = in_four_dimensions(arguments)[0]
        self.sinks = sinks
        q, k, v, self.mask = arguments[:4]
        self.step = repeats_of_a_head(k, v)
        self.reading: Reading | None = None
        if self.mask is not None:
            if arguments.is_causal:
                below = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=self.mask.device).tril()
                self.mask = self.mask.where(below, False if self.mask.dtype == torch.bool else -torch.inf)
            self.reading = masks.read(self.mask, q.shape[2], k.shape[2])
        along = q if q.shape[2] > 1 and q.shape[1] > 1 else k
        options = {
            "causal": arguments.is_causal and self.mask is None and "top_left",
            "layout": min(along.shape[1:3]) > 1 and 0 < along.stride(1) < along.stride(2) and "bshd",
            "pass": has_own_backward(keeps_gradients) and "forward_backward",
            "softcap": softcap,
            "sinks": sinks is not None,
            "dropout": float(arguments.dropout),
        }
        # Less those at their defaults.
        self.fields: dict[str, Any] = {
            "batch": q.shape[0],
            "heads": q.shape[1],
            "kv_heads": k.shape[1] // self.step,
            "seq_len": q.shape[2],
            "kv_len": k.shape[2],
            "head_dim": q.shape[3],
            "value_dim": v.shape[3],
            "dtype": str(v.dtype).rpartition(".")[2],
            **{name: value for name, value in options.items() if value},
            **({} if arguments.has_default_scale() else {"scale": arguments.scale}),
            **(self.masked_fields(self.reading) if self.reading else {}),
        }

    @staticmethod
    def masked_fields(reading: Reading) -> dict[str, Any]:
        seq_lens, kv_lens = [len(one) for one in reading.rows], [len(one) for one in reading.keys]
        fields = {"seq_len": max(seq_lens), "kv_len": max(kv_lens), **reading.fields}
        if len(set(zip(seq_lens, kv_lens))) > 1:
            fields["ragged"] = {"seq_lens": seq_lens, "kv_lens": kv_lens}
        return fields

    def tensors(self) -> dict[str, Any]:
        q, k, v = self.arguments[:3]
        tensors = {"q": q.to(v.dtype), "k": k[:, :: self.step].to(v.dtype), "v": v[:, :: self.step]}
        if reading := self.reading:
            tensors = {
                name: gathered(tensor, reading.rows if name == "q" else reading.keys, "ragged" in self.fields)
                for name, tensor in tensors.items()
            }
            if "mask" in self.fields:
                mask = self.mask.expand(-1, -1, -1, k.shape[2])[..., reading.keys[0]]
                tensors["mask"] = mask if mask.dtype == torch.bool else mask.to(v.dtype)
        if self.sinks is not None:
            tensors["sinks"] = self.sinks.float()
        return tensors
