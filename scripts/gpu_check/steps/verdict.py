"""Does the verdict pass the kernels that people rely on, and catch those that are planted for it?"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from ..bench import Bench, Row, Sweep, describe
from ..budget import Budget
from ..libraries import HOPPER, OTHERS, PORTABLE, TORCH, needing, only, ours, plugin_flags
from ..outcome import Outcome, Status
from ..task import Task

MEBIBYTE = 1 << 20
# What each function of plugins/planted.py must get.
PLANTED: dict[str, tuple[str, Callable[[Row], bool]]] = {
    "zeroes_a_row": ("wrong", lambda row: row["status"] == "wrong"),
    "waits_on_the_host": ("wrong", lambda row: row["status"] == "wrong"),
    "takes_64_mib": (
        "ok, with 64 to 72 MiB of workspace",
        lambda row: row["status"] == "ok" and 64 <= (row["workspace_bytes"] or 0) / MEBIBYTE <= 72,
    ),
}


def closest_call(sweep: Sweep) -> list[str]:
    """The highest `error_ratio`, which shows how much room the verdict's limit leaves."""
    ratios = [
        (float(deviation["error_ratio"]), tensor, row["id"])
        for row in sweep.rows
        for tensor, deviation in {"out": row["deviation"], **(row.get("gradient_deviation") or {})}.items()
        if deviation and deviation["error_ratio"] is not None
    ]
    return ["the highest error_ratio is {:.2f}, in {} of {}".format(*max(ratios))] if ratios else []


def judge(
    bench: Bench, backends: list[str], flags: list[str], name: str, budget: Budget
) -> Iterator[Outcome]:
    """The backends share one run, and so one reference. Each has an outcome of its own."""
    sweep = bench.sweep(name, "verdict.json", backends, budget, *flags)
    for backend in backends:
        outcome = sweep.of(backend).outcome(f"{name.partition('/')[0]}/{backend}")
        outcome.details += closest_call(sweep.of(backend))
        yield outcome


def judge_graphs(bench: Bench, backends: list[str], name: str, budget: Budget) -> Iterator[Outcome]:
    """A refusal to be captured is a failure here, though it is only an `unsupported` row."""
    sweep = bench.sweep(name, "graph.json", backends, budget, "--cuda-graph")
    outcome = sweep.outcome(name)
    if refused := [row for row in sweep.rows if any("--cuda-graph" in reason for reason in row["reasons"])]:
        outcome.status, outcome.details = Status.FAILED, [*outcome.details, *map(describe, refused)]
    yield outcome


def judge_planted(bench: Bench, name: str, budget: Budget) -> Iterator[Outcome]:
    flags = plugin_flags("scripts/gpu_check/plugins/planted.py", *PLANTED)
    sweep = bench.sweep(name, "planted.json", list(PLANTED), budget, *flags)
    for function, (expected, holds) in PLANTED.items():
        own, label = sweep.of(function), f"verdict/{function}"
        if all(row["status"] == "unsupported" for row in own.rows):
            yield own.outcome(label)
            continue
        row = own.rows[0]
        details = [describe(row), f"workspace_bytes {row['workspace_bytes']}, peak_bytes {row['peak_bytes']}"]
        yield Outcome(
            label, Status.PASSED if holds(row) else Status.FAILED, f"it must be {expected}", details
        )


def tasks(bench: Bench) -> list[Task]:
    fused = [backend for backend in ours(bench) if backend.startswith("flash")]
    with_torch = [
        Task("verdict/torch", 55, partial(judge, bench, TORCH, [])),
        Task("verdict/torch-in-a-graph", 20, partial(judge_graphs, bench, TORCH[:3])),
        Task("verdict/planted", 20, partial(judge_planted, bench)),
    ]
    return [
        Task("verdict/ours", 40, partial(judge, bench, PORTABLE, [])),
        # Alone, since a barrier that is misused hangs.
        *([Task("verdict/hopper", 20, partial(judge, bench, [HOPPER], []))] if bench.is_hopper else []),
        Task("verdict/ours-in-a-graph", 10, partial(judge_graphs, bench, fused)),
        *(needing("torch", bench, task) for task in with_torch),
    ]


def library_tasks(bench: Bench) -> list[Task]:
    listed = []
    for library in OTHERS:
        flags = only(library.cases) + (
            plugin_flags(library.plugin, library.backend) if library.plugin else []
        )
        run = partial(judge, bench, [library.backend], flags)
        listed.append(
            needing(
                library.package, bench, Task(f"libraries/{library.backend}", library.verdict_seconds, run)
            )
        )
    return listed
