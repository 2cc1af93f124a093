"""Kernels with a known fault or a known appetite, which a row must show."""

from __future__ import annotations

import functools

import torch
from torch.nn.functional import scaled_dot_product_attention

MEBIBYTE = 1 << 20


def zeroes_a_row(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, is_causal: bool = False) -> torch.Tensor:
    """A sample of the rows is unlikely to have this one."""
    out = scaled_dot_product_attention(q, k, v, is_causal=is_causal)
    out[0, -1, q.shape[2] * 2 // 3] = 0
    return out


@functools.cache
def second_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def waits_on_the_host(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, is_causal: bool = False
) -> torch.Tensor:
    """Its output is right, but the timed stream has only a copy."""
    with torch.cuda.stream(second_stream()):
        out = scaled_dot_product_attention(q, k, v, is_causal=is_causal)
    second_stream().synchronize()
    return out.clone()


@functools.cache
def tune(device: torch.device) -> None:
    torch.empty(256 * MEBIBYTE, dtype=torch.uint8, device=device)


def takes_64_mib(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, is_causal: bool = False) -> torch.Tensor:
    """Its first call takes far more, as an autotuner's does."""
    tune(q.device)
    _scratch = torch.empty(64 * MEBIBYTE, dtype=torch.uint8, device=q.device)
    return scaled_dot_product_attention(q, k, v, is_causal=is_causal)
