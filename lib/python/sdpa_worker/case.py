"""A case and its tensors, read from the harness's structs."""

from __future__ import annotations

import ctypes
import math
from dataclasses import dataclass, replace
from typing import Any

from . import abi
from .abi import Feature

# DLPack's codes, with the array libraries' names.
DTYPE_NAMES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    6: "bool",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
}
BYTES = abi.DataType(1, 8, 1)
VIEWED = ("q", "k", "v", "grad_out", "mask")
GUARD_BYTES = 4096  # Of inputs/storage.cpp.
CACHE_FEATURES = {
    name[3:].lower(): bit
    for name, bit in Feature.__members__.items()
    if name.startswith("KV_") and bit != Feature.KV_ROTATION
}

VIEW_FEATURES = {
    name[5:].lower(): bit for name, bit in Feature.__members__.items() if name.startswith("VIEW_")
}

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
CAPSULE_NAME = b"dltensor"
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.POINTER(abi.Export)


def dtype_name(dtype: abi.DataType) -> str:
    return DTYPE_NAMES[dtype.code].format(dtype.bits)


def cache_named_in(features: int) -> str | None:
    return next((name for name, feature in CACHE_FEATURES.items() if features & feature), None)


@dataclass(frozen=True)
class View:
    """The harness's memory, which any library can take through DLPack without a copy."""

    address: int
    device: tuple[int, int]
    data_type: abi.DataType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    # In bytes, from the start of its storage to `address`.
    offset: int = 0
    # The bytes of a storage that holds more than the tensor; else zero.
    storage_size: int = 0

    @staticmethod
    def read(tensor: abi.Tensor) -> View:
        device = (tensor.device.device_type, tensor.device.device_id)
        shape, strides = tuple(tensor.shape[: tensor.ndim]), tuple(tensor.strides[: tensor.ndim])
        data_type, offset = abi.DataType.from_buffer_copy(tensor.dtype), tensor.byte_offset
        return View((tensor.data or 0) + offset, device, data_type, shape, strides, offset)

    @property
    def storage(self) -> View:
        """All of it, in one dimension."""
        elements = (self.storage_size or self.byte_size) // self.item_size
        return View(self.address - self.offset, self.device, self.data_type, (elements,), (1,))

    @property
    def dtype(self) -> str:
        return dtype_name(self.data_type)

    @property
    def item_size(self) -> int:
        return int(self.data_type.bits) // 8

    @property
    def byte_size(self) -> int:
        """From its first element to its last."""
        return (
            1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides))
        ) * self.item_size

    @property
    def packed_size(self) -> int:
        return math.prod(self.shape) * self.item_size

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(stride * self.item_size for stride in self.strides)

    def __dlpack__(self, **_options: Any) -> Any:
        # C's memory and C's deleter: a library may drop the array on any thread, or as Python exits.
        export = libc.malloc(ctypes.sizeof(abi.Export)).contents
        rank = len(self.shape)
        export.shape[:rank], export.strides[:rank] = self.shape, self.strides
        export.tensor = abi.Tensor(
            self.address, self.device, rank, self.data_type, export.shape, export.strides
        )
        export.manager_ctx, export.deleter = None, ctypes.cast(libc.free, ctypes.c_void_p)
        return new_capsule(ctypes.addressof(export), CAPSULE_NAME, None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device


def with_storages(views: dict[str, View]) -> dict[str, View]:
    """Each storage reaches to the end of the guard after the last tensor in it."""
    ends: dict[int, int] = {}
    for view in views.values():
        start = view.address - view.offset
        ends[start] = max(ends.get(start, 0), view.offset + view.byte_size + GUARD_BYTES)
    return {
        name: replace(view, storage_size=ends[view.address - view.offset]) if name in VIEWED else view
        for name, view in views.items()
    }


@dataclass(frozen=True)
class Case:
    """As in a sweep file; None is an option that is not set."""

    batch: int
    heads: int
    kv_heads: int
    seq_len: int
    kv_len: int
    head_dim: int
    value_dim: int
    dtype: str
    layout: str
    pass_: str
    causal: str | None
    scale: float | None
    window_left: int | None
    window_right: int | None
    softcap: float | None
    dropout: float
    seed: int
    seq_lens: tuple[int, ...] | None
    kv_lens: tuple[int, ...] | None
    page_size: int | None
    kv_dtype: str | None
    v_dtype: str | None
    # The sizes of the Hadamard matrices for q and K, and for V and the output.
    kv_rotation: tuple[int, int] | None
    top_k: int | None
    top_k_block: int
    shared_kv: bool
    documents: tuple[int, ...] | None
    prefix_len: int | None
    chunk_size: int | None
    block_size: int | None
    block_keep: float | None
    view: str
    views: dict[str, View]

    @staticmethod
    def read(address: int) -> Case:
        call = abi.Call.from_address(address)
        problem, features = call.problem.contents, call.problem.contents.features
        tensors = {name: getattr(call.tensors.contents, name) for name in abi.TENSORS}
        corners = {Feature.CAUSAL_TOP_LEFT: "top_left", Feature.CAUSAL_BOTTOM_RIGHT: "bottom_right"}
        view = next((name for name, feature in VIEW_FEATURES.items() if features & feature), "packed")
        views = {name: View.read(tensor.contents) for name, tensor in tensors.items() if tensor}
        dtype = dtype_name(problem.dtype).removesuffix("fn")
        return Case(
            batch=problem.batch,
            heads=problem.heads,
            kv_heads=problem.kv_heads,
            seq_len=problem.seq_len,
            kv_len=problem.kv_len,
            head_dim=problem.head_dim,
            value_dim=problem.value_dim,
            dtype=dtype,
            layout="bshd" if features & Feature.LAYOUT_BSHD else "bhsd",
            pass_=abi.PASSES[problem.pass_],
            causal=next((corner for feature, corner in corners.items() if features & feature), None),
            scale=None if problem.scale_is_default else problem.scale,
            window_left=problem.window_left if problem.window_left >= 0 else None,
            window_right=problem.window_right if problem.window_right >= 0 else None,
            softcap=problem.softcap or None,
            dropout=problem.dropout,
            seed=problem.dropout_seed,
            seq_lens=tuple(problem.seq_lens[: problem.batch]) if problem.seq_lens else None,
            kv_lens=tuple(problem.kv_lens[: problem.batch]) if problem.kv_lens else None,
            page_size=problem.page_size or None,
            kv_dtype=cache_named_in(features),
            v_dtype=(cache_named_in(problem.v_dtype) or dtype) if features & Feature.V_DTYPE else None,
            kv_rotation=(problem.k_rotation, problem.v_rotation) if problem.k_rotation else None,
            top_k=problem.top_k or None,
            top_k_block=problem.top_k_block,
            shared_kv=bool(features & Feature.SHARED_KV),
            documents=tuple(problem.document_lens[: problem.document_count])
            if problem.document_lens
            else None,
            prefix_len=problem.prefix_len or None,
            chunk_size=problem.chunk_size or None,
            block_size=problem.block_size or None,
            block_keep=problem.block_keep or None,
            view=view,
            views=views if view == "packed" else with_storages(views),
        )

    @property
    def has_backward(self) -> bool:
        return self.pass_ != "forward"

    @property
    def embed_dim(self) -> int:
        """Only a layer has it."""
        return self.views["x"].shape[-1]

    @property
    def return_lse(self) -> bool:
        return "lse" in self.views

    @property
    def biases(self) -> tuple[str, ...]:
        """The inputs whose gradients bias_grad asks for."""
        return tuple(name for name in ("mask", "sinks") if f"d{name}" in self.views)

    @property
    def is_ragged(self) -> bool:
        return self.seq_lens is not None

    @property
    def query_counts(self) -> tuple[int, ...]:
        """For each entry of the batch, ragged or not."""
        return self.seq_lens or (self.seq_len,) * self.batch

    @property
    def key_counts(self) -> tuple[int, ...]:
        return self.kv_lens or (self.kv_len,) * self.batch

    @property
    def is_square(self) -> bool:
        return self.seq_lens == self.kv_lens and self.seq_len == self.kv_len

    @property
    def causal_hides_keys(self) -> bool:
        """False for one query in the bottom right corner, as in decoding: it sees every key."""
        return self.causal == "top_left" or (self.causal == "bottom_right" and self.seq_len > 1)

    @property
    def is_plain_causal(self) -> bool:
        """Whether a top-left `is_causal` flag says it all."""
        top_left = self.causal == "top_left" or self.is_square
        has_more = "mask" in self.views or self.has_window or self.has_structured_mask
        return self.causal_hides_keys and top_left and not has_more

    @property
    def has_structured_mask(self) -> bool:
        return bool(self.documents or self.prefix_len or self.chunk_size or self.block_size or self.top_k)

    @property
    def has_window(self) -> bool:
        return (self.window_left, self.window_right) != (None, None)

    @property
    def needs_a_made_mask(self) -> bool:
        """For a library that has only that flag and a mask."""
        odd_corner = self.causal_hides_keys and not self.is_plain_causal
        return self.has_window or self.has_structured_mask or odd_corner

    @property
    def effective_scale(self) -> float:
        return self.head_dim**-0.5 if self.scale is None else self.scale

    @property
    def score_count(self) -> int:
        return self.batch * self.heads * self.seq_len * self.kv_len

    @property
    def input_bytes(self) -> int:
        return sum(view.packed_size for name, view in self.views.items() if name not in abi.OUTPUTS)

    @property
    def output_bytes(self) -> int:
        return sum(self.views[name].byte_size for name in abi.OUTPUTS if name in self.views)

    def score_bytes(self, copies: int) -> int:
        """The memory of a kernel that stores its scores, in float32 at least, with K and V for each head."""
        rows = self.batch * self.heads * (self.seq_len + self.kv_len) * (self.head_dim + self.value_dim)
        copies += 2 if self.has_backward else 0
        return (copies * self.score_count + 2 * rows) * max(4, self.views["out"].item_size)
