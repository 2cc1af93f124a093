"""No kernel takes the sweep down or fools it."""

import os
import runpy
import signal
import subprocess
import time
from pathlib import Path

import pytest
from plugin_helpers import KERNELS, PYTHON, assert_outcomes, library, not_sanitized, run_named
from safetensors.numpy import load_file

pytestmark = not_sanitized
TIMING = {"warmup": 1, "warmup_ms": 0, "iterations": 3, "repetitions": 2}
SMALL = {"seq_len": 16, "head_dim": 8, "timing": TIMING, "backends": ["rogue", "math"]}
PYTHON_ROGUE = ("--plugin", f"{KERNELS}/rogue.py:rogue", *PYTHON)
PYTHON_WAYS = [way.__name__ for way in runpy.run_path(str(KERNELS / "rogue.py"))["WAYS"]]

# In the order of rogue.c.
C_WAYS = {
    "honest": ("ok", ""),
    "fails": ("error", "a message of its own"),
    "fails silently": ("error", "gave no reason"),
    "crashes": ("crashed", "signal 11"),
    "exits": ("crashed", "exited with code 0"),
    "hangs": ("timeout", "--timeout of 2 s"),
    "runs out of memory": ("out_of_memory", ""),
    "poisons device": ("crashed", ""),
    "prints": ("ok", ""),
    "warns": ("ok", ""),
    "writes past output": ("wrong", "past the end of out"),
    "changes input": ("wrong", "changed its input k"),
    "writes nothing": ("wrong", "finite"),
    "writes once": ("wrong", "cached or left over"),
    "leaves thread": ("wrong", "another thread"),
    "crashes when timed": ("crashed", "signal 11"),
}


def test_a_c_plugin(bench):
    cases = {name: {"heads": heads} for heads, name in enumerate(C_WAYS, 1)} | {"honest again": {"heads": 1}}
    rows = run_named(bench, SMALL, cases, "--plugin", library(bench, "rogue"), "--timeout", 2, code=1)
    assert_outcomes(rows["rogue"], C_WAYS)
    assert_outcomes(rows["math"], {})
    assert "stray words" in "".join(rows["rogue"]["prints"]["warnings"])
    assert "a message of its own" in rows["rogue"]["warns"]["warnings"]
    assert "a message" not in "".join(rows["rogue"]["honest again"]["warnings"])
    assert rows["rogue"]["crashes when timed"]["timing"] is None


def test_a_python_function(bench):
    cases = {name: {"heads": heads} for heads, name in enumerate(PYTHON_WAYS, 1)}
    rows = run_named(bench, SMALL, cases, *PYTHON_ROGUE, "--timeout", 2, code=1)
    expected = {
        "raises": ("error", 'raise ValueError("bad luck")'),
        "refuses": ("unsupported", "not on Fridays"),
        "exits": ("error", "SystemExit"),
        "crashes": ("crashed", "in crashes"),
        "hangs": ("timeout", "in hangs"),
        "runs_out_of_memory": ("out_of_memory", "Unable to allocate"),
        "changes_input": ("wrong", "changed its input q"),
        "returns_nothing": ("error", "it returned NoneType; expected one NumPy array"),
        "returns_wrong_shape": ("error", "has shape (11, 16, 8); expected (1, 11, 16, 8)"),
        "lowers_precision": ("wrong", ""),
        "caches_by_address": ("wrong", "cached or left over"),
        "caches_by_content": ("wrong", "caches its answers"),
        "leaves_thread": ("wrong", "another thread"),
    }
    assert_outcomes(rows["rogue"], expected)
    assert_outcomes(rows["math"], {})
    for name, words in [
        ("prints", "stray words"),
        ("warns", "mind the gap"),
        ("returns_wider_dtype", "float64"),
    ]:
        assert words in "".join(rows["rogue"][name]["warnings"])
    assert "sdpa_worker" not in rows["rogue"]["raises"]["reasons"][0]
    assert "\x1b" not in bench.last.stdout


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("ending", "wrapped"), [(signal.SIGINT, False), (signal.SIGKILL, False), (signal.SIGKILL, True)]
)
def test_a_hung_worker_does_not_outlive_the_parent(bench, ending, wrapped):
    python = PYTHON[1]
    if wrapped:
        python = bench.folder / "wrapper"
        python.write_text(f'#!/bin/sh\n"{PYTHON[1]}" "$@"\nexit $?\n')
        python.chmod(0o755)
    sweep = bench.sweep({**SMALL, "heads": PYTHON_WAYS.index("hangs") + 1})
    pid_file = bench.folder / "pid"
    command = [bench.executable, "run", "--config", sweep, *PYTHON_ROGUE[:2], "--python", python]
    with subprocess.Popen(command, cwd=bench.folder, env={**os.environ, "PID_FILE": str(pid_file)}) as parent:
        try:
            wait_until(pid_file.is_symlink)
            worker = os.readlink(pid_file)
            assert is_running(worker)
        finally:
            parent.send_signal(ending)
    wait_until(lambda: not is_running(worker))


@not_sanitized
def test_the_saved_tensors_are_those_of_the_call_that_failed(bench):
    (bench.folder / "my.py").write_text(
        "kept = []\ndef stale(q, k, v):\n    kept.append(v + 0)\n    return kept[0]\nstale.arrays = 'numpy'\n"
    )
    flags = "--plugin", "my.py:stale", "--backends", "stale", "--save-tensors", *PYTHON
    [row] = bench.run({"heads": 2, "seq_len": 1, "head_dim": 8}, *flags, code=1)["results"]
    saved = load_file(bench.out / row["saved_tensors"])
    assert "on new inputs" in row["reasons"][0] and (saved["out"] != saved["v"]).any()
