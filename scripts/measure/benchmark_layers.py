"""Prints Markdown tables of layers and of masks on the CPU: benchmark_layers.py SDPA_BENCH [FLAG...]."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

FORMS = [
    "separate-heads",
    "split-heads",
    "fused-qkv",
    "einsum",
    "sdpa",
    "sdpa-mask",
    "mha",
    "mha-no-weights",
    "flex",
]
MASKS = """
def quarter(batch, head, query, key):
    return (query // 128 + key // 128) % 4 == 0
"""


def run(folder: Path, sweep: dict[str, Any], *flags: str) -> dict[str, dict[str, float]]:
    """The median milliseconds of each row that is ok, by case and backend."""
    (folder / "sweep.json").write_text(json.dumps({"device": "cpu", **sweep}))
    command = [sys.argv[1], "run", "sweep.json", "--python", sys.executable, "--out", "out", "--force"]
    subprocess.run([*command, *flags], cwd=folder, check=True, stdout=subprocess.PIPE)
    times: dict[str, dict[str, float]] = {}
    for row in json.loads((folder / "out/results.json").read_text())["results"]:
        if row["status"] == "ok":
            times.setdefault(row["id"], {})[row["backend"]] = row["timing"]["median_ms"]
    return times


def print_layers(folder: Path) -> None:
    sweep = {
        "backends": ["flash", *(f"layer:{form}" for form in FORMS)],
        "batch": 8,
        "heads": 12,
        "seq_len": 1024,
        "embed_dim": 768,
        "causal": True,
        "dtype": ["float32", "bfloat16"],
        "pass": ["forward", "forward_backward"],
    }
    print("| Layer | `flash` (ms) | The fastest of the nine | Its time over ours |\n|---|--:|---|--:|")
    for case, times in run(folder, sweep, *sys.argv[2:]).items():
        ours = times.pop("flash")
        best = min(times, key=times.__getitem__)
        print(f"| {case} | {ours:.0f} | `{best}` | {times[best] / ours:.2f} |", flush=True)


def print_masks(folder: Path) -> None:
    (folder / "masks.py").write_text(MASKS)
    case = {"backends": ["flash", "efficient"], "heads": 4, "seq_len": 2048, "head_dim": 64}
    times = run(folder, {**case, "mask": ["none", "bool", "additive", "padding"]})
    times |= run(folder, case, "--mask-mod", "masks.py:quarter")
    dense = next(iter(times.values()))["flash"]
    print("\n| Mask | `flash` over its dense time | `flash` over `efficient` |\n|---|--:|--:|")
    for name, one in times.items():
        print(f"| {name} | {one['flash'] / dense:.2f} | {one['flash'] / one['efficient']:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_layers(Path(scratch))
        print_masks(Path(scratch))
