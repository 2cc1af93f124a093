"""The backends layer:NAME and layer:NAME-compiled, whose modules are in layer_modules.py."""

from __future__ import annotations

from typing import Any

from sdpa_worker import abi
from sdpa_worker.case import Case
from sdpa_worker.layers.classes import LayerClass
from sdpa_worker.torch_arrays import TorchArrays

from .library import Library
from .torch_flex import compiler_refusal, is_flex_noise

FUSED = ("sdpa", "sdpa-mask", "mha-no-weights", "flex-compiled")


class BuiltInLayer(LayerClass, Library):
    def __init__(self, kernel: str) -> None:
        super().__init__(kernel)
        self.form = kernel.removesuffix("-compiled")
        self.parameters = {}

    def load(self, context: abi.Context) -> str:
        self.arrays = TorchArrays(context)
        from . import layer_modules

        self.kind = getattr(layer_modules, self.form.title().replace("-", ""))
        return f"{self.arrays.version}, {'not ' if self.form == self.kernel else ''}compiled"

    def refusals(self, case: Case) -> list[str]:
        masked = ["the case has a mask function, and it has only the causal mask"] if self.mask_source else []
        return masked + super().refusals(case)

    def expected_bytes(self, case: Case) -> int:
        is_fused = self.form in FUSED or self.kernel in FUSED
        return super().expected_bytes(case) + (0 if is_fused else case.score_bytes(copies=3))

    def build(self, case: Case, inputs: dict[str, Any], weights: dict[str, Any]) -> Any:
        module = super().build(case, inputs, weights)
        if self.form == self.kernel:
            return module
        return self.arrays.torch.compile(module, dynamic=False, fullgraph=True)

    def refusal_in(self, error: BaseException, notes: list[str]) -> list[str]:
        return compiler_refusal(error) or super().refusal_in(error, notes)

    def is_noise(self, note: str) -> bool:
        return is_flex_noise(note, compiled=self.form != self.kernel)
