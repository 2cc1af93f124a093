"""torch:auto as a captured program called it: a ragged batch was a padded one, with a mask."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from sdpa_worker.arrays import Forward
from sdpa_worker.case import Case

from .torch_sdpa import TorchSdpa


def lengths_of(case: Case, name: str) -> tuple[int, ...]:
    return case.key_counts if name in ("k", "v", "dk", "dv") else case.query_counts


class TorchPadded(TorchSdpa):
    def __init__(self, _kernel: str) -> None:
        super().__init__("auto")

    @staticmethod
    def pads(case: Case) -> bool:
        return case.is_ragged and "mask" not in case.views

    def refusals(self, case: Case) -> list[str]:
        if not self.pads(case):
            return super().refusals(case)
        self.selected = "padded"
        return []

    def arrange(self, case: Case, name: str, tensor: Any) -> Any:
        if not self.pads(case):
            return tensor
        lengths = lengths_of(case, name)
        padded = tensor.new_zeros(case.batch, tensor.shape[1], max(lengths), tensor.shape[3])
        for entry, end, length in zip(padded, itertools.accumulate(lengths), lengths):
            copy, source = entry[:, :length].detach(), tensor[0, :, end - length : end]
            self.arrays.copies.append((copy.copy_(source), source))
        return padded

    def restore(self, case: Case, name: str, result: Any) -> Any:
        if not self.pads(case):
            return result
        entries = [entry[None, :, :length] for entry, length in zip(result, lengths_of(case, name))]
        return self.torch.cat(entries, 2)

    def bind(self, case: Case, inputs: dict[str, Any]) -> Forward:
        if not self.pads(case):
            return super().bind(case, inputs)
        mask = inputs["q"].new_zeros(case.batch, 1, case.seq_len, case.kv_len, dtype=self.torch.bool)
        for entry, queries, keys in zip(mask, case.query_counts, case.key_counts):
            entry[0, :queries, :keys] = self.arrays.visible_keys(case, queries, keys)
        attend = self.torch.nn.functional.scaled_dot_product_attention
        return functools.partial(attend, attn_mask=mask, **self.options(case))
