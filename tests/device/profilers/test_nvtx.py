import sys

import pytest

KERNEL = """
def mine(q, k, v):
    with open("ranges", "a") as file:
        print("call", file=file)
    return v.copy()

mine.arrays = "numpy"
"""
PHASES = ["first call", "check", "warm-up", "samples", "last checks"]


def record(bench, *arguments):
    """Runs two cases, and gives the rows, and each range and call with the ranges round it."""
    recorder = bench.build / "tests/device/profilers/libnvtx_recorder.so"
    sweep = {"seq_len": 1, "head_dim": [4, 8]}
    rows = bench.run(sweep, *arguments, env={"NVTX_INJECTION64_PATH": str(recorder)})["results"]
    stack, paths = [], []
    for line in (bench.folder / "ranges").read_text().splitlines():
        if line.startswith("push "):
            stack.append(line.removeprefix("push "))
            paths.append(tuple(stack))
        elif line == "pop":
            stack.pop()
        else:
            paths.append((*stack, line))
    assert not stack
    return rows, paths


@pytest.mark.parametrize("arguments", [[], ["--in-process"]])
def test_each_case_backend_and_phase_has_a_range(bench, arguments):
    rows, paths = record(bench, "--backends", "flash,math", *arguments)
    assert len(rows) == 4 and max(map(len, paths)) == 3
    wanted = {(row["id"], row["backend"], phase) for row in rows for phase in PHASES}
    assert {path for path in paths if len(path) == 3} == wanted


def test_the_range_of_the_samples_holds_the_timed_calls_and_no_others(bench):
    if bench.sanitized:
        pytest.skip("a sanitized build has no Python worker")
    (bench.folder / "kernel.py").write_text(KERNEL)
    plugin = ["--plugin", "kernel.py:mine", "--backends", "mine", "--python", sys.executable]
    rows, paths = record(bench, *plugin, "--iterations", 7, "--repetitions", 3)
    assert all(len(path) == 4 for path in paths if path[-1] == "call")
    for row in rows:
        assert paths.count((row["id"], "mine", "samples")) == 3
        assert paths.count((row["id"], "mine", "samples", "call")) == 21
