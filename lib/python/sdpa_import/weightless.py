"""Lets a model run on the meta device although its code looks at values."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

MOST_VALUES = 1 << 20
# The recorder looks for these below us, so they must reach the dispatcher every time.
WATCHED = ("aten::bmm", "aten::baddbmm", "aten::_softmax", "aten::_safe_softmax")


def storage_of(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def meta_like(tensor: Any) -> Any:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def outline(value: Any, tensors: list[Any]) -> Hashable:
    """All that an operator's meta kernel can see of an argument. Its tensors are added to `tensors`."""
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return value.shape, value.stride(), value.dtype
    if isinstance(value, (list, tuple)):
        return tuple(outline(one, tensors) for one in value)
    return type(value), value


class Weightless(TorchDispatchMode):  # type: ignore[misc]
    """Positions and masks do not depend on the weights, so their values are kept beside their meta tensors.

    Any other value that the model asks for, such as a router's choice of experts, is zero.
    """

    def __init__(self) -> None:
        super().__init__()
        self.known: dict[int, tuple[Any, Any]] = {}
        # Meta kernels are written in Python, and every layer repeats the one before.
        self.results: dict[Hashable, Any] = {}

    def is_known(self, tensor: Any) -> bool:
        return not tensor.is_meta or storage_of(tensor) in self.known

    def on_cpu(self, tensor: Any) -> Any:
        if not tensor.is_meta:
            return tensor
        if not self.is_known(tensor):
            return torch.zeros((), dtype=tensor.dtype).expand(tensor.shape)
        values = self.known[storage_of(tensor)][1].view(tensor.dtype)
        return values.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def with_values(self, values: Any) -> Any:
        tensor = torch.empty(values.shape, dtype=values.dtype, device="meta")
        self.known[storage_of(tensor)] = tensor, values.flatten().clone()
        return tensor

    def run_on_cpu(self, operator: Any, arguments: Any, keywords: Any) -> Any:
        arguments, keywords = tree_map_only(torch.Tensor, self.on_cpu, (arguments, keywords))
        return operator(*arguments, **{**keywords, **({"device": "cpu"} if "device" in keywords else {})})

    def run_on_meta(self, operator: Any, arguments: Any, keywords: Any, key: Hashable) -> Any:
        if key not in self.results or operator._schema.name in WATCHED:
            arguments, keywords = tree_map_only(torch.Tensor, meta_like, (arguments, keywords))
            self.results[key] = operator(*arguments, **keywords)
        result = self.results[key]
        if isinstance(result, torch.Tensor):
            return meta_like(result)
        return tree_map_only(torch.Tensor, meta_like, result)

    def __torch_dispatch__(
        self, operator: Any, _types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if operator.is_view or torch.Tag.inplace_view in operator.tags:
            return operator(*arguments, **keywords)
        tensors: list[Any] = []
        key = operator, outline((arguments, *keywords.items()), tensors)
        device = str(keywords.get("device"))
        if device != "meta" and not any(tensor.is_meta for tensor in tensors):
            return operator(*arguments, **keywords)
        is_known = all(map(self.is_known, tensors)) and "empty" not in operator._schema.name
        if operator._schema.is_mutable and operator._schema.name.endswith("_"):
            if is_known:
                self.run_on_cpu(operator, arguments, keywords)
            else:
                self.known.pop(storage_of(arguments[0]), None)
            return arguments[0]
        if device == "cpu":
            return self.run_on_cpu(operator, arguments, keywords)
        try:
            result = self.run_on_meta(operator, arguments, keywords, key)
            if not is_known or any(one.numel() > MOST_VALUES for one in tree_leaves(result)):
                return result
        except RuntimeError:
            pass  # The result, or its shape, depends on values.
        result = self.run_on_cpu(operator, arguments, keywords)
        return tree_map_only(torch.Tensor, self.with_values if is_known else meta_like, result)
