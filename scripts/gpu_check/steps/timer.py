"""Do our timers read kernels of known length rightly, and agree with the timers that people use?"""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..bench import SWEEPS, Bench, Sweep
from ..budget import Budget
from ..libraries import needing
from ..outcome import Outcome, Status, outcome_of, table
from ..task import Task

# It runs on every GPU that we do, in one kernel.
BACKEND = "torch:efficient"
# Each other timer is held against ours in the cache mode that it has itself.
OTHER_TIMERS = {"warm": "torch.utils.benchmark", "cold": "triton.testing.do_bench"}
ALL_SKIPPED = 4  # Catch2's exit code.
TOLERANCE = 0.1
# Below this the launch, which the timers count differently, is much of the time.
SHORTEST_JUDGED_MS = 0.1
THEIR_TIMES = "timer/other-timers.json"


def compare(name: str, sweep: Sweep, other: str, theirs: dict[str, float]) -> Outcome:
    outcome = sweep.timed_outcome(name)
    if outcome.status is not Status.PASSED:
        return outcome
    if not theirs:
        return Outcome(name, Status.NOT_RUN, f"there are no times from {other}; {outcome.note}")
    lines, ratios = [["ours (ms)", "theirs (ms)", "ratio", ""]], []
    for row in sweep.timed_rows():
        our_ms, their_ms = row["timing"]["median_ms"], theirs[row["case"]["name"]]
        judged = max(our_ms, their_ms) >= SHORTEST_JUDGED_MS
        ratios += [our_ms / their_ms] if judged else []
        label = row["id"] + ("" if judged else " (too short to judge)")
        lines.append([f"{our_ms:.4f}", f"{their_ms:.4f}", f"{our_ms / their_ms:.3f}", label])
    if not ratios:
        return Outcome(name, Status.NOT_RUN, "every case was too short to judge", table(lines))
    worst = max(abs(ratio - 1) for ratio in ratios)
    note = f"up to {worst:.1%} from {other}; the limit is {TOLERANCE:.0%}"
    status = Status.PASSED if worst <= TOLERANCE else Status.FAILED
    return Outcome(name, status, note, table(lines), [f"docs/cuda.md: {name} reads {note}"])


def read_known_lengths(bench: Bench, tests: str, name: str, budget: Budget) -> Iterator[Outcome]:
    python = f"SDPA_TEST_PYTHON={bench.interpreter()}"
    ending = bench.run(name, ["env", python, bench.program("check_gpu_timer"), tests], budget)
    if ending.code == ALL_SKIPPED:
        yield Outcome(name, Status.NOT_RUN, "the timer did not start", ending.last_lines())
    else:
        yield outcome_of(name, ending)


def run_other_timers(bench: Bench, name: str, budget: Budget) -> Iterator[Outcome]:
    script = Path(__file__).parents[1] / "other_timers.py"
    ending = bench.run(
        name, [bench.interpreter(), script, SWEEPS / "timer.json", bench.place(THEIR_TIMES)], budget
    )
    if ending.code != 0:
        yield outcome_of(name, ending)


def run_our_timer(bench: Bench, timer: str, cache: str, name: str, budget: Budget) -> Iterator[Outcome]:
    times, other = bench.place(THEIR_TIMES), OTHER_TIMERS[cache]
    theirs = json.loads(times.read_bytes()) if times.exists() else {}
    sweep = bench.sweep(name, "timer.json", [BACKEND], budget, "--timer", timer, "--cache", cache)
    if timer == "cupti" and sweep.ending.code == 2:
        yield Outcome(name, Status.NOT_RUN, "the timer did not start", sweep.ending.last_lines())
    else:
        yield compare(name, sweep, other, theirs.get(other, {}))


def tasks(bench: Bench) -> list[Task]:
    with_torch = [
        # This is PyTorch's first import, which is slow from a cold disk.
        Task("timer/other-timers", 35, partial(run_other_timers, bench)),
        *(
            Task(f"timer/{timer}-{cache}", 11, partial(run_our_timer, bench, timer, cache))
            for timer in ("events", "cupti")
            for cache in OTHER_TIMERS
        ),
    ]
    return [
        Task("timer/known-lengths", 10, partial(read_known_lengths, bench, "~CUPTI*")),
        Task("timer/known-lengths-cupti", 8, partial(read_known_lengths, bench, "CUPTI*")),
        *(needing("torch", bench, task) for task in with_torch),
    ]
