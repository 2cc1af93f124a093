"""JAX's arrays. Each step is compiled with jax.jit, and waited for."""

from __future__ import annotations

from typing import Any

from . import abi
from .arrays import Arrays, Forward, Operands, Step
from .case import Case, View
from .errors import Refusal, require


class JaxArrays(Arrays):
    array_name = "jax.Array"
    takes_our_stream = False
    hides_memory = True  # Its pool never shrinks, and its peak cannot be reset.
    is_pure = True

    def __init__(self, context: abi.Context) -> None:
        super().__init__(context)
        self.jax = require("jax", "jax")
        self.array_type = self.jax.Array
        self.version = f"JAX {self.jax.__version__}"
        try:
            device = self.jax.devices("cuda" if self.on_cuda else "cpu")[self.device_index]
        except RuntimeError as error:
            raise Refusal(f"{self.version} cannot use the device: {error}") from error
        self.jax.config.update("jax_default_device", device)

    def refusals(self, case: Case) -> list[str]:
        obstacles = {
            "layout is bshd; a jax.Array has no strides, and needs bhsd": case.layout == "bshd",
            "shared_kv is true; a jax.Array has no strides": case.shared_kv
            and case.value_dim < case.head_dim,
            "return_lse is true; JAX functions have it in the forward pass alone": case.return_lse
            and case.has_backward,
            f"view is {case.view}; a jax.Array has no strides": case.view != "packed",
            "bias_grad is true; jax.jit takes the mask and the sinks for constants": bool(case.biases),
            "the case has scales; jax.jit would take them for constants": any(
                name.endswith("_scale") for name in case.views
            ),
        }
        return [reason for reason, holds in obstacles.items() if holds]

    def begin_case(self, case: Case) -> None:
        self.jax.config.update("jax_enable_x64", case.dtype == "float64")

    def wrap(self, view: View) -> Any:
        return self.jax.dlpack.from_dlpack(view, copy=False)

    def write(self, view: View, result: Any) -> None:
        result = self.finish(result.astype(view.dtype))
        self.write_dense(view, result.unsafe_buffer_pointer())

    def finish(self, results: Any) -> Any:
        return self.jax.block_until_ready(results)

    def timed(self, step: Step) -> Step:
        # It returns before its work is done on the CPU too.
        return super().timed(step) if self.on_cuda else lambda: self.finish(step())

    def forward_step(self, forward: Forward, qkv: Operands) -> Step:
        return super().forward_step(self.jax.jit(forward), qkv)

    def backward_step(self, forward: Forward, qkv: Operands, grad_out: Any) -> tuple[Any, Step]:
        out, pull_back = self.finish(self.jax.vjp(self.jax.jit(forward), *qkv))
        apply = self.jax.jit(lambda function, gradient: function(gradient))
        return out, lambda: apply(pull_back, grad_out)

    def training_step(self, forward: Forward, qkv: Operands, grad_out: Any) -> Step:
        def both(inputs: Operands, gradient: Any) -> Any:
            out, pull_back = self.jax.vjp(forward, *inputs)
            return (out, *pull_back(gradient))

        compiled = self.jax.jit(both)
        return lambda: compiled(qkv, grad_out)
