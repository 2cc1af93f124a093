"""Loading a user's file and interpreter. No test here imports PyTorch."""

import json
import subprocess
import sys
import venv

import numpy as np
import pytest
from plugin_helpers import KERNELS, PYTHON, assert_outcomes, not_sanitized, refused, run_named
from safetensors.numpy import save_file

pytestmark = not_sanitized
SMALL = {"seq_len": 8, "head_dim": 8, "threads": 1}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def mine(q, k, v:\n", "SyntaxError"),
        ("import not_installed_anywhere\n", "choose another with --python"),
        ("raise SystemExit(0)\n", "SystemExit"),
        ("import os\nos.abort()\n", "signal 6"),
        ("def other(q, k, v): ...\n", 'no function "mine"; it has: other'),
        ("def mine(q, k): ...\n", "must take q, k and v"),
        ("def mine(q, k, v): ...\nmine.arrays = 'lists'\n", "accepted: torch, numpy, jax, cupy"),
    ],
)
def test_a_bad_file_is_a_clear_error(bench, source, words):
    (bench.folder / "my.py").write_text(source)
    assert words in bench("run", "--plugin", "my.py:mine", *PYTHON, code=2).stderr


def test_a_file_loads_as_a_script_would_but_for_its_main_block(bench):
    folder = bench.folder / "a folder: é"
    folder.mkdir()
    (folder / "neighbour.py").write_text((KERNELS / "rogue.py").read_text())
    (folder / "my.py").write_text(
        "import argparse, os\nfrom neighbour import honest\nargparse.ArgumentParser().parse_args()\n"
        "def mine(query, key, value, scale):\n"
        "    assert scale is None and os.environ['OPENBLAS_NUM_THREADS'] == '1'\n"
        "    return honest(query, key, value)\n"
        "mine.arrays = 'numpy'\n"
        "if __name__ == '__main__':\n    raise SystemExit(1)\n"
    )
    cases = {
        "strided": {"heads": 2, "layout": "bshd"},
        "causal": {"causal": True},
        "backward": {"pass": "backward"},
    }
    plugin = ("--plugin", f"renamed={folder}/my.py:mine", "--backends", "renamed")
    rows = run_named(bench, SMALL, cases, *plugin, "--python", sys.prefix)["renamed"]
    assert_outcomes(rows, refused({"causal": "mine has no keyword `causal`", "backward": "no autograd"}))
    assert "NumPy" in rows["strided"]["implementation"]


def test_a_library_that_is_not_installed_says_what_to_install(bench):
    venv.create(bench.folder / "bare", symlinks=True)
    listed = json.loads(bench("list", "--json", "--python", "bare").stdout)["backends"]
    reasons = {one["name"]: one["reason"] for one in listed}
    for name in ("auto", "flash", "efficient", "math", "cudnn", "flex", "flex-eager"):
        assert "pip install torch" in reasons[f"torch:{name}"]
    assert "pip install paddlepaddle" in reasons["paddle:efficient"]
    assert "pip install flash-attn" in reasons["flash-attn"]
    assert "./hopper" in reasons["flash-attn:3"]
    assert "flash-attn-4" in reasons["flash-attn:4"]
    assert "pip install flashinfer-python" in reasons["flashinfer:auto"]
    assert "pip install nvidia-cudnn-frontend" in reasons["cudnn:graph"]
    assert reasons["onednn"] is None


def test_without_python_the_rest_still_runs(bench):
    no_python = {"PATH": str(bench.folder)}
    ours, theirs = bench.run(SMALL, "--backends", "flash,torch:flash", env=no_python, code=1)["results"]
    assert (ours["status"], theirs["status"]) == ("ok", "unsupported")
    assert "no python3 on PATH" in theirs["reasons"][0]
    assert "no python3" in bench("run", "--plugin", f"{KERNELS}/rogue.py:rogue", code=2, env=no_python).stderr
    assert "--python" in bench("run", "--python", "absent", code=2).stderr


def test_cupy_gets_our_memory_and_stream_against_a_stand_in(bench):
    """Only the mapping: this machine may have no GPU."""
    script = """
import sys, unittest.mock
sys.modules["cupy"] = cupy = unittest.mock.MagicMock(__version__="0")
from sdpa_worker import abi, arrays, case
adapter = arrays.CupyArrays(abi.Context(device=(2, 1), stream=4096))
adapter.wrap(case.View(512, (2, 1), abi.DataType(2, 16, 1), (1, 2, 3, 4), (24, 4, 8, 1)))
cupy.cuda.ExternalStream.assert_called_once_with(4096, 1)
cupy.cuda.ExternalStream().use.assert_called_once()
cupy.cuda.UnownedMemory.assert_called_once_with(512, 48, None, 1)
cupy.ndarray.assert_called_once_with((1, 2, 3, 4), "float16", cupy.cuda.MemoryPointer(), (48, 8, 16, 2))
"""
    subprocess.run([sys.executable, "-c", script], cwd=bench.build / "lib/sdpa-bench/python", check=True)


def test_the_worker_library_brings_nothing_that_another_could_bind_to(bench):
    library = bench.build / "lib/sdpa-bench/python/libsdpa_worker.so"
    script = """
import ctypes, sys
def loaded():
    return {line.split("/")[-1].split(".so")[0] for line in open("/proc/self/maps") if ".so" in line}
before = loaded()
library = ctypes.CDLL(sys.argv[1])
assert library.sdpa_serve and not any(hasattr(library, name) for name in ("_Znwm", "__cxa_throw", "cudaFree"))
print(*loaded() - before)
"""
    added = subprocess.check_output([sys.executable, "-c", script, library], text=True).split()
    assert {name.split("-")[0] for name in added} <= {
        "libsdpa_worker",
        "libm",
        "libdl",
        "librt",
        "libpthread",
    }


def test_a_paged_function_must_take_kv_len_and_heed_it_unless_the_pages_are_full(bench):
    (bench.folder / "my.py").write_text(
        (KERNELS / "rogue.py").read_text() + "\ndef lacks(q, k, v, block_table):\n"
        "    k, v = (t[block_table[0]].reshape(1, 1, -1, t.shape[-1]) for t in (k, v))\n"
        "    return honest(q, k, v)\n"
        "def ignores(q, k, v, block_table, kv_len):\n    return lacks(q, k, v, block_table)\n"
        "lacks.arrays = ignores.arrays = 'numpy'\n"
    )
    ones = np.ones((1, 1, 6, 8), np.float32)
    save_file({"q": -ones[:, :, :1], "k": ones, "v": ones}, bench.folder / "in.safetensors")
    cases = {"full": {"page_size": 3}, "partly full": {"page_size": 4}}
    plugins = ("--plugin", "my.py:lacks", "--plugin", "my.py:ignores", "--backends", "lacks,ignores")
    rows = run_named(bench, {"tensors": "in.safetensors"}, cases, *plugins, *PYTHON, code=1)
    assert_outcomes(rows["lacks"], refused({"partly full": "no keyword `kv_len`"}))
    assert_outcomes(rows["ignores"], {"partly full": ("wrong", "")})
