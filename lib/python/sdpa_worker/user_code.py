"""What --plugin FILE.py:NAME or --plugin package.module:NAME names: a function, or a layer."""

from __future__ import annotations

import ast
import inspect
import os
import sys
from pathlib import Path
from typing import Any

from . import abi
from .backend import Backend
from .code_hash import code_hash
from .errors import Fault
from .function import UserFunction, attribute_of, tolerance_of
from .layers.classes import LayerClass
from .layers.instances import LayerInstance
from .layers.plan import Layer
from .loading import choices, find_callable, load
from .torch_arrays import TorchArrays


def value_of(text: str) -> Any:
    """A Python literal, or else the text itself."""
    try:
        return ast.literal_eval({"true": "True", "false": "False", "null": "None"}.get(text, text))
    except (SyntaxError, ValueError):
        return text


def takes_x_alone(module: Any) -> bool:
    forward = getattr(module, "_orig_mod", module).forward
    parameters = inspect.signature(forward).parameters.values()
    return sum(one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD for one in parameters) == 1


class OnTorch(Layer):
    def open(self, context: abi.Context) -> str:
        self.arrays = TorchArrays(context)
        return self.arrays.version


class UserClass(OnTorch, LayerClass):
    def __init__(self, kind: Any, name: str, parameters: dict[str, Any]) -> None:
        self.kind, self.parameters = kind, parameters
        if "weights" not in self.signature():
            raise Fault(
                f"{name} is a class without the argument `weights`, so it cannot be given ours; "
                "name an instance of it, which keeps its own"
            )
        for key in parameters.keys() - self.signature().keys():
            raise Fault(f"--param {key}: {name} has no such argument; {choices(key, list(self.signature()))}")


class UserInstance(OnTorch, LayerInstance):
    def __init__(self, instance: Any, name: str, parameters: dict[str, Any]) -> None:
        self.instance = instance
        for key in parameters:
            raise Fault(f"--param {key}: {name} is an instance, which is already built")


def backend_for(code: Any, name: str, parameters: dict[str, Any]) -> Backend:
    if torch := sys.modules.get("torch"):
        if isinstance(code, type) and issubclass(code, torch.nn.Module):
            return UserClass(code, name, parameters)
        if isinstance(code, torch.nn.Module) and takes_x_alone(code):
            return UserInstance(code, name, parameters)
    return UserFunction(code, name, parameters)


def user_backend(source: str, name: str, *options: str) -> Backend:
    # JAX would take most of the GPU's memory from the other backends as the file loads.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    pairs = dict(option.split("=", 1) for option in options if "=" in option)
    module = load(
        source, "--own-checkout" in options, "--own-environment" in options, pairs.pop("--rival", None)
    )
    file = getattr(module, "__file__", None)
    digest = code_hash(Path(file) if file else None)
    code = find_callable(module, name)
    parameters = {key: value_of(text) for key, text in pairs.items()}
    backend = backend_for(code, name, parameters)
    backend.tolerance = tolerance_of(code, name)
    stated = attribute_of(code, "implementation")
    backend.credits = (
        *([stated] if isinstance(stated, str) else []),
        f"{Path(source).name}:{name} (sha256 {digest})",
        *(f"{key}={value!r}" for key, value in parameters.items()),
    )
    return backend
