"""Prints Markdown tables of `flash`: each cache's speed over float16's, and the time of each mask and top_k."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

Row = dict[str, Any]
CACHES = ["float16", "float8_e4m3", "float8_e5m2", "int8", "q8_0", "q4_0", "mxfp4", "nvfp4"]
TURNS = 3
# Each is 512 MiB in float16, so that even q4_0 is far past a last-level cache.
DECODES = {
    "32 heads on 32 KV heads": {"kv_heads": 32, "kv_len": 8192},
    "16 on 8": {"heads": 16, "kv_heads": 8, "kv_len": 32768},
    "32 on 8": {"kv_heads": 8, "kv_len": 32768},
    "32 on 8, in pages of 16": {"kv_heads": 8, "kv_len": 32768, "page_size": 16},
}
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
    "64 on 4, blocks of 128": {"heads": 64, "kv_heads": 4, "top_k": 16, "top_k_block": 128, "top_k_per_head": True},
}


def run(program: str, cases: list[Row]) -> list[Row]:
    sweep = {"device": "cpu", "backends": ["flash"], "timing": {"budget_ms": 200}, "cases": cases}
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "run", "-", "--strict", "--quiet", "--out", folder]
        subprocess.run(command, input=json.dumps(sweep), text=True, check=True, stdout=subprocess.PIPE)
        return list(json.loads(Path(folder, "results.json").read_text())["results"])


def time_of(row: Row) -> float:
    return float(row["timing"]["median_ms"])


def best_of_turns(program: str, cases: list[Row]) -> list[Row]:
    """Cases run one after another, and a busy host only ever adds time."""
    return [min(rows, key=time_of) for rows in zip(*(run(program, cases) for _ in range(TURNS)), strict=True)]


def print_table(titles: list[str], lines: list[list[str]]) -> None:
    for cells in (titles, ["---", *["--:"] * (len(titles) - 1)], *lines):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def measure_caches(program: str) -> None:
    lines = []
    for name, shape in DECODES.items():
        case: Row = {"dtype": "float16", "kv_dtype": CACHES, "distribution": "uniform"}
        case |= {"batch": 4, "heads": 32, "seq_len": 1, "head_dim": 128, **shape}
        half, *others = best_of_turns(program, [case])
        share = half["gb_per_s"] / half["peak_gb_per_s"]
        gains = [f"{time_of(half) / time_of(row):.2f}" for row in others]
        workspace = max(row["workspace_bytes"] for row in others)
        lines.append([name, f"{time_of(half):.1f} ms, {share:.0%}", *gains, f"{workspace / 1024:.0f} KiB"])
    print_table(["Decoding", "float16, and share of bandwidth", *CACHES[1:], "Workspace"], lines)


def measure_masks(program: str) -> None:
    lines = []
    for dtype, size in (("float32", 128), ("bfloat16", 64)):
        shape = {"dtype": dtype, "heads": 4, "seq_len": 4096, "head_dim": size}
        dense, *others = best_of_turns(program, [shape | mask for mask in MASKS.values()])
        shares = [time_of(row) / time_of(dense) for row in others]
        lines.append([f"{dtype}, heads of {size}", *(f"{share:.0%}" for share in shares)])
    print_table(["4,096 tokens", *list(MASKS)[1:]], lines)


def measure_selection(program: str) -> None:
    lines = []
    for name, shape in SELECTIONS.items():
        case: Row = {"dtype": "bfloat16", "seq_len": 1, "head_dim": 128, "top_k": 2048, "kv_len": 65536, **shape}
        dense = case | {"kv_len": 2048, "top_k": None, "top_k_block": None, "top_k_per_head": None}
        contiguous, selected = map(time_of, best_of_turns(program, [dense, case]))
        lines.append([name, f"{contiguous:.3f} ms", f"{selected:.3f} ms", f"{selected / contiguous:.2f}"])
    print_table(["Decoding 2,048 keys", "Contiguous", "Selected of 65,536", "Ratio"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    measures = {"caches": measure_caches, "masks": measure_masks, "top_k": measure_selection}
    parser.add_argument("--only", choices=measures)
    options = parser.parse_args()
    for name in [options.only] if options.only else measures:
        measures[name](options.program)


if __name__ == "__main__":
    main()
