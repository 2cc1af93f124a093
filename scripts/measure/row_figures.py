"""Figures from the rows of a results file, and Markdown tables of them."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

Row = dict[str, Any]


def median_ms(row: Row) -> float:
    if row["status"] != "ok":
        sys.exit(f"error: {row['backend']} on {row['id']} is {row['status']}: {'; '.join(row['reasons'])}")
    return float(row["timing"]["median_ms"])


def of_peak(row: Row) -> float:
    return float(row["flops"] / median_ms(row) / row["peak_tflops"] * 1e-9)


def of_bandwidth(row: Row) -> float:
    return float(row["bytes"] / median_ms(row) / row["peak_gb_per_s"] * 1e-6)


def label(row: Row) -> str:
    case = row["case"]
    heads = case["heads"] if case["heads"] == case["kv_heads"] else f"{case['heads']}/{case['kv_heads']}"
    shape = f"({case['batch']}, {heads}, {case['seq_len']}, {case['kv_len']}, {case['head_dim']})"
    cache = f", {case['kv_dtype']} cache" if case.get("kv_dtype") not in (None, case["dtype"]) else ""
    return f"{shape}{' causal' if case['causal'] else ''} {case['dtype']}{cache}"


def print_table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    for line in [header, ["---"] * len(header), *lines]:
        print(f"| {' | '.join(line)} |")
    print(flush=True)


def goal_line(figure: str, value: float, least: float | None = None, most: float | None = None) -> list[str]:
    met = (least is None or value >= least) and (most is None or value <= most)
    bounds = [f"{word} {bound:g}" for word, bound in (("at least", least), ("at most", most)) if bound]
    return [figure, f"{value:.2f}", ", ".join(bounds), "met" if met else "**missed**"]


def print_goals(lines: Iterable[Sequence[str]]) -> None:
    print_table(["Figure", "Measured", "Goal", ""], lines)
