"""From exceptions to the statuses and reasons of a row."""

from __future__ import annotations

import importlib
import os
import re
import sys
import textwrap
import traceback
from collections.abc import Iterator
from typing import Any

from . import abi

OUT_OF_MEMORY = re.compile(
    r"out of memory|can't allocate memory|RESOURCE_?EXHAUSTED|bad_alloc", re.IGNORECASE
)
DEVICE_FAULT = re.compile(
    r"illegal (memory access|instruction|address)|device-side assert|misaligned address|launch failure"
)
LONGEST_REASON = 4000


class Refusal(Exception):
    """The row is `unsupported`; each argument is a reason."""


class Fault(Exception):
    """An error whose message says it all, with no traceback."""


class Misconduct(Exception):
    """The row is `wrong`: its time would not be that of its work."""


def require(module: str, install: str) -> Any:
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        raise Refusal(
            f"{sys.executable} cannot import {module} ({error}): `pip install {install}` there, "
            "or choose another interpreter with --python"
        ) from error


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def shortened(text: str) -> str:
    """Between words, since a part of a token would not be known for private."""
    return textwrap.shorten(text, 1000, placeholder=" ...", break_on_hyphens=False)


def first_line(error: BaseException) -> str:
    return shortened(next((line for line in str(error).splitlines() if line.strip()), type(error).__name__))


def traceback_text(error: BaseException) -> str:
    """What went wrong comes first, for tables that show one line. The worker's own frames are left out."""
    details = traceback.TracebackException.from_exception(error)
    ours = os.path.dirname(os.path.dirname(__file__)) + os.sep
    details.stack[:] = [frame for frame in details.stack if not frame.filename.startswith(ours)]
    text = "".join(details.format()).strip()
    if not details.stack:
        return text[:LONGEST_REASON]
    if len(text) > LONGEST_REASON:
        text = f"{text[: LONGEST_REASON // 2]}\n...\n{text[-LONGEST_REASON // 2 :]}"
    return f"{type(error).__name__}: {first_line(error)}\n{text}"


def as_refusal(error: Exception, unusual: str) -> Exception:
    """A kernel need not take what is `unusual` in a case, and any plain exception says that it does not."""
    if not unusual or isinstance(error, Fault) or classify(error)[0] != abi.ERROR:
        return error
    return Refusal(f"{unusual}, and it raised {type(error).__name__}: {first_line(error)}")


def classify(error: BaseException) -> tuple[int, list[str]]:
    if isinstance(error, Refusal):
        return abi.UNSUPPORTED, list(error.args)
    if isinstance(error, Misconduct):
        return abi.MISCONDUCT, [str(error)]
    if isinstance(error, Fault):
        return abi.ERROR, [str(error)]
    if isinstance(error, NotImplementedError):
        return abi.UNSUPPORTED, [first_line(error)]
    if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error)):
        return abi.OUT_OF_MEMORY, [traceback_text(error)]
    return abi.DEVICE_FAULT if DEVICE_FAULT.search(str(error)) else abi.ERROR, [traceback_text(error)]
