"""ggml, as llama.cpp calls it with flash attention and without."""

from __future__ import annotations

from dataclasses import replace

from .ggml_graph import TYPES, Graph, Tensor, ggml
from .operands import FEW_QUERIES, Call, Form, Operands, Staging, folded, need

DESCRIPTION = f"ggml {ggml.version().decode()}, built for this processor"


def queries(graph: Graph, operands: Operands, staging: Staging) -> Tensor | None:
    q = operands.q
    return graph.tensor(q if q.dtype == "float32" else staging.dense("q", q, "float32"))


def flash(operands: Operands, staging: Staging, widens: bool = False) -> Call:
    graph = Graph(operands.threads)
    mask = graph.tensor(operands.bias_in("float16"))
    k, v = (graph.tensor(cache, operands.kv_dtype) for cache in (operands.k, operands.v))
    if widens:
        k, v = (ggml.cast(graph.context, cache, TYPES["float32"]) for cache in (k, v))
    q = queries(graph, operands, staging)
    result = ggml.flash_attn_ext(graph.context, q, k, v, mask, operands.scale, 0, operands.softcap or 0)
    if operands.sinks is not None:
        ggml.flash_attn_ext_add_sinks(result, graph.tensor(operands.sinks.reshape(1, 1, 1, -1)))
    batch, heads, length, dim = operands.out_shape
    call = graph.call(result, (batch, length, heads, dim))
    return replace(call, out=call.out.swapaxes(1, 2))


def widened_flash(operands: Operands, staging: Staging) -> Call:
    """Only float32 and float16 caches get the tiled kernel. The cast is part of the graph, and is timed."""
    is_untiled = operands.k.dtype not in ("float32", "float16")
    need(is_untiled and operands.q.shape[2] >= FEW_QUERIES, "it is for many queries, on other caches")
    return flash(operands, staging, widens=True)


def products(operands: Operands, staging: Staging) -> Call:
    need(operands.kv_dtype not in ("q8_0", "q4_0"), "its V is transposed, which blocks cannot be")
    need(operands.softcap is None and operands.sinks is None, "softcap and sinks are left to flash_attn_ext")
    operands.need_no_empty_row()
    operands.need_room_for_scores()
    graph = Graph(operands.threads)
    scores = ggml.mul_mat(graph.context, graph.tensor(operands.k), queries(graph, operands, staging))
    mask = graph.tensor(operands.bias_in("float32"))
    weights = ggml.soft_max_ext_inplace(graph.context, scores, mask, operands.scale, 0)
    # llama.cpp keeps its cache of V that way when flash attention is off.
    transposed = graph.tensor(staging.dense("v", operands.v.swapaxes(2, 3)))
    return graph.call(ggml.mul_mat(graph.context, transposed, weights), operands.out_shape)


FORMS: dict[str, Form] = {
    "flash_attn_ext": flash,
    "flash_attn_ext-folded": folded(flash),
    "flash_attn_ext-cast": widened_flash,
    "mul_mat": products,
    "mul_mat-folded": folded(products),
}
