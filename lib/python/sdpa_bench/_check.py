"""check, and what it returns or raises."""

from __future__ import annotations

import dataclasses
import json
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ._commands import Backend, Sweep, backend_flags, measure, sweep_arguments
from ._functions import name_of

# Those on which a failure may depend.
DECIDING_OPTIONS = ("check", "device", "instruction_set", "param", "python", "seed", "threads", "tolerance")


@dataclasses.dataclass(frozen=True)
class CheckReport:
    """`passed` and `refused` count cases. `coverage` and `backends` are as in `check --format json`."""

    passed: int
    refused: int
    coverage: dict[str, Any] = dataclasses.field(repr=False)
    backends: list[dict[str, Any]] = dataclasses.field(repr=False)


class CheckFailed(AssertionError):
    """`cases` are the shrunk ones, the worst first. `run` takes each as its sweep."""

    def __init__(
        self, message: str, cases: Iterable[dict[str, Any]] = (), report: CheckReport | None = None
    ) -> None:
        super().__init__(message)
        self.cases = list(cases)
        self.report = report


def read_reproducer(path: Path) -> dict[str, Any]:
    """One case, or a sweep of the calls where it takes several."""
    cases: list[dict[str, Any]] = json.loads(path.read_text("utf-8"))["cases"]
    cases = [
        {**case, "tensors": str(path.parent / case["tensors"])} if "tensors" in case else case
        for case in cases
    ]
    return cases[0] if len(cases) == 1 else {"cases": cases}


def label_of(probe: dict[str, Any]) -> str:
    return f"{probe['id']}, with {probe['inputs']}" if probe["inputs"] else str(probe["id"])


def describe_failure(backend: str, failure: dict[str, Any]) -> list[str]:
    calls = failure["shrunk"]
    return [
        f"{backend}: {failure['status']} on {label_of(failure['first'])}",
        *(f"  shrunk to  {label_of(probe)}" for probe in calls[-1:]),
        *(f"  after      {label_of(probe)}" for probe in calls[:-1]),
        *(f"  because    {reason}" for reason in failure["reasons"]),
    ]


def failure_of(report: CheckReport, reproduce: Callable[[dict[str, Any]], str]) -> CheckFailed:
    lines, cases = [], []
    for backend in report.backends:
        for failure in backend["failures"]:
            lines += describe_failure(backend["backend"], failure)
            if failure["file"]:
                cases.append(read_reproducer(Path(failure["file"])))
                lines.append(f"  reproduce  sdpa_bench.{reproduce(cases[-1])}")
        lines.append("{backend}: {passed} passed, {refused} refused, {failed} failed".format(**backend))
        lines += [f"  refused {one['cases']}: {one['reason']}" for one in backend["refusals"][:3]]
    return CheckFailed("\n".join(lines), cases, report)


def check(
    backend: Backend, sweep: Sweep | None = None, *, out: str | os.PathLike[str] | None = None, **options: Any
) -> CheckReport:
    """Hunts for inputs on which it is wrong. Raises CheckFailed, an AssertionError, with the shrunk cases.

    It fails too if the backend refuses every case, and warns if little was checked. `out` keeps the special
    inputs that a case may need; without it they go to a temporary folder, which stays only after a failure.
    """
    __tracebackhide__ = True
    folder = Path(tempfile.mkdtemp(prefix="sdpa-check-") if out is None else out).absolute()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            flags, given = sweep_arguments(sweep)
            flags += [*backend_flags(backend, Path(scratch)), f"--out={folder}", "--format=json"]
            outcome = json.loads(measure("check", options, *flags, given=given))
    finally:
        if out is None and not any(folder.iterdir()):
            folder.rmdir()
    # `param` makes several backends of one function. The least covered speaks for them.
    least = min(outcome["backends"], key=lambda one: one["coverage"]["pairs"]["covered"])
    passed, refused = (sum(one[count] for one in outcome["backends"]) for count in ("passed", "refused"))
    report = CheckReport(passed, refused, least["coverage"], outcome["backends"])
    if outcome["verdict"] == "pass":
        return report
    # The program's own commands name a plugin file that is gone by now.
    name = name_of(backend) if callable(backend) else repr(backend)
    keywords = "".join(f", {key}={value!r}" for key, value in options.items() if key in DECIDING_OPTIONS)
    if mask_mod := options.get("mask_mod"):
        keywords += f", mask_mod={name_of(mask_mod) if callable(mask_mod) else repr(mask_mod)}"
    if options.get("invariance"):  # A run would not compare the batch with its sequences.
        raise failure_of(report, lambda case: f"check({name}, {case!r}, invariance=True{keywords})")
    raise failure_of(report, lambda case: f"run({case!r}, [{name}]{keywords})")
