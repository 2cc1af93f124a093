"""Nine usual ways to write multi-head attention in PyTorch, as plugins of the form that users write."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Weights = dict[str, Any]


def future_of(length: int, causal: bool) -> Any:
    """True where a key is hidden, or None."""
    return torch.ones(length, length, dtype=torch.bool).triu(1) if causal else None


def weights_of(scores: Any, size: int, hidden: Any) -> Any:
    if hidden is not None:
        scores = scores.masked_fill_(hidden, -math.inf)
    return torch.softmax(scores / math.sqrt(size), dim=-1)


class SeparateHeads(nn.Module):  # type: ignore[misc]
    """Each head has projections of its own, and the heads run one after another."""

    def __init__(self, heads: int, seq_len: int, causal: bool, weights: Weights) -> None:
        super().__init__()
        self.q, self.k, self.v = (
            nn.ParameterList(part.detach().clone() for part in weights[name].chunk(heads)) for name in "qkv"
        )
        self.out, self.hidden = weights["out"], future_of(seq_len, causal)

    def forward(self, x: Any) -> Any:
        results = []
        for own in zip(self.q, self.k, self.v):
            q, k, v = (functional.linear(x, weight) for weight in own)
            results.append(weights_of(q @ k.mT, q.shape[-1], self.hidden) @ v)
        return functional.linear(torch.cat(results, dim=-1), self.out)


class SplitHeads(nn.Module):  # type: ignore[misc]
    """Three projections, whose results are split into heads."""

    def __init__(self, heads: int, seq_len: int, causal: bool, weights: Weights) -> None:
        super().__init__()
        self.heads, self.causal, self.hidden = heads, causal, future_of(seq_len, causal)
        self.projections, self.out = nn.ParameterList(self.projections_of(weights)), weights["out"]

    def projections_of(self, weights: Weights) -> list[Any]:
        return [weights[name] for name in "qkv"]

    def project(self, x: Any) -> Any:
        return [functional.linear(x, weight) for weight in self.projections]

    def attend(self, q: Any, k: Any, v: Any) -> Any:
        return weights_of(q @ k.mT, q.shape[-1], self.hidden) @ v

    def forward(self, x: Any) -> Any:
        q, k, v = (one.unflatten(-1, (self.heads, -1)).transpose(1, 2) for one in self.project(x))
        return functional.linear(self.attend(q, k, v).transpose(1, 2).flatten(2), self.out)


class Einsum(SplitHeads):
    def project(self, x: Any) -> Any:
        return [torch.einsum("bse,fe->bsf", x, weight) for weight in self.projections]

    def attend(self, q: Any, k: Any, v: Any) -> Any:
        weights = weights_of(torch.einsum("bhqd,bhkd->bhqk", q, k), q.shape[-1], self.hidden)
        return torch.einsum("bhqk,bhkd->bhqd", weights, v)


class FusedQkv(SplitHeads):
    """One weight for q, k and v."""

    def projections_of(self, weights: Weights) -> list[Any]:
        return [torch.cat(super().projections_of(weights)).detach()]

    def project(self, x: Any) -> Any:
        return functional.linear(x, self.projections[0]).chunk(3, dim=-1)


class Sdpa(FusedQkv):
    def attend(self, q: Any, k: Any, v: Any) -> Any:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=self.causal)


class SdpaMask(FusedQkv):
    def __init__(self, heads: int, seq_len: int, causal: bool, weights: Weights) -> None:
        super().__init__(heads, seq_len, causal, weights)
        self.visible = ~self.hidden if causal else torch.ones(seq_len, seq_len, dtype=torch.bool)

    def attend(self, q: Any, k: Any, v: Any) -> Any:
        return functional.scaled_dot_product_attention(q, k, v, attn_mask=self.visible)


class Flex(FusedQkv):
    def __init__(self, heads: int, seq_len: int, causal: bool, weights: Weights, device: Any) -> None:
        super().__init__(heads, seq_len, causal, weights)
        from torch.nn.attention import flex_attention  # It takes a second, and older versions lack it.

        def is_past(_batch: Any, _head: Any, query: Any, key: Any) -> Any:
            return key <= query

        self.flex = flex_attention.flex_attention
        self.blocks = (
            flex_attention.create_block_mask(is_past, None, None, seq_len, seq_len, device)
            if causal
            else None
        )

    def attend(self, q: Any, k: Any, v: Any) -> Any:
        return self.flex(q, k, v, block_mask=self.blocks)


class Mha(nn.Module):  # type: ignore[misc]
    """nn.MultiheadAttention, which by default also returns the mean of its heads' attention weights."""

    need_weights = True

    def __init__(self, embed_dim: int, heads: int, seq_len: int, causal: bool, weights: Weights) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(embed_dim, heads, bias=False, batch_first=True)
        packed = torch.cat([weights[name] for name in "qkv"])
        self.attention.load_state_dict({"in_proj_weight": packed, "out_proj.weight": weights["out"]})
        self.hidden = future_of(seq_len, causal)

    def forward(self, x: Any) -> Any:
        return self.attention(x, x, x, attn_mask=self.hidden, need_weights=self.need_weights)[0]


class MhaNoWeights(Mha):
    need_weights = False
