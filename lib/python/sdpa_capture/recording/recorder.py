"""Listens to a program's attention, and changes none of it.

with Recorder(sees_meta_tensors=True) as recorder:
    model(inputs)
recorder.cases(), recorder.unrecorded
"""

from __future__ import annotations

import collections
import json
import os
import threading
from collections.abc import Hashable
from typing import Any, Callable

import torch

from .. import dispatcher
from ..arguments import Arguments
from ..dispatcher import Listener, Run
from ..fused_layer import FusedLayer
from ..journal import Journal
from ..written_out import Found
from .call import Call
from .masks import MaskReader
from .samples import Samples
from .scores import call_of


class Recorder(Listener):
    """Meta tensors give no repeated heads, no reading of a mask, and no options of written-out attention."""

    sees_details = True

    def __init__(self, sees_meta_tensors: bool = False) -> None:
        self.sees_meta_tensors = sees_meta_tensors
        self.masks = MaskReader()
        self.calls: collections.Counter[str] = collections.Counter()
        self.unrecorded: collections.Counter[str] = collections.Counter()

    def __enter__(self) -> Recorder:
        dispatcher.add_listener(self)
        return self

    def __exit__(self, *_error: object) -> None:
        dispatcher.remove_listener(self)

    def cases(self) -> list[dict[str, Any]]:
        return [{**json.loads(fields), "calls": calls} for fields, calls in self.calls.items()]

    def add(self, call: Call) -> None:
        self.calls[json.dumps(call.fields)] += 1

    def missed(self, reason: str) -> None:
        self.unrecorded[reason] += 1

    def record(self, describe: Callable[[], Call], out: Any) -> None:
        # Looking at values waits for the GPU, which would spoil a graph that is being captured.
        if out.is_cuda and torch.cuda.is_current_stream_capturing():
            return self.missed("they are inside a CUDA graph")
        if not out.numel():
            return None
        try:
            with torch._C._DisableAutocast(), torch._C.DisableTorchFunction():
                self.clock.leave_out(lambda: self.add(describe()))
        except Exception as error:  # The program must go on as it would have.
            self.missed(str(error).partition("\n")[0][:200] or type(error).__name__)
        return None

    def record_call(self, call: Arguments, out: Any) -> None:
        keeps_gradients = call.keeps_gradients()
        if call.k.numel():
            with torch.no_grad():
                self.record(lambda: Call(call, self.masks, keeps_gradients), out)

    def attend(self, call: Arguments, run: Run, is_pinned: bool = False) -> Any:
        out = self.clock.timed_with_backward(run, call.q)
        self.record_call(call, out)
        return out

    def attend_fused(self, call: Arguments, run: Run, allocate: Run) -> Any:
        results = self.clock.timed(run, call.q)
        self.record_call(call, results[0])
        return results

    def attend_layer(self, layer: FusedLayer, run: Run) -> Any:
        results = run()
        self.record(lambda: Call(layer.attention(), self.masks, False), results[0])
        return results

    def saw_written_out(self, found: Found) -> None:
        self.record(lambda: call_of(found, self.masks), found.out)


class JournalRecorder(Recorder):
    def __init__(self, journal: Journal, keeps_tensors: bool, keeps_every_length: bool) -> None:
        super().__init__()
        self.journal = journal
        self.keeps_tensors, self.keeps_every_length = keeps_tensors, keeps_every_length
        self.start()
        os.register_at_fork(after_in_child=self.start)

    def start(self) -> None:
        self.lock = threading.Lock()
        self.numbers: dict[str, int] = {}
        self.samples = Samples(self.journal, self.keeps_every_length) if self.keeps_tensors else None
        self.offered: set[tuple[int, Hashable]] = set()
        self.module = 0

    def begin_module(self, module: Any, _inputs: Any) -> Callable[[Any], None]:
        """A layer is known by its outermost module, and by how many such calls that has made before it."""
        self.module, outside, self.calls = id(module), self.calls, collections.Counter()

        def end_module(_result: Any) -> None:
            self.module, self.calls = 0, outside

        return end_module

    def missed(self, reason: str) -> None:
        self.journal.count(f"left: {reason}")

    def add(self, call: Call) -> None:
        key = json.dumps(call.fields, allow_nan=False)
        with self.lock:
            if key not in self.numbers:
                self.numbers[key] = len(self.numbers)
                self.journal.write("case", call.fields)
                self.journal.count(f"device: {call.arguments.q.device.type}")
            number, layer = self.numbers[key], (self.module, self.calls[key])
            self.journal.write("call", number)
            self.calls[key] += 1
            if self.samples and (number, layer) not in self.offered:
                self.offered.add((number, layer))
                try:
                    self.samples.offer(call, number, layer)
                except OSError as error:
                    self.journal.note(f"some tensors could not be kept: {error.strerror}")
