"""Do `compare` and `ab` pass identical code on this GPU, and catch extra work?"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial

from ..bench import NO_TIMES, ROOT, Bench
from ..budget import Budget
from ..outcome import Outcome, Status, outcome_of
from ..task import Task, settled


def calibrate(bench: Bench, gate: str, name: str, budget: Budget) -> Iterator[Outcome]:
    command: list[object] = [sys.executable, ROOT / "scripts/measure/calibration/calibrate.py"]
    command += [
        "--only",
        gate,
        "--program",
        bench.program("sdpa-bench"),
        "--plugin-dir",
        bench.bundle / "lib",
    ]
    # It would fill any time, so it aims at less than its limit.
    command += ["--device", "cuda", "--total-seconds", f"{0.65 * budget.left():.1f}"]
    outcome = outcome_of(
        name, bench.run(name, [*command, "--busy-runs", 0, "--keep", bench.place(name)], budget)
    )
    table = bench.place(name) / "quiet/table.md"
    if table.exists():
        lines = table.read_text().splitlines()
        outcome.details = lines + [line for line in outcome.details if line not in lines]
        outcome.for_manual = [f"docs/ci.md: the calibration table under {name} above"]
    yield outcome


def tasks(bench: Bench) -> list[Task]:
    if bench.emulated or not bench.runs_flash:
        return [
            settled(
                Outcome(
                    "gates", Status.NOT_RUN, NO_TIMES if bench.emulated else "our flash does not run here"
                )
            )
        ]
    return [Task(f"gates/{gate}", 30, partial(calibrate, bench, gate)) for gate in ("compare", "ab")]
