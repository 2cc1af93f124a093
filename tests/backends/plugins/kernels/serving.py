"""Functions that take the options of serving, written from the documentation, on PyTorch tensors."""

import torch
from everything import everything


def dequantised(tensor, scale, kv_dtype=None):
    if kv_dtype not in ("q8_0", "q4_0"):
        return tensor.double() * (1 if scale is None else scale)
    blocks = tensor.unflatten(-1, (-1, 34 if kv_dtype == "q8_0" else 18))
    scales, codes = blocks[..., :2].contiguous().view(torch.float16), blocks[..., 2:]
    if kv_dtype == "q8_0":
        return (codes.view(torch.int8) * scales.double()).flatten(-2)
    return ((torch.cat([codes & 15, codes >> 4], -1).double() - 8) * scales).flatten(-2)


def visible(queries, keys, causal, documents, prefix_len, chunk_size, block_sparsity):
    query, key = torch.arange(queries)[:, None], torch.arange(keys)
    centre = query + (0 if causal == "top_left" else keys - queries)
    seen = torch.ones(queries, keys, dtype=torch.bool)
    if causal:
        seen &= (key <= centre) | (key < prefix_len)
    if chunk_size:
        seen &= centre // chunk_size == key // chunk_size
    if documents:
        seen &= torch.block_diag(*(torch.ones(length, length) for length in documents)).bool()
    if block_sparsity:
        seen = (
            seen
            & block_sparsity["mask"][0][:, query // block_sparsity["block"], key // block_sparsity["block"]]
        )
    return seen


def serving(
    q,
    k,
    v,
    causal=None,
    mask=None,
    q_scale=None,
    k_scale=None,
    v_scale=None,
    kv_dtype=None,
    shared_kv=False,
    documents=None,
    prefix_len=0,
    chunk_size=None,
    block_sparsity=None,
    return_lse=False,
    **options,
):
    assert shared_kv == (k.data_ptr() == v.data_ptr() and k.stride() == v.stride())
    dtype = q.dtype if q_scale is None else torch.bfloat16
    q, k, v = dequantised(q, q_scale), dequantised(k, k_scale, kv_dtype), dequantised(v, v_scale, kv_dtype)
    ragged = "q_offsets" in options
    lengths = [(q.shape[2], options.get("kv_len", k.shape[2]))] * len(q)
    if ragged:
        lengths = zip(
            options["q_offsets"].diff().tolist(), options["kv_offsets"].diff().tolist(), strict=True
        )
    masks = [visible(*pair, causal, documents, prefix_len, chunk_size, block_sparsity) for pair in lengths]
    if mask is not None:
        masks = [torch.where(seen, bias, -torch.inf) for seen, bias in zip(masks, mask, strict=True)]
    log_sums = []
    out = everything(q, k, v, mask=masks, log_sums=log_sums, **options).to(dtype)
    return (out, torch.cat(log_sums, 1)[None] if ragged else torch.stack(log_sums)) if return_lse else out


def by_rows(q, k, v, shared_kv=False, return_lse=False):
    results = serving(*(t.transpose(1, 2) for t in (q, k, v)), shared_kv=shared_kv, return_lse=return_lse)
    return (results[0].transpose(1, 2), results[1]) if return_lse else results.transpose(1, 2)


by_rows.layout = "bshd"


def like_pytorch(q, k, v, attn_mask=None, is_causal=False, enable_gqa=False, prefix_len=0, chunk_size=None):
    seen = visible(
        q.shape[2], k.shape[2], "top_left" if is_causal else None, None, prefix_len, chunk_size, None
    )
    mask = seen if attn_mask is None else torch.where(seen, attn_mask, -torch.inf)
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=enable_gqa)
