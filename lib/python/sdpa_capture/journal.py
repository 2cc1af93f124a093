"""One process's calls, written as they come, since a program may end without warning.

A line is a case in JSON, for the first call of its kind; the number of an earlier case, for another call;
the interpreter and the device, in a list; or a note, in quotes. lib/sweep/models/captured_calls.cpp reads them.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys
import threading
import uuid
from typing import Any

import torch

from .call import Call

MOST_FILES = 256
MOST_BYTES = 4 << 30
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
            dense = tensor.cpu().contiguous()
            file.write((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()))


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.keeps_tensors = bool(os.environ.get("SDPA_CAPTURE_TENSORS"))
        self.start()
        os.register_at_fork(after_in_child=self.start)

    def start(self) -> None:
        self.stem = os.path.join(self.folder, f"{os.getpid():08}-{uuid.uuid4().hex[:8]}")
        self.lock = threading.RLock()
        self.numbers: dict[str, int] = {}
        self.notes: set[str] = set()
        self.saved_bytes = 0

    def write(self, line: Any) -> None:
        with open(f"{self.stem}.calls", "a") as file:
            file.write(json.dumps(line) + "\n")

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.add(text)
            self.write(text)

    def add(self, call: Call) -> None:
        if call.out.numel() == 0 or call.k.numel() == 0:
            return
        fields, tensors = call.describe()
        key = json.dumps(fields)
        with self.lock:
            if key in self.numbers:
                return self.write(self.numbers[key])
            if self.keeps_tensors:
                fields |= self.save({**tensors, **{name: tensors[name].to(call.out.dtype) for name in "qkv"}})
            self.write([sys.executable, call.out.device.type])
            self.write(fields)
            self.numbers[key] = len(self.numbers)

    def save(self, tensors: dict[str, Any]) -> dict[str, str]:
        size = sum(tensor.nbytes for tensor in tensors.values())
        if len(self.numbers) >= MOST_FILES or self.saved_bytes + size > MOST_BYTES:
            self.note(
                f"tensors are kept for {MOST_FILES} cases and {MOST_BYTES >> 30} GiB; others get seeded ones"
            )
            return {}
        self.saved_bytes += size
        path = f"{self.stem}-{len(self.numbers)}.safetensors"
        write_safetensors(path, tensors)
        return {"tensors": os.path.basename(path)}
