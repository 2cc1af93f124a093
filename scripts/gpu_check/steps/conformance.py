"""Are our kernels right on this GPU?"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ..bench import Bench
from ..budget import Budget
from ..libraries import HOPPER, PORTABLE
from ..outcome import Outcome, outcome_of
from ..task import Task


def run_suite(bench: Bench, backends: list[str], tests: str, name: str, budget: Budget) -> Iterator[Outcome]:
    command = ["env", "SDPA_TEST_DEVICE=cuda", f"SDPA_TEST_BACKEND={','.join(backends)}"]
    yield outcome_of(
        name, bench.run(name, [*command, bench.program("test_gpu"), tests, "--durations", "yes"], budget)
    )


def tasks(bench: Bench) -> list[Task]:
    suites = [
        ("forward", 45, PORTABLE, "~[backward]~[hopper]~[hopper_long]"),
        ("backward", 50, PORTABLE, "[backward]~[hopper]"),
    ]
    # After a fault on the device, nothing more runs in that process. So each of Hopper's kernels has its own.
    hopper = ["Hopper*", "edge*", "random*", "slices*", "offsets*", "CUDA: uniform*"]
    for label, tag in (("forward", "~[backward]"), ("backward", "[backward]")) if bench.is_hopper else ():
        suites.append((f"hopper-{label}", 40, [HOPPER], ",".join(tag + tests for tests in hopper)))
    return [
        Task(f"conformance/{label}", seconds, partial(run_suite, bench, backends, tests))
        for label, seconds, backends, tests in suites
    ]
