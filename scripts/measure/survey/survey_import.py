"""For each family of the installed transformers: runs a model, captures its calls, and compares `import`.

Exits with 1 if `import` differs for a family and gives no warning.
"""

from __future__ import annotations

import argparse
import collections
import importlib
import itertools
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers.modeling_utils  # noqa: F401  Once, and not in each child.
from tiny_models import run_family
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

SECONDS_FOR_A_FAMILY = 20
MEMORY_FOR_A_FAMILY = 12 << 30


class Kind(NamedTuple):
    """What a model's calls have in common at every length."""

    heads: int
    kv_heads: int
    head_dim: int
    value_dim: int
    causal: bool
    window_left: int | None
    window_right: int | None
    softcap: float | None
    sinks: bool
    has_bias: bool
    scale: float


def kind_of(case: dict[str, Any]) -> Kind:
    return Kind(
        case["heads"],
        case.get("kv_heads", case["heads"]),
        case["head_dim"],
        case.get("value_dim", case["head_dim"]),
        bool(case.get("causal")),
        case.get("window_left"),
        case.get("window_right"),
        case.get("softcap"),
        bool(case.get("sinks")),
        bool(case.get("alibi") or case.get("mask") in ("additive", "bool")),
        float(f"{case.get('scale', case['head_dim'] ** -0.5):.4g}"),
    )


def capture(family: str, folder: Path, build: Path) -> None:
    """In a child, with `capture`'s own hooks; the command would import PyTorch again for each family."""
    folder.mkdir(parents=True)
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_FOR_A_FAMILY, MEMORY_FOR_A_FAMILY))
        signal.alarm(SECONDS_FOR_A_FAMILY)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sys.path.append(str(build / "lib/sdpa-bench/python"))
        with importlib.import_module("sdpa_capture.recording.recorder").Recorder() as recorder:
            try:
                run_family(family, folder)
            finally:
                (folder / "calls.json").write_text(json.dumps(recorder.cases()))
        (folder / "ran").touch()
    except Exception as error:
        (folder / "error").write_text(repr(error))
    finally:
        os._exit(0)


def captured_kinds(folder: Path) -> set[Kind]:
    return {kind_of(case) for path in folder.glob("calls.json") for case in json.loads(path.read_text())}


def imported_kinds(sweep: dict[str, Any]) -> set[Kind]:
    kinds = set()
    for entry in sweep["cases"]:
        fields = {
            name: value if isinstance(value, list) else [value] for name, value in {**sweep, **entry}.items()
        }
        names = fields.keys() & {*Kind._fields, "alibi", "mask"}
        if "decode" not in entry["name"].split():
            kinds |= {
                kind_of(dict(zip(names, one, strict=True)))
                for one in itertools.product(*(fields[name] for name in names))
            }
    return kinds


def agree(captured: set[Kind], imported: set[Kind]) -> bool:
    """A model that scales q beforehand makes its call with a scale of 1, which tells nothing."""
    if all(kind.scale == 1 for kind in captured):
        imported = {kind._replace(scale=1) for kind in imported}
    return captured == imported


def outcome_of(folder: Path, program: Path) -> tuple[str, str]:
    captured = captured_kinds(folder)
    if not (folder / "ran").exists() or not captured:
        return "not run, or no call seen", ""
    done = subprocess.run([program, "import", folder], capture_output=True, text=True)
    if done.returncode != 0:
        return "refused", done.stderr.strip()
    imported = imported_kinds(json.loads(done.stdout))
    warned = "capture" in done.stderr
    if agree(captured, imported):
        return "agrees, and warns" if warned else "agrees", ""
    difference = (
        f"captured {[*map(tuple, captured - imported)]}, imported {[*map(tuple, imported - captured)]}"
    )
    return "differs, and warns" if warned else "DIFFERS", difference


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="model types (default: all)")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the captures, for the next time too")
    options = parser.parse_args()
    torch.set_num_threads(1)
    counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for family in options.families or MODEL_MAPPING_NAMES:
            folder = (options.keep or Path(scratch)) / family
            if not folder.exists():
                capture(family, folder, options.build)
            outcome, detail = outcome_of(folder, options.build / "sdpa-bench")
            counts[outcome] += 1
            print(f"{family}: {outcome}", detail, flush=True)
    print(dict(counts))
    return int(counts["DIFFERS"] > 0)


if __name__ == "__main__":
    sys.exit(main())
