"""run and ab, and the flags that they share with check."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Callable, Union

from ._functions import name_of, write_plugin
from ._program import InputError, call, flags_of
from ._results import Comparison, Results, load

# A function, a backend's name, or what --plugin takes.
Backend = Union[str, "os.PathLike[str]", Callable[..., Any]]
# What a sweep file would hold, or its path, or a preset's name.
Sweep = Union[Mapping[str, Any], str, "os.PathLike[str]"]


def plain(value: Any) -> Any:
    """For what JSON lacks: a range, a NumPy number or type, a PyTorch dtype, a path."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    return list(value) if isinstance(value, Iterable) else getattr(value, "__name__", str(value))


def sweep_arguments(sweep: Sweep | None) -> tuple[list[str], str]:
    """The flags, and the standard input."""
    if isinstance(sweep, Mapping):
        return ["--config=-"], json.dumps(dict(sweep), default=plain)
    return ([] if sweep is None else [f"--config={os.fspath(sweep)}"]), ""


def is_plugin(text: str) -> bool:
    has_name = "=" in text.partition("[")[0]  # Not the sign in flash:hopper[tiles=...].
    return has_name or text.endswith(".so") or any(sign in text for sign in (".so.", ".py:"))


def plugin_name(text: str) -> str:
    if "=" in text.partition("/")[0]:
        return text.partition("=")[0]
    return text.rpartition(":")[2] if ".py:" in text else Path(text).name.partition(".")[0]


def backend_flags(backends: Backend | Iterable[Backend] | Mapping[str, Backend], folder: Path) -> list[str]:
    if isinstance(backends, (str, os.PathLike)) or callable(backends):
        backends = [backends]
    pairs = backends.items() if isinstance(backends, Mapping) else [("", one) for one in backends]
    names: list[str] = []
    plugins = []
    for name, backend in pairs:
        if not isinstance(backend, (str, os.PathLike)):
            name = name or name_of(backend)
            names.append(f"{name}_{len(names) + 1}" if name in names else name)
            plugins.append(write_plugin(backend, names[-1], folder))
        elif name or is_plugin(os.fspath(backend)):
            names.append(name or plugin_name(os.fspath(backend)))
            plugins.append(f"{names[-1]}={os.fspath(backend).removeprefix(names[-1] + '=')}")
        else:
            names.append(os.fspath(backend))
    return [f"--backends={','.join(names)}", *(f"--plugin={plugin}" for plugin in plugins)]


def common_flags(options: dict[str, Any]) -> list[str]:
    own_python = (
        [] if isinstance(options.get("python"), (str, os.PathLike)) else [f"--python={sys.executable}"]
    )
    return ["--quiet", *own_python, *flags_of(options)]


def run(
    sweep: Sweep | None = None,
    backends: Iterable[Backend] | Mapping[str, Backend] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Results:
    """Times the backends, and checks each against float64. A row that fails raises nothing: see its status.

    A mapping gives the functions their names. Without `out`, no file is left.
    """
    if options.get("dry_run"):
        raise InputError("a dry run has no results to return; use `sdpa-bench run --dry-run`")
    if out is None and options.get("save_tensors"):
        raise InputError("save_tensors needs out, the folder that keeps them")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "results") if out is None else Path(out)
        flags, given = sweep_arguments(sweep)
        flags += [] if backends is None else backend_flags(backends, Path(scratch))
        call("run", *flags, f"--out={folder}", *common_flags(options), given=given)
        return load(folder)


def ab(
    base: Backend, new: Backend, sweep: Sweep | None = None, *, threshold: float = 0.05, **options: Any
) -> Comparison:
    """Measures the two in turns. The result is true only if its verdict is "pass".

    It is "fail" if `new` is slower, less accurate or broken, and "undecided" if too little could be told.
    `threshold` is the slowdown that is still accepted, as a fraction: 0.03 for 3%.
    """
    with tempfile.TemporaryDirectory() as scratch:
        sides = [
            os.fspath(side)
            if isinstance(side, (str, os.PathLike))
            else write_plugin(side, name_of(side), Path(scratch))
            for side in (base, new)
        ]
        flags, given = sweep_arguments(sweep)
        flags += [f"--threshold={100 * threshold:.10g}%", "--format=json", *common_flags(options)]
        outcome = json.loads(call("ab", *flags, "--", *sides, given=given).stdout)
    return Comparison(outcome["verdict"], outcome["rows"], outcome["warnings"], outcome["decided"])
