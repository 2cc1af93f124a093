"""Shows how far the program is: in a notebook, on a terminal or in a log."""

from __future__ import annotations

import datetime
import html
import math
import os
import shutil
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    label: str = ""
    fraction: float = 0.0
    seconds_left: float | None = None

    def __str__(self) -> str:
        left = (
            "" if self.seconds_left is None else f"{datetime.timedelta(0, round(self.seconds_left))} left  "
        )
        return f"{math.floor(100 * self.fraction):3d}%  {left}{self.label}"


class Display:
    """A line now and then, for a log. The others redraw theirs, and erase it at the end."""

    seconds_between = 15.0

    def __init__(self) -> None:
        self.last_shown = time.monotonic()

    def update(self, progress: Progress) -> None:
        if time.monotonic() - self.last_shown >= self.seconds_between:
            self.last_shown = time.monotonic()
            self.draw(progress)

    def draw(self, progress: Progress) -> None:
        print(progress, file=sys.stderr, flush=True)

    def erase(self) -> None:
        pass


class TerminalDisplay(Display):
    seconds_between = 0.0

    def draw(self, progress: Progress) -> None:
        # A line that reaches the last column would wrap, and could not be erased.
        line = str(progress)[: shutil.get_terminal_size().columns - 1]
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


class NotebookDisplay(Display):
    seconds_between = 0.0

    def __init__(self) -> None:
        super().__init__()
        self.output = sys.modules["IPython.display"].display({"text/plain": ""}, raw=True, display_id=True)

    def draw(self, progress: Progress) -> None:
        bar = (
            f'<progress value="{progress.fraction:.3f}"></progress> <code>{html.escape(str(progress))}</code>'
        )
        self.output.update({"text/plain": str(progress), "text/html": bar}, raw=True)

    def erase(self) -> None:
        self.output.update({"text/plain": ""}, raw=True)


def suitable_display() -> Display:
    shell = sys.modules["IPython"].get_ipython() if "IPython.display" in sys.modules else None
    if hasattr(shell, "kernel"):
        return NotebookDisplay()
    can_redraw = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    return TerminalDisplay() if can_redraw else Display()
