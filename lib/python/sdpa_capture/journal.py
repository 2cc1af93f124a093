"""What one process has to tell, written as it comes, since a program may end without warning.

NAME.journal has a JSON list on each line: a word for its kind, and a value. NAME.counts has a double for
each "counter" line. The supervisor's read_journals reads both.
"""

from __future__ import annotations

import ctypes
import json
import mmap
import os
import sys
import threading
import time
from typing import Any, BinaryIO

MOST_COUNTERS = 512


def write_tensor(file: BinaryIO, tensor: Any) -> None:
    """The program's environment need not have NumPy."""
    dense = tensor.detach().cpu().resolve_neg().contiguous()
    if dense.nbytes:
        file.write((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()))


def script_name() -> str:
    """Never a folder or an argument, which may be private."""
    main = sys.modules.get("__main__")
    if spec := getattr(main, "__spec__", None):
        return str(spec.name).removesuffix(".__main__")
    name = os.path.basename(getattr(main, "__file__", None) or "")
    return "" if name.startswith("<") else name


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.start()
        os.register_at_fork(after_in_child=self.start)

    def start(self) -> None:
        # Sorted by name, the processes of two runs pair up.
        rank = os.environ.get("LOCAL_RANK", "")
        name = f"{rank if rank.isdigit() else '':0>4}-{time.monotonic_ns():020}-{os.getpid()}"
        self.stem = os.path.join(self.folder, name)
        self.lock = threading.RLock()
        self.notes: set[str] = set()
        self.places: dict[str, int] = {}
        self.counts: Any = None

    def write(self, kind: str, value: Any) -> None:
        try:
            with open(f"{self.stem}.journal", "a") as file:
                file.write(json.dumps([kind, value]) + "\n")
        except FileNotFoundError:  # This process has outlived the command that started it.
            return

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.add(text)
            self.write("note", text)

    def count(self, name: str, amount: float = 1) -> None:
        place = self.places.get(name)
        if place is None:
            place = self.add_counter(name)
        self.counts[place] += amount

    def add_counter(self, name: str) -> int:
        with self.lock:
            if self.counts is None:
                self.counts = self.map_counts()
                self.write("program", {"script": script_name(), "python": sys.executable})
            # Reasons may quote lengths, of which there is no end.
            if len(self.places) >= MOST_COUNTERS // 2 and name.startswith("left: "):
                name = "left: other reasons"
            if name not in self.places:
                self.places[name] = len(self.places)
                self.write("counter", name)
            return self.places[name]

    def map_counts(self) -> Any:
        """Mapped, so that counting costs no system call."""
        empty = bytearray(8 * MOST_COUNTERS)
        try:
            with open(f"{self.stem}.counts", "w+b", buffering=0) as file:
                file.write(empty)
                return memoryview(mmap.mmap(file.fileno(), 0)).cast("d")
        except FileNotFoundError:
            return memoryview(empty).cast("d")
