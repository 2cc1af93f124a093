"""Checks on the first visible GPU all that the tests cannot check without one.

It exits with 0 if all that could run passed, 1 if something failed or ran out of time, and 2
if it could not start.
"""

from __future__ import annotations

import argparse
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from . import bundle, libraries
from .bench import ROOT, Bench
from .budget import Budget
from .outcome import Outcome, Status
from .report import Report
from .steps import PARTS, STEPS
from .task import Task

PART_SECONDS = 9 * 60
# For unpacking the bundle, opening the GPU, looking for the libraries, and saving at the end.
OVERHEAD_SECONDS = 15


class CannotStart(Exception):
    pass


def minutes(text: str) -> float:
    if not 0 < float(text) < 10000:
        raise argparse.ArgumentTypeError(f"it is {text}; it must be above 0 and below 10000")
    return float(text)


def step_names(text: str) -> list[str]:
    for name in text.split(","):
        if name not in STEPS:
            raise argparse.ArgumentTypeError(f'there is no step "{name}"; the steps are {", ".join(STEPS)}')
    return [name for name in STEPS if name in text.split(",")]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/gpu-check", description=__doc__, allow_abbrev=False)
    add, either = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    parts = "; ".join(f"{name}: {', '.join(steps)}" for name, steps in PARTS.items())
    either("part", nargs="?", choices=PARTS, help=f"nine minutes of steps, by default the first. {parts}")
    either("--steps", type=step_names, metavar="A,B", help="only these steps")
    add("--make-bundle", action="store_true", help="only build the bundle, to carry it to another machine")
    add("--bundle", type=Path, metavar="DIR", help="made if it is not there (default: build-gpu-check)")
    add("--out", type=Path, metavar="DIR", help="for the summary and the archive (default: under results/)")
    add("--python", metavar="EXE", help="the interpreter whose libraries are the peers (default: python3)")
    add("--minutes", type=minutes, metavar="N", help="the limit (default: 9, or what the steps need if more)")
    out = ROOT / time.strftime("results/gpu-check-%Y%m%d-%H%M%S")
    parser.set_defaults(bundle=ROOT / "build-gpu-check", out=out)
    options = parser.parse_args()
    options.steps = options.steps or list(PARTS[options.part or "right"])
    return options


def open_report(bench: Bench, out: Path, budget: Budget) -> Report:
    """One small row shows whether there is a GPU, and which."""
    probe = bench.sweep("device", "device.json", ["flash"], budget)
    if not probe.environment:
        raise CannotStart(
            "sdpa-bench did not open the GPU in time"
            if probe.ending.code is None
            else probe.ending.output().strip().removeprefix("error: ")
        )
    bench.emulated = probe.environment["emulated"]
    bench.runs_flash = bool(probe.ok_rows())
    bench.is_hopper = probe.environment.get("compute_capability") == "9.0"
    out.mkdir(parents=True, exist_ok=True)
    print(f"The summary and the archive go to {out}")
    return Report(out, bench.scratch, probe.environment)


def run_task(task: Task, budget: Budget, report: Report) -> None:
    try:
        for outcome in task.run(task.name, budget):
            report.add(outcome)
    except Exception:  # Time on a GPU is scarce, so the other tasks still run.
        report.add(Outcome(task.name, Status.FAILED, "it broke", traceback.format_exc().splitlines()[-4:]))


def check(options: argparse.Namespace, folder: Path) -> int:
    start = time.monotonic()
    limit = 60 * options.minutes if options.minutes else PART_SECONDS
    bundle.unpack(options.bundle, folder / "bundle")
    bench = Bench(folder / "bundle", folder / "details", options.python)
    report = open_report(bench, options.out, Budget(limit / 2))
    bench.absent = libraries.find_absent(bench, Budget(min(5, limit / 8)))
    tasks = [task for step in options.steps for task in STEPS[step](bench)]
    needed = sum(task.seconds for task in tasks) + OVERHEAD_SECONDS
    if needed > limit and options.minutes:
        report.write(f"These steps may need {needed / 60:.1f} minutes, so some may not finish.")
    elif needed > limit:
        limit = needed
        report.write(f"These steps are more than one part, and may take {needed / 60:.1f} minutes.")
    # The last hundredth is for ending the last command and for saving.
    budgets = Budget(0.99 * limit - (time.monotonic() - start)).divide([task.seconds for task in tasks])
    try:
        for budget in budgets:
            run_task(tasks[0], budget, report)
            del tasks[0]
    except KeyboardInterrupt:
        for task in tasks:
            report.add(Outcome(task.name, Status.UNFINISHED, "interrupted"))
        report.conclude()
        raise
    return report.conclude()


def main() -> int:
    options = parse_options()
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        if options.make_bundle:
            bundle.make(options.bundle)
            return 0
        if options.out.exists() and any(options.out.iterdir()):
            raise CannotStart(f"{options.out} is not empty")
        if not options.bundle.is_dir():
            bundle.make(options.bundle)
        with tempfile.TemporaryDirectory(prefix="gpu-check-") as folder:
            return check(options, Path(folder))
    except (CannotStart, bundle.BadBundle, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
