"""The two files that a check leaves. Both are brought up to date after each outcome."""

from __future__ import annotations

import collections
import tarfile
import time
from pathlib import Path
from typing import Any

from .outcome import Outcome, Status


class Report:
    def __init__(self, out: Path, scratch: Path, environment: dict[str, Any]) -> None:
        self.out = out
        self.scratch = scratch
        self.environment = environment
        self.emulated: bool = environment["emulated"]
        self.outcomes: list[Outcome] = []
        self.last_time = time.monotonic()
        self.write(", ".join(f"{key} {value}" for key, value in environment.items() if value))
        if self.emulated:
            self.write("This GPU is emulated: nothing below ran on hardware, and nothing was timed.")

    def write(self, *lines: str) -> None:
        text = "".join(line.rstrip() + "\n" for line in lines)
        with (self.out / "summary.txt").open("a", encoding="utf-8") as summary:
            summary.write(text)
        unfinished = self.out / "details.tar.gz.part"
        with tarfile.open(unfinished, "w:gz", compresslevel=3) as archive:
            archive.add(self.scratch, "details")
        unfinished.replace(self.out / "details.tar.gz")
        print(text, end="", flush=True)

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        cost = "emulated" if self.emulated else f"{time.monotonic() - self.last_time:.0f} s"
        self.last_time = time.monotonic()
        self.write(
            f"{outcome.name:<32} {outcome.status.value:<10} {cost:>8}  {outcome.note}",
            *(f"    {line}" for line in outcome.details),
        )

    def advice(self) -> list[str]:
        if self.emulated:
            return ["For the manual: nothing. It must go on saying that the speed on a GPU is unmeasured."]

        def names(*statuses: Status) -> str:
            return ", ".join(one.name for one in self.outcomes if one.status in statuses) or "none"

        facts = ", ".join(f"{key} {self.environment.get(key)}" for key in ("device", "cuda_driver", "commit"))
        return [
            f"For the manual, each with its source ({facts}):",
            f"    README.md, docs/cuda.md: passed on this GPU: {names(Status.PASSED)}",
            f"    README.md, docs/cuda.md: failed on it: {names(Status.FAILED)}",
            f"    README.md, docs/cuda.md: not shown by this run: {names(Status.UNFINISHED, Status.NOT_RUN)}",
            *(f"    {line}" for outcome in self.outcomes for line in outcome.for_manual),
        ]

    def conclude(self) -> int:
        counts = collections.Counter(outcome.status for outcome in self.outcomes)
        self.write("", *self.advice(), "", ", ".join(f"{counts[one]} {one.value}" for one in Status))
        if counts[Status.UNFINISHED]:
            self.write("To finish a step, run it alone with --steps, or raise --minutes.")
        return 1 if counts[Status.FAILED] or counts[Status.UNFINISHED] else 0
