"""Dividing a limited time."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence


class Budget:
    def __init__(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds

    def left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def divide(self, needs: Sequence[float]) -> Iterator[Budget]:
        """A budget for each need, made when its turn comes.

        Each gets its need and half of the spare time, so that one that hangs takes nothing which a later one
        needs. If there is too little for all, each gets the same share of its need.
        """
        for place, need in enumerate(needs):
            left, later = self.left(), sum(needs[place + 1 :])
            spare = left - need - later
            yield Budget(
                left if not later else need + spare / 2 if spare > 0 else left * need / (need + later)
            )
