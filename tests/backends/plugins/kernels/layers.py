"""Layers as users write them, right and wrong."""

import torch
from torch import nn


def attend(q, k, v, heads, hidden, scale=None):
    q, k, v = (one.unflatten(-1, (heads, -1)).transpose(1, 2) for one in (q, k, v))
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    if hidden is not None:
        scores = scores.masked_fill(hidden(torch.ones(scores.shape[-2:], dtype=torch.bool)), -torch.inf)
    return (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)


def future(ones):
    return ones.triu(1)


def past(ones):
    return ones.tril(-1)


class Right(nn.Module):
    order, scale, hidden = "qkv", None, staticmethod(future)

    def __init__(self, heads, causal, weights):
        super().__init__()
        self.heads, self.causal, self.weights = heads, causal, nn.ParameterDict(weights)

    def forward(self, x):
        q, k, v = (x @ self.weights[name].T for name in self.order)
        out = attend(q, k, v, self.heads, self.hidden if self.causal else None, self.scale)
        return out @ self.weights["out"].T


class WrongScale(Right):
    scale = 24**-0.5  # Of the whole width.


class Unsloped(Right):
    def __init__(self, heads, causal, weights, alibi):
        assert alibi is False, "told of ALiBi"
        super().__init__(heads, causal, weights)


class Needy(Right):
    def __init__(self, heads, causal, weights, context):
        super().__init__(heads, causal, weights)


class Swapped(Right):
    order = "qvk"


class SeesFuture(Right):
    hidden = staticmethod(past)


class CutsGradient(Right):
    def forward(self, x):
        return super().forward(0.5 * x + 0.5 * x.detach())


class FreezesWeights(Right):
    def __init__(self, heads, causal, weights):
        super().__init__(
            heads, causal, {name: nn.Parameter(one.detach(), False) for name, one in weights.items()}
        )


class Copies(nn.Module):
    def __init__(self, embed_dim, heads, causal, weights):
        super().__init__()
        self.heads, self.causal = heads, causal
        self.q, self.k, self.v, self.out = (nn.Linear(embed_dim, embed_dim, bias=False) for _ in range(4))
        self.load_state_dict({f"{name}.weight": one for name, one in weights.items()})

    def forward(self, x):
        return self.out(attend(self.q(x), self.k(x), self.v(x), self.heads, future if self.causal else None))


class Own(nn.Module):
    def __init__(self, hidden, rounded=None):
        super().__init__()
        self.qkv, self.out = nn.Linear(24, 72), nn.Linear(24, 24)
        self.hidden, self.rounded, self.num_heads = hidden, rounded, 3

    def forward(self, x):
        if self.rounded and x.dtype == torch.float32:
            x = x.to(self.rounded).float()
        return self.out(attend(*self.qkv(x).chunk(3, -1), 3, self.hidden))


torch.manual_seed(0)
own = Own(future)
own_future = Own(past)
own_off_by_one = Own(lambda ones: ones.triu(2))
own_rounded = Own(future, torch.bfloat16)
