"""flash-attn's three functions with their documented signatures and conventions, computed on the CPU."""

import torch
from everything import everything

__version__ = "0.stand-in"


def attend(q, k, v, dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, **packing):
    if q.dtype == torch.float64:
        raise RuntimeError("FlashAttention only support fp16 and bf16 data type")
    left, right = (None if side == -1 else side for side in window_size)
    options = {"window_left": left, "window_right": right, "softcap": softcap, "alibi_slopes": alibi_slopes}
    corner = "bottom_right" if causal else None
    q, k, v = (tensor.transpose(1, 2) for tensor in (q, k, v))
    if q.shape[-1] > 256:
        raise RuntimeError("FlashAttention forward only supports head dimension at most 256")
    options |= {"causal": corner, "scale": softmax_scale, "dropout": dropout_p, "log_sums": []}
    out = everything(q, k, v, **options, **packing).transpose(1, 2)
    # A row that sees no key has plus infinity.
    return out, [one.masked_fill(one.isinf(), torch.inf) for one in options["log_sums"]]


def flash_attn_func(
    q,
    k,
    v,
    dropout_p=0.0,
    softmax_scale=None,
    causal=False,
    window_size=(-1, -1),
    softcap=0.0,
    alibi_slopes=None,
    return_attn_probs=False,
):
    out, lse = attend(q, k, v, dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes)
    return (out, torch.stack(lse), None) if return_attn_probs else out


def flash_attn_varlen_func(
    q,
    k,
    v,
    cu_seqlens_q,
    cu_seqlens_k,
    max_seqlen_q,
    max_seqlen_k,
    dropout_p=0.0,
    softmax_scale=None,
    causal=False,
    window_size=(-1, -1),
    softcap=0.0,
    alibi_slopes=None,
    return_attn_probs=False,
    block_table=None,
):
    assert cu_seqlens_q.dtype == cu_seqlens_k.dtype == torch.int32
    assert (max_seqlen_q, max_seqlen_k) == (cu_seqlens_q.diff().max(), cu_seqlens_k.diff().max())
    assert (q.dim(), k.dim()) == (3, 3 if block_table is None else 4)
    k, v = (k[None], v[None]) if block_table is None else (k, v)
    packing = {"q_offsets": cu_seqlens_q, "kv_offsets": cu_seqlens_k, "block_table": block_table}
    out, lse = attend(
        q[None], k, v, dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, **packing
    )
    return (out[0], torch.cat(lse, 1), None) if return_attn_probs else out[0]


def flash_attn_with_kvcache(
    q,
    k_cache,
    v_cache,
    *,
    cache_seqlens,
    block_table,
    softmax_scale=None,
    causal=False,
    window_size=(-1, -1),
    softcap=0.0,
    alibi_slopes=None,
    return_softmax_lse=False,
):
    assert cache_seqlens.dtype == block_table.dtype == torch.int32 and cache_seqlens.shape == (len(q),)
    packing = {"block_table": block_table, "kv_len": int(cache_seqlens[0])}
    out, lse = attend(
        q, k_cache, v_cache, 0.0, softmax_scale, causal, window_size, softcap, alibi_slopes, **packing
    )
    return (out, torch.stack(lse)) if return_softmax_lse else out
