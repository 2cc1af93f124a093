"""Prints Markdown tables of what each cache, page size, length, mask and top_k costs `flash`."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from row_figures import Row, goal_line, median_ms, of_bandwidth, print_goals, print_table

CACHES = ["float16", "float8_e4m3", "float8_e5m2", "int8", "q8_0", "q4_0", "mxfp4", "nvfp4"]
# 256 MiB in float16, so that even q4_0 is past a last-level cache.
GROUPED: Row = {"dtype": "float16", "distribution": "uniform", "batch": 2, "heads": 32, "kv_heads": 8}
GROUPED |= {"seq_len": 1, "kv_len": 32768, "head_dim": 128}
DECODES = {"32 heads on 32 KV heads": GROUPED | {"kv_heads": 32, "kv_len": 8192}, "32 on 8": GROUPED}
PAGED_CACHES = ["float16", "q8_0", "q4_0"]
PAGE_SIZES = [16, 64]
LENGTHS = [1024, 1023, 257, 100, 33]
MASKS: dict[str, Row] = {
    "dense": {},
    "4 documents": {"documents": [1024] * 4},
    "chunks of 1024": {"chunk_size": 1024},
    "blocks of 128": {"block_sparsity": {"block": 128, "keep": 0.25}},
    "blocks of 64": {"block_sparsity": {"block": 64, "keep": 0.25}},
}
SELECTIONS: dict[str, Row] = {
    "32 heads on 8": {"heads": 32, "kv_heads": 8},
    "32 on 8, in pages of 16": {"heads": 32, "kv_heads": 8, "page_size": 16},
    "32 on 8, q4_0": {"heads": 32, "kv_heads": 8, "kv_dtype": "q4_0"},
    "8 on 8": {"heads": 8},
    "64 on 1, V in K": {"heads": 64, "kv_heads": 1, "head_dim": 576, "value_dim": 512, "shared_kv": True},
    "24 on 2, blocks of 4": {"heads": 24, "kv_heads": 2, "top_k": 512, "top_k_block": 4},
    "64 on 4, blocks of 128": {
        "heads": 64,
        "kv_heads": 4,
        "top_k": 16,
        "top_k_block": 128,
        "top_k_per_head": True,
    },
}


@dataclass
class Benchmark:
    program: str
    turns: int
    goals: list[list[str]] = field(default_factory=list)

    def run(self, cases: list[Row]) -> list[Row]:
        sweep = {"device": "cpu", "backends": ["flash"], "timing": {"budget_ms": 200}, "cases": cases}
        with tempfile.TemporaryDirectory() as folder:
            command = [self.program, "run", "-", "--strict", "--quiet", "--out", folder]
            subprocess.run(command, input=json.dumps(sweep), text=True, check=True, stdout=subprocess.PIPE)
            return list(json.loads(Path(folder, "results.json").read_text())["results"])

    def best_of_turns(self, cases: list[Row]) -> list[Row]:
        """Cases run one after another, and a busy host only ever adds time."""
        turns = [self.run(cases) for _ in range(self.turns)]
        return [min(rows, key=median_ms) for rows in zip(*turns, strict=True)]

    def times(self, base: Row, changes: list[Row]) -> list[float]:
        return [median_ms(row) for row in self.best_of_turns([base | change for change in changes])]


def caches(bench: Benchmark) -> None:
    lines = []
    for name, case in DECODES.items():
        half, *others = bench.best_of_turns([case | {"kv_dtype": cache} for cache in CACHES])
        gains = {
            cache: median_ms(half) / median_ms(row) for cache, row in zip(CACHES[1:], others, strict=True)
        }
        workspace = max(row["workspace_bytes"] for row in others)
        first = f"{median_ms(half):.1f} ms, {of_bandwidth(half):.0%}"
        lines.append(
            [name, first, *(f"{gain:.2f}" for gain in gains.values()), f"{workspace / 1024:.0f} KiB"]
        )
        if case is GROUPED:
            for cache, least in (("q8_0", 1.6), ("q4_0", 2.0)):
                bench.goals.append(goal_line(f"{name}: speed of {cache} over float16's", gains[cache], least))
        for cache in ("mxfp4", "nvfp4"):
            bench.goals.append(
                goal_line(f"{name}: speed of {cache} over q4_0's", gains[cache] / gains["q4_0"], 0.8)
            )
    print_table(["Decoding", "float16, and share of bandwidth", *CACHES[1:], "Workspace"], lines)


def pages(bench: Benchmark) -> None:
    for cache in PAGED_CACHES:
        case = GROUPED | {"kv_dtype": cache}
        contiguous, *paged = bench.times(case, [{}, *({"page_size": size} for size in PAGE_SIZES)])
        for size, paged_ms in zip(PAGE_SIZES, paged, strict=True):
            figure = f"32 on 8, {cache}: time in pages of {size} over contiguous"
            bench.goals.append(goal_line(figure, paged_ms / contiguous, most=1.1))


def prefill(bench: Benchmark) -> None:
    for dtype in ("float16", "bfloat16"):
        case = GROUPED | {
            "dtype": dtype,
            "batch": 1,
            "seq_len": 512,
            "kv_len": 2048,
            "causal": "bottom_right",
        }
        plain, *quantised = bench.times(case, [{}, *({"kv_dtype": cache} for cache in CACHES[1:])])
        worst_ms, worst = max(zip(quantised, CACHES[1:], strict=True))
        figure = f"{dtype} prefill: time on the slowest cache, {worst}, over a plain one"
        bench.goals.append(goal_line(figure, worst_ms / plain, most=1.05))


def lengths(bench: Benchmark) -> None:
    lines = []
    for cache in PAGED_CACHES:
        times = bench.times(GROUPED | {"kv_dtype": cache, "batch": 1}, [{"kv_len": keys} for keys in LENGTHS])
        lines.append([cache, *(f"{ms / keys * 1e6:.0f}" for ms, keys in zip(times, LENGTHS, strict=True))])
    print_table(["32 on 8: nanoseconds a key", *(f"{keys} keys" for keys in LENGTHS)], lines)


def masks(bench: Benchmark) -> None:
    lines = []
    for dtype, size in (("float32", 128), ("bfloat16", 64)):
        shape = {"dtype": dtype, "heads": 4, "seq_len": 4096, "head_dim": size}
        dense, *others = bench.times(shape, list(MASKS.values()))
        lines.append([f"{dtype}, heads of {size}", *(f"{ms / dense:.0%}" for ms in others)])
    print_table(["4,096 tokens", *list(MASKS)[1:]], lines)


def top_k(bench: Benchmark) -> None:
    dense = {"kv_len": 2048, "top_k": None, "top_k_block": None, "top_k_per_head": None}
    for name, shape in SELECTIONS.items():
        case: Row = {"dtype": "bfloat16", "distribution": "uniform", "seq_len": 1, "head_dim": 128}
        contiguous, selected = bench.times(case | {"top_k": 2048, "kv_len": 65536, **shape}, [dense, {}])
        figure = f"{name}: time of 2,048 keys of 65,536 over 2,048 contiguous ({contiguous:.2g} ms)"
        bench.goals.append(goal_line(figure, selected / contiguous, most=2))


PARTS: dict[str, Callable[[Benchmark], None]] = {
    part.__name__: part for part in (caches, pages, prefill, lengths, masks, top_k)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part only; may be repeated")
    parser.add_argument("--turns", type=int, default=3, help="more suit a noisy machine (default: 3)")
    options = parser.parse_args()
    bench = Benchmark(options.program, max(1, options.turns))
    try:
        for name in options.only or PARTS:
            start = time.monotonic()
            PARTS[name](bench)
            print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    finally:  # What was measured before a failure is still worth having.
        if bench.goals:
            print_goals(bench.goals)


if __name__ == "__main__":
    main()
