"""The bundle's programs, and the rows that sdpa-bench gives."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import process
from .budget import Budget
from .outcome import Outcome, Status, outcome_of

ROOT = Path(__file__).resolve().parents[2]
SWEEPS = Path(__file__).with_name("sweeps")
NO_TIMES = "the emulated GPU gives no times"

Row = dict[str, Any]


@dataclass
class Sweep:
    ending: process.Ending
    environment: dict[str, Any]
    rows: list[Row]

    def of(self, backend: str) -> Sweep:
        return Sweep(self.ending, self.environment, [row for row in self.rows if row["backend"] == backend])

    def ok_rows(self) -> list[Row]:
        return [row for row in self.rows if row["status"] == "ok"]

    def timed_rows(self) -> list[Row]:
        return [row for row in self.ok_rows() if row["timing"]]

    def outcome(self, name: str) -> Outcome:
        """A bad row fails it even if the time ran out. Refusals alone are no pass."""
        statuses = [row["status"] for row in self.rows]
        counts = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
        bad = [row for row in self.rows if row["status"] not in ("ok", "unsupported", "out_of_memory")]
        if bad:
            return Outcome(name, Status.FAILED, counts, [describe(row) for row in bad[:8]])
        # Exit code 1 may be for another backend's rows.
        if not self.rows or self.ending.code not in (0, 1):
            outcome = outcome_of(name, self.ending)
            outcome.note = "; ".join(filter(None, [outcome.note, counts]))
            return outcome
        idle = {row["backend"]: row for row in self.rows if not self.of(row["backend"]).ok_rows()}
        status = Status.PASSED if self.ok_rows() else Status.NOT_RUN
        return Outcome(name, status, counts, [describe(row) for row in idle.values()])

    def timed_outcome(self, name: str) -> Outcome:
        outcome = self.outcome(name)
        if outcome.status is Status.PASSED and not self.timed_rows():
            return Outcome(name, Status.NOT_RUN, f"{NO_TIMES}; {outcome.note}", outcome.details)
        return outcome


def describe(row: Row) -> str:
    reason = " | ".join(row["reasons"]).partition("\n")[0][:200]
    return f"{row['backend']} is {row['status']} on {row['id']}: {reason}"


@dataclass
class Bench:
    bundle: Path
    scratch: Path
    python: str | None
    emulated: bool = False
    runs_flash: bool = True
    is_hopper: bool = False
    absent: set[str] = field(default_factory=set)  # Packages that the interpreter is known to lack.

    def program(self, name: str) -> Path:
        return self.bundle / "bin" / name

    def interpreter(self) -> str:
        """As for sdpa-bench, --python may name an environment's folder."""
        python = self.python or "python3"
        return f"{python}/bin/python" if Path(python, "bin/python").exists() else python

    def place(self, name: str, suffix: str = "") -> Path:
        return self.scratch / (name.replace(":", "-") + suffix)

    def run(self, name: str, command: Sequence[object], budget: Budget) -> process.Ending:
        return process.run(command, self.place(name, ".log"), budget)

    def command(self, *arguments: object) -> list[object]:
        python = ["--python", self.python] if self.python else []
        return [self.program("sdpa-bench"), *arguments, "--device", "cuda", *python]

    def sweep(self, name: str, config: str, backends: Sequence[str], budget: Budget, *flags: str) -> Sweep:
        command = self.command("run", "--config", SWEEPS / config, "--backends", ",".join(backends), *flags)
        # A call that hangs is then a row that names it. A lone call may be a compilation, so it gets most.
        command += ["--timeout", f"{max(1, 0.7 * budget.left()):.0f}"]
        ending = self.run(name, [*command, "--out", self.place(name)], budget)
        path = self.place(name) / "results.json"
        results = json.loads(path.read_bytes()) if path.exists() else {"environment": {}, "results": []}
        return Sweep(ending, results["environment"], results["results"])
