"""From a function of this process to a plugin file that a worker can load."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._flags import labelled
from ._program import InputError

ATTRIBUTES = ("arrays", "implementation", "layout", "prepare", "tolerance")
PLUGIN = """import pickle, sys
if sys.prefix == {prefix!r}:
    sys.path[:0] = {path!r}
else:  # Another environment, whose own packages are what is to be measured.
    sys.path += {own_path!r}
    if {by_value!r} and sys.version_info[:2] != {version!r}:
        raise ImportError("a function of a script needs its caller's Python %d.%d" % {version!r})
for kernel, attributes in pickle.loads({pickled!r}):
    for name, value in attributes.items():
        setattr(kernel, name, value)
globals()[{symbol!r}] = kernel
"""


def layers_of(function: Any) -> list[Any]:
    """The function, and then each functools.partial around it."""
    return [*(layers_of(function.func) if isinstance(function, functools.partial) else []), function]


def name_of(function: Any) -> str:
    inner = layers_of(function)[0]
    return re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__))


def is_installed(folder: str) -> bool:
    return folder.endswith("-packages") or folder.startswith(os.path.join(sys.base_prefix, "lib", "python"))


def can_be_imported(name: str) -> bool:
    """An editable install may have a finder of its own."""
    return any(finder.find_spec(name, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))


@contextlib.contextmanager
def sending_code_of(function: Any) -> Iterator[None]:
    """cloudpickle names a module's function, and a worker could not import every module, such as a test's."""
    import cloudpickle

    module = sys.modules.get(getattr(function, "__module__", None) or "__main__")
    top = module and module.__name__.partition(".")[0]
    by_value = module and top != "__main__" and not can_be_imported(str(top))
    if by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)


def write_plugin(function: Any, name: str, folder: Path) -> str:
    """Returns the value for --plugin."""
    return labelled(name, write_function(function, name, folder))


def write_function(function: Any, name: str, folder: Path) -> str:
    """Returns FILE.py:FUNCTION."""
    import cloudpickle  # Here, since the command line starts through this package too.

    if not callable(function):
        raise InputError(f"got {function!r}, expected a function or a backend's name")
    # They may have been set since its module was imported.
    layers = [
        (layer, {key: value for key, value in getattr(layer, "__dict__", {}).items() if key in ATTRIBUTES})
        for layer in layers_of(function)
    ]
    try:
        with sending_code_of(layers[0][0]):
            pickled = cloudpickle.dumps(layers)
    except Exception as error:
        raise InputError(
            f"{name} cannot be sent to its worker ({error}); "
            "define it, or what it uses, in a module that can be imported"
        ) from error
    path = folder / f"function_{len(list(folder.glob('function_*.py')))}.py"
    symbol = name_of(function) if name_of(function).isascii() else "kernel"  # Messages call it by this.
    folders = [os.path.abspath(one) for one in sys.path]
    text = PLUGIN.format(
        prefix=sys.prefix,
        path=folders,
        own_path=[one for one in folders if not is_installed(one)],
        by_value=b"cloudpickle" in pickled,
        version=sys.version_info[:2],
        pickled=pickled,
        symbol=symbol,
    )
    path.write_text(text, "utf-8")
    return f"{path}:{symbol}"
