"""FlashAttention-3's functions, with its names for the arguments and its conventions, computed on the CPU."""

from sequences import attend, check_longest, with_qv

__version__ = "3.stand-in"


def run(
    q,
    k,
    v,
    packing,
    softmax_scale=None,
    causal=False,
    qv=None,
    q_descale=None,
    k_descale=None,
    v_descale=None,
    window_size=(-1, -1),
    attention_chunk=0,
    softcap=0.0,
    num_splits=1,
):
    if q.shape[-1] % 8:
        raise RuntimeError("head_size should be a multiple of 8")
    if q.shape[-1] > 256:
        raise RuntimeError("FlashAttention forward only supports head dimension at most 256")
    if qv is not None:
        q, k = with_qv(q, k, v, qv)
    window = [None if side < 0 else side for side in window_size]
    options = {"scale": softmax_scale, "softcap": softcap, "chunk": attention_chunk}
    if q.itemsize == 1:
        options["descales"] = (q_descale, k_descale, v_descale)
    return attend(q, k, v, causal, window, **packing, **options)


def flash_attn_func(q, k, v, return_attn_probs=False, **options):
    results = run(q, k, v, {}, **options)
    return results if return_attn_probs else results[0]


def flash_attn_varlen_func(
    q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, return_attn_probs=False, **options
):
    check_longest(cu_seqlens_q, max_seqlen_q)
    check_longest(cu_seqlens_k, max_seqlen_k)
    results = run(q, k, v, {"q_offsets": cu_seqlens_q, "kv_offsets": cu_seqlens_k}, **options)
    return results if return_attn_probs else results[0]


def flash_attn_with_kvcache(
    q,
    k_cache,
    v_cache,
    *,
    cache_seqlens,
    page_table,
    cu_seqlens_q=None,
    max_seqlen_q=None,
    return_softmax_lse=False,
    **options,
):
    check_longest(cu_seqlens_q, max_seqlen_q)
    packing = {"q_offsets": cu_seqlens_q, "table": page_table, "key_counts": cache_seqlens}
    out, lse = run(q, k_cache, v_cache, packing, **options)
    return (out, lse, None, None) if return_softmax_lse else out
