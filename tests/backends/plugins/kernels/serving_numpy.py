"""NumPy functions for the options of serving, from after and from before those came."""

import numpy as np


def attend(q, k, v, seen=True):
    k, v = (np.repeat(t.astype(np.float64), q.shape[1] // t.shape[1], 1) for t in (k, v))
    weights = np.exp(q @ k.swapaxes(2, 3) * q.shape[-1] ** -0.5) * seen
    total = weights.sum(-1)
    return (weights @ v / total[..., None]).astype(q.dtype), np.log(total).astype(np.float32)


def mine(
    q,
    k,
    v,
    causal=None,
    k_scale=1,
    v_scale=1,
    kv_dtype=None,
    shared_kv=False,
    documents=None,
    document_offsets=None,
    prefix_len=0,
    chunk_size=None,
    block_sparsity=None,
    block_mask=None,
    return_lse=False,
):
    query, key = np.arange(q.shape[2])[:, None], np.arange(k.shape[2])
    seen = (key <= query) | (key < prefix_len) if causal else True
    if documents:
        assert np.diff(document_offsets).tolist() == list(documents)
        document = np.searchsorted(document_offsets, key, "right")
        seen = seen & (document[:, None] == document)
    if chunk_size:
        seen = seen & (query // chunk_size == key // chunk_size)
    if block_sparsity:
        seen = seen & block_mask[:, :, query // block_sparsity["block"], key // block_sparsity["block"]]
    assert np.shares_memory(k, v) == shared_kv
    out, lse = attend(q, k.astype(np.float64) * k_scale, v.astype(np.float64) * v_scale, seen)
    return (out, lse) if return_lse else out


def prepared(q, k, v, k_scale, v_scale):
    return attend(q, k, v)[0]


prepared.prepare = lambda q, k, v, k_scale, v_scale: (q, k * k_scale, v * v_scale)


def old(q, k, v, **options):
    raise AssertionError("it was run")


def old_with_tiles(q, k, v, chunk_size=64, **options):
    raise AssertionError("it was run")


def careless(q, k, v, k_scale=1, v_scale=1, return_lse=False):
    """It leaves the scale of V out, and its LSE is in base 2 or, in float16, missing."""
    out, lse = attend(q, k * k_scale, v)
    return (out, lse / np.float32(np.log(2))) if return_lse and q.dtype == np.float32 else out


for function in (mine, prepared, old, old_with_tiles, careless):
    function.arrays = "numpy"
