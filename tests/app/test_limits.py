"""Every limit binds, and nothing of the user's is lost or left behind."""

import json
import os
import resource
import subprocess
import sys

import pytest
from plugin_helpers import PYTHON, assert_outcomes, not_sanitized, run_named

CASE = {"seq_len": 8, "head_dim": 8, "backends": "flash"}
# With one key the answer is V.
HUNGRY = """
import numpy
kept = []

def hungry(q, k, v):
    if q.shape[1] == 2:
        numpy.ones(150 << 20, "uint8")
    if q.shape[1] == 3:
        kept.append(numpy.ones(50 << 20, "uint8"))
    while q.shape[1] == 4 and len(kept) < 40:
        kept.append(numpy.ones(50 << 20, "uint8"))
        open("taken", "w").write(str(len(kept)))
    return v + numpy.zeros(20 << 20, "uint8")[0]

interpreter = numpy.ones(150 << 20, "uint8")
hungry.arrays = "numpy"
"""


def peak_mebibytes(bench, *arguments):
    """Of the program and its workers."""
    script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
    script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"
    command = [sys.executable, "-c", script, bench.executable, *arguments]
    done = subprocess.run(command, cwd=bench.folder, capture_output=True, text=True)
    return int(done.stdout.split()[-1]), done.stdout + done.stderr


@not_sanitized
def test_the_memory_limit_binds_a_plugin_and_costs_one_row(bench):
    (bench.folder / "my.py").write_text(HUNGRY)
    cases = {
        name: {"heads": heads} for heads, name in enumerate(["small", "brief", "leak", "flood", "after"], 1)
    }
    shared = {
        "seq_len": 1,
        "head_dim": 8,
        "backends": "hungry",
        "timing": {"warmup": 3, "iterations": 1, "repetitions": 1},
    }
    rows = run_named(bench, shared, cases, "--plugin", "my.py:hungry", *PYTHON, "--memory-limit", "100MiB")
    assert_outcomes(
        rows["hungry"], dict.fromkeys(["brief", "leak", "flood"], ("out_of_memory", "memory limit"))
    )


@not_sanitized
def test_a_case_past_the_limit_is_refused_before_it_takes_memory(bench):
    flags = "--batch", "8", "--heads", "32", "--seq-len", "1", "--kv-len", "2048", "--head-dim", "128"
    peak, text = peak_mebibytes(bench, "run", *flags, "--device", "cpu", "--memory-limit", "10MiB")
    assert "out of memory" in text and peak < 50


@not_sanitized
@pytest.mark.parametrize(
    "start",
    [b"", b'{"text": "a data set"}\n' * 20_000, b"date,level,message\n" * 20_000],
    ids=["zeros", "jsonl", "csv"],
)
def test_a_huge_file_of_the_wrong_kind_is_refused_at_its_start(bench, start):
    with (bench.folder / "big").open("wb") as file:
        file.write(start)
        file.truncate(5 << 30)
    for line in ["export big --format csv", "compare big big", "run big", "run --tensors big", "import big"]:
        peak, text = peak_mebibytes(bench, *line.split())
        assert "error: " in text and peak < 50, line
        if start and line.startswith("export"):
            assert "not a results file" in text


def test_a_file_that_no_flag_names_is_not_replaced(bench):
    bench.sweep(CASE)
    for name, command in [
        ("comparison.json", ["ab", "flash", "math"]),
        ("tensors/0001-flash.safetensors", ["run", "--save-tensors"]),
    ]:
        own = bench.folder / "mine" / name
        own.parent.mkdir(exist_ok=True)
        own.write_text("mine")
        assert "--force" in bench(*command, "sweep.json", "--out", "mine", code=2).stderr
        assert own.read_text() == "mine"


def test_a_replaced_file_keeps_its_permissions(bench):
    bench.run(CASE)
    report = bench.folder / "report.html"
    report.touch(0o600)
    bench("report", bench.out, "--out", report)
    assert report.stat().st_mode & 0o777 == 0o600 and report.stat().st_size > 0


def test_a_png_too_tall_to_open_names_the_filter(bench):
    results = bench.run(CASE)
    row = results["results"][0]
    results["results"] = [{**row, "index": i, "case": {**row["case"], "name": str(i)}} for i in range(600)]
    (bench.folder / "many.json").write_text(json.dumps(results))
    assert "--filter" in bench("plot", "many.json", "--out", "many.png", code=2).stderr


def test_a_limit_on_file_size_gets_a_message_and_loses_no_row(bench):
    bench.sweep({**CASE, "seq_len": list(range(1, 31))})
    command = [bench.executable, "run", "sweep.json", "--out", "out", "--resume"]
    done = subprocess.run(
        command,
        cwd=bench.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert done.returncode == 2 and "File too large" in done.stderr
    kept = bench("export", "out", "--format", "csv").stdout.splitlines()
    assert len(kept) - 1 >= done.stdout.count("\n  flash") > 0
    assert bench(*command[1:]).stdout.count("\n  flash") == 31 - len(kept)
    assert sorted(os.listdir(bench.folder / "out")) == ["results.csv", "results.json"]


def test_retry_runs_the_failed_rows_again(bench):
    bench.sweep({**CASE, "seq_len": [8, 16384], "kv_len": 8})
    command = "run", "sweep.json", "--out", "out", "--resume"

    def rows(*flags):
        bench(*command, *flags)
        return json.loads((bench.folder / "out/results.json").read_text())["results"]

    first = rows("--memory-limit", "400KiB", "--threads", "1")
    assert [row["status"] for row in first] == ["ok", "out_of_memory"] and rows("--threads", "1") == first
    again = rows("--retry", "--threads", "1")
    assert again[0] == first[0] and again[1]["status"] == "ok"


def test_a_killed_runs_temporary_files_go_with_the_next_run(bench):
    temporary = bench.folder / "tmp"
    (temporary / "sdpa-bench-master").mkdir(parents=True)
    environment = {"TMPDIR": str(temporary)}
    bench.sweep({"seq_len": 8, "head_dim": 8, "timing": {"warmup_ms": 600_000}}, "slow.json")
    command = [bench.executable, "run", "slow.json", "--out", "slow"]
    with subprocess.Popen(
        command, cwd=bench.folder, env=os.environ | environment, stdout=subprocess.DEVNULL
    ) as process:
        while len(os.listdir(temporary)) < 2:
            assert process.poll() is None
        bench.run(CASE, env=environment)
        assert len(os.listdir(temporary)) == 2
        process.kill()
    bench.run(CASE, env=environment)
    assert os.listdir(temporary) == ["sdpa-bench-master"]
