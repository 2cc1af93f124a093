"""Measures the CPU kernels against their goals, and prints Markdown tables.

Every figure is a ratio of median times taken side by side: backends are interleaved within a case, and cases
that are compared take turns several times.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from peer_tables import print_contests
from row_figures import Row, goal_line, label, median_ms, of_peak, print_goals

BUILD = Path(__file__).resolve().parents[2] / "build"
Case = dict[str, Any]

BRIEF = ("--repetitions", "1", "--warmup", "1", "--budget-ms", "400")
INTERLEAVED = ("--repetitions", "7", "--warmup", "1", "--budget-ms", "700")
REPETITION_MS = 40
PEERS = ("torch:flash", "torch:folded", "onednn", "ggml:cpu", "openvino:cpu", "onnxruntime:cpu", "pypi-torch")
PYPI_PYTHON = Path(os.environ.get("SDPA_DEPS", BUILD.parent / ".deps")) / "pypi-torch/bin/python"
LONG = {"heads": 4, "seq_len": 4096, "head_dim": 128}
MEDIUM = {"batch": 2, "heads": 8, "seq_len": 1024, "head_dim": 64}


class Benchmark:
    def __init__(
        self, folder: Path, turns: int, case_filter: str | None, peers: list[str], repetitions: int
    ) -> None:
        self.repetitions = repetitions
        self.case_filter = case_filter
        self.peers = peers
        self.folder = folder
        self.turns = turns
        self.runs = 0
        self.environment: dict[str, Any] = {}
        self.goals: list[list[str]] = []

    def sweep_file(self, cases: list[Case]) -> Path:
        self.runs += 1
        path = self.folder / f"sweep-{self.runs}.json"
        path.write_text(json.dumps({"cases": cases}))
        return path

    def run(self, sweep: list[Case] | str, backends: Sequence[str], *flags: str) -> list[Row]:
        """`sweep` may name a preset."""
        config = Path(sweep) if isinstance(sweep, str) else self.sweep_file(sweep)
        out = self.folder / config.stem
        command = [
            BUILD / "sdpa-bench",
            "run",
            "--quiet",
            "--device",
            "cpu",
            "--config",
            config,
            "--out",
            out,
        ]
        command += ["--python", sys.executable]
        done = subprocess.run(
            [*map(str, command), "--backends", ",".join(backends), *flags], stdout=subprocess.DEVNULL
        )
        if done.returncode not in (0, 1):  # A peer may be wrong; its row says so.
            sys.exit(f"error: sdpa-bench ended with status {done.returncode}")
        results = json.loads((out / "results.json").read_text())
        self.environment = self.environment or results["environment"]
        return list(results["results"])

    def ratios(self, base: Case, *changes: Case) -> list[float]:
        """The time of flash with each change, over its time without."""
        cases = [base, *({**base, **change} for change in changes)]
        turns = [{**case, "name": f"turn {turn}"} for turn in range(self.turns) for case in cases]
        times = [median_ms(row) for row in self.run(turns, ["flash"], *BRIEF)]
        return [
            statistics.median(
                times[first + offset] / times[first] for first in range(0, len(times), len(cases))
            )
            for offset in range(1, len(cases))
        ]

    def goal(self, figure: str, value: float, least: float | None = None, most: float | None = None) -> None:
        self.goals.append(goal_line(figure, value, least, most))

    def median_goal(self, figure: str, turns: list[float], least: float) -> None:
        self.goal(
            f"{figure} (turns from {min(turns):.2f} to {max(turns):.2f})", statistics.median(turns), least
        )


def scaling(bench: Benchmark) -> None:
    def once(threads: int) -> Row:
        return bench.run([LONG], ["flash"], *BRIEF, "--threads", str(threads))[0]

    pairs = [(once(2), once(1)) for _ in range(bench.turns)]
    name = label(pairs[0][0])
    bench.median_goal(f"{name}: share of the FMA peak", [of_peak(two) for two, _ in pairs], 0.8)
    speed_up = statistics.median(median_ms(one) / median_ms(two) for two, one in pairs)
    bench.goal(f"{name}: two threads over one", speed_up, 1.7)
    bench.goal(f"{name}: causal time over plain", bench.ratios(LONG, {"causal": True})[0], most=0.6)

    listed = subprocess.run(
        [BUILD / "sdpa-bench", "list", "--json"], capture_output=True, text=True, check=True
    )
    if '"AVX2"' in listed.stdout:
        cases = [{**LONG, "name": f"turn {turn}"} for turn in range(bench.turns)]
        rows = bench.run(cases, ["flash"], *BRIEF, "--instruction-set", "AVX2")
        bench.median_goal(f"{name}: share of the peak, held to AVX2", list(map(of_peak, rows)), 0.7)


def timers(bench: Benchmark) -> None:
    ratios = []
    for _ in range(3 * bench.turns):
        ours = bench.run([MEDIUM], ["flash"], *BRIEF)[0]
        command = [str(BUILD / "sdpa-gbench"), f"--config={bench.sweep_file([MEDIUM])}", "--device=cpu"]
        command += ["--benchmark_filter=^flash/", "--benchmark_format=json", "--benchmark_min_time=0.4s"]
        theirs = json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
        ratios.append(ours["timing"]["mean_ms"] / theirs["benchmarks"][0]["real_time"])
    bench.goal(f"{label(ours)}: mean of `run` over `sdpa-gbench`", statistics.median(ratios), 0.95, 1.05)


def workspace(bench: Benchmark) -> None:
    # The window makes the calls and their checks quick, and is nothing to the workspace.
    case = {"seq_len": [2048, 20480], "head_dim": 64, "causal": True, "window_left": 15}
    case["pass"] = ["forward", "backward"]
    once = ("--repetitions", "1", "--iterations", "1", "--warmup", "0")
    sizes: dict[tuple[str, str], list[int]] = {}
    for row in bench.run([case], ["flash", "efficient"], *once):
        sizes.setdefault((row["backend"], row["case"]["pass"]), []).append(row["workspace_bytes"])
    for (backend, direction), (short, long) in sizes.items():
        figure = f"`{backend}` {direction} workspace, length 20480 over 2048 ({long:,} and {short:,} bytes)"
        bench.goal(figure, long / short, most=10)


def options(bench: Benchmark) -> None:
    for name, case in (("length 1024, dim 64", MEDIUM), ("length 4096, dim 128", {**LONG, "heads": 2})):
        bench.goal(f"backward time over forward, {name}", bench.ratios(case, {"pass": "backward"})[0], most=3)
    causal = {"heads": 2, "seq_len": 8192, "head_dim": 64, "causal": True}
    bench.goal(
        "window of 256 over causal, length 8192", bench.ratios(causal, {"window_left": 255})[0], most=0.15
    )


def against_torch(bench: Benchmark) -> None:
    contests: tuple[tuple[str, str, Case, str, float], ...] = (
        ("flash", "torch:flash", {"pass": "forward_backward", "causal": [False, True]}, "both passes", 1.5),
        ("efficient", "torch:flash", {"mask": ["bool", "additive"]}, "", 1.3),
        ("math", "torch:math", {}, "forward", 1),
    )
    for ours, theirs, fields, what, least in contests:
        rows = bench.run([{**MEDIUM, **fields}], [ours, theirs], *INTERLEAVED)
        for own, peer in zip(rows[::2], rows[1::2], strict=True):
            detail = what or f"{own['case']['mask']} mask"
            bench.goal(
                f"{label(own)}, {detail}: `{ours}` over `{theirs}`", median_ms(peer) / median_ms(own), least
            )


def peers(bench: Benchmark) -> None:
    flags = ["--repetitions", str(bench.repetitions), "--budget-ms", str(bench.repetitions * REPETITION_MS)]
    flags += [
        "--warmup",
        "1",
        "--warmup-ms",
        "20",
        *(["--filter", bench.case_filter] if bench.case_filter else []),
    ]
    if "pypi-torch" in bench.peers:
        plugin = Path(__file__).with_name("pypi_torch.py")
        flags += ["--plugin", f"pypi-torch={plugin}:attention", "--python", f"pypi-torch={PYPI_PYTHON}"]
    print_contests(bench.run("cpu-peers", ["flash", *bench.peers], *flags))


PARTS: dict[str, Callable[[Benchmark], None]] = {
    part.__name__: part for part in (peers, scaling, timers, workspace, options, against_torch)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/measure/benchmark-cpu", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part only; may be repeated")
    parser.add_argument("--out", type=Path, help="a new folder that keeps every run's results")
    parser.add_argument("--turns", type=int, default=7, help="more suit a noisy machine (default: 7)")
    parser.add_argument(
        "--filter", metavar="REGEX", help="only the part `peers`, on the cases that it matches"
    )
    installed = [peer for peer in PEERS if peer != "pypi-torch" or PYPI_PYTHON.exists()]
    parser.add_argument("--peers", default=",".join(installed), help="for that part (default: %(default)s)")
    # A long case has one call in each repetition, and a busy host can spoil several.
    parser.add_argument("--repetitions", type=int, default=15, help="for that part (default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.out and arguments.out.exists():
        parser.error(f"{arguments.out} already exists")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.out or Path(scratch)
        bench = Benchmark(
            folder,
            max(1, arguments.turns),
            arguments.filter,
            arguments.peers.split(","),
            arguments.repetitions,
        )
        bench.folder.mkdir(parents=True, exist_ok=True)
        try:
            for name in arguments.only or (["peers"] if arguments.filter else PARTS):
                start = time.monotonic()
                PARTS[name](bench)
                print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
        finally:  # What was measured before a failure is still worth having.
            if bench.goals:
                print_goals(bench.goals)
            if bench.environment:
                print("{device}, {instruction_set}, {threads} threads.".format(**bench.environment))


if __name__ == "__main__":
    main()
