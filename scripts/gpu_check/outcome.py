"""What a task found."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field

from .process import Ending


class Status(enum.Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    UNFINISHED = "UNFINISHED"
    NOT_RUN = "not run"


@dataclass
class Outcome:
    name: str
    status: Status
    note: str = ""
    details: list[str] = field(default_factory=list)
    # Sentences that the manual may now state, or changes to make. Each starts with its file.
    for_manual: list[str] = field(default_factory=list)


def outcome_of(name: str, ending: Ending) -> Outcome:
    """For a command whose exit code says it all."""
    if ending.code is None:
        return Outcome(name, Status.UNFINISHED, "out of time")
    if ending.code != 0:
        return Outcome(name, Status.FAILED, f"exit code {ending.code}", ending.last_lines())
    return Outcome(name, Status.PASSED)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Figures to the right, and the last column, which names the row, to the left."""
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]) - 1)]
    return ["  ".join([*map(str.rjust, row, widths), row[-1]]) for row in rows]
