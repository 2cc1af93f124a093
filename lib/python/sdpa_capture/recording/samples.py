"""Keeps real inputs for `capture --tensors`: of every layer, and evenly spread where not all fit."""

from __future__ import annotations

import collections
import json
import os
import random
from collections.abc import Hashable
from typing import Any, NamedTuple

import torch

from ..journal import Journal, write_tensor
from .call import Call

MOST_FILES = 256
MOST_BYTES = 4 << 30
# Calls of one kind that are kept apart before neighbouring lengths share a file; see merge_lengths.
MOST_LENGTHS = 32
GOLDEN_RATIO = (5**0.5 - 1) / 2
DTYPE_CODES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.bool: "BOOL",
}


def write_safetensors(path: str, tensors: dict[str, Any]) -> None:
    """The program's environment need not have the package for it."""
    header, end = {}, 0
    for name, tensor in tensors.items():
        offsets = [end, end := end + tensor.nbytes]
        header[name] = {
            "dtype": DTYPE_CODES[tensor.dtype],
            "shape": list(tensor.shape),
            "data_offsets": offsets,
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for tensor in tensors.values():
            write_tensor(file, tensor)


class Sample(NamedTuple):
    rank: float  # The highest goes first when there is no room.
    path: str
    size: int


class Samples:
    def __init__(self, journal: Journal, keeps_every_length: bool) -> None:
        self.journal = journal
        self.keeps_every_length = keeps_every_length
        self.kept: dict[Hashable, Sample] = {}
        self.ranks: dict[Hashable, float] = {}
        self.offers: collections.Counter[Hashable] = collections.Counter()
        self.random = random.Random(0)
        self.files = 0

    def slot_of(self, fields: dict[str, Any], layer: Hashable) -> Hashable:
        """Calls that share a slot compete for one file."""
        queries, keys = fields["seq_len"], fields["kv_len"]
        others = {name: one for name, one in fields.items() if name not in ("seq_len", "kv_len", "ragged")}
        kind = json.dumps([others, queries == 1, queries == keys, "ragged" in fields])
        group = kind, (queries * keys).bit_length()
        self.offers[kind] += 1
        is_apart = self.keeps_every_length or self.offers[kind] <= MOST_LENGTHS
        slot = (json.dumps(fields) if is_apart else group), layer
        if slot not in self.ranks:
            # Each group keeps one. The other ranks are evenly spread, so groups lose different layers.
            is_first = self.offers[group] == 0
            self.offers[group] += 1
            self.ranks[slot] = 0 if is_first else (len(self.ranks) * GOLDEN_RATIO) % 1
        return slot

    def offer(self, call: Call, case: int, layer: Hashable) -> None:
        """Once for each case and layer."""
        slot = self.slot_of(call.fields, layer)
        self.offers[slot] += 1
        if self.random.randrange(self.offers[slot]):  # So each of a slot's calls is as likely to stay.
            return
        tensors = call.tensors()
        self.files += 1
        size = sum(tensor.nbytes for tensor in tensors.values())
        sample = Sample(self.ranks[slot], f"{self.journal.stem}-{self.files}.safetensors", size)
        if not self.make_room(slot, sample):
            return
        write_safetensors(sample.path, tensors)
        self.kept[slot] = sample
        self.journal.write(
            "sample", {"case": case, "layer": str(layer), "file": os.path.basename(sample.path)}
        )

    def make_room(self, slot: Hashable, sample: Sample) -> bool:
        staying = sorted((one, key) for key, one in self.kept.items() if key != slot)
        leaving = [slot] if slot in self.kept else []
        while len(staying) >= MOST_FILES or sum(one.size for one, _ in staying) + sample.size > MOST_BYTES:
            self.journal.note(
                f"the tensors pass {MOST_FILES} files or {MOST_BYTES >> 30} GiB, so an even sample is kept"
            )
            if not staying or staying[-1][0].rank <= sample.rank:
                return False
            leaving.append(staying.pop()[1])
        for key in leaving:
            os.remove(self.kept.pop(key).path)
        return True
