"""Do the views, `check`'s search and the Python package work on a GPU?"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import partial

from ..bench import ROOT, Bench
from ..budget import Budget
from ..libraries import needing, ours
from ..outcome import Outcome, Status, outcome_of
from ..task import Task

NO_DEVICE = 77  # check_attention.py's exit code.


def judge_views(bench: Bench, name: str, budget: Budget) -> Iterator[Outcome]:
    # Of these, only PyTorch's give the gradient of a mask on CUDA.
    with_torch = [] if "torch" in bench.absent else ["torch:efficient", "torch:math"]
    yield bench.sweep(name, "views.json", [*ours(bench), *with_torch], budget).outcome(name)


def search(bench: Bench, name: str, budget: Budget) -> Iterator[Outcome]:
    backends = ours(bench) if bench.runs_flash else ["math"]
    # It would fill any time, and shrinking a failure comes on top.
    seconds = f"{0.6 * budget.left() / len(backends):.1f}"
    command = bench.command("check", "--backends", ",".join(backends), "--max-seconds", seconds)
    yield outcome_of(name, bench.run(name, [*command, "--out", bench.place(name)], budget))


def check_invariance(bench: Bench, name: str, budget: Budget) -> Iterator[Outcome]:
    flags = ["--backends", "efficient", "--invariance", "--max-seconds", f"{0.6 * budget.left():.1f}"]
    command = bench.command("check", *flags, "--dtypes", "float16,float32", "--passes", "forward")
    yield outcome_of(name, bench.run(name, [*command, "--out", bench.place(name)], budget))


def check_attention(bench: Bench, name: str, budget: Budget) -> Iterator[Outcome]:
    if bench.emulated or not bench.runs_flash:
        reason = "PyTorch cannot use the emulated GPU" if bench.emulated else "our flash does not run here"
        yield Outcome(name, Status.NOT_RUN, reason)
        return
    folders = [str(bench.bundle / "lib/sdpa-bench/python"), os.environ.get("PYTHONPATH")]
    path = f"PYTHONPATH={os.pathsep.join(filter(None, folders))}"
    script = ROOT / "scripts/dev/check_attention.py"
    ending = bench.run(name, ["env", path, bench.interpreter(), script, "cuda"], budget)
    checks = re.findall(r"^\w+: (?:ok|failed)$", ending.output(), re.M)
    outcome = outcome_of(name, ending)
    if any(check.endswith("failed") for check in checks):  # Even if the time then ran out.
        outcome.status = Status.FAILED
    elif ending.code == NO_DEVICE or (ending.code == 0 and not checks):
        outcome = Outcome(name, Status.NOT_RUN, "it checked nothing", ending.last_lines())
    outcome.details = checks + [line for line in outcome.details if line not in checks]
    if outcome.status is Status.PASSED:
        outcome.for_manual = ["docs/programs.md: attention and apply agree with PyTorch on this GPU"]
    yield outcome


def tasks(bench: Bench) -> list[Task]:
    return [
        Task("features/views", 20, partial(judge_views, bench)),
        Task("features/search", 28, partial(search, bench)),
        *([Task("features/invariance", 10, partial(check_invariance, bench))] if bench.runs_flash else []),
        needing("torch", bench, Task("features/attention", 28, partial(check_attention, bench))),
    ]
