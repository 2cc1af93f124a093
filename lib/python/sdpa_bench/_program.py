"""Runs the sdpa-bench program, and takes its messages as data. report/messages.hpp is the other end."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable
from typing import Any

from ._installation import find_program
from ._progress import Display, Progress, suitable_display

SUCCESS, FAILED, BAD_INPUT, UNDECIDED, INTERRUPTED = 0, 1, 2, 3, 130
SECONDS_TO_STOP = 5


class InputError(ValueError):
    """A sweep, an option or a function that cannot be used. The message names the cause."""


def warn_the_caller(text: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)


def follow(lines: Iterable[bytes], shows_progress: bool) -> list[dict[str, Any]]:
    """Shows the progress and the notes as they come, and returns the other messages."""
    messages = []
    display: Display | None = suitable_display() if shows_progress else None
    progress = Progress()
    try:
        for message in map(json.loads, lines):
            if "progress" in message:
                progress = Progress(**message["progress"])
            elif "note" in message:
                progress = dataclasses.replace(progress, label=message["note"])
            else:
                messages.append(message)
            if display:
                display.update(progress)
    finally:
        if display:
            display.erase()
    return messages


def stop(process: subprocess.Popen[bytes]) -> None:
    """After an interruption, the program keeps the rows that it has finished."""
    try:
        process.terminate()  # Not SIGINT: Ctrl-C may have sent one, and a second ends it at once.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(SECONDS_TO_STOP)
    finally:
        process.kill()
        process.wait()


def call(*words: Any, given: str = "", shows_progress: bool = False) -> str:
    """Returns its standard output, also if a row or a gate failed. `given` is its standard input."""
    with contextlib.ExitStack() as files:
        stdin, stdout, stderr = (files.enter_context(tempfile.TemporaryFile()) for _ in range(3))
        stdin.write(given.encode())
        stdin.seek(0)
        ours, theirs = os.pipe()
        channel = files.enter_context(open(ours, "rb"))
        with open(theirs, "wb"):
            process = subprocess.Popen(
                [find_program("sdpa-bench"), *map(str, words)],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[theirs],
                env={**os.environ, "SDPA_MESSAGE_DESCRIPTOR": str(theirs)},
            )
        try:
            messages = follow(channel, shows_progress)
            code = process.wait()
        except BaseException:
            stop(process)
            raise
        stdout.seek(0)
        stderr.seek(0)
        output, printed = (file.read().decode(errors="replace") for file in (stdout, stderr))

    for message in messages:
        if "warning" in message:
            warn_the_caller(message["warning"])
    errors = [message["error"] for message in messages if "error" in message]
    if code == INTERRUPTED:
        raise KeyboardInterrupt
    if code == BAD_INPUT and errors:
        raise InputError("\n".join(errors))
    if code not in (SUCCESS, FAILED, UNDECIDED):
        raise RuntimeError(f"sdpa-bench ended with code {code}: {printed}")
    return output
