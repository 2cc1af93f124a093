"""What a form is given, and what it gives back."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any, Callable

import numpy

from sdpa_worker import masks
from sdpa_worker.case import Case
from sdpa_worker.errors import Refusal

Array = Any
MOST_SCORE_BYTES = 1 << 30
# Beyond this many queries a head fills the engines' tiles by itself, and folding gains nothing.
FEW_QUERIES = 64


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start at a cache line, as the engines' own tensors do."""
    size = math.prod(shape) * numpy.dtype(dtype).itemsize
    memory = numpy.zeros(size + 64, numpy.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def constant(values: Any, dtype: Any) -> Array:
    copy = aligned(numpy.shape(values), dtype)
    copy[...] = values
    return copy


def bias_of(case: Case, mask: Array | None) -> Array | None:
    if case.causal_hides_keys or case.has_window:
        visible = masks.visible_keys(case, case.seq_len, case.kv_len, numpy.array)
    elif mask is not None:
        visible = numpy.ones((1, case.kv_len), bool)
    else:
        return None
    return constant(masks.additive_mask(visible[None, None], mask, numpy.float32(0), numpy.where), "float32")


@dataclass(frozen=True)
class Operands:
    """Each tensor is (batch, heads, length, dim), with any strides. Only q, k and v change."""

    q: Array
    k: Array
    v: Array
    value_dim: int
    scale: float
    threads: int
    # The mask, the corner and the window together, in float32; made once, as a model would make it.
    bias: Array | None = None
    # Whether the bias is just the bottom right corner, which some forms have built in.
    is_causal: bool = False
    kv_dtype: str | None = None
    v_dtype: str | None = None
    kv_rotation: tuple[int, int] | None = None
    softcap: float | None = None
    sinks: Array | None = None
    cache_scales: tuple[Array, ...] = ()

    @staticmethod
    def of(case: Case, inputs: dict[str, Any], threads: int) -> Operands:
        in_that_corner = case.causal == "bottom_right" or case.is_square
        only_causal = case.causal_hides_keys and not case.has_window and "mask" not in inputs
        return Operands(
            q=inputs["q"],
            k=inputs["k"],
            v=inputs["v"],
            value_dim=case.value_dim,
            scale=case.head_dim**-0.5 if case.scale is None else case.scale,
            threads=threads,
            bias=bias_of(case, inputs.get("mask")),
            is_causal=only_causal and in_that_corner and case.seq_len <= case.kv_len,
            kv_dtype=case.kv_dtype,
            v_dtype=case.v_dtype or case.kv_dtype,
            kv_rotation=case.kv_rotation,
            softcap=case.softcap,
            sinks=inputs.get("sinks"),
            cache_scales=tuple(inputs[name] for name in ("k_scale", "v_scale") if name in inputs),
        )

    @property
    def group(self) -> int:
        return int(self.q.shape[1] // self.k.shape[1])

    @property
    def out_shape(self) -> tuple[int, ...]:
        return (*self.q.shape[:3], self.value_dim)

    @property
    def score_count(self) -> int:
        return int(math.prod(self.q.shape[:3]) * self.k.shape[2])

    def bias_in(self, dtype: Any) -> Array | None:
        if self.bias is None:
            return None
        with numpy.errstate(over="ignore"):
            bias = constant(numpy.broadcast_to(self.bias, self.bias_shape), dtype)
        need(bool((bias == self.bias).all()), f"it takes a mask in {bias.dtype}, which would round this one")
        return bias

    @property
    def bias_shape(self) -> tuple[int, ...]:
        """With a row for each query."""
        assert self.bias is not None
        return (*self.bias.shape[:2], self.q.shape[2], self.k.shape[2])

    def need_no_empty_row(self) -> None:
        all_see_a_key = self.bias is None or self.is_causal or self.bias.max(-1).min() > -math.inf
        need(bool(all_see_a_key), "a query sees no key, and its softmax has no rule for that")

    def need_room_for_scores(self) -> None:
        need(4 * self.score_count <= MOST_SCORE_BYTES, "it would store more than 1 GiB of scores")


@dataclass
class Staging:
    """The copies that a form needs. They follow their sources outside the timer."""

    copies: list[tuple[Array, Array]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def follow(self, copy: Array, source: Array, note: str) -> None:
        copy[...] = source
        self.copies.append((copy, source))
        self.notes += [] if note in self.notes else [note]

    def dense(self, name: str, source: Array, dtype: Any = None) -> Array:
        """The source itself, if it is contiguous and of that dtype."""
        dtype = numpy.dtype(dtype or source.dtype)
        if source.flags.c_contiguous and dtype == source.dtype:
            return source
        copy = aligned(source.shape, dtype)
        change = "copied into its own layout" if dtype == source.dtype else f"converted to {dtype}, exactly"
        self.follow(copy, source, f"{name} is {change}")
        return copy

    def by_token(self, name: str, source: Array) -> Array:
        """As (batch, length, heads * dim)."""
        return self.dense(name, source.swapaxes(1, 2)).reshape(source.shape[0], source.shape[2], -1)

    def refresh(self) -> None:
        for copy, source in self.copies:
            copy[...] = source


@dataclass(frozen=True)
class Call:
    run: Callable[[], Any]
    # Where `run` leaves the result; reshaped, it is (batch, heads, seq_len, value_dim).
    out: Array
    # What the engine has only the address of.
    held: Any = None


# Raises a Refusal if it is not for these operands.
Form = Callable[[Operands, Staging], Call]


def need(condition: bool, reason: str) -> None:
    if not condition:
        raise Refusal(reason)


def fold(operands: Operands, staging: Staging) -> Operands:
    """With each group of heads as one head with more queries, so that K and V are read once."""
    if operands.group == 1:
        return operands
    need(operands.sinks is None, "sinks differ within a group of heads")
    batch, heads, queries, dim = operands.q.shape
    rows, bias = operands.group * queries, operands.bias
    if bias is not None and bias.shape[1:3] != (1, 1):
        whole = (bias.shape[0], max(bias.shape[1], operands.group), queries, bias.shape[3])
        bias = constant(numpy.broadcast_to(bias, whole), "float32").reshape(whole[0], -1, rows, whole[3])
    q = staging.dense("q", operands.q).reshape(batch, heads // operands.group, rows, dim)
    return replace(operands, q=q, bias=bias, is_causal=False)


def folded(form: Form) -> Form:
    @functools.wraps(form)
    def call(operands: Operands, staging: Staging) -> Call:
        need(operands.group > 1 and operands.q.shape[2] <= FEW_QUERIES, "it is for few queries, in groups")
        return form(fold(operands, staging), staging)

    return call
