"""Our kernels and C plugins, on PyTorch's memory. lib/backends/binding/call.hpp is the other side."""

from __future__ import annotations

import ctypes
import math
import os
import struct
from typing import Any, NamedTuple

import torch

from ..arguments import Arguments, Refusal

REFUSED, BAD_INPUT, OUT_OF_MEMORY = -1, -2, -3
MASK, LSE, GRAD_OUT, DQ, DK, DV = range(6)
TENSOR = "10q"
pack_call = struct.Struct(f"5q2d7q{4 * TENSOR}").pack
pack_extra = struct.Struct(f"q{TENSOR}").pack

library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "..", "..", "libsdpa_worker.so"))
library.sdpa_call_message.restype = ctypes.c_char_p


def entry(name: str, *parameters: Any) -> Any:
    function = getattr(library, f"sdpa_call_{name}")
    function.argtypes, function.restype = parameters or (ctypes.c_char_p,), ctypes.c_int64
    return function


ask, run = entry("ask"), entry("run")
cache_bytes, store_cache, restore_cache = entry("cache_bytes"), entry("store_cache"), entry("restore_cache")
find_backend, find_plugin, find_dtype = entry("backend"), entry("plugin"), entry("dtype")
find_cache_dtype = entry("cache_dtype")


def checked(status: int) -> int:
    if status >= 0:
        return status
    errors = {REFUSED: Refusal, BAD_INPUT: ValueError, OUT_OF_MEMORY: MemoryError}
    raise errors.get(status, RuntimeError)(library.sdpa_call_message().decode(errors="replace"))


DTYPES = {
    getattr(torch, name): checked(find_dtype(name.encode()))
    for name in ("float32", "float16", "bfloat16", "float64", "bool")
}
# PyTorch's threads spin after each of its operators. Ours would wait for the cores that they hold.
if fork_team := getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None):
    entry("share_threads", ctypes.c_void_p)(fork_team)


def place_of(tensor: Any) -> tuple[int, int]:
    """The GPU's index and its current stream."""
    index = tensor.get_device()
    return index, torch._C._cuda_getCurrentRawStream(index)


def words_of(tensor: Any) -> tuple[int, ...]:
    return (tensor.data_ptr(), DTYPES[tensor.dtype], *tensor.shape, *tensor.stride())


def describe(
    backend: int,
    call: Arguments,
    out: Any,
    extras: dict[int, Any] | None = None,
    seed: int = 0,
    statistics: Any = None,
    cache: Cache | None = None,
    words: Any = words_of,
) -> bytes:
    """With `statistics` the call is part of training."""
    q, k, v, mask, dropout, is_causal, scale, _ = call
    if mask is not None:
        extras = {MASK: mask, **(extras or {})}
    packed = pack_call(
        backend,
        *(place_of(q) if q.is_cuda and words is words_of else (q.device.index if q.is_cuda else -1, 0)),
        torch.get_num_threads(),
        is_causal,
        math.nan if scale is None else scale,
        dropout,
        seed,
        0 if statistics is None else words(statistics)[0],
        *(cache.form if cache else (-1, -1, 0)),
        cache.stored.data_ptr() if cache else 0,
        len(extras) if extras else 0,
        *words(q),
        *words(k),
        *words(v),
        *words(out),
    )
    if not extras:
        return packed
    return packed + b"".join(pack_extra(role, *words(tensor)) for role, tensor in extras.items())


def empty_output(q: Any, v: Any) -> Any:
    """In q's order, as PyTorch's fused kernels give it: programs take views that rely on that."""
    strides = q.stride()
    if q.shape[3] == v.shape[3] and strides[3] == 1 and 0 not in strides:
        return torch.empty_like(q)
    return q.new_empty((*q.shape[:3], v.shape[3]))


def with_dense_rows(tensor: Any) -> Any:
    return tensor if tensor.stride()[3] == 1 else tensor.clone(memory_format=torch.contiguous_format)


class CacheForm(NamedTuple):
    """The types of K and V, by their numbers in the library."""

    keys: int
    values: int
    is_rotated: bool


def cache_form(kv_dtype: Any = None, v_dtype: Any = None, kv_rotation: bool = False) -> CacheForm | None:
    """Raises a ValueError for a name that is no type of cache."""
    if kv_dtype is None:
        if v_dtype is not None or kv_rotation:
            raise ValueError("v_dtype and kv_rotation vary a type of cache; give kv_dtype too")
        return None
    names = kv_dtype, kv_dtype if v_dtype in (None, "kv_dtype") else v_dtype
    keys, values = (checked(find_cache_dtype(str(name).encode())) for name in names)
    return CacheForm(keys, values, bool(kv_rotation))


class Cache(NamedTuple):
    """K and V as a quantised cache would hold them."""

    form: CacheForm
    stored: Any


def quantised(call: Arguments, form: CacheForm) -> Cache:
    k, v = (one.detach().cpu().contiguous() for one in (call.k, call.v))
    size = checked(cache_bytes(describe(0, Arguments(k, k, v), v, cache=Cache(form, k))))
    cache = Cache(form, torch.empty(size, dtype=torch.uint8, device="cpu"))
    checked(store_cache(describe(0, Arguments(k, k, v), v, cache=cache)))
    return Cache(form, cache.stored.to(call.k.device))


def with_values_of(cache: Cache, call: Arguments) -> Arguments:
    """For a kernel that cannot read the cache. Gradients pass through the rounding."""
    k, v = (torch.empty(one.shape, dtype=one.dtype, device="cpu") for one in (call.k, call.v))
    on_host = Cache(cache.form, cache.stored.cpu())
    checked(restore_cache(describe(0, Arguments(k, k, v), v, cache=on_host)))
    k, v = (new.to(old.device) + (old - old.detach()) for new, old in ((k, call.k), (v, call.v)))
    return call._replace(k=k, v=v)
