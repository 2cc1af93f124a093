"""Correct kernels in plain PyTorch, which `check` must pass."""

import torch

FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def from_fp4(tensor, name):
    blocks = tensor.unflatten(-1, (-1, 17 if name == "mxfp4" else 9))
    first, halves = blocks[..., :1], torch.stack([blocks[..., 1:] & 15, blocks[..., 1:] >> 4], -1).long()
    if name == "nvfp4":
        return (FP4[halves].flatten(-2) * first.view(torch.float8_e4m3fn).float()).flatten(-2)
    return (FP4[halves.mT].flatten(-2) * first.view(torch.float8_e8m0fnu).float()).flatten(-2)


def dequantised(tensor, scale, name, dtype):
    if name in ("q8_0", "q4_0"):
        raise NotImplementedError("no blocks of integers")
    values = from_fp4(tensor, name) if name in ("mxfp4", "nvfp4") else tensor
    return values.to(dtype) * (1 if scale is None else scale)


def turned(tensor, size):
    matrix = torch.ones(1, 1, dtype=tensor.dtype)
    while len(matrix) < size:
        matrix = torch.kron(matrix, torch.tensor([[1, 1], [1, -1]]))
    return (tensor.unflatten(-1, (-1, size)) @ matrix / size**0.5).flatten(-2)


def named_keys(key_indices, block, heads, keys):
    named = torch.zeros(*key_indices.shape[:3], keys // block + 2, dtype=torch.bool)
    named = named.scatter(3, key_indices.long() + 1, True)[..., 1 + torch.arange(keys) // block]
    return named.repeat_interleave(heads // named.shape[1], 1)


def visible_keys(queries, keys, causal, window_left, window_right, prefix_len, chunk_size, documents):
    centre = torch.arange(queries)[:, None] + (0 if causal == "top_left" else keys - queries)
    key = torch.arange(keys)
    visible = torch.ones(queries, keys, dtype=torch.bool)
    if causal:
        visible &= (key <= centre) | (key < (prefix_len or 0))
    if window_left is not None:
        visible &= key >= centre - window_left
    if window_right is not None:
        visible &= key <= centre + window_right
    if chunk_size:
        visible &= centre // chunk_size == key // chunk_size
    if documents:
        document = torch.repeat_interleave(torch.tensor(documents))
        visible &= document[:, None] == document
    return visible, centre, key


def attend(
    q,
    k,
    v,
    mask,
    key_indices,
    top_k_block,
    scale,
    softcap,
    alibi_slopes,
    sinks,
    dropout,
    block_sparsity,
    structure,
):
    visible, centre, key = visible_keys(q.shape[2], k.shape[2], *structure)
    # Zero times NaN is NaN, so keys that no query sees must not take part.
    k, v = (tensor.where(visible.any(0)[:, None], 0) for tensor in (k, v))
    k, v = (tensor.repeat_interleave(q.shape[1] // k.shape[1], dim=1) for tensor in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    if alibi_slopes is not None:
        scores = scores - alibi_slopes.to(q.dtype)[:, None, None] * (centre - key).abs()
    if block_sparsity:
        rows, columns = (torch.arange(size) // block_sparsity["block"] for size in visible.shape)
        visible = visible & block_sparsity["mask"][:, :, rows][..., columns]
    if key_indices is not None:
        visible = visible & named_keys(key_indices, top_k_block, q.shape[1], k.shape[2])
    if mask is not None and mask.dtype == torch.bool:
        visible = visible & mask
    elif mask is not None:
        scores, visible = scores + mask, visible & (mask != -torch.inf)
    scores = scores.masked_fill(~visible, -torch.inf)
    sink = torch.full((1,), -torch.inf) if sinks is None else sinks
    scores = torch.cat([scores, sink.to(q.dtype)[:, None, None].expand(*scores.shape[:3], 1)], -1)
    empty = (scores == -torch.inf).all(-1, keepdim=True)
    scores = scores.masked_fill(empty, 0)
    weights = scores.softmax(-1)[..., :-1].masked_fill(empty, 0)
    lse = scores.detach().logsumexp(-1).masked_fill(empty[..., 0], -torch.inf)
    return torch.nn.functional.dropout(weights, dropout) @ v, lse


def everything(
    q,
    k,
    v,
    causal=None,
    scale=None,
    mask=None,
    window_left=None,
    window_right=None,
    softcap=None,
    alibi_slopes=None,
    sinks=None,
    dropout=0.0,
    q_offsets=None,
    kv_offsets=None,
    block_table=None,
    kv_len=None,
    q_scale=None,
    k_scale=None,
    v_scale=None,
    kv_dtype=None,
    shared_kv=False,
    documents=None,
    prefix_len=None,
    chunk_size=None,
    block_sparsity=None,
    return_lse=False,
    v_dtype=None,
    kv_rotation=None,
    key_indices=None,
    top_k_block=1,
):
    result_type = q.dtype if q_scale is None else torch.bfloat16
    wide = torch.promote_types(result_type, torch.float32)
    q = dequantised(q, q_scale, None, wide)
    k, v = dequantised(k, k_scale, kv_dtype, wide), dequantised(v, v_scale, v_dtype or kv_dtype, wide)
    q = turned(q, kv_rotation[0]) if kv_rotation else q
    structure = (causal, window_left, window_right, prefix_len, chunk_size, documents)
    options = (top_k_block, scale, softcap, alibi_slopes, sinks, dropout, block_sparsity, structure)
    if block_table is not None:
        k, v = (pages[block_table.long()].transpose(1, 2).flatten(2, 3) for pages in (k, v))
    if q_offsets is None:
        out, lse = attend(q, k[:, :, :kv_len], v[:, :, :kv_len], mask, key_indices, *options)
    else:
        counts = [offsets.diff().tolist() for offsets in (q_offsets, kv_offsets)]
        keys, values = (one.split(counts[1], 2) if block_table is None else one.split(1) for one in (k, v))
        parts = []
        for entry, queries in enumerate(q.split(counts[0], 2)):
            length = counts[1][entry]
            own = None if mask is None else mask[entry % len(mask), None, :, : queries.shape[2], :length]
            named = None if key_indices is None else key_indices.split(counts[0], 2)[entry]
            parts.append(
                attend(
                    queries, keys[entry][:, :, :length], values[entry][:, :, :length], own, named, *options
                )
            )
        out, lse = (torch.cat(tensors, 2) for tensors in zip(*parts, strict=True))
    out = turned(out, kv_rotation[1]) if kv_rotation else out
    return (out.to(result_type), lse.float()) if return_lse else out.to(result_type)


def online(q, k, v, tile=16):
    """The textbook's online softmax. Autograd goes through the running maximum, too."""
    dtype = q.dtype
    q, k, v = (tensor.to(torch.promote_types(dtype, torch.float32)) for tensor in (q, k, v))
    k, v = (tensor.repeat_interleave(q.shape[1] // k.shape[1], dim=1) for tensor in (k, v))
    maximum, total, out = torch.full_like(q[..., :1], -torch.inf), 0, 0
    tile = max(tile, k.shape[2] // 64)
    for keys, values in zip(k.split(tile, 2), v.split(tile, 2), strict=True):
        scores = q @ keys.mT * q.shape[-1] ** -0.5
        raised = torch.maximum(maximum, scores.amax(-1, keepdim=True))
        weights, factor = (scores - raised).exp(), (maximum - raised).exp()
        maximum, total, out = (
            raised,
            total * factor + weights.sum(-1, keepdim=True),
            out * factor + weights @ values,
        )
    return (out / total).to(dtype)
