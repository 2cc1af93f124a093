"""float16 RMSE on inputs with outliers, against float64 of the rounded inputs and of the unrounded ones.

Usage: python outlier_error.py SDPA_BENCH. Needs torch and safetensors. Prints a Markdown table.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, stored: torch.dtype) -> torch.Tensor:
    """The textbook steps, with each intermediate rounded to `stored`."""
    scores = (q.double() @ k.double().mT).to(stored) * q.shape[3] ** -0.5
    weights = torch.softmax(scores.double(), -1).to(stored)
    return (weights.double() @ v.double()).to(stored)


def flash(program: str, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_file({"q": q, "k": k, "v": v}, folder / "in.safetensors")
        sweep = {"tensors": "in.safetensors", "timing": {"warmup": 0, "iterations": 1, "repetitions": 1}}
        (folder / "sweep.json").write_text(json.dumps(sweep))
        flags = [
            "--config",
            f"{name}/sweep.json",
            "--backends",
            "flash",
            "--save-tensors",
            "--out",
            f"{name}/out",
        ]
        subprocess.run([program, "run", "--quiet", *flags], check=True, stdout=subprocess.DEVNULL)
        return load_file(next(folder.glob("out/tensors/*")))["out"].clone()


def main(program: str) -> None:
    torch.manual_seed(0)
    print("| Length | Head size | Reference inputs | `flash` | All-half arithmetic |\n|---|---|---|---|---|")
    for length, dim in [(1024, 128), (4096, 64), (4096, 128)]:
        shape = (3, 1, 4, length, dim)
        exact = torch.randn(shape).double() + 10 * torch.randn(shape) * (torch.rand(shape) < 0.001)
        q, k, v = (part.half() for part in exact)
        outputs = flash(program, q, k, v), attention(q, k, v, torch.float16)
        for label, inputs in [("rounded", (q, k, v)), ("unrounded", (exact[0], exact[1], exact[2]))]:
            reference = attention(*inputs, torch.float64)
            errors = " | ".join(f"{(out - reference).square().mean().sqrt():.1e}" for out in outputs)
            print(f"| {length} | {dim} | {label} | {errors} |")


if __name__ == "__main__":
    main(sys.argv[1])
