"""Loads OpenVINO, and compiles a graph whose inputs and output are NumPy's memory."""

from __future__ import annotations

import functools
import importlib
import sys
import warnings
from typing import Any

from sdpa_worker.errors import Refusal, shortened

from .operands import Array, Call, Operands, aligned

# Importing OpenVINO imports its model converter, which starts the telemetry client.
for unwanted in ("openvino.tools.ovc", "openvino_telemetry"):
    sys.modules[unwanted] = None  # type: ignore[assignment]
openvino = importlib.import_module("openvino")
operations = openvino.opset13
core = openvino.Core()

TYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "int32": "i32", "uint8": "u8"}
Node = Any


def type_of(array: Array) -> Any:
    return getattr(openvino.Type, TYPES[array.dtype.name])


def precision_for(array: Array) -> Any:
    """Asked for float16 on a processor without its arithmetic, OpenVINO would compute in bfloat16."""
    capability = {"float16": "FP16", "bfloat16": "BF16"}.get(array.dtype.name)
    is_native = capability in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return type_of(array) if is_native else openvino.Type.f32


def tensor_of(array: Array) -> Any:
    """Without a copy. Its binding knows no bfloat16 array, so the memory goes as bytes."""
    return openvino.Tensor(array.reshape(-1).view("uint8"), openvino.Shape(array.shape), type_of(array))


class Request:
    def __init__(self, operands: Operands) -> None:
        self.operands = operands
        self.parameters: list[Node] = []
        self.arrays: list[Array] = []

    def input(self, array: Array, shape: list[int] | None = None) -> Node:
        self.arrays.append(array)
        self.parameters.append(operations.parameter(shape or array.shape, type_of(array)))
        return self.parameters[-1]

    def call(self, result: Any, shape: tuple[int, ...], **settings: Any) -> Call:
        threads, out = self.operands.threads, aligned(shape, self.operands.q.dtype)
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            # Else it takes only one thread of each core, whatever the number above.
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,
            # Else it computes float32 in bfloat16 where the processor has that.
            "INFERENCE_PRECISION_HINT": precision_for(out),
            **settings,
        }
        try:
            compiled = core.compile_model(openvino.Model([result], self.parameters), "CPU", settings)
            request = compiled.create_infer_request()
            for index, array in enumerate(self.arrays):
                request.set_input_tensor(index, tensor_of(array))
            request.set_output_tensor(0, tensor_of(out))
            # The method beneath the wrapper, which would look through a dictionary of inputs in each call.
            run = functools.partial(openvino._pyopenvino.InferRequest.infer, request, {}, True, False)
            run()
        except RuntimeError as error:
            raise Refusal(shortened(str(error))) from error
        if (taken := compiled.get_property("INFERENCE_NUM_THREADS")) != threads:
            warnings.warn(f"OpenVINO takes {taken} of the {threads} threads", stacklevel=1)
        return Call(run, out, self.arrays)
