"""The usual call of inference, on our kernels, in as little Python as can be.

Between two calls a model's other layers empty the processor's caches, and every line then costs about ten
times what it does in a loop. The general way would take as long as a decoding kernel. Whatever is unusual
here, or is refused, goes that way, and gets its reasons there.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from math import nan
from typing import Any

import torch
from torch import Tensor, empty_like, get_num_threads, is_grad_enabled
from torch.autograd import forward_ad

from ..dispatcher import count_modes
from . import library
from .library import DTYPES, MASK, REFUSED, checked, pack_call, pack_extra, run, words_of
from .targets import LibraryKernel, Target


def kernels_for_shortcut(targets: Sequence[Target]) -> list[LibraryKernel]:
    def is_ours(target: Target) -> bool:
        return isinstance(target, LibraryKernel) and not target.is_plugin

    return list(itertools.takewhile(is_ours, targets))  # type: ignore[arg-type]


def take_shortcut(
    kernels: list[LibraryKernel],
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> tuple[Any, LibraryKernel] | None:
    """The output and the kernel that gave it. The library checks that the shapes fit together."""
    if (
        not type(q) is type(k) is type(v) is Tensor
        or dropout
        or count_modes()
        or forward_ad._current_level >= 0
    ):
        return None
    if is_grad_enabled() and (q.requires_grad or k.requires_grad or v.requires_grad):
        return None
    try:
        dtype, gpu, q_shape, k_shape, v_shape = q.dtype, q.get_device(), q.shape, k.shape, v.shape
        if not (
            len(q_shape) == len(k_shape) == len(v_shape) == 4
            and q_shape[3] == v_shape[3]
            and (enable_gqa or q_shape[1] == k_shape[1])
            and dtype is k.dtype is v.dtype
            and gpu == k.get_device() == v.get_device()
            and (gpu < 0 or q.is_cuda)
        ):
            return None
        extra = b""
        if mask is not None:
            is_plain = type(mask) is Tensor and mask.dim() == 4 and not mask.requires_grad and not is_causal
            if not (is_plain and mask.dtype in (torch.bool, dtype) and mask.get_device() == gpu):
                return None
            extra = pack_extra(MASK, *words_of(mask))
        out, code = empty_like(q), DTYPES[dtype]
        # fmt: off
        words = (
            *(library.place_of(q) if gpu >= 0 else (-1, 0)), get_num_threads(), is_causal,
            nan if scale is None else scale, 0.0, 0, 0, -1, -1, 0, 0, mask is not None,
            q.data_ptr(), code, *q_shape, *q.stride(),
            k.data_ptr(), code, *k_shape, *k.stride(),
            v.data_ptr(), code, *v_shape, *v.stride(),
            out.data_ptr(), code, *q_shape, *out.stride(),
        )
        # fmt: on
    except (RuntimeError, KeyError):  # Nested, sparse or under vmap; or of another type.
        return None
    for kernel in kernels:
        status = run(pack_call(kernel.number, *words) + extra)
        if status != REFUSED:
            checked(status)
            return out, kernel
    return None
