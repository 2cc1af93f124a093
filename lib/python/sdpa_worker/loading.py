"""From a file's path or a module's name to the user's module."""

from __future__ import annotations

import difflib
import functools
import importlib
import importlib.util
import operator
import os
import sys
import types
from pathlib import Path
from typing import Any, Callable

from .checkout import OwnCheckout
from .errors import Fault, traceback_text

MaskFunction = Callable[[Any, Any, Any, Any], Any]


@functools.cache
def run_file(path: Path) -> types.ModuleType:
    """As `python FILE` would, but not as __main__, and never from bytecode that an edit has left behind."""
    sys.path.insert(0, str(path.resolve().parent))
    # A kernel and a mask function may have a file each.
    module = types.ModuleType("sdpa_user_mask" if "sdpa_user_plugin" in sys.modules else "sdpa_user_plugin")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), module.__dict__)
    return module


def load(
    source: str, prefers_own_checkout: bool, prefers_own_environment: bool, rival: str | None
) -> types.ModuleType:
    """`source` is an absolute path, or else a module's name. `rival` is the other side's file, in `ab`."""
    try:
        if not os.path.isabs(source):
            # As `python -m` does, unless that would give every environment the working folder's code.
            if not (prefers_own_environment and importlib.util.find_spec(source.partition(".")[0])):
                sys.path.insert(0, os.getcwd())
            return importlib.import_module(source)
        if prefers_own_checkout:
            sys.meta_path.insert(0, OwnCheckout(Path(source), rival, prefers_own_environment))
        return run_file(Path(source))
    except BaseException as error:
        hint = f"\nThe interpreter is {sys.executable}; choose another with --python"
        raise Fault(traceback_text(error) + (hint if isinstance(error, ImportError) else "")) from error


def choices(given: str, accepted: list[str]) -> str:
    guess = "".join(f'did you mean "{one}"? ' for one in difflib.get_close_matches(given, accepted, 1))
    return f"{guess}it has: {', '.join(accepted) or 'none'}"


def find_callable(module: types.ModuleType, name: str) -> Any:
    try:
        if callable(function := operator.attrgetter(name)(module)):
            return function
    except AttributeError:
        pass
    names = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
    raise Fault(f'it has no function "{name}"; {choices(name, names)}')


def load_mask_function(source: str, name: str) -> MaskFunction:
    function: MaskFunction = find_callable(load(source, False, False, None), name)
    return function
