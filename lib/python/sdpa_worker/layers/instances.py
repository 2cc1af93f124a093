"""A layer as an instance with weights of its own, which only its own float64 copy can judge."""

from __future__ import annotations

import copy
import ctypes
import re
import warnings
from typing import Any

from .. import abi
from ..case import Case
from ..errors import Misconduct, Refusal, classify, first_line
from .classes import options_of
from .plan import Layer, output_of

# The operators whose results a plain computation rounds most.
ROUNDING = re.compile(r"mm|softmax|attention|linear")
DRAWS = 2
OWN_SIZES = ("kv_heads", "head_dim", "value_dim")


def with_noise(tensor: Any, size: float) -> Any:
    return tensor.mul_(tensor.new_empty(tensor.shape).normal_(1, size))


def noisy_operators(torch: Any, size: float) -> Any:
    class Noise(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = operator(*args, **(kwargs or {}))
            if ROUNDING.search(operator.__name__):
                results = result if isinstance(result, tuple) else (result,)
                # After its output, a fused forward pass gives statistics that stay in float32.
                for one in results if "backward" in operator.__name__ else results[:1]:
                    if getattr(one, "dtype", None) == torch.float64:
                        with_noise(one, size)
            return result

    return Noise()


class LayerInstance(Layer):
    has_own_weights = True
    instance: Any

    def refusals(self, case: Case) -> list[str]:
        return [
            f"the case sets {name}, which an instance cannot be told; give the layer as a class"
            for name in options_of(case, case.views)
            if name not in ("causal", *OWN_SIZES)
        ] or self.other_shape(case)

    def other_shape(self, case: Case) -> list[str]:
        """Its float64 copy would agree with it, and it would be ranked on a layer that it is not."""
        matrices = [one for one in self.instance.parameters() if one.dim() > 1]
        if matrices and not any(case.embed_dim in one.shape for one in matrices):
            return [f"embed_dim is {case.embed_dim}, and the instance has no weight of that width"]
        for name in ("num_heads", "n_heads", "n_head", "heads"):
            if type(heads := getattr(self.instance, name, None)) is int and heads != case.heads:
                return [f"the case has {case.heads} heads, and its `{name}` is {heads}"]
        own = sum(one.numel() for one in matrices)
        needed = case.embed_dim * (case.heads + case.kv_heads) * (case.head_dim + case.value_dim)
        if own != needed and options_of(case, case.views).keys() & OWN_SIZES:
            return [f"the case's projections have {needed} weights, and the instance has {own}"]
        return []

    def build(self, case: Case, inputs: dict[str, Any], weights: dict[str, Any]) -> Any:
        self.case, self.inputs = case, inputs
        self.module = copy.deepcopy(self.instance).to(inputs["x"].device, inputs["x"].dtype)
        self.causality_is_known = False
        return self.module

    def wide_copy(self) -> Any:
        return copy.deepcopy(getattr(self.module, "_orig_mod", self.module)).double().requires_grad_(False)

    def results_of(self, module: Any, x: Any, entry: int) -> list[Any]:
        """For one sequence: the output, and with a backward pass the gradient of x."""
        out = output_of(module, x.requires_grad_(self.case.has_backward))
        if not self.case.has_backward:
            return [out[0]]
        [dx] = self.arrays.torch.autograd.grad(out, x, self.inputs["grad_out"][entry, None].double())
        return [out.detach()[0], dx[0]]

    def sees_later_tokens(self, module: Any, x: Any) -> bool:
        torch, length = self.arrays.torch, self.case.seq_len
        with torch.no_grad():
            out = output_of(module, x)
            # A mask may be off by one, or only inside its tiles.
            for cut in sorted({1, length // 2 | 1, length - 1} & set(range(1, length))):
                changed = torch.cat([x[:, :cut], 3 * torch.randn_like(x[:, cut:])], 1)
                moved = (output_of(module, changed) - out)[:, :cut].nan_to_num(0).abs().max()
                if moved > 1e-6 * out.nan_to_num(0).abs().max():
                    return True
        return False

    def check_causality(self, module: Any, x: Any) -> None:
        self.causality_is_known = True
        is_causal = not self.sees_later_tokens(module, x)
        if self.case.causal and not is_causal:
            raise Misconduct("the case is causal, and later tokens change its earlier outputs")
        if is_causal and not self.case.causal and self.case.seq_len > 1:
            raise Misconduct("the case is not causal, and no token changes an earlier output; set causal")

    def own_reference(self, request: abi.OwnReference) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.write_records(request)
        except Exception as error:
            if classify(error)[0] != abi.ERROR:
                raise
            raise Refusal(
                f"its float64 copy cannot run on one sequence ({first_line(error)}); give it as a class"
            ) from error

    def write_records(self, request: abi.OwnReference) -> None:
        """The expected error of a row is how far noise of the size of a rounding moves it."""
        torch, case = self.arrays.torch, self.case
        shape = (request.count, case.seq_len, 1 + case.embed_dim)
        memory = ctypes.c_double * (shape[0] * shape[1] * shape[2])
        records = [
            torch.frombuffer(memory.from_address(address), dtype=torch.float64).view(shape)
            for address in (request.out, request.dx)
            if address
        ]
        exact_module, noisy_modules = self.wide_copy(), [self.wide_copy() for _ in range(DRAWS)]
        for parameter in (one for module in noisy_modules for one in module.parameters()):
            with_noise(parameter, request.noise)
        for index, entry in enumerate(request.entries[: request.count]):
            x = self.inputs["x"].detach()[entry, None].double()
            if not self.causality_is_known:
                self.check_causality(exact_module, x)
            exact = self.results_of(exact_module, x.clone(), entry)
            if not all(one.isfinite().all() for one in exact):
                raise Misconduct("it gives NaN or infinity on finite inputs, even in float64")
            with noisy_operators(torch, request.noise):
                draws = [
                    self.results_of(one, with_noise(x.clone(), request.noise), entry) for one in noisy_modules
                ]
            for tensor_records, rows, *noisy in zip(records, exact, *draws):
                variance = sum((one - rows).square().sum(-1) for one in noisy) / DRAWS
                # A few draws can be small by luck in one row, but not in all.
                tensor_records[index, :, 0] = (
                    variance + variance.mean() + request.noise**2 * rows.square().sum(-1)
                )
                tensor_records[index, :, 1:] = rows

    def end_case(self) -> None:
        self.module = None
        self.inputs = {}
        super().end_case()
