"""Mask functions, and kernels that take them in each way."""

import torch

DOCUMENT = torch.arange(40) // 7


def stripes(batch, head, query, key):
    return (key <= query) & ((query - key) % 2 == 0)


def by_head(batch, head, query, key):
    return (key + head + batch) % 3 != 0


def by_table(batch, head, query, key):
    return DOCUMENT[query] == DOCUMENT[key]


def numbers(batch, head, query, key):
    return query - key


def attend(q, k, v, visible):
    k, v = (one.double().repeat_interleave(q.shape[1] // k.shape[1], 1) for one in (k, v))
    scores = (q.double() @ k.mT * q.shape[-1] ** -0.5).masked_fill(~visible, -torch.inf)
    weights = scores.masked_fill(~visible.any(-1, keepdim=True), 0).softmax(-1) * visible
    return (weights @ v).to(q.dtype)


def indices(q, k):
    sizes = (*q.shape[:3], k.shape[2])
    return [torch.arange(n).view([-1 if i == axis else 1 for i in range(4)]) for axis, n in enumerate(sizes)]


def takes_function(q, k, v, mask_mod):
    return attend(q, k, v, mask_mod(*indices(q, k)))


def takes_tensor(q, k, v, mask):
    return attend(q, k, v, mask)


def has_it_built_in(q, k, v):
    return attend(q, k, v, stripes(*indices(q, k)))


def wrong_at_an_edge(q, k, v):
    """It skips a tile of 64 keys unless a query lies past the tile's first key."""
    _, _, query, key = index = indices(q, k)
    return attend(q, k, v, stripes(*index) & ((key // 64 * 64 < query) | (key < 64)))
