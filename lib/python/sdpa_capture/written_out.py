"""Finds attention that a model writes out as a product, a softmax and another product, by the shapes."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from typing import Any, Callable, NamedTuple

import torch

Missed = Callable[[str], None]


class Product(NamedTuple):
    left: Any
    right: Any
    start: Any
    first_node: int  # The number of its node in autograd's graph.

    @property
    def shape(self) -> tuple[int, int, int]:
        return math.prod(self.left.shape[:-2]), self.left.shape[-2], self.right.shape[-1]


class Scores(NamedTuple):
    product: Product
    is_swapped: bool  # The product is of the keys with the queries.
    logits: Any  # In the product's order, with the keys last. One more column is a sink for each head.
    before_tanh: Any
    weights_address: int

    @property
    def rows(self) -> int:
        return self.product.shape[2 if self.is_swapped else 1]

    @property
    def keys(self) -> int:
        return self.product.shape[1 if self.is_swapped else 2]


class Found(NamedTuple):
    scores: Scores
    weights: Any
    v: Any
    out: Any
    keeps_gradients: bool
    end: Any

    @property
    def start(self) -> Any:
        return self.scores.product.start


def in_memory_order(logits: Any, dim: int) -> tuple[Any, int]:
    """einsum permutes its product, and what is done to each element keeps the order in memory."""
    if logits.is_contiguous():
        return logits, dim
    order = sorted(range(logits.dim()), key=lambda axis: -logits.stride(axis))
    return logits.permute(order), order.index(dim)


def is_swapped(product: Product, shape: Sequence[int], dim: int) -> bool | None:
    """None unless a softmax of this shape can be of the product."""
    count, rows, columns = product.shape
    before, keys, after = math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])
    if after == 1 and before == count * rows and keys - columns in (0, 1):
        return False
    return True if (before, keys, after) == (count, rows, columns) else None


def looks_like_weights(tensor: Any) -> bool:
    if tensor.is_meta or not tensor.numel() or (tensor.is_cuda and torch.cuda.is_current_stream_capturing()):
        return False
    row = tensor[(0,) * (tensor.dim() - 2) + (-1,)].float()
    return bool(row.min() >= 0 and abs(row.sum() - 1) < 0.02)


class Watcher:
    """Follows one thread's operations."""

    def __init__(self) -> None:
        # Some models make a bias from further products before the softmax.
        self.products: collections.deque[Product] = collections.deque(maxlen=4)
        self.before_tanh: Any = None
        self.scores: Scores | None = None

    def saw_product(
        self, missed: Missed, left: Any, right: Any, out: Any, start: Any, end: Any
    ) -> Found | None:
        if self.scores and (operands := self.weights_and_values(self.scores, left, right)):
            scores, self.scores = self.scores, None
            keeps_gradients = torch.is_grad_enabled() and (left.requires_grad or right.requires_grad)
            return Found(scores, *operands, out, keeps_gradients, end)
        shape = math.prod(left.shape[:-2]), *left.shape[-2:]
        is_forward = torch._C._current_graph_task_id() == -1
        if self.products and self.products[-1].shape == shape and is_forward and looks_like_weights(left):
            missed("the softmax between two products is not PyTorch's own")
        self.products.append(Product(left, right, start, torch.autograd._get_sequence_nr() - 1))
        self.before_tanh = None
        return None

    @staticmethod
    def weights_and_values(scores: Scores, left: Any, right: Any) -> tuple[Any, Any] | None:
        count = math.prod(scores.product.shape)
        readings = [(left, right), (right.mT, left.mT)]
        if not left.is_meta and right.data_ptr() == scores.weights_address:
            readings.reverse()
        return next(
            (one for one in readings if (one[0].numel(), one[0].shape[-1]) == (count, scores.keys)), None
        )

    def saw_tanh(self, values: Any) -> None:
        if self.products and values.numel() == math.prod(self.products[-1].shape):
            self.before_tanh = values

    def saw_softmax(self, missed: Missed, logits: Any, dim: int, weights: Any) -> None:
        if logits.is_nested:
            self.finish(missed)
            return missed("the tensors are nested")
        if logits.dim() < 2 or not logits.numel():
            return None
        logits, dim = in_memory_order(logits, dim % logits.dim())
        for product in reversed(self.products):
            if (swapped := is_swapped(product, logits.shape, dim)) is not None:
                before_tanh = self.before_tanh
                self.finish(missed)
                self.scores = Scores(
                    product, swapped, logits.movedim(dim, -1), before_tanh, weights.data_ptr()
                )
                return None
        if logits.dim() >= 4 and dim == logits.dim() - 1:
            missed("a softmax in four or more dimensions follows no product of its shape")
        return None

    def finish(self, missed: Missed) -> None:
        """A matrix of similarities, as in a classifier, has a softmax too."""
        if self.scores and self.scores.product.left.dim() > 2:
            missed("a product and its softmax are followed by no product with values")
        self.products.clear()
        self.scores = self.before_tanh = None
