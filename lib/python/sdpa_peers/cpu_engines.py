"""ggml, OpenVINO and ONNX Runtime. Of the forms of each, the fastest that is `ok` is the one timed."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import time
import warnings
from typing import TYPE_CHECKING, Any

from sdpa_worker import abi
from sdpa_worker.abi import Feature
from sdpa_worker.arrays import Forward, NumpyArrays
from sdpa_worker.backend import CAUSAL
from sdpa_worker.case import Case
from sdpa_worker.errors import Refusal

from .library import Library

if TYPE_CHECKING:
    from .engines.audition import Entrant

COMMON = (
    Feature.CPU
    | Feature.FLOAT32
    | Feature.FLOAT16
    | Feature.LAYOUT_BHSD
    | Feature.LAYOUT_BSHD
    | Feature.GROUPED_HEADS
    | CAUSAL
    | Feature.MASK
    | Feature.WINDOW
)
GGML_FOLDER = os.path.join(sys.prefix, "lib", "ggml")


class CpuEngine(Library):
    name: str
    entrant: Entrant | None = None
    # Those that are left for the current case, once its fastest has been wrong.
    forms_left: tuple[str, ...] = ()

    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.name) is not None

    def load(self, context: abi.Context) -> str:
        if context.device.device_type == abi.DEVICE_CUDA:
            raise Refusal(f"the device is cuda; {self.name}:cpu needs --device cpu")
        if not self.is_installed():
            raise Refusal(
                f"{sys.executable} has no {self.name}: run `scripts/install-cpu-peers` in sdpa-bench's "
                "source, and give the --python that it prints"
            )
        self.arrays = NumpyArrays(context)
        self.threads: int = context.threads
        self.module = importlib.import_module(f".engines.{self.name}_forms", __package__)
        return str(self.module.DESCRIPTION)

    def refusals(self, case: Case) -> list[str]:
        self.forms_left = ()
        return []

    def expected_bytes(self, case: Case) -> int:
        from .engines.operands import MOST_SCORE_BYTES

        hides_keys = case.causal_hides_keys or case.has_window or "mask" in case.views
        bias = 8 * case.score_count // case.kv_heads if hides_keys else 0
        # Two forms are alive at a time, each with its copies.
        return 4 * case.input_bytes + bias + 2 * min(4 * case.score_count, MOST_SCORE_BYTES)

    def bind(self, case: Case, inputs: dict[str, Any]) -> Forward:
        from .engines.audition import fastest
        from .engines.operands import Operands

        operands = Operands.of(case, inputs, self.threads)
        forms = {name: self.module.FORMS[name] for name in self.forms_left or self.module.FORMS}
        self.entrant = entrant = fastest(forms, operands, os.environ.get("SDPA_PEER_FORM"))
        self.selected = entrant.name
        for note in entrant.staging.notes:
            warnings.warn(f"{note}; that is not timed", stacklevel=1)
        self.refresh_inputs()
        run, out = entrant.call.run, entrant.call.out

        def forward(_q: Any, _k: Any, _v: Any) -> Any:
            run()
            return out

        return forward

    def pass_over_form(self) -> bool:
        self.forms_left = self.entrant.runners_up if self.entrant else ()
        return bool(self.forms_left)

    def restore(self, case: Case, name: str, result: Any) -> Any:
        return result.reshape(case.views["out"].shape)

    def refresh_inputs(self) -> None:
        if self.entrant is not None and self.entrant.staging.copies:
            start = time.perf_counter()
            self.entrant.staging.refresh()
            self.prepare_ms = (time.perf_counter() - start) * 1e3

    def end_case(self) -> None:
        self.entrant = self.prepare_ms = None


class Ggml(CpuEngine):
    name = "ggml"
    features = (
        COMMON
        | Feature.BFLOAT16
        | Feature.SOFTCAP
        | Feature.SINKS
        | Feature.KV_FLOAT16
        | Feature.KV_BFLOAT16
        | Feature.KV_Q8_0
        | Feature.KV_Q4_0
        | Feature.KV_MXFP4
        | Feature.V_DTYPE
        | Feature.KV_ROTATION
    )

    def is_installed(self) -> bool:
        return os.path.exists(os.path.join(GGML_FOLDER, "libggml-cpu.so"))


class OpenVino(CpuEngine):
    name = "openvino"
    features = COMMON | Feature.BFLOAT16 | Feature.KV_FLOAT16 | Feature.KV_BFLOAT16


class OnnxRuntime(CpuEngine):
    name = "onnxruntime"
    features = COMMON | Feature.SOFTCAP | Feature.KV_INT8
