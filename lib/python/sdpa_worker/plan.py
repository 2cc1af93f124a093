"""One case on one backend: the timed call, and the copying of its results, which is not timed."""

from __future__ import annotations

import gc
import warnings
from typing import Any, Callable

from . import abi
from .arrays import Forward, Operands, Step
from .backend import Backend
from .case import Case
from .errors import Fault, Misconduct, Refusal, as_refusal, causes, classify, first_line

ARRANGED = ("q", "k", "v", "grad_out")
# A function that takes `kv_dtype` may be older than these.
FP4 = ("mxfp4", "nvfp4")


def out_and_lse(results: Any) -> tuple[Any, Any]:
    if not isinstance(results, (tuple, list)) or len(results) != 2:
        raise Fault(f"return_lse is true, and it returned {type(results).__name__}; expected (out, lse)")
    return results[0], results[1]


def unusual_in(case: Case) -> str:
    options = {
        f"view is {case.view}": case.view != "packed",
        "bias_grad is true": case.biases,
        f"kv_dtype is {case.kv_dtype}": case.kv_dtype in FP4,
        f"v_dtype is {case.v_dtype}": case.v_dtype in FP4,
    }
    return ", ".join(words for words, is_set in options.items() if is_set)


class Plan:
    def __init__(self, backend: Backend, case: Case) -> None:
        self.case = case
        self.backend = backend
        self.arrays = backend.arrays
        # Emptied by the first call that returns: a kernel that has taken the case can no longer refuse it.
        self.unusual = unusual_in(case)
        self.lse: Any = None
        self.results: Any = None
        self.out: Any = None
        self.step: Step | None = None
        self.replay: Callable[[], None] | None = None
        self.refusably(self.set_up)

    def refusably(self, action: Step) -> Any:
        try:
            return action()
        except Exception as error:
            if (refusal := as_refusal(error, self.unusual)) is error:
                raise
            raise refusal from error

    def set_up(self) -> None:
        case, backend, arrays = self.case, self.backend, self.arrays
        arrays.begin_case(case)
        inputs = {
            name: arrays.wrap(arrays.view_of(case, name)) for name in case.views if name not in abi.OUTPUTS
        }
        for name in filter(inputs.__contains__, ARRANGED):
            if name == "v" and case.shared_kv and backend.cuts_v_from_k:
                # Detached, so that dv stays apart from dk.
                inputs["v"] = inputs["k"].detach()[..., : case.views["v"].shape[3]]
            else:
                inputs[name] = backend.arrange(case, name, inputs[name])
        if case.biases:
            arrays.differentiate_too([inputs[name] for name in case.biases])
        self.forward = backend.bind(case, inputs)
        if case.return_lse and case.has_backward:
            self.forward = self.keeping_lse(self.forward)
        self.qkv: Operands = (inputs["q"], inputs["k"], inputs["v"])
        self.grad_out = inputs.get("grad_out")
        self.make_steps()

    def make_steps(self) -> None:
        case, arrays = self.case, self.arrays
        if case.pass_ == "forward":
            self.step = arrays.timed(arrays.forward_step(self.forward, self.qkv))
        elif case.pass_ == "forward_backward":
            self.step = arrays.timed(arrays.training_step(self.forward, self.qkv, self.grad_out))

    def keeping_lse(self, forward: Forward) -> Forward:
        """Autograd is given the output alone."""

        def only_out(q: Any, k: Any, v: Any) -> Any:
            self.lse = None
            out, self.lse = out_and_lse(forward(q, k, v))
            return out

        return only_out

    def prepare_backward(self) -> None:
        self.refusably(self.run_forward_pass)

    def run_forward_pass(self) -> None:
        self.step = self.out = self.results = None
        self.out, step = self.arrays.backward_step(self.forward, self.qkv, self.grad_out)
        self.step = self.arrays.timed(step)

    def run(self) -> None:
        assert self.step is not None
        # Freed first, as in a loop that drops each result, so that the allocator can use the memory again.
        self.results = None
        self.results = self.refusably(self.step) if self.unusual else self.step()
        self.unusual = ""

    def capture(self, calls: int) -> None:
        def work() -> None:
            for _ in range(calls):
                self.run()

        try:
            launch = self.arrays.capture(work)
        except Exception as error:
            if classify(error)[0] in (abi.OUT_OF_MEMORY, abi.DEVICE_FAULT):
                raise
            # Ending a spoilt capture raises again, and the first error says why.
            *_, first = causes(error)
            raise Refusal(f"it cannot be captured for --cuda-graph: {first_line(first)}") from error
        captured = self.results, self.lse

        def replay() -> None:
            self.results, self.lse = captured
            launch()

        self.replay = replay

    def release_cache(self) -> None:
        self.results = self.replay = None
        gc.collect()
        self.arrays.release_cache()

    def collect(self) -> None:
        self.backend.check_conduct()
        gradients: list[Any] = []
        out, lse = self.results, self.lse
        if self.case.pass_ == "backward":
            out, gradients = self.out, self.results
        elif self.case.has_backward:
            out, *gradients = self.results
        elif self.case.return_lse:
            out, lse = out_and_lse(self.results)
        self.copy_result("out", out)
        if self.case.return_lse:
            self.copy_result("lse", lse)
        for name, gradient in zip(("q", "k", "v", *self.case.biases), gradients):
            # Autograd gives None for an input that the result does not depend on; the verdict says the rest.
            if gradient is not None:
                self.copy_result(f"d{name}", gradient)
            elif name in self.case.biases:
                warnings.warn(f"autograd gives no gradient for {name}, so it counts as zero", stacklevel=1)
                self.arrays.wrap(self.case.views[f"d{name}"])[...] = 0

    def copy_result(self, name: str, result: Any) -> None:
        view = self.arrays.view_of(self.case, name)
        if not isinstance(result, self.arrays.array_type):
            raise Fault(f"it returned {type(result).__name__}; expected one {self.arrays.array_name}")
        if self.arrays.may_be_lazy(result):
            raise Misconduct(
                f"its {name} is a {type(result).__name__}, "
                "a subclass that runs code of its own when it is read, "
                f"outside the timer; return a plain {self.arrays.array_name}"
            )
        if name not in ("dmask", "dsinks"):
            result = self.backend.restore(self.case, name, result)
        if tuple(result.shape) != view.shape:
            raise Fault(f"its {name} has shape {tuple(result.shape)}; expected {view.shape}")
        dtype = str(result.dtype).rpartition(".")[2].lower()
        if dtype != view.dtype:
            warnings.warn(
                f"its {name} is {dtype}; converting that to {view.dtype} is not timed", stacklevel=1
            )
        self.arrays.write(view, result)

    def allocated_bytes(self) -> int:
        peak = self.arrays.peak_bytes()
        return -1 if peak is None else max(0, peak - self.case.output_bytes)
