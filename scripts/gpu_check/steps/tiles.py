"""Which rows of flash:hopper's table of tiles are fastest on this GPU?"""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from functools import partial

from ..bench import Bench, Row
from ..budget import Budget
from ..outcome import Outcome, Status, table
from ..task import Task, settled

ACCEPTED = "accepted for this dtype and head size: "


def backend_with(tiles: str) -> str:
    return f"flash:hopper[tiles={tiles}]"


def tabulate(rows: list[Row]) -> list[str]:
    """The default comes first among each case's rows."""
    times: dict[str, dict[str, float]] = {}
    for row in rows:
        tiles = row["backend"].partition("=")[2].removesuffix("]")
        times.setdefault(row["id"], {})[tiles] = row["timing"]["median_ms"]
    names = list(next(iter(times.values())))
    whole = {label: case for label, case in times.items() if list(case) == names}
    cells = [[*(f"{time:.4f}" for time in case.values()), label] for label, case in whole.items()]
    gains = {
        name: statistics.geometric_mean(case[names[0]] / case[name] for case in whole.values())
        for name in names
    }
    best = max(names, key=gains.__getitem__)
    verdict = f"{best} is fastest, with {gains[best]:.3f} times the speed of the default in geometric mean"
    return [*table([[*names, "in ms"], *cells]), verdict]


def time_tiles(bench: Bench, name: str, budget: Budget) -> Iterator[Outcome]:
    # The program refuses tiles that it lacks by listing those that it has.
    probe = bench.sweep(f"{name}/list", "tiles.json", [backend_with("0x0x0")], Budget(budget.left() / 2))
    choices = {
        row["case"]["name"]: reason.partition(ACCEPTED)[2].split(", ")
        for row in probe.rows
        for reason in row["reasons"]
        if ACCEPTED in reason
    }
    if not choices:
        yield probe.outcome(name)
    parts = budget.divide([3 * len(names) for names in choices.values()])
    for kind, names in choices.items():
        label = f"{name}/{kind}"
        sweep = bench.sweep(
            label, "tiles.json", [*map(backend_with, names)], next(parts), "--filter", f"^{kind}$"
        )
        outcome = sweep.timed_outcome(label)
        if outcome.status is Status.PASSED:
            outcome.details += tabulate(sweep.timed_rows())
            outcome.for_manual = [f"kernels/cuda/hopper/tilings.hpp: in {kind}, {outcome.details[-1]}"]
        yield outcome


def tasks(bench: Bench) -> list[Task]:
    if not bench.is_hopper:
        return [settled(Outcome("tiles", Status.NOT_RUN, "flash:hopper needs sm_90"))]
    return [Task("tiles", 65, partial(time_tiles, bench))]
