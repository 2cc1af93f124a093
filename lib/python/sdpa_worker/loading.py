"""From a file's path or a module's name to the user's module."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import types
from pathlib import Path

from .checkout import OwnCheckout
from .errors import Fault, traceback_text


def run_file(path: Path) -> types.ModuleType:
    """As `python FILE` would, but not as __main__, and never from bytecode that an edit has left behind."""
    sys.path.insert(0, str(path.resolve().parent))
    module = types.ModuleType("sdpa_user_plugin")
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
