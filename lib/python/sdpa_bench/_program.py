"""Runs the sdpa-bench program that came with this package."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

BAD_INPUT, UNDECIDED, INTERRUPTED = 2, 3, 130


class InputError(ValueError):
    """A sweep, an option or a function that cannot be used. The message names the cause."""


def find_program() -> str:
    # Four folders up is the environment, the installation or the build, whichever this came with.
    for prefix in Path(__file__).resolve().parents[4:5]:
        for path in (prefix / "bin/sdpa-bench", prefix / "sdpa-bench"):
            if path.is_file():
                return str(path)
    if found := shutil.which("sdpa-bench"):
        return found
    raise FileNotFoundError("the program sdpa-bench is neither beside this package nor on PATH")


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
            flags += [f"{flag}={key}={text_of(one)}" for key, one in value.items()]
        elif value is not None:
            flags.append(f"{flag}={text_of(value)}")
    return flags


def call(*words: Any, given: str = "") -> subprocess.CompletedProcess[str]:
    """Its exit code is 0, 1 or 3. `given` is its standard input."""
    done = subprocess.run(
        [find_program(), *map(str, words)],
        input=given,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, "NO_COLOR": "1"},
    )
    if done.returncode == INTERRUPTED:
        raise KeyboardInterrupt
    if done.returncode == BAD_INPUT:
        raise InputError(done.stderr[done.stderr.find("error: ") :].removeprefix("error: ").strip())
    if done.returncode not in (0, 1, UNDECIDED):
        raise RuntimeError(f"sdpa-bench ended with code {done.returncode}: {done.stderr}")
    for line in done.stderr.splitlines():
        if line.startswith("warning: "):
            warnings.warn(line.removeprefix("warning: "), stacklevel=3)
    return done
