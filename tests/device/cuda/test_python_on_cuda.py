"""A Python backend's memory and graphs on the stand-in driver, with a small stand-in for PyTorch."""

import inspect
import re
import sys
from pathlib import Path

import pytest
from plugin_helpers import not_sanitized

pytestmark = not_sanitized
SMALL_TORCH = Path(__file__).with_name("stand_ins") / "small_torch"
MEBIBYTE = 1 << 20
# With one key, attention is a copy of V.
ONE_KEY = {"device": "cuda", "heads": 2, "seq_len": 1, "kv_len": 1, "head_dim": 8, "threads": 1}
OUT_BYTES = 2 * 8 * 4
KERNELS = """
import functools, torch

@functools.cache
def tune():
    torch.Tensor([16 << 18])

def tuned(q, k, v):
    tune()
    scratch = torch.Tensor([1 << 18])
    return torch.Tensor(v.shape).copy_(v)

def draws(q, k, v):
    torch.draw_random_numbers()
    if v.shape[3] == 4:
        torch.cuda.synchronize()
    return torch.Tensor(v.shape).copy_(v)
"""


def rows_of(bench, function, *flags, source=KERNELS, **fields):
    (bench.folder / "my.py").write_text(source)
    env = {"LD_LIBRARY_PATH": str(bench.build / "tests/emulator/driver"), "SDPA_EMULATED_TIMER": "1"}
    env |= {"PYTHONPATH": str(SMALL_TORCH), "PYTHONDONTWRITEBYTECODE": "1"}
    flags += ("--plugin", f"my.py:{function}", "--backends", function, "--python", sys.executable)
    return bench.run({**ONE_KEY, **fields}, *flags, env=env)["results"]


@pytest.mark.parametrize("mode", [[], ["--cuda-graph"]])
def test_memory_is_that_of_a_call_and_not_of_tuning(bench, mode):
    (row,) = rows_of(bench, "tuned", *mode)
    assert (row["status"], row["workspace_bytes"]) == ("ok", MEBIBYTE)
    assert MEBIBYTE + OUT_BYTES <= row["peak_bytes"] < 2 * MEBIBYTE


def test_memory_that_cannot_be_told_is_null(bench, monkeypatch):
    hides = "from sdpa_worker.torch_arrays import TorchArrays\nTorchArrays.hides_memory = True\n"
    (row,) = rows_of(bench, "tuned", source=KERNELS + hides)
    assert (row["status"], row["workspace_bytes"], row["peak_bytes"]) == ("ok", None, None)

    monkeypatch.syspath_prepend(bench.build / "lib/sdpa-bench/python")
    from sdpa_peers.flash_infer import WorkspaceArrays
    from sdpa_worker.jax_arrays import JaxArrays

    assert JaxArrays.hides_memory and WorkspaceArrays.hides_memory


def test_pytorch_captures_its_own_graph_and_a_failed_capture_costs_one_row(bench):
    waits, plain = rows_of(bench, "draws", "--cuda-graph", "--cache", "warm", head_dim=[4, 8])
    assert waits["status"] == "unsupported"
    assert "cannot be captured for --cuda-graph" in waits["reasons"][0]
    assert (plain["status"], plain["timing"]["calls_per_sample"] > 1) == ("ok", True)
    assert plain["timing"]["mean_ms"] == pytest.approx(0.05)


def test_the_stand_in_has_only_what_pytorch_has():
    import torch

    source = (SMALL_TORCH / "torch.py").read_text().partition("class cuda:")[2]
    for name in re.findall(r"^    (?:def |class )?(\w+)(?: =|\(|:)", source, re.M):
        assert hasattr(torch.cuda, name), name
    assert {"cuda_graph", "stream", "capture_error_mode"} <= inspect.signature(
        torch.cuda.graph
    ).parameters.keys()
    assert (
        "def _cuda_clearCublasWorkspaces("
        in Path(torch.__file__).with_name("_C").joinpath("__init__.pyi").read_text()
    )
