"""How time and memory grow from 1,000 to 10,000 rows: scaling.py SDPA_BENCH. Prints a Markdown table."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds, and the largest process's peak memory in MiB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    # Timings this short are noise, so `compare` may well find a regression, or decide nothing.
    if os.waitstatus_to_exitcode(status) not in (0, 1, 3):
        raise SystemExit(f"error: {' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def measure_commands(program: str, rows: int, folder: Path) -> dict[str, tuple[float, float]]:
    timing = {"warmup": 0, "warmup_ms": 0, "iterations": 3, "repetitions": 2}
    names = [f"case {number}" for number in range(rows // 2)]
    sweep = {"name": names, "seq_len": 4, "head_dim": 8, "backends": ["flash", "math"], "timing": timing}
    (folder / "sweep.json").write_text(json.dumps({**sweep, "device": "cpu", "threads": 1}))
    commands = {
        "run": ["--config", f"{folder}/sweep.json", "--out", f"{folder}/run"],
        "compare": [f"{folder}/run", f"{folder}/run"],
        "merge": [f"{folder}/run", "--out", f"{folder}/merged"],
        "report": [f"{folder}/run", "--out", f"{folder}/report.html"],
    }
    return {name: measure([program, name, *arguments]) for name, arguments in commands.items()}


def main(program: str) -> None:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small = measure_commands(program, 1_000, Path(first))
        large = measure_commands(program, 10_000, Path(second))
    print("| Command | 1,000 rows | 10,000 rows | Time grows | Memory grows |\n|---|---|---|---|---|")
    for name, (seconds, memory) in small.items():
        more_seconds, more_memory = large[name]
        figures = f"{seconds:.2f} s, {memory:.0f} MiB | {more_seconds:.2f} s, {more_memory:.0f} MiB"
        print(f"| `{name}` | {figures} | {more_seconds / seconds:.1f}× | {more_memory / memory:.1f}× |")


if __name__ == "__main__":
    main(sys.argv[1])
