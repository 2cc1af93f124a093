"""The unit that gets a time limit of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from .budget import Budget
from .outcome import Outcome


class Task(NamedTuple):
    name: str
    # An estimate for an H100 beside 16 cores, with libraries that load from a cold disk.
    seconds: float
    run: Callable[[str, Budget], Iterable[Outcome]]  # It is given the name.


def settled(outcome: Outcome) -> Task:
    """For what is known without running anything."""
    return Task(outcome.name, 0, lambda _name, _budget: [outcome])
