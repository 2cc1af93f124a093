"""run and ab, and the flags that they share with check."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Callable, Union

from ._flags import flags_of, labelled, percentage
from ._functions import name_of, write_function, write_plugin
from ._program import InputError, call
from ._results import Comparison, Results, comparison_from, load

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


def backend_flags(backends: Backend | Iterable[Backend] | Mapping[str, Backend], folder: Path) -> list[str]:
    """The program decides what a word means."""
    if isinstance(backends, (str, os.PathLike)) or callable(backends):
        backends = [backends]
    pairs = backends.items() if isinstance(backends, Mapping) else [("", one) for one in backends]
    labels: list[str] = []
    words = []
    for label, backend in pairs:
        if isinstance(backend, (str, os.PathLike)):
            word = os.fspath(backend)
            label = word if label == "" else str(label)
            words.append(word if label == word else labelled(label, word.removeprefix(f"{label}=")))
        else:
            label = str(label) or name_of(backend)
            label = f"{label}_{len(labels) + 1}" if label in labels else label
            words.append(write_plugin(backend, label, folder))
        labels.append(label)
    if not words:
        raise InputError("there is no backend in the list; leave it out for the default ones")
    return [f"--contender={word}" for word in words]


def measure(command: str, options: dict[str, Any], *words: str, given: str) -> str:
    """Calls a command that starts workers. They run in this Python, unless the options name one for all."""
    names_python = isinstance(options.get("python"), (str, os.PathLike))
    with tempfile.TemporaryDirectory() as scratch:
        if callable(mask_mod := options.get("mask_mod")):
            options = {**options, "mask_mod": write_function(mask_mod, name_of(mask_mod), Path(scratch))}
        flags = [*([] if names_python else [f"--python={sys.executable}"]), *flags_of(options)]
        return call(command, *flags, *words, given=given, shows_progress=not options.get("quiet"))


def run(
    sweep: Sweep | None = None,
    backends: Iterable[Backend] | Mapping[str, Backend] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Results:
    """Times the backends, and checks each against float64. A row that fails raises nothing: see its status.

    A mapping gives functions and plugins their labels. Without `out`, no file is left.
    """
    if options.get("dry_run"):
        raise InputError("a dry run has no results to return; use `sdpa-bench run --dry-run`")
    if out is None and options.get("save_tensors"):
        raise InputError("save_tensors needs out, the folder that keeps them")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "results") if out is None else Path(out)
        flags, given = sweep_arguments(sweep)
        flags += [] if backends is None else backend_flags(backends, Path(scratch))
        measure("run", options, *flags, f"--out={folder}", given=given)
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
        flags += [f"--threshold={percentage(threshold)}", "--format=json"]
        return comparison_from(measure("ab", options, *flags, "--", *sides, given=given))
