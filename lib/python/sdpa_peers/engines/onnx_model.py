"""A model of one ONNX operator, as protobuf bytes. Writing them here spares users `onnx` and `protobuf`."""

from __future__ import annotations

import struct
from typing import Union

from .operands import Array

ELEMENT_TYPES = {"float32": 1, "int8": 3, "int32": 6, "float16": 10}
OPERATOR_SETS = {"": 23, "com.microsoft": 1}
IR_VERSION = 10
Value = Union[int, float, str, bytes]


def varint(number: int) -> bytes:
    low, rest = number & 127, number >> 7
    return bytes([low | 128]) + varint(rest) if rest else bytes([low])


def message(*fields: tuple[int, Value]) -> bytes:
    """The fields' numbers are those of onnx.proto."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        elif isinstance(value, float):
            encoded += varint(number << 3 | 5) + struct.pack("<f", value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def attribute(name: str, value: Value) -> bytes:
    number, kind = {float: (2, 1), int: (3, 2), str: (4, 3)}[type(value)]
    return message((1, name), (number, value), (20, kind))


def value_info(name: str, array: Array, with_shape: bool) -> bytes:
    shape = [(2, message(*((1, message((1, extent))) for extent in array.shape)))] if with_shape else []
    return message((1, name), (2, message((1, message((1, ELEMENT_TYPES[array.dtype.name]), *shape)))))


def model(
    operator: str, inputs: dict[str, Array | None], outputs: dict[str, Array], attributes: dict[str, Value]
) -> bytes:
    """`inputs` are in the operator's order, with None for one that is left out."""
    domain, _, name = operator.rpartition(".")
    node = message(
        *((1, "" if array is None else port) for port, array in inputs.items()),
        *((2, port) for port in outputs),
        (4, name),
        *((5, attribute(*item)) for item in attributes.items()),
        (7, domain),
    )
    graph = message(
        (1, node),
        (2, "attention"),
        *((11, value_info(port, array, True)) for port, array in inputs.items() if array is not None),
        *((12, value_info(port, array, False)) for port, array in outputs.items()),
    )
    imports = ((8, message((1, one), (2, version))) for one, version in OPERATOR_SETS.items())
    return message((1, IR_VERSION), (7, graph), *imports)
