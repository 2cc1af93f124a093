"""ONNX Runtime's three attention operators for the CPU, with their inputs and outputs bound once."""

from __future__ import annotations

import functools
import importlib
import os
from dataclasses import replace

from sdpa_worker.errors import Refusal, first_line

from .onnx_model import ELEMENT_TYPES, Value, model
from .operands import Array, Call, Form, Operands, Staging, aligned, constant, fold, folded, need

# Its own builds report to Microsoft from the moment they load, unless this is set first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnxruntime = importlib.import_module("onnxruntime")
onnxruntime.disable_telemetry_events()

DESCRIPTION = f"ONNX Runtime {onnxruntime.__version__}"
FATAL_ONLY = 4


def call_of(
    operator: str,
    operands: Operands,
    inputs: dict[str, Array | None],
    outputs: dict[str, Array],
    **attributes: Value,
) -> Call:
    need(operands.scale != 0, "it takes a scale of zero for the default")
    attributes["scale"] = float(operands.scale)
    if operands.softcap:
        attributes["softcap"] = float(operands.softcap)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = operands.threads, 1
    options.log_severity_level = FATAL_ONLY
    description = model(operator, inputs, outputs, attributes)
    try:
        session = onnxruntime.InferenceSession(description, options, providers=["CPUExecutionProvider"])
        binding = session.io_binding()
        for bind, ports in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, array in ports.items():
                if array is not None:
                    bind(name, "cpu", 0, ELEMENT_TYPES[array.dtype.name], array.shape, array.ctypes.data)
        run = functools.partial(session.run_with_iobinding, binding)
        run()
    except Exception as error:  # Its errors have no narrower class in common.
        raise Refusal(first_line(error)) from error
    return Call(run, outputs["output"], (inputs, outputs))


def by_token(operands: Operands) -> Array:
    batch, heads, length, dim = operands.out_shape
    return aligned((batch, length, heads * dim), operands.q.dtype)


def by_head(call: Call, operands: Operands) -> Call:
    batch, heads, length, dim = operands.out_shape
    return replace(call, out=call.out.reshape(batch, length, heads, dim).swapaxes(1, 2))


def group_query(operands: Operands, staging: Staging, appends: bool) -> Call:
    """As for a prompt, it appends k and v to an empty cache; or it only reads them, as a full one."""
    batch, heads, queries, dim = operands.q.shape
    kv_heads, keys = operands.k.shape[1:3]
    need(dim == operands.value_dim, "value_dim differs from head_dim")
    need(operands.bias is None or operands.is_causal, "masks are left to the other operators")
    need(queries <= keys, "there are more queries than keys")
    need(not appends or (queries == keys and not operands.cache_scales), "it is for a prompt, not quantised")
    inputs: dict[str, Array | None] = {"query": staging.by_token("q", operands.q)}
    caches = {}
    for name, port, source in (("k", "key", operands.k), ("v", "value", operands.v)):
        if appends:
            inputs[port], caches[port] = staging.by_token(name, source), aligned(source.shape, source.dtype)
        else:
            inputs[port] = aligned((batch, 0, kv_heads * dim), operands.q.dtype)
            caches[port] = staging.dense(name, source)
    inputs.update({f"past_{port}": cache for port, cache in caches.items()})
    inputs["seqlens_k"] = constant([keys - 1] * batch, "int32")
    inputs["total_sequence_length"] = constant([keys], "int32")
    attributes: dict[str, Value] = {"num_heads": heads, "kv_num_heads": kv_heads}
    if queries > 1 and not operands.is_causal:
        attributes["causal"] = 0
    if operands.cache_scales:
        inputs.update(
            dict.fromkeys(("cos_cache", "sin_cache", "position_ids", "attention_bias", "head_sink"))
        )
        inputs["k_scale"], inputs["v_scale"] = (scale.reshape(1) for scale in operands.cache_scales)
        attributes.update(k_quant_type="PER_TENSOR", v_quant_type="PER_TENSOR", kv_cache_bit_width=8)
    # With the present in the past's own memory, the cache is not copied.
    outputs = {"output": by_token(operands), **{f"present_{port}": cache for port, cache in caches.items()}}
    call = call_of("com.microsoft.GroupQueryAttention", operands, inputs, outputs, **attributes)
    return by_head(call, operands)


def multi_head(operands: Operands, staging: Staging) -> Call:
    need(operands.q.dtype == operands.k.dtype == "float32", "it has only float32")
    need(operands.softcap is None, "it has no softcap")
    need(not operands.is_causal, "causal cases are left to GroupQueryAttention, which skips hidden keys")
    operands.need_no_empty_row()
    if operands.bias is not None:
        operands.need_room_for_scores()
    operands = fold(operands, staging)
    inputs = {
        "query": staging.by_token("q", operands.q),
        "key": staging.dense("k", operands.k),
        "value": staging.dense("v", operands.v),
        "bias": None,
        "key_padding_mask": None,
        "attention_bias": operands.bias_in("float32"),
    }
    outputs, heads = {"output": by_token(operands)}, operands.q.shape[1]
    call = call_of("com.microsoft.MultiHeadAttention", operands, inputs, outputs, num_heads=heads)
    return by_head(call, operands)


def standard(operands: Operands, staging: Staging) -> Call:
    need(operands.kv_dtype is None, "it has no quantised cache")
    operands.need_no_empty_row()
    operands.need_room_for_scores()
    inputs = {name: staging.dense(name, getattr(operands, name)) for name in "qkv"}
    inputs["mask"] = operands.bias_in(operands.q.dtype)
    return call_of("Attention", operands, inputs, {"output": aligned(operands.out_shape, operands.q.dtype)})


def as_one_sequence(operands: Operands, staging: Staging) -> Call:
    """It takes several queries over a longer cache only in a batch of one, so the batch becomes heads."""
    need(operands.bias is None, "masks are left to the other operators")
    q, k, v = (staging.dense(name, getattr(operands, name)) for name in "qkv")
    q, k, v = (array.reshape(1, -1, *array.shape[2:]) for array in (q, k, v))
    return group_query(replace(operands, q=q, k=k, v=v), staging, appends=False)


FORMS: dict[str, Form] = {
    "GroupQueryAttention": functools.partial(group_query, appends=True),
    "GroupQueryAttention-reading": functools.partial(group_query, appends=False),
    "GroupQueryAttention-folded": folded(as_one_sequence),
    "MultiHeadAttention": multi_head,
    "Attention": standard,
    "Attention-folded": folded(standard),
}
