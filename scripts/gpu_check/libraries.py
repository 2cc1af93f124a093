"""The backends that there are to check: ours, and those of other libraries."""

from __future__ import annotations

from typing import NamedTuple

from .bench import ROOT, Bench
from .budget import Budget
from .outcome import Outcome, Status
from .task import Task, settled

HOPPER = "flash:hopper"
# These run on every GPU that has tensor cores of Ampere's kind, and `math` on older ones too.
PORTABLE = ["flash", "efficient", "math", "flash:atomic"]
TORCH = ["torch:flash", "torch:efficient", "torch:cudnn", "torch:auto", "torch:math"]


class Library(NamedTuple):
    backend: str
    package: str
    verdict_seconds: int
    speed_seconds: int = 0  # Zero for one that is no rival in speed.
    # One that compiles for each kind of case gets the few that are named "compiled", or "essential".
    cases: str = ""
    plugin: str = ""  # The file, from the checkout's root, whose function is named as the backend is.


# Each has runs of its own, so that one which is slow, broken or hangs costs the others nothing.
OTHERS = [
    Library("cudnn:graph", "cudnn", 30, 35, "essential"),
    Library("flash-attn", "flash_attn", 15, 25),
    Library("flash-attn:3", "flash_attn_interface", 15, 25),
    Library("triton_attention", "triton", 20, 0, "essential", "examples/plugins/triton_attention.py"),
    Library("with_cupy", "cupy", 20, 0, "compiled", "scripts/gpu_check/plugins/with_cupy.py"),
    Library("with_jax", "jax", 25, 0, "compiled", "scripts/gpu_check/plugins/with_jax.py"),
    Library("paddle:flash", "paddle", 15),
    Library("torch:flex", "triton", 55, 60, "compiled"),
    Library("flash-attn:4", "cutlass", 45, 55, "compiled"),
    Library("flashinfer:auto", "flashinfer", 70, 75, "compiled"),
]
PACKAGES = sorted({"torch", *(library.package for library in OTHERS)})
# It imports nothing, so no library can slow it down or break it.
NAME_THE_ABSENT = """import importlib.util, sys
for package in sys.argv[1:]:
    if importlib.util.find_spec(package) is None:
        print("absent:", package, flush=True)"""


def ours(bench: Bench) -> list[str]:
    return [*PORTABLE, HOPPER] if bench.is_hopper else PORTABLE


def find_absent(bench: Bench, budget: Budget) -> set[str]:
    """A package that the interpreter does not name, for whatever reason, is tried."""
    try:
        ending = bench.run("packages", [bench.interpreter(), "-c", NAME_THE_ABSENT, *PACKAGES], budget)
    except OSError:
        return set()
    return {package for package in PACKAGES if f"absent: {package}" in ending.output().splitlines()}


def needing(package: str, bench: Bench, task: Task) -> Task:
    if package in bench.absent:
        return settled(Outcome(task.name, Status.NOT_RUN, f"{bench.interpreter()} has no {package}"))
    return task


def plugin_flags(file: str, *functions: str) -> list[str]:
    return [word for function in functions for word in ("--plugin", f"{ROOT / file}:{function}")]


def only(cases: str) -> list[str]:
    """The compiled cases are essential too."""
    return {
        "": [],
        "compiled": ["--filter", "^compiled"],
        "essential": ["--filter", "^(compiled|essential)"],
    }[cases]
