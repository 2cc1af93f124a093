"""One layer case: as Plan, with x and the weights in place of q, k and v."""

from __future__ import annotations

import abc
from typing import Any

from ..abi import Feature
from ..backend import ANY_TENSORS, SCORE_OPTIONS, STRUCTURED_MASKS, Backend
from ..case import Case
from ..compilation import check_compilations, forget_compilations
from ..errors import Fault, Refusal
from ..plan import Plan
from ..torch_arrays import TorchArrays

WEIGHTS = ("q", "k", "v", "out")


def output_of(module: Any, x: Any) -> Any:
    """Many layers return their attention weights or a cache after it."""
    result = module(x)
    return result[0] if isinstance(result, (tuple, list)) and result else result


class Layer(Backend):
    features = ANY_TENSORS | SCORE_OPTIONS | STRUCTURED_MASKS & ~Feature.BLOCK_SPARSITY
    is_layer = True
    arrays: TorchArrays

    @abc.abstractmethod
    def build(self, case: Case, inputs: dict[str, Any], weights: dict[str, Any]) -> Any:
        """Untimed: the module, on the case's device and in its dtype."""

    def expected_bytes(self, case: Case) -> int:
        """Its projections. Whether it stores its scores too is not known."""
        features = (case.heads + case.kv_heads) * (case.head_dim + case.value_dim)
        return (
            case.batch * case.seq_len * features * case.views["x"].item_size * (2 if case.has_backward else 1)
        )

    def check_conduct(self) -> None:
        check_compilations()


class LayerPlan(Plan):
    backend: Layer
    arrays: TorchArrays

    def set_up(self) -> None:
        case, arrays, torch = self.case, self.arrays, self.arrays.torch
        arrays.begin_case(case)
        forget_compilations()
        inputs = {name: arrays.wrap(view) for name, view in case.views.items()}
        weights = {name: torch.nn.Parameter(inputs[f"w_{name}"], case.has_backward) for name in WEIGHTS}
        module = self.backend.build(case, inputs, weights).eval()
        self.weight_count = (
            0 if self.backend.has_own_weights else sum(one.numel() for one in weights.values())
        )
        self.forward = lambda x, *_weights: output_of(module, x)
        trained = [one for one in module.parameters() if one.requires_grad]
        self.qkv = (inputs["x"], *dict.fromkeys([*trained, *weights.values()]))
        self.grad_out = inputs.get("grad_out")
        if case.has_backward:
            arrays.keep_graphs()
        self.make_steps()

    def collect(self) -> None:
        self.backend.check_conduct()
        if not self.case.has_backward:
            return self.copy_result("out", self.results)
        out, dx, *of_weights = (self.out, *self.results) if self.case.pass_ == "backward" else self.results
        self.copy_result("out", out)
        if dx is None:
            raise Fault("its output does not depend on x")
        self.copy_result("dx", dx)
        if sum(one.numel() for one in of_weights if one is not None) < max(self.weight_count, 1):
            raise Refusal(
                "the case has a backward pass, and some weights get no gradient; make them parameters"
            )
