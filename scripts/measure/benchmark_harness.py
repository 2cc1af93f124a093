"""Prints Markdown tables of what the harness costs: benchmark_harness.py SDPA_BENCH."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import sdpa_bench

ONCE = {"device": "cpu", "timing": {"warmup": 0, "warmup_ms": 0, "iterations": 1, "repetitions": 1}}
SMALL = {**ONCE, "heads": 3, "seq_len": 50, "head_dim": 48}
PROGRAM = "import torch; torch.nn.functional.scaled_dot_product_attention(*torch.ones(3, 1, 2, 9, 32))"


def seconds(work: Callable[[], object], rounds: int = 1) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(rounds))


def execute(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    # Timings this short are noise, so a gate may well find a regression, or decide nothing.
    if done.returncode not in ((0, 1, 3) if command[1] in ("ab", "compare") else (0,)):
        raise SystemExit(f"error: {' '.join(command)} failed\n{done.stdout}{done.stderr}")


def bench(*words: str) -> Callable[[], None]:
    return partial(execute, sys.argv[1], *words)


def run(sweep: dict[str, Any], *flags: str, out: str = "out") -> Callable[[], None]:
    Path(f"{out}.json").write_text(json.dumps(sweep))
    return bench("run", f"{out}.json", "--out", out, "--force", "--python", sys.executable, *flags)


def print_table(headings: str, rows: list[tuple[str, float, float]]) -> None:
    print(f"| {headings} | Ratio |\n|---|--:|--:|--:|")
    for name, first, second in rows:
        print(f"| {name} | {first:.3g} s | {second:.3g} s | {second / first:.3g} |")
    print(flush=True)


def beside_the_least() -> list[tuple[str, float, float]]:
    source, target = numpy.ones(1 << 26, numpy.float32), numpy.ones(1 << 26, numpy.float32)
    copy = seconds(partial(numpy.copyto, target, source), 5)
    program = (sys.executable, "-c", PROGRAM)
    alone = seconds(partial(execute, *program), 3)
    python = ("--python", sys.executable)
    decode = {**ONCE, "heads": 8, "seq_len": 1, "kv_len": 32768, "head_dim": 128}
    jobs = [
        ("`run`: three backends on 256 MiB of float32, beside one copy of it", copy, run(decode, out="wide")),
        ("The same in bfloat16", copy, run({**decode, "batch": 2, "dtype": "bfloat16"}, out="half")),
        ("In float32, without [repeats](../method.md)", copy, run(decode, "--budget-ms", "0", out="wide")),
        ("`list`, beside a program that imports PyTorch", alone, bench("list", *python)),
        ("`run` of a small case on `torch:auto`", alone, run(SMALL, "--backends", "torch:auto")),
        ("`capture` of that program", alone, bench("capture", "--out", "calls", "--force", "--", *program)),
        ("`apply` on it", alone, bench("apply", "--backend", "flash", "--", *program)),
    ]
    return [(name, least, seconds(work, 2)) for name, least, work in jobs]


def on_small_inputs() -> None:
    Path("config.json").write_text(
        json.dumps({"model_type": "gpt2", "n_head": 2, "n_embd": 64, "n_layer": 2})
    )
    jobs: dict[str, Callable[[], object]] = {
        "run": run(SMALL),
        "explain": bench("explain", "out.json"),
        "ab": bench("ab", "flash", "math", "out.json", "--max-seconds", "0.01"),
        "check --cases 100": bench("check", "--backends", "flash", "--cases", "100", "--device", "cpu"),
        "import": bench("import", "config.json", "--python", sys.executable),
        "sdpa_bench.run": partial(sdpa_bench.run, SMALL, quiet=True),
    }
    print(
        "On a small input:", ", ".join(f"`{name}` {seconds(work):.2g} s" for name, work in jobs.items()), "\n"
    )


def by_rows(rows: int) -> dict[str, float]:
    timing = {"warmup": 0, "warmup_ms": 0, "iterations": 3, "repetitions": 2}
    names = [f"case {number}" for number in range(rows // 2)]
    sweep = {
        **ONCE,
        "name": names,
        "seq_len": 4,
        "head_dim": 8,
        "backends": ["flash", "math"],
        "timing": timing,
    }
    out = f"rows-{rows}"
    jobs: dict[str, Callable[[], object]] = {
        "run": run(sweep, "--threads", "1", out=out),
        "compare": bench("compare", out, out),
        "history": bench("history", out, out),
        "merge": bench("merge", out, "--out", f"{out}-merged"),
        "report": bench("report", out, "--out", f"{out}.html"),
        "plot": bench("plot", out, "--out", f"{out}.svg"),
        "export": bench("export", out, "--format", "markdown"),
        "sdpa_bench.load": partial(sdpa_bench.load, out),
    }
    return {f"`{name}`": seconds(work) for name, work in jobs.items()}


def by_tokens(tokens: int) -> dict[str, float]:
    masks = {"window_left": 32, "chunk_size": 64, "documents": [50] * (tokens // 50)}
    case = {**ONCE, "seq_len": tokens, "head_dim": 32, "causal": True, "backends": ["flash"]}
    return {f"`run` with `{name}`": seconds(run({**case, name: value}), 2) for name, value in masks.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print_table("Job | The least | It takes", beside_the_least())
        on_small_inputs()
        for measure, size, unit in ((by_rows, 500, "rows"), (by_tokens, 10_000, "tokens")):
            small, large = measure(size), measure(10 * size)
            rows = [(name, small[name], large[name]) for name in small]
            print_table(f"Job | {size:,} {unit} | {10 * size:,} {unit}", rows)


if __name__ == "__main__":
    main()
