"""Runs seeded cases with extreme scales, biases, lengths, values and views, and lists every row that fails.

Exits with 1 if one of our own backends fails. Another library's failures are for a person to explain.
"""

from __future__ import annotations

import argparse
import collections
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

OURS = ("flash", "efficient", "math")
DTYPES = ("float32", "float32", "float16", "bfloat16")
ONCE = {"warmup": 0, "iterations": 1, "repetitions": 1, "budget_ms": 0}


def draw_shape(draw: random.Random) -> dict[str, Any]:
    lengths = [1, 1, 2, 3, 16, 17, 33, 64, 65, 71, draw.randint(1, 130)]
    queries, keys = draw.choice(lengths), draw.choice(lengths)
    if draw.random() < 0.1:
        queries, keys = draw.choice([(1, 5000), (16, 512), (4, 1025), (1500, 1), (700, 3)])
    kv_heads = draw.choice([1, 1, 2])
    return {
        "batch": draw.choice([1, 1, 2]),
        "heads": kv_heads * draw.choice([1, 1, 1, 2, 4]),
        "kv_heads": kv_heads,
        "seq_len": queries,
        "kv_len": keys,
        "head_dim": draw.choice([1, 8, 16, 40, 64, 64, 128]),
        "dtype": draw.choice(DTYPES),
    }


def draw_options(draw: random.Random) -> dict[str, Any]:
    options: dict[str, Any] = {
        "pass": draw.choice(["forward", "forward_backward", "backward"]),
        "causal": draw.choice([False, False, "top_left", "bottom_right"]),
        "scale": draw.choice([None, None, None, 1e-6, 0.01, 1, 4, 30, -1]),
    }
    # Half stay within what PyTorch and oneDNN take.
    rare: dict[str, list[Any]] = {
        "alibi": [True],
        "sinks": [True],
        "softcap": [0.5, 50],
        "window_left": [0, 7, 100],
        "page_size": [1, 16],
        "dropout": [0.01, 0.5, 0.9],
        "unused_slots": ["nan"],
    }
    for name, values in rare.items() if draw.random() < 0.5 else []:
        if draw.random() < 0.3:
            options[name] = draw.choice(values)
    if draw.random() < 0.4:
        options["view"] = draw.choice(["fused", "offset", "strided", "mixed", "far"])
    return options


def with_bias_grad(draw: random.Random, case: dict[str, Any], has_bias: bool) -> dict[str, Any]:
    can_have_it = case["pass"] != "forward" and (has_bias or case.get("sinks", False))
    return {**case, "bias_grad": can_have_it and draw.random() < 0.5}


def draw_tensors(draw: random.Random, shape: dict[str, Any]) -> dict[str, Any]:
    """As in trained models: large and small sizes, an offset that all keys share, one key that draws all."""
    torch.manual_seed(draw.getrandbits(32))
    batch, size, dtype = shape["batch"], shape["head_dim"], getattr(torch, shape["dtype"])
    q = torch.randn(batch, shape["heads"], shape["seq_len"], size) * draw.choice([0.01, 1, 1, 8])
    k, v = (torch.randn(batch, shape["kv_heads"], shape["kv_len"], size) for _ in "kv")
    k = k * draw.choice([0.01, 1, 1, 8]) + torch.randn(size) * draw.choice([0, 0, 3, 30])
    v = v * draw.choice([1e-4, 1, 1, 10]) + draw.choice([0, 0, 0, 20])
    if draw.random() < 0.3:
        k[:, :, draw.choice([0, -1])] *= 10
    tensors = {"q": q, "k": k, "v": v}
    if draw.random() < 0.4:
        mask = torch.randn(batch, 1, shape["seq_len"], shape["kv_len"]) * draw.choice([0, 1, 30])
        hidden = draw.choice([-80, -1e4, -torch.inf, torch.finfo(dtype).min])
        tensors["mask"] = (mask + draw.choice([0, 0, -200, 100])).where(torch.rand_like(mask) < 0.7, hidden)
    return {name: tensor.to(dtype) for name, tensor in tensors.items()}


def draw_case(number: int, folder: Path, real: list[Path]) -> dict[str, Any]:
    draw = random.Random(number)
    shape, case = draw_shape(draw), {"name": str(number), **draw_options(draw)}
    if real and draw.random() < 0.02:
        return {**case, "tensors": str(draw.choice(real).resolve())}
    if draw.random() < 0.5:
        distribution = draw.choice(["normal", "uniform", "outliers"])
        mask = draw.choice(["none", "none", "none", "bool", "additive", "padding"])
        return with_bias_grad(
            draw, {**case, **shape, "distribution": distribution, "mask": mask}, mask == "additive"
        )
    tensors = draw_tensors(draw, shape)
    save_file(tensors, folder / f"{number}.safetensors")
    return with_bias_grad(draw, {**case, "tensors": f"{number}.safetensors"}, "mask" in tensors)


def search(options: argparse.Namespace, folder: Path) -> list[dict[str, Any]]:
    folder.mkdir(parents=True, exist_ok=True)
    numbers = range(options.first, options.first + options.cases)
    cases = [draw_case(number, folder, options.real) for number in numbers]
    sweep = {"device": "cpu", "threads": 1, "timing": ONCE, "cases": cases}
    (folder / "sweep.json").write_text(json.dumps(sweep))
    flags = [
        "--backends",
        options.backends,
        "--python",
        sys.executable,
        "--check",
        "all",
        "--quiet",
        "--force",
    ]
    command = [options.program, "run", folder / "sweep.json", "--out", folder / "results", *flags]
    if subprocess.run(command, stdout=subprocess.DEVNULL).returncode not in (0, 1):
        sys.exit(2)
    rows: list[dict[str, Any]] = json.loads((folder / "results/results.json").read_text())["results"]
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument(
        "--program", type=Path, default=Path("build/sdpa-bench"), help="the sdpa-bench to try"
    )
    parser.add_argument("--cases", type=int, default=10_000, help="how many")
    parser.add_argument("--first", type=int, default=0, help="the first case's number, which is its seed")
    parser.add_argument("--backends", default=",".join([*OURS, "torch:flash", "onednn"]), help="A,B")
    parser.add_argument(
        "--real", type=Path, nargs="*", default=[], help="tensors files, for one case in fifty"
    )
    parser.add_argument("--keep", type=Path, help="a folder that keeps the cases and the results")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = search(options, options.keep or Path(scratch))

    failed = [row for row in rows if row["status"] not in ("ok", "unsupported")]
    for row in failed:
        print(f"{row['backend']}, case {row['case']['name']}, {row['id']}: {'; '.join(row['reasons'])}")
    for backend in options.backends.split(","):
        print(backend, dict(collections.Counter(row["status"] for row in rows if row["backend"] == backend)))
    return int(any(row["backend"] in OURS for row in failed))


if __name__ == "__main__":
    sys.exit(main())
