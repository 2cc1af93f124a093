"""FlashAttention-4's functions, computed on the CPU. Like it, this lies in a namespace with nothing else."""

from collections import namedtuple

from sequences import attend, check_longest, with_qv

__version__ = "0.0.0"
TensorwiseScales = namedtuple("TensorwiseScales", "q k v")


def run(
    q,
    k,
    v,
    packing,
    softmax_scale=None,
    causal=False,
    window_size=(None, None),
    learnable_sink=None,
    softcap=0.0,
    num_splits=1,
    qv=None,
    return_lse=False,
    scales=None,
    gather_kv_indices=None,
):
    assert q.shape[-1] % 8 == 0, "head_dim must be divisible by 8"
    options = {"scale": softmax_scale, "softcap": softcap, "sinks": learnable_sink}
    if gather_kv_indices is not None:
        assert qv is not None and gather_kv_indices.shape[:-1] == qv.shape[:-2]
        offsets = packing.get("q_offsets")
        options["indices"] = (
            gather_kv_indices if offsets is None else gather_kv_indices.split(offsets.diff().tolist())
        )
    if qv is not None:
        assert scales is None or scales.k is scales.v
        q, k = with_qv(q, k, v, qv)
    out, lse = attend(q, k, v, causal, window_size, **packing, **options, descales=scales)
    return out, (lse if qv is None else lse.mT) if return_lse else None


def flash_attn_func(q, k, v, **options):
    return run(q, k, v, {}, **options)


def flash_attn_varlen_func(
    q,
    k,
    v,
    *,
    cu_seqlens_q=None,
    cu_seqlens_k=None,
    max_seqlen_q=None,
    max_seqlen_k=None,
    seqused_k=None,
    page_table=None,
    **options,
):
    check_longest(cu_seqlens_q, max_seqlen_q)
    check_longest(cu_seqlens_k, max_seqlen_k)
    packing = {"q_offsets": cu_seqlens_q, "kv_offsets": cu_seqlens_k}
    return run(q, k, v, {**packing, "table": page_table, "key_counts": seqused_k}, **options)
