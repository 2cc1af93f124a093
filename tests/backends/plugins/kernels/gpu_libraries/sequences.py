"""Attention on tensors whose length comes before their heads, as the libraries beside this file take them."""

import torch
from everything import one_sequence


def attend(q, k, v, causal, window, q_offsets=None, kv_offsets=None, table=None, key_counts=None, **options):
    """The output, and the LSE with the heads before the length.

    The causal corner is the bottom right. A side of the window is unbounded if it is None.
    """
    assert q.dim() == (4 if q_offsets is None else 3) and k.dim() == (4 if kv_offsets is None else 3)
    assert all(one is None or one.dtype == torch.int32 for one in (q_offsets, kv_offsets, table, key_counts))
    queries = q if q_offsets is None else q.tensor_split(q_offsets[1:-1].tolist())
    if table is not None:
        keys, values = (
            [t[row].flatten(0, 1)[:n] for row, n in zip(table, key_counts, strict=True)] for t in (k, v)
        )
    else:
        keys, values = (
            t if kv_offsets is None else t.tensor_split(kv_offsets[1:-1].tolist()) for t in (k, v)
        )
    options.update(causal="bottom_right" if causal else None, window_left=window[0], window_right=window[1])
    outs, log_sums = [], []
    for entry, qkv in enumerate(zip(queries, keys, values, strict=True)):
        qkv = (t.transpose(0, 1).double() for t in qkv)
        outs.append(attend_to_one(entry, *qkv, log_sums=log_sums, **options).transpose(0, 1))
    out, lse = (
        (torch.stack(outs), torch.stack(log_sums))
        if q_offsets is None
        else (torch.cat(outs), torch.cat(log_sums, 1))
    )
    return out.to(torch.bfloat16 if q.dtype == torch.float8_e4m3fn else q.dtype), lse


def attend_to_one(entry, q, k, v, descales=None, chunk=0, masks=None, indices=None, **options):
    mask = None if masks is None else masks[entry].view(q.shape[1], k.shape[1])
    if indices is not None:
        mask = (indices[entry][..., None] == torch.arange(k.shape[1])).any(1)
    if chunk:
        centre = torch.arange(q.shape[1]) + k.shape[1] - q.shape[1]
        mask = centre[:, None] // chunk == torch.arange(k.shape[1]) // chunk
    if descales is not None:
        assert all(one.dtype == torch.float32 and one.shape[1] == len(k) for one in descales)
        q, k, v = (
            t * s[entry].repeat_interleave(len(t) // len(k))[:, None, None]
            for t, s in zip((q, k, v), descales, strict=True)
        )
        options["rounding"] = lambda weights: (weights * 256).to(torch.float8_e4m3fn).double() / 256
    return one_sequence(q, k, v, mask, **options)


def with_qv(q, k, v, qv):
    """The q and k whose product is q k + qv v."""
    assert q.shape[-1] <= 64 and qv.shape[-1] == v.shape[-1] >= 256
    return torch.cat([q, qv], -1), torch.cat([k, v], -1)


def check_longest(offsets, longest):
    assert offsets is None or longest == offsets.diff().max()
