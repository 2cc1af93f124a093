"""Runs the `sh` blocks of each page of the manual in order, in a copy of the checkout.

A command must succeed, unless its comment says "exits with 1". Set-up, Slurm, Triton and the profilers
have stand-ins.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from plugin_helpers import not_sanitized

pytestmark = not_sanitized
ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```sh\n(.*?)^```", re.M | re.S)
PAGES = [page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")] if BLOCK.search(page.read_text())]

PROFILER = 'while [[ $1 != sdpa-bench ]]; do shift || exit; done; exec "$@"'
TRITON = "import sys, unittest.mock as m; sys.modules['triton'] = sys.modules['triton.language'] = m.Mock()"
STAND_INS = {
    "scripts/setup": "",
    "scripts/test": "",  # It is what runs this test.
    # tests/device/cuda runs the rest of these two, with their builds.
    "scripts/gpu-check": 'PYTHONPATH=scripts python3 -c "import gpu_check.main as m; m.parse_options()" "$@"',
    "scripts/emulate-cuda": 'program=$SDPA_BUILD/sdpa-bench-emulated; [[ ! -x $program ]] || "$program" "$@"',
    "build/sdpa-gbench": '"$SDPA_BUILD/sdpa-gbench" "$@" --benchmark_dry_run',
    "build/sbatch": "echo 7",
    "build/nsys": PROFILER,
    "build/ncu": PROFILER,
}
# What the pages take a reader to have.
FILES = {
    "sweep.json": json.dumps({"heads": 2, "seq_len": [16, 32, 64], "head_dim": 16, "device": "cpu"}),
    "config.json": json.dumps({"model_type": "gpt2", "n_head": 2, "n_embd": 64, "n_positions": 128}),
    "train.py": "import torch; torch.nn.functional.scaled_dot_product_attention(*torch.ones(3, 1, 2, 9, 32))",
    "my.py": (ROOT / "examples/plugins/mine.py").read_text(),
    "masks.py": (ROOT / "tests/backends/plugins/kernels/own_masks.py").read_text(),
    "old.py": (ROOT / "examples/plugins/mine.py").read_text(),
}


def lay_out(bench):
    folder = bench.folder
    cache = (bench.build / "CMakeCache.txt").read_text()
    compiler = Path(re.search(r"^CMAKE_C_COMPILER:\w+=(.*)", cache, re.M)[1])
    shutil.copytree(ROOT / "scripts", folder / "scripts", symlinks=True)
    shutil.copytree(Path(__file__).with_name("stand_ins"), folder / "build")
    links = {
        "examples": ROOT / "examples",
        "lib": ROOT / "lib",
        "venv": sys.prefix,
        ".deps": compiler.parents[2],
    }
    for name, target in links.items():
        (folder / name).symlink_to(target)
    for name, text in {**STAND_INS, "build/cc": f'exec "{compiler}" "$@"'}.items():
        (folder / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (folder / name).chmod(0o755)
    for name, text in FILES.items():
        (folder / name).write_text(text)


def emulated_gpu(bench):
    (bench.folder / "triton.py").write_text(TRITON)
    return {"ON_GPU": "1", "LD_LIBRARY_PATH": str(bench.build / "tests/emulator/driver")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_commands(bench, page):
    lay_out(bench)
    script = "".join(BLOCK.findall(page.read_text()))
    script = re.sub(
        r"^(.*?) +# exits with 1$", r"code=0; \1 || code=$?; [[ $code == 1 ]]", script, flags=re.M
    )
    if "results/main" in script:
        script = (
            "for run in main branch; do sdpa-bench run --config sweep.json --out results/$run; done\n"
            + script
        )
    env = {
        **os.environ,
        "HOME": str(bench.folder),
        "PATH": f"{bench.folder}/build:{sys.prefix}/bin:{os.environ['PATH']}",
        "SDPA_BUILD": str(bench.build),
        "PYTHONDONTWRITEBYTECODE": "1",
        **(emulated_gpu(bench) if page.stem == "cuda" else {"CUDA_VISIBLE_DEVICES": ""}),
    }
    done = subprocess.run(["bash", "-exc", script], cwd=bench.folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def test_no_command_hides_in_an_indented_block():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
        assert not re.search(r"^    (sdpa-bench|scripts/|build/)", prose, re.M), page


def test_the_python_packages_example(bench):
    (code,) = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.M | re.S)
    env = {**os.environ, "PYTHONPATH": str(bench.build / "lib/sdpa-bench/python"), "CUDA_VISIBLE_DEVICES": ""}
    # As the stand-in does, so that the machine's load decides nothing.
    lenient = "import sdpa_bench as s; s.ab = lambda *a, ab=s.ab, **k: ab(*a, **k | {'threshold': 10_000})\n"
    output = subprocess.check_output(
        [sys.executable, "-c", lenient + code], cwd=bench.folder, env=env, text=True
    )
    assert output.count(" ok ") == 4 and output.split()[-1] == "pass"


def test_the_stand_in_lets_a_gate_fail(bench):
    lay_out(bench)
    command = [
        "build/sdpa-bench",
        "ab",
        "math",
        "flash",
        "sweep.json",
        "--dtype=float64",
        "--threshold",
        "3%",
    ]
    env = {**os.environ, "SDPA_BUILD": str(bench.build)}
    done = subprocess.run(command, cwd=bench.folder, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "3 broken" in done.stdout
