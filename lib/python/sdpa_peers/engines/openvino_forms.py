"""OpenVINO's fused products, its attention operation, and the paged operation of its model server."""

from __future__ import annotations

from dataclasses import replace

import numpy

from sdpa_worker.errors import Refusal

from .openvino_request import Node, Request, openvino, operations, type_of
from .operands import Array, Call, Form, Operands, Staging, aligned, constant, fold, need

DESCRIPTION = f"OpenVINO {openvino.__version__.partition('-')[0]}"
PAGE = 32


def graph_inputs(request: Request, operands: Operands, staging: Staging) -> tuple[Node, ...]:
    """q, k, v, the mask or None, and the scale, all in q's type."""
    operands.need_no_empty_row()
    kind = type_of(operands.q)
    arrays = [staging.dense(name, getattr(operands, name)) for name in "qkv"]
    bias = operands.bias_in(operands.q.dtype)
    q, k, v = (operations.convert(request.input(array), kind) for array in arrays)
    scale = operations.constant(numpy.float32(operands.scale))
    return q, k, v, None if bias is None else request.input(bias), scale


def chain(operands: Operands, staging: Staging) -> Call:
    request = Request(operands)
    q, k, v, bias, scale = graph_inputs(request, operands, staging)
    wide = openvino.Type.f32
    scores = operations.matmul(operations.convert(q, wide), operations.convert(k, wide), False, True)
    scores = operations.multiply(scores, scale)
    if bias is not None:
        scores = operations.add(scores, operations.convert(bias, wide))
    result = operations.matmul(operations.softmax(scores, 3), operations.convert(v, wide), False, False)
    return request.call(operations.convert(result, type_of(operands.q)), operands.out_shape)


def products(operands: Operands, staging: Staging) -> Call:
    return chain(fold(operands, staging), staging)


def broadcast_products(operands: Operands, staging: Staging) -> Call:
    """Each KV head as an entry of the batch, which keeps one mask for all the heads of a group."""
    one_mask = operands.bias is not None and operands.bias.shape[:2] == (1, 1)
    need(operands.group > 1 and one_mask, "it is for grouped heads under one mask")
    entries = operands.k.shape[0] * operands.k.shape[1]
    q, k, v = (staging.dense(name, getattr(operands, name)) for name in "qkv")
    q, k, v = (array.reshape(entries, -1, *array.shape[2:]) for array in (q, k, v))
    return chain(replace(operands, q=q, k=k, v=v), staging)


def operation(operands: Operands, staging: Staging) -> Call:
    need(operands.q.shape[2] > 1, "for one query it is several times as slow as the other forms")
    operands = fold(operands, staging)
    request = Request(operands)
    q, k, v, bias, scale = graph_inputs(request, operands, staging)
    kind = type_of(operands.q)
    if bias is None:
        bias = operations.convert(operations.constant(numpy.float32(0)), kind)
    result = operations.scaled_dot_product_attention(q, k, v, bias, operations.convert(scale, kind))
    return request.call(result, operands.out_shape)


def pages_of(name: str, source: Array, past: int, staging: Staging) -> Array:
    """(pages, kv_heads, PAGE, dim), with each sequence's first `past` keys."""
    batch, heads, keys, dim = source.shape
    pages = aligned((batch, -(-keys // PAGE), heads, PAGE, dim), source.dtype)
    full, rest = divmod(past, PAGE)
    note = f"{name} is copied into its own pages"
    if full:
        whole_pages = source[:, :, : full * PAGE].reshape(batch, heads, full, PAGE, dim)
        staging.follow(pages[:, :full], whole_pages.swapaxes(1, 2), note)
    if rest:
        staging.follow(pages[:, full, :, :rest], source[:, :, full * PAGE : past], note)
    return pages.reshape(-1, heads, PAGE, dim)


def paged(operands: Operands, staging: Staging) -> Call:
    """As in generation, it also appends the queries' own keys to the cache."""
    batch, heads, queries, dim = operands.q.shape
    kv_heads, keys = operands.k.shape[1:3]
    need(operands.is_causal or (queries == 1 and operands.bias is None), "it is always causal")
    need(operands.scale > 0, "it takes only a positive scale")
    request, past, pages = Request(operands), keys - queries, -(-keys // PAGE)

    def tokens(name: str, source: Array) -> Node:
        rows = staging.dense(name, source.swapaxes(1, 2), operands.q.dtype).reshape(batch * queries, -1)
        return request.input(rows, [-1, rows.shape[1]])

    def cache(name: str, port: str, source: Array) -> Node:
        node = request.input(pages_of(name, source, past, staging), [-1] * 4)
        node.set_friendly_name(f"{port}_cache.0")
        return node

    def indices(values: object) -> Node:
        return request.input(constant(values, "int32"), [-1])

    def unused(dtype: str = "int32") -> Node:
        return operations.constant(numpy.zeros(0, dtype))

    zero = operations.constant(numpy.int32(0))
    ports = {
        "query": tokens("q", operands.q),
        "key": tokens("the queries' own k", operands.k[:, :, past:]),
        "value": tokens("the queries' own v", operands.v[:, :, past:]),
        "key_cache": cache("k", "key", operands.k),
        "value_cache": cache("v", "value", operands.v),
        "past_lens": indices([past] * batch),
        "subsequence_begins": indices(numpy.arange(batch + 1) * queries),
        "block_indices": indices(numpy.arange(batch * pages)),
        "block_indices_begins": indices(numpy.arange(batch + 1) * pages),
        "scale": operations.constant(numpy.float32(operands.scale)),
        "sliding_window": zero,
        "alibi_slopes": unused("float32"),
        "max_context_len": operations.constant(numpy.int32(keys)),
        "score_aggregation_window": unused(),
        "rotated_block_indices": unused(),
        "rotation_deltas": unused(),
        "rotation_trig_lut": unused("float32"),
        "xattention_threshold": unused("float32"),
        "xattention_block_size": zero,
        "xattention_stride": zero,
        "sinks": operations.constant(numpy.zeros((0, 0, 0, 0), "float32")),
        "adaptive_rkv_start_size": zero,
        "adaptive_rkv_evictable_sizes": unused(),
        "adaptive_rkv_diversity_block_set_indices": unused(),
        "adaptive_rkv_diversity_block_set_indices_begins": unused(),
        "token_type_ids": unused(),
        "qq_bias": unused("uint8"),
        "qq_bias_begins": unused(),
    }
    try:
        node = openvino.op._PagedAttentionExtension([port.output(0) for port in ports.values()])
    except RuntimeError as error:
        raise Refusal(f"{DESCRIPTION} has other inputs for this experimental operation") from error
    sizes = {
        "num_k_heads": kv_heads,
        "k_head_size": dim,
        "num_v_heads": kv_heads,
        "v_head_size": operands.value_dim,
    }
    for name, size in sizes.items():
        node.get_rt_info()[name] = size
    # Else the cache is quantised to eight bits.
    precisions = dict.fromkeys(("KEY_CACHE_PRECISION", "VALUE_CACHE_PRECISION"), type_of(operands.k))
    call = request.call(node.output(0), (batch * queries, heads * operands.value_dim), **precisions)
    return replace(call, out=call.out.reshape(batch, queries, heads, -1).swapaxes(1, 2))


FORMS: dict[str, Form] = {
    "MatMul": products,
    "MatMul-broadcast": broadcast_products,
    "ScaledDotProductAttention": operation,
    "PagedAttention": paged,
}
