"""The structs and constants of sdpa/plugin.h and DLPack, for ctypes."""

from __future__ import annotations

import enum
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

VERSION = 1
OK, UNSUPPORTED, OUT_OF_MEMORY, ERROR, DEVICE_FAULT = range(5)
MISCONDUCT = -1000  # Of plugins/plugin_backend.hpp.
PASSES = ("forward", "backward", "forward_backward")
DEVICE_CUDA = 2


class Feature(enum.IntFlag):
    CPU = 1 << 0
    CUDA = 1 << 1
    FLOAT32 = 1 << 2
    FLOAT16 = 1 << 3
    BFLOAT16 = 1 << 4
    FLOAT64 = 1 << 5
    LAYOUT_BHSD = 1 << 6
    LAYOUT_BSHD = 1 << 7
    GROUPED_HEADS = 1 << 8
    CAUSAL_TOP_LEFT = 1 << 9
    CAUSAL_BOTTOM_RIGHT = 1 << 10
    MASK = 1 << 11
    WINDOW = 1 << 12
    SOFTCAP = 1 << 13
    ALIBI = 1 << 14
    SINKS = 1 << 15
    DROPOUT = 1 << 16
    RAGGED = 1 << 17
    PAGED = 1 << 18
    BACKWARD = 1 << 19
    FLOAT8_E4M3 = 1 << 32
    KV_FLOAT16 = 1 << 33
    KV_BFLOAT16 = 1 << 34
    KV_FLOAT8_E4M3 = 1 << 35
    KV_FLOAT8_E5M2 = 1 << 36
    KV_INT8 = 1 << 37
    KV_Q8_0 = 1 << 38
    KV_Q4_0 = 1 << 39
    SHARED_KV = 1 << 40
    DOCUMENTS = 1 << 41
    PREFIX_LEN = 1 << 42
    CHUNK_SIZE = 1 << 43
    BLOCK_SPARSITY = 1 << 44
    RETURN_LSE = 1 << 45
    VIEW_FUSED = 1 << 46
    VIEW_OFFSET = 1 << 47
    VIEW_STRIDED = 1 << 48
    VIEW_MIXED = 1 << 49
    VIEW_FAR = 1 << 50
    BIAS_GRAD = 1 << 51
    KV_MXFP4 = 1 << 52
    KV_NVFP4 = 1 << 53
    V_DTYPE = 1 << 54
    KV_ROTATION = 1 << 55
    TOP_K = 1 << 56
    TOP_K_BLOCK = 1 << 57
    TOP_K_PER_HEAD = 1 << 58


def members(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Device(Structure):
    _fields_ = members(c_int32, "device_type device_id")


class DataType(Structure):
    _fields_ = [*members(c_uint8, "code bits"), ("lanes", c_uint16)]


class Tensor(Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device", Device),
        ("ndim", c_int32),
        ("dtype", DataType),
        *members(POINTER(c_int64), "shape strides"),
        ("byte_offset", c_uint64),
    ]


class Export(Structure):
    """A DLManagedTensor, followed by the extents that it points to."""

    _fields_ = [
        ("tensor", Tensor),
        *members(c_void_p, "manager_ctx deleter"),
        *members(c_int64 * 4, "shape strides"),
    ]


class Context(Structure):
    _fields_ = [
        ("size", c_uint32),
        ("threads", c_int32),
        ("device", Device),
        ("compute_capability", c_int32),
        ("stream", c_void_p),
        ("report", CFUNCTYPE(None, c_void_p, c_char_p)),
        *members(c_void_p, "parallel_for harness"),
    ]


class Problem(Structure):
    _fields_ = [
        ("size", c_uint32),
        ("pass_", c_int32),
        ("features", c_uint64),
        *members(c_int64, "batch heads kv_heads seq_len kv_len head_dim value_dim"),
        ("dtype", DataType),
        ("scale_is_default", c_int32),
        ("scale", c_double),
        *members(c_int64, "window_left window_right"),
        *members(c_double, "softcap dropout"),
        ("dropout_seed", c_uint64),
        *members(POINTER(c_int64), "seq_lens kv_lens"),
        *members(c_int64, "page_size prefix_len chunk_size document_count"),
        ("document_lens", POINTER(c_int64)),
        ("block_size", c_int64),
        ("block_keep", c_double),
        ("v_dtype", c_uint64),
        *members(c_int64, "k_rotation v_rotation top_k top_k_block"),
    ]


class Tensors(Structure):
    _fields_ = [
        ("size", c_uint32),
        *members(POINTER(Tensor), "q k v mask alibi_slopes sinks q_offsets kv_offsets block_table"),
        *members(POINTER(Tensor), "grad_out out dq dk dv"),
        ("workspace", c_void_p),
        *members(POINTER(Tensor), "q_scale k_scale v_scale document_offsets block_mask lse dmask dsinks"),
        ("key_indices", POINTER(Tensor)),
    ]


class WorkerTensors(Tensors):
    """Of plugins/plugin_call.hpp."""

    _fields_ = [*members(POINTER(Tensor), "x w_q w_k w_v w_out dx")]


TENSORS = [field[0] for field in (*Tensors._fields_, *WorkerTensors._fields_) if field[1] is POINTER(Tensor)]
OUTPUTS = ("out", "lse", "dq", "dk", "dv", "dmask", "dsinks", "dx")


class Call(Structure):
    _fields_ = [
        ("size", c_uint32),
        ("context", POINTER(Context)),
        ("problem", POINTER(Problem)),
        ("tensors", POINTER(WorkerTensors)),
        ("plan", c_void_p),
    ]


# The argument stays a bare address: making a pointer object of it would add to every timed call.
StatusFunction = CFUNCTYPE(c_int32, c_void_p)
BytesFunction = CFUNCTYPE(c_int64, c_void_p)
VoidFunction = CFUNCTYPE(None, c_void_p)
TextFunction = CFUNCTYPE(c_void_p)
FlagFunction = CFUNCTYPE(c_bool)
FigureFunction = CFUNCTYPE(c_double)


class WorkerHooks(Structure):
    """Of plugins/plugin_backend.hpp."""

    _fields_ = [
        ("selected", TextFunction),
        ("refresh_inputs", StatusFunction),
        *members(FigureFunction, "tolerance prepare_ms"),
        ("is_given_dropout_seed", FlagFunction),
        *members(StatusFunction, "capture replay release_cache"),
        *members(c_int32, "hides_memory is_layer"),
        ("own_reference", StatusFunction),
        ("pass_over_form", FlagFunction),
    ]


class OwnReference(Structure):
    """OwnReferenceRequest, of core/implementation.hpp."""

    _fields_ = [
        ("entries", POINTER(c_int64)),
        ("count", c_int64),
        ("noise", c_double),
        *members(c_void_p, "out dx"),
    ]


class Plugin(Structure):
    _fields_ = [
        *members(c_uint32, "version size"),
        *members(c_char_p, "name description"),
        ("features", c_uint64),
        *members(StatusFunction, "run open supports"),
        *members(BytesFunction, "workspace_bytes expected_bytes"),
        *members(StatusFunction, "prepare prepare_backward collect"),
        ("allocated_bytes", BytesFunction),
        ("release", VoidFunction),
    ]
