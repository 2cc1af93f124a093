"""Do the views, `check`'s search and the Python package work on a GPU?"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ..bench import Bench
from ..budget import Budget
from ..libraries import ours
from ..outcome import Outcome, outcome_of
from ..task import Task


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


def tasks(bench: Bench) -> list[Task]:
    return [
        Task("features/views", 20, partial(judge_views, bench)),
        Task("features/search", 28, partial(search, bench)),
        *([Task("features/invariance", 10, partial(check_invariance, bench))] if bench.runs_flash else []),
    ]
