"""A Backend as a table of sdpa/plugin.h."""

from __future__ import annotations

import ctypes
import gc
import itertools
import os
import warnings
from typing import Any, Callable

from . import abi
from .backend import Backend
from .case import Case
from .errors import Refusal, classify
from .layers.plan import LayerPlan
from .plan import Plan


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace").replace(b"\0", b"\\0")


def reread_environment() -> None:
    """Python read it as it started, before the harness set the thread counts in it."""
    variables = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    for variable in list(itertools.takewhile(bool, map(variables.__getitem__, itertools.count()))):
        name, _, value = variable.partition(b"=")
        if name and os.environb.get(name) != value:
            os.environb[name] = value


class Bridge:
    """No exception leaves a callback: each becomes a status, with its reasons."""

    # Made as it is opened, once the harness has set the thread counts that a library reads as it loads.
    backend: Backend

    def __init__(
        self, make_backend: Callable[[], Backend], name: str, mask_source: tuple[str, str] | None = None
    ) -> None:
        self.make_backend = make_backend
        self.mask_source = mask_source
        self.context = abi.Context()
        self.plan: Plan | None = None
        self.notes: list[str] = []
        self.table = abi.Plugin(
            version=abi.VERSION,
            size=ctypes.sizeof(abi.Plugin),
            name=encoded(name),
            run=self.guarded(lambda address: self.plan_at(address).run(), timed=True),
            open=self.guarded(self.open),
            supports=self.guarded(self.supports),
            expected_bytes=abi.BytesFunction(self.expected_bytes),
            prepare_backward=self.guarded(lambda address: self.plan_at(address).prepare_backward()),
            collect=self.guarded(lambda address: self.plan_at(address).collect()),
            allocated_bytes=abi.BytesFunction(self.allocated_bytes),
            release=abi.VoidFunction(self.guarded(self.release)),
        )
        self.selection = ctypes.create_string_buffer(0)
        self.hooks = abi.WorkerHooks(
            abi.TextFunction(self.selected),
            self.guarded(lambda _: self.backend.refresh_inputs()),
            abi.FigureFunction(lambda: self.backend.tolerance or -1),
            abi.FigureFunction(lambda: -1 if self.backend.prepare_ms is None else self.backend.prepare_ms),
            abi.FlagFunction(lambda: self.backend.is_given_dropout_seed or self.backend.arrays.is_pure),
            pass_over_form=abi.FlagFunction(lambda: self.backend.pass_over_form()),
        )

    def guarded(self, action: Callable[[int], None], timed: bool = False) -> Any:
        def callback(address: int) -> int:
            try:
                action(address)
            except BaseException as error:
                return self.fail(error)
            # Warnings wait for the next untimed call.
            if self.notes and not timed:
                self.report([note for note in self.take_notes() if not self.backend.is_noise(note)])
            return abi.OK

        return abi.StatusFunction(callback)

    def take_notes(self) -> list[str]:
        notes, self.notes = self.notes, []
        return notes

    def report(self, messages: list[str]) -> None:
        for message in messages:
            self.context.report(ctypes.addressof(self.context), encoded(message))

    def fail(self, error: BaseException) -> int:
        # ctypes would swallow a second exception, and the harness would read any status.
        try:
            status, reasons = classify(error)
            refusal = self.backend.refusal_in(error, self.take_notes()) if hasattr(self, "backend") else []
            if refusal and status not in (abi.OUT_OF_MEMORY, abi.DEVICE_FAULT):
                status, reasons = abi.UNSUPPORTED, refusal
        except BaseException:
            status, reasons = abi.ERROR, [f"it raised {type(error).__name__}"]
        self.report(reasons)
        return status

    def note(self, message: object, *_details: Any, **_more: Any) -> None:
        if len(self.notes) < 100:
            self.notes.append(str(message).split(" (Triggered internally")[0].strip())

    def open(self, address: int) -> None:
        self.context = abi.Context.from_address(address)
        reread_environment()
        self.backend = backend = self.make_backend()
        backend.mask_source = self.mask_source
        self.table.description = encoded(", ".join([*backend.credits, backend.open(self.context)]))
        self.hooks.is_layer = backend.is_layer
        if backend.has_own_weights:
            self.hooks.own_reference = self.guarded(
                lambda at: backend.own_reference(abi.OwnReference.from_address(at))
            )
        self.table.features = self.backend.features
        self.add_gpu_hooks()
        warnings.showwarning = self.note
        # Otherwise a collection inside a timed call walks all that the libraries made as they loaded.
        gc.freeze()

    def add_gpu_hooks(self) -> None:
        arrays = self.backend.arrays
        self.hooks.hides_memory = arrays.hides_memory
        self.hooks.release_cache = self.guarded(lambda address: self.plan_at(address).release_cache())
        if arrays.captures:
            self.hooks.capture = self.guarded(self.capture)
            self.hooks.replay = self.guarded(self.replay, timed=True)

    def capture(self, calls: int) -> None:
        assert self.plan is not None
        self.plan.capture(ctypes.c_int32.from_address(calls).value)

    def replay(self, _address: int) -> None:
        assert self.plan is not None and self.plan.replay is not None
        self.plan.replay()

    def supports(self, address: int) -> None:
        # Changing the filters makes Python show again what it has already shown once.
        warnings.filterwarnings("default", category=UserWarning)
        self.notes.clear()
        self.backend.selected = None
        case = Case.read(address)
        if reasons := self.backend.arrays.refusals(case) + self.backend.refusals(case):
            raise Refusal(*reasons)

    def selected(self) -> int | None:
        if self.backend.selected is None:
            return None
        self.selection = ctypes.create_string_buffer(encoded(self.backend.selected))
        return ctypes.addressof(self.selection)

    def expected_bytes(self, address: int) -> int:
        case = Case.read(address)
        return min(case.output_bytes + self.backend.expected_bytes(case), 1 << 60)

    def plan_at(self, address: int) -> Plan:
        """Made in the first call that has data, so that it counts in first_call_ms."""
        if self.plan is None:
            self.plan = (LayerPlan if self.backend.is_layer else Plan)(self.backend, Case.read(address))
        return self.plan

    def allocated_bytes(self, _address: int) -> int:
        return -1 if self.plan is None else self.plan.allocated_bytes()

    def release(self, _address: int) -> None:
        self.plan = None
        self.notes.clear()
        gc.collect()
        self.backend.end_case()
