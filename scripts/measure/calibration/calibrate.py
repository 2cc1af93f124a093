"""Runs both regression gates many times on a real kernel, with and without extra work, and prints a table.

Exits with 1 if the runs without a busy process miss a target.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# For each device: the sweep, and the stem of the plugins' names.
DEVICES = {"cpu": ("sweep.json", "libextra_work"), "cuda": ("sweep-cuda.json", "libextra_work_cuda")}
HEADING = [
    "| Gate | New code | Machine | Runs failed | Runs undecided | Median change | Rows inconclusive |",
    "|---|---|---|--:|--:|--:|--:|",
]
MACHINES = {"quiet": "otherwise idle", "busy": "one busy process"}
AB_THRESHOLD, AB_EXTRA_PERCENT = "3%", 8
GATES = ["ab", "compare"]
KERNELS = ["c", "python"]


@dataclass
class Tally:
    """The outcomes of one gate on one kind of change."""

    gate: str
    extra_percent: int
    # Of the runs, the most that may fail on identical code, or the fewest that must on more work.
    target: float
    most_undecided: float = 1
    in_python: bool = False
    outcomes: list[dict[str, Any]] = field(default_factory=list)

    def failures(self) -> int:
        return sum(outcome["verdict"] == "fail" for outcome in self.outcomes)

    def rows(self) -> list[dict[str, Any]]:
        return [row for outcome in self.outcomes for row in outcome["rows"]]

    def undecided(self) -> float:
        return statistics.fmean(row["verdict"] == "inconclusive" for row in self.rows())

    def meets_target(self) -> bool:
        share = self.failures() / len(self.outcomes)
        if self.extra_percent:
            return share >= self.target
        return share <= self.target and self.undecided() <= self.most_undecided

    def cells(self) -> list[str]:
        change = statistics.median(row["ratio"] for row in self.rows()) - 1
        undecided_runs = sum(outcome["verdict"] == "undecided" for outcome in self.outcomes)
        runs = f"{self.failures()} of {len(self.outcomes)}"
        return [runs, str(undecided_runs), f"{change:+.1%}", f"{self.undecided():.0%}"]


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        sweep, self.stem = DEVICES[options.device]
        self.sweep = Path(__file__).with_name(sweep)
        self.program: Path = options.program or options.build / "sdpa-bench"
        self.plugins: Path = options.plugin_dir or options.build / "tests/run/ab"
        self.gates = [options.only] if options.only else GATES
        self.run_ms = options.run_ms
        self.ab_seconds = options.ab_seconds
        self.kernels = [options.kernel] if options.kernel else KERNELS if options.device == "cpu" else ["c"]
        self.python = options.python
        self.threads = ["--threads", options.threads] if options.threads else []

    def plugin(self, extra_percent: int) -> Path:
        return self.plugins / f"{self.stem}_{extra_percent}.so"

    def call(self, *arguments: object, codes: tuple[int, ...] = (0,)) -> str:
        command = [str(word) for word in (self.program, *arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode not in codes:
            sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def judge(self, *arguments: object) -> dict[str, Any]:
        outcome: dict[str, Any] = json.loads(self.call(*arguments, "--format", "json", codes=(0, 1, 3)))
        # A broken plugin would otherwise count as a catch.
        for row in outcome["rows"]:
            if row["verdict"] not in ("same", "faster", "slower", "inconclusive") or row["ratio"] is None:
                sys.exit(f"a row was not judged by its time: {row}")
        return outcome

    def ab(self, extra_percent: int, in_python: bool) -> dict[str, Any]:
        """With the default budgets, and on the sweep's first case."""
        sides: list[object] = [self.plugin(0), self.plugin(extra_percent)]
        if in_python:
            sides = [f"{Path(__file__).with_name('repeated.py')}:repeated"] * 2 + ["--python", self.python]
            sides += ["--param", "base.times=12", "--param", f"new.times={13 if extra_percent else 12}"]
            sides += ["--batch", 4]
        flags = "--config", self.sweep, "--filter", "first", "--warmup", 3, "--warmup-ms", 100
        budget = "--threshold", AB_THRESHOLD, "--max-seconds", self.ab_seconds
        return self.judge("ab", *sides, *flags, *budget, *self.threads)

    def run(self, extra_percent: int, folder: Path) -> Path:
        plugin = self.plugin(extra_percent)
        flags = "--backends", "calibration", "--budget-ms", self.run_ms, "--out", folder
        self.call("run", "--config", self.sweep, "--plugin", plugin, *flags, *self.threads)
        return folder


def calibrate(bench: Bench, trials: int, seconds: float, folder: Path) -> list[Tally]:
    """The kinds take turns, so that each meets the same machine. `compare`'s base is the last plain run."""
    duels = []
    for kernel in bench.kernels if "ab" in bench.gates else []:
        gate = f"`ab --threshold {AB_THRESHOLD}`, in {kernel.capitalize()}"
        duels += [
            Tally(gate, 0, 0.01, most_undecided=0.1, in_python=kernel == "python"),
            Tally(gate, AB_EXTRA_PERCENT, 0.95, in_python=kernel == "python"),
        ]
    comparisons = (
        [Tally("`compare`", 0, 0.05), Tally("`compare`", 20, 0.9)] if "compare" in bench.gates else []
    )
    tallies = duels + comparisons
    deadline = time.monotonic() + seconds
    folder.mkdir(parents=True, exist_ok=True)
    base = bench.run(0, folder / "start") if comparisons else folder
    for trial in range(trials):
        started = time.monotonic()
        for tally in duels:
            tally.outcomes.append(bench.ab(tally.extra_percent, tally.in_python))
        for tally in comparisons:
            new = bench.run(tally.extra_percent, folder / f"{trial}-extra-{tally.extra_percent}")
            tally.outcomes.append(bench.judge("compare", base, new))
            base = base if tally.extra_percent else new
        if (trial + 1) % 10 == 0:
            counts = ", ".join(str(tally.failures()) for tally in tallies)
            print(f"{folder.name}: {trial + 1} of {trials}; failed so far: {counts}", file=sys.stderr)
        (folder / "outcomes.json").write_text(json.dumps([vars(tally) for tally in tallies]))
        (folder / "table.md").write_text("\n".join([*HEADING, *table_rows(folder.name, tallies), ""]))
        if time.monotonic() - started > deadline - time.monotonic():
            break
    return tallies


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    # It also ends by itself if this script is killed.
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"
    with subprocess.Popen([sys.executable, "-c", spin]) as process:
        try:
            yield
        finally:
            process.kill()


def table_rows(machine: str, tallies: list[Tally]) -> Iterator[str]:
    for tally in tallies:
        change = f"{tally.extra_percent}% more work" if tally.extra_percent else "identical"
        yield "| " + " | ".join([tally.gate, change, MACHINES[machine], *tally.cells()]) + " |"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--program", type=Path, help="an sdpa-bench other than the build's")
    parser.add_argument("--plugin-dir", type=Path, help="has calibration plugins other than the build's")
    parser.add_argument("--device", choices=DEVICES, default="cpu", help="where the kernel runs")
    parser.add_argument(
        "--total-seconds", type=float, default=math.inf, help="fewer runs, to end in about this time"
    )
    parser.add_argument("--runs", type=int, default=100, help="of each kind")
    parser.add_argument("--busy-runs", type=int, default=20, help="of each kind, beside a busy process")
    parser.add_argument("--ab-seconds", type=float, default=10, help="ab's --max-seconds")
    parser.add_argument("--kernel", choices=KERNELS, help="calibrate ab on this kind alone")
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has PyTorch")
    parser.add_argument("--threads", type=int, help="for the kernels")
    parser.add_argument("--run-ms", type=float, default=1000, help="run's --budget-ms, for compare")
    parser.add_argument("--only", choices=GATES, help="calibrate this gate alone")
    parser.add_argument("--keep", type=Path, help="a new folder that keeps every run and verdict")
    options = parser.parse_args()
    bench = Bench(options)
    started = time.monotonic()

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        quiet = (
            calibrate(bench, options.runs, options.total_seconds, folder / "quiet")
            if options.runs > 0
            else []
        )
        print(*HEADING, *table_rows("quiet", quiet), sep="\n", flush=True)
        if options.busy_runs > 0:
            with busy_process():
                left = options.total_seconds - (time.monotonic() - started)
                busy = calibrate(bench, options.busy_runs, left, folder / "busy")
            print(*table_rows("busy", busy), sep="\n")
    print(f"took {time.monotonic() - started:.0f} s", file=sys.stderr)
    return 0 if all(tally.meets_target() for tally in quiet) else 1


if __name__ == "__main__":
    sys.exit(main())
