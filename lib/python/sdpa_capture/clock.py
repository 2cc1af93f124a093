"""The time inside a program's outermost modules and their backward passes, and attention's part of it."""

from __future__ import annotations

import functools
import sys
import threading
import time
from typing import Any, Callable

import torch

from .journal import Journal

# Gets a module and its inputs before an outermost call, and gives what is to get the result.
Onlooker = Callable[[Any, Any], Callable[[Any], None]]


def hide_from_dynamo(function: Any, with_callees: bool) -> None:
    """torch.compiler.disable would import the compiler, which takes seconds."""
    frames = torch._C._dynamo.eval_frame
    if not hasattr(frames, "_FrameExecStrategy"):
        frames.skip_code(function.__code__)
        return
    skip, usual = frames._FrameAction.SKIP, frames._FrameAction.DEFAULT
    frames.set_code_exec_strategy(
        function.__code__, frames._FrameExecStrategy(skip, skip if with_callees else usual)
    )


def seconds_compiling() -> float:
    totals = getattr(sys.modules.get("torch._dynamo.utils"), "cumulative_time_spent_ns", {})
    return 1e-9 * float(totals.get("entire_frame_compile", 0) + totals.get("backward_compile", 0))


def has_idle_gpu() -> bool:
    """Waiting for it, or recording an event, would spoil a graph that is being captured."""
    return bool(torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing())


class Clock:
    """One that measures nothing."""

    def mark(self, tensor: Any) -> Any:
        return None

    def add_attention(self, start: Any, end: Any) -> None:
        return

    def time_backward(self, out: Any, first_node: int) -> None:
        """Of the nodes of autograd's graph from that number up to `out`."""

    def leave_out(self, action: Callable[[], Any]) -> Any:
        return action()

    def timed(self, run: Callable[[], Any], tensor: Any) -> Any:
        start = self.mark(tensor)
        result = run()
        self.add_attention(start, self.mark(tensor))
        return result

    def timed_with_backward(self, run: Callable[[], Any], tensor: Any) -> Any:
        first_node = torch.autograd._get_sequence_nr()
        out = self.timed(run, tensor)
        if out.requires_grad:
            self.time_backward(out, first_node)
        return out


class Depth(threading.local):
    is_inside = False


class ProgramClock(Clock):
    def __init__(self, journal: Journal, onlooker: Onlooker) -> None:
        self.journal = journal
        self.onlooker = onlooker
        self.thread = Depth()
        self.running = 0  # Of all threads, since autograd has its own.
        self.has_seen_a_module = False
        self.left_out = 0.0
        self.events: list[tuple[Any, Any]] = []
        self.awaiting_backward: list[tuple[Any, int, int]] = []

    def install(self) -> None:
        """PyTorch's global module hooks would slow every inner module, and change what is compiled."""
        call_module, run_backward = torch.nn.Module.__call__, torch.autograd._engine_run_backward
        thread, is_compiling = self.thread, torch.compiler.is_compiling

        @functools.wraps(call_module)
        def timed_call(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if is_compiling() or thread.is_inside:
                return call_module(module, *arguments, **keywords)
            see_result = self.enter(module, (arguments, keywords))
            begun = self.begin()
            try:
                result = call_module(module, *arguments, **keywords)
            finally:
                self.end(begun)
            self.leave(see_result, result)
            return result

        def timed_backward(*arguments: Any, **keywords: Any) -> Any:
            if is_compiling() or thread.is_inside or not self.has_seen_a_module:
                return run_backward(*arguments, **keywords)
            begun = self.begin()
            try:
                return run_backward(*arguments, **keywords)
            finally:
                self.end(begun)

        for wrapper in (timed_call, timed_backward):
            hide_from_dynamo(wrapper, with_callees=False)
        for method in (ProgramClock.enter, ProgramClock.begin, ProgramClock.end, ProgramClock.leave):
            hide_from_dynamo(method, with_callees=True)
        torch.nn.Module.__call__ = timed_call
        torch.autograd._engine_run_backward = timed_backward

    def enter(self, module: Any, inputs: Any) -> Callable[[Any], None] | None:
        self.has_seen_a_module = True
        return self.onlooker(module, inputs) if torch._C._current_graph_task_id() == -1 else None

    def leave(self, see_result: Callable[[Any], None] | None, result: Any) -> None:
        if see_result:
            see_result(result)

    def now(self) -> float:
        if has_idle_gpu():
            torch.cuda.synchronize()
        return time.perf_counter() - self.left_out - seconds_compiling()

    def begin(self) -> float | None:
        self.thread.is_inside = True
        if torch._C._current_graph_task_id() != -1:  # A checkpoint, on a thread of the backward pass.
            return None
        self.running += 1
        return self.now()

    def end(self, begun: float | None) -> None:
        self.thread.is_inside = False
        if begun is None:
            return
        self.journal.count("seconds", self.now() - begun)
        while self.events and has_idle_gpu():
            start, end = self.events.pop()
            end.synchronize()
            self.journal.count("attention seconds", 1e-3 * start.elapsed_time(end))
        while self.awaiting_backward:
            self.hook_nodes(*self.awaiting_backward.pop())
        self.running -= 1

    def mark(self, tensor: Any) -> Any:
        if not tensor.is_cuda:
            return time.perf_counter()
        if not has_idle_gpu():
            return None
        event = torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(tensor.device))
        return event

    def add_attention(self, start: Any, end: Any) -> None:
        if not self.running:
            self.journal.count("outside modules")
        elif isinstance(start, float):
            self.journal.count("attention seconds", end - start)
        elif start and end:
            self.events.append((start, end))

    def leave_out(self, action: Callable[[], Any]) -> Any:
        if has_idle_gpu():
            torch.cuda.synchronize()
        start = time.perf_counter()
        try:
            return action()
        finally:
            self.left_out += time.perf_counter() - start

    def time_backward(self, out: Any, first_node: int) -> None:
        # A product's hook runs before autograd has given the result its node.
        if self.running and torch._C._current_graph_task_id() == -1:
            self.awaiting_backward.append((out, first_node, torch.autograd._get_sequence_nr()))

    def hook_nodes(self, out: Any, first: int, end: int) -> None:
        device = out.new_empty(0)
        nodes, seen = [out.grad_fn], set()
        while nodes:
            node = nodes.pop()
            if node is None or node in seen or node._sequence_nr() < first:
                continue
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
            # A fused kernel's backward pass is timed where it is dispatched.
            if node._sequence_nr() < end and not node.name().startswith("ScaledDotProduct"):
                self.hook_node(node, device)

    def hook_node(self, node: Any, device: Any) -> None:
        marks: list[Any] = []
        node.register_prehook(lambda _: marks.append(self.mark(device)))
        node.register_hook(lambda *_: self.add_attention(marks.pop(), self.mark(device)))
