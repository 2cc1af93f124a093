"""Attention with every keyword, written from the documentation, on PyTorch tensors."""

import torch


def everything(q, k, v, q_offsets=None, kv_offsets=None, block_table=None, kv_len=None, mask=None, **options):
    ragged = q_offsets is not None
    outs = []
    for entry in range(len(q_offsets) - 1 if ragged else len(q)):
        queries = q[0, :, q_offsets[entry] : q_offsets[entry + 1]] if ragged else q[entry]
        if block_table is not None:
            length = int(kv_offsets[entry + 1] - kv_offsets[entry]) if ragged else kv_len
            keys, values = (t[block_table[entry]].transpose(0, 1).flatten(1, 2)[:, :length] for t in (k, v))
        else:
            keys, values = (
                t[0, :, kv_offsets[entry] : kv_offsets[entry + 1]] if ragged else t[entry] for t in (k, v)
            )
        outs.append(one_sequence(queries, keys, values, None if mask is None else mask[entry], **options))
    return (torch.cat(outs, 1)[None] if ragged else torch.stack(outs)).to(q.dtype)


def one_sequence(
    q,
    k,
    v,
    mask,
    causal=None,
    scale=None,
    window_left=None,
    window_right=None,
    softcap=None,
    alibi_slopes=None,
    sinks=None,
    dropout=0.0,
    log_sums=None,
    rounding=None,
):
    """Each row's LSE is appended to the list `log_sums`. `rounding` is applied to weights of at most 1."""
    k, v = (t.double().repeat_interleave(len(q) // len(k), 0) for t in (k, v))
    scores = q.double() @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    centre = torch.arange(q.shape[1]) + (0 if causal == "top_left" else k.shape[1] - q.shape[1])
    ahead = torch.arange(k.shape[1]) - centre[:, None]
    if alibi_slopes is not None:
        scores = scores - alibi_slopes[:, None, None].double() * ahead.abs()
    if mask is not None:
        scores = scores.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
    for bound, distance in [(0 if causal else window_right, ahead), (window_left, -ahead)]:
        if bound is not None:
            scores = scores.masked_fill(distance > bound, -torch.inf)
    weights = scores.exp()
    total = weights.sum(-1, keepdim=True) + (0 if sinks is None else sinks.double().exp()[:, None, None])
    if log_sums is not None:
        log_sums.append(total.detach().log().squeeze(-1).float())
    if rounding and weights.numel():
        largest = weights.amax(-1, keepdim=True).clamp_min(1e-100)
        weights = rounding(weights / largest) * largest
    return torch.nn.functional.dropout(weights / total.clamp_min(1e-100), dropout) @ v
