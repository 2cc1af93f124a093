"""From keywords to the program's flags."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any


def labelled(label: str, value: str) -> str:
    """LABEL=VALUE. In quotes, a label may hold any character."""
    if not re.fullmatch(r"[\w.:-]+", label):
        label = '"' + label.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return f"{label}={value}"


def percentage(fraction: float) -> str:
    return f"{100 * fraction:.10g}%"


def text_of(value: Any) -> str:
    if isinstance(value, (bool, type(None))):
        return {True: "true", False: "false", None: "null"}[value]
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(repr(one) if isinstance(one, (tuple, list, dict)) else text_of(one) for one in value)
    return value.__name__ if isinstance(value, type) else str(value)  # Such as numpy.int8.


def is_list_of_compounds(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and any(isinstance(one, (list, tuple, dict)) for one in value)


def flags_of(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for name, value in options.items():
        flag = "--" + name.strip("_").replace("_", "-")
        if isinstance(value, Mapping) and name in ("ragged", "block_sparsity"):
            flags.append(f"{flag}={json.dumps(value)}")
        elif name in ("ragged", "block_sparsity", "documents") and is_list_of_compounds(value):
            flags += [f"{flag}={json.dumps(one)}" for one in value]
        elif isinstance(value, Mapping):
            flags += [f"{flag}={labelled(str(key), text_of(one))}" for key, one in value.items()]
        elif value is not None:
            flags.append(f"{flag}={text_of(value)}")
    return flags
