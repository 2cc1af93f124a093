"""ggml, as llama.cpp calls it with flash attention and without."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy

from .ggml_graph import TYPES, Graph, Tensor, ggml
from .operands import FEW_QUERIES, Call, Form, Operands, Staging, constant, folded, need

DESCRIPTION = f"ggml {ggml.version().decode()}, built for this processor"


def turned(graph: Graph, tensor: Tensor | None, shape: tuple[int, ...], size: int) -> Tensor:
    """A contiguous tensor times a Hadamard matrix. That is part of the graph, and is timed."""
    matrix = numpy.ones((1, 1))
    while len(matrix) < size:
        matrix = numpy.kron(matrix, [[1, 1], [1, -1]])
    hadamard = graph.tensor(constant(matrix[None, None] / math.sqrt(size), "float32"))
    runs = ggml.reshape_4d(graph.context, tensor, size, math.prod(shape) // size, 1, 1)
    return int(ggml.reshape_4d(graph.context, ggml.mul_mat(graph.context, hadamard, runs), *shape[::-1]))


def turned_back(graph: Graph, operands: Operands, result: Tensor, shape: tuple[int, ...]) -> Call:
    return graph.call(
        turned(graph, result, shape, operands.kv_rotation[1]) if operands.kv_rotation else result, shape
    )


def queries(graph: Graph, operands: Operands, staging: Staging) -> Tensor | None:
    q = operands.q
    if operands.kv_rotation:
        return turned(graph, graph.tensor(staging.dense("q", q, "float32")), q.shape, operands.kv_rotation[0])
    return graph.tensor(q if q.dtype == "float32" else staging.dense("q", q, "float32"))


def flash(operands: Operands, staging: Staging, widens: bool = False) -> Call:
    graph = Graph(operands.threads)
    mask = graph.tensor(operands.bias_in("float16"))
    k, v = graph.tensor(operands.k, operands.kv_dtype), graph.tensor(operands.v, operands.v_dtype)
    if widens:
        k, v = (ggml.cast(graph.context, cache, TYPES["float32"]) for cache in (k, v))
    q = queries(graph, operands, staging)
    result = ggml.flash_attn_ext(graph.context, q, k, v, mask, operands.scale, 0, operands.softcap or 0)
    if operands.sinks is not None:
        ggml.flash_attn_ext_add_sinks(result, graph.tensor(operands.sinks.reshape(1, 1, 1, -1)))
    batch, heads, length, dim = operands.out_shape
    call = turned_back(graph, operands, result, (batch, length, heads, dim))
    return replace(call, out=call.out.swapaxes(1, 2))


def widened_flash(operands: Operands, staging: Staging) -> Call:
    """Only float32 and float16 caches get the tiled kernel. The cast is part of the graph, and is timed."""
    is_untiled = operands.k.dtype not in ("float32", "float16") or operands.k.dtype != operands.v.dtype
    need(is_untiled and operands.q.shape[2] >= FEW_QUERIES, "it is for many queries, on other caches")
    return flash(operands, staging, widens=True)


def products(operands: Operands, staging: Staging) -> Call:
    need(operands.v.dtype != "uint8", "its V is transposed, which blocks cannot be")
    need(operands.softcap is None and operands.sinks is None, "softcap and sinks are left to flash_attn_ext")
    operands.need_no_empty_row()
    operands.need_room_for_scores()
    graph = Graph(operands.threads)
    scores = ggml.mul_mat(
        graph.context, graph.tensor(operands.k, operands.kv_dtype), queries(graph, operands, staging)
    )
    mask = graph.tensor(operands.bias_in("float32"))
    weights = ggml.soft_max_ext_inplace(graph.context, scores, mask, operands.scale, 0)
    # llama.cpp keeps its cache of V that way when flash attention is off.
    transposed = graph.tensor(staging.dense("v", operands.v.swapaxes(2, 3)))
    return turned_back(graph, operands, ggml.mul_mat(graph.context, transposed, weights), operands.out_shape)


FORMS: dict[str, Form] = {
    "flash_attn_ext": flash,
    "flash_attn_ext-folded": folded(flash),
    "flash_attn_ext-cast": widened_flash,
    "mul_mat": products,
    "mul_mat-folded": folded(products),
}
