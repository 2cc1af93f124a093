"""How fast are our kernels beside the installed peers? A loss is a measurement, and no failure."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from functools import partial

from ..bench import Bench, Row
from ..budget import Budget
from ..libraries import HOPPER, OTHERS, needing, only
from ..outcome import Outcome, Status, table
from ..task import Task

UNITS = {"forward": ("tflops", "TFLOP/s"), "backward": ("tflops", "TFLOP/s"), "decode": ("gb_per_s", "GB/s")}
# Head size 128 and 8,192 tokens in bfloat16, and a long decode: the cases that the README quotes.
HEADLINE = "essential headline"


def kind_of(row: Row) -> str:
    return "decode" if row["case"]["seq_len"] <= 8 else str(row["case"]["pass"])


def rates_of(kind: str, rows: list[Row]) -> dict[str, dict[str, float]]:
    """By case, and then by backend."""
    rates: dict[str, dict[str, float]] = {}
    for row in rows:
        if kind_of(row) == kind:
            rates.setdefault(row["id"], {})[row["backend"]] = row[UNITS[kind][0]]
    return rates


def tabulate(kind: str, rates: dict[str, dict[str, float]]) -> list[str]:
    backends = list(dict.fromkeys(backend for case in rates.values() for backend in case))
    cells = [
        [*(f"{case[backend]:.1f}" if backend in case else "-" for backend in backends), label]
        for label, case in rates.items()
    ]
    return table([[*backends, f"{kind}, in {UNITS[kind][1]}"], *cells])


def compare(kind: str, rates: dict[str, dict[str, float]], ours: str, rival: str) -> Iterator[str]:
    if ratios := [case[ours] / case[rival] for case in rates.values() if {ours, rival} <= case.keys()]:
        yield (
            f"docs/cuda.md: {kind}, {ours} has {statistics.geometric_mean(ratios):.3f} times the speed of "
            f"{rival} in geometric mean, from {min(ratios):.3f} to {max(ratios):.3f} over {len(ratios)} cases"
        )


def headlines(rows: list[Row]) -> Iterator[str]:
    cases: dict[str, list[str]] = {}
    for row in rows:
        figure, unit = UNITS[kind_of(row)]
        share = f" ({row['fraction_of_roofline']:.0%} of the peak)" if row["fraction_of_roofline"] else ""
        if row["case"]["name"] == HEADLINE:
            cases.setdefault(row["id"], []).append(f"{row['backend']} {row[figure]:.0f} {unit}{share}")
    return (f"README.md: {case}: {', '.join(figures)}" for case, figures in cases.items())


def race(
    bench: Bench, ours: list[str], rivals: list[str], cases: str, name: str, budget: Budget
) -> Iterator[Outcome]:
    """Every ratio is of two rows of one run."""
    sweep = bench.sweep(name, "speed.json", [*ours, *rivals], budget, *only(cases))
    outcome = sweep.timed_outcome(name)
    if (
        sweep.rows
        and not any(sweep.of(rival).ok_rows() for rival in rivals)
        and outcome.status is Status.PASSED
    ):
        outcome.status = Status.NOT_RUN
    for kind in UNITS:
        if rates := rates_of(kind, sweep.timed_rows()):
            outcome.details += tabulate(kind, rates)
        outcome.for_manual += [
            line for one in ours for rival in rivals for line in compare(kind, rates, one, rival)
        ]
    if "torch:cudnn" in rivals:
        outcome.for_manual += headlines(sweep.timed_rows())
    yield outcome


def tasks(bench: Bench) -> list[Task]:
    best = [HOPPER if bench.is_hopper else "flash"]
    variants = [*([HOPPER] if bench.is_hopper else []), "flash:atomic", "efficient"]
    with_torch = partial(
        race, bench, list(dict.fromkeys([*best, "flash"])), ["torch:flash", "torch:cudnn"], ""
    )
    listed = [
        needing("torch", bench, Task("speed/torch", 135, with_torch)),
        Task("speed/ours", 45, partial(race, bench, variants, ["flash"], "essential")),
    ]
    for library in OTHERS:
        if library.speed_seconds:
            run = partial(race, bench, best, [library.backend], library.cases or "essential")
            listed.append(
                needing(library.package, bench, Task(f"speed/{library.backend}", library.speed_seconds, run))
            )
    return listed
