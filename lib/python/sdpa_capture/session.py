"""Starts what `capture`, `apply` or `try` has asked of this process, once it has imported PyTorch."""

from __future__ import annotations

import atexit
import sys
from typing import Any, Callable

import torch

from . import dispatcher
from .clock import ProgramClock
from .journal import Journal

UNSEEN_LIBRARIES = ("flash_attn", "flash_attn_interface", "flashinfer", "xformers", "sageattention")


def record(journal: Journal, request: dict[str, Any]) -> dispatcher.Listener:
    from .recording.recorder import JournalRecorder

    recorder = JournalRecorder(journal, request["tensors"], request["every_length"])
    recorder.clock = clock = ProgramClock(journal, recorder.begin_module)
    clock.install()

    def without_inductor(_compiler: Any, graph: Any, *_inputs: Any, **_options: Any) -> Any:
        journal.count("uncompiled")
        return graph.forward

    # Inductor would fuse a softmax, or all of flex_attention, into code in which nothing can be seen.
    torch._TorchCompileInductorWrapper.__call__ = without_inductor
    return recorder


def route(journal: Journal, request: dict[str, Any]) -> dispatcher.Listener:
    from .outputs import Outputs
    from .routing.library import cache_form
    from .routing.router import Router
    from .routing.targets import LatePlugin, Target, targets_of

    if plugin := request.get("plugin"):
        targets: list[Target] = [LatePlugin(plugin, lambda message: journal.write("error", message))]
    else:
        targets = targets_of(request["backends"])
    router = Router(targets, cache_form(**request.get("cache", {})), journal.count)
    if not request["measures"]:
        return router
    outputs = Outputs(journal)
    largest_cache = 0

    def guarded(action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return dispatcher.inside(action, *arguments)
        except Exception as error:  # It must not pass for a failure of the program.
            return journal.write("error", f"the program's outputs could not be kept: {error}")

    def begin_module(module: Any, inputs: Any) -> Callable[[Any], None]:
        keep = guarded(outputs.before, module, inputs)
        router.cache_bytes = router.plain_cache_bytes = 0

        def end_module(result: Any) -> None:
            nonlocal largest_cache
            guarded(keep, result)
            if router.plain_cache_bytes > largest_cache:
                largest_cache = router.plain_cache_bytes
                journal.write("cache", {"plain": largest_cache, "stored": router.cache_bytes})

        return end_module

    router.clock = clock = ProgramClock(journal, begin_module)
    clock.install()
    return router


def note_blind_spots(journal: Journal, listener: dispatcher.Listener) -> None:
    dispatcher.thread.watcher.finish(listener.missed)
    if listener.was_overruled:
        journal.note("the program has a block of sdpa_bench.apply, whose calls are not seen")
    for name in UNSEEN_LIBRARIES:
        if name in sys.modules:
            journal.note(f"the program imported {name}, whose calls are not seen")
    if getattr(getattr(sys.modules.get("torch._inductor.codecache"), "PyCodeCache", None), "modules", None):
        journal.note(
            "the program compiles code. Attention that the compiler generates itself, as for flex_attention, "
            "is not seen"
        )


def install(journal: Journal, request: dict[str, Any]) -> None:
    listener = (record if request["records"] else route)(journal, request)
    if request.get("is_unwatched"):  # Only its modules are timed.
        return
    dispatcher.add_listener(listener)
    atexit.register(note_blind_spots, journal, listener)
