"""What `submit` asks of sbatch, and what a scheduler's signals do to a run."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

CASE = {"seq_len": 1, "head_dim": 4}
# With one key the answer is V.
WAITING_KERNEL = """
import os, pathlib, time

def waits(q, k, v):
    if not os.path.exists("go"):
        pathlib.Path("worker").write_text(f"{os.getpid()}\\n")
    while not os.path.exists("go"):
        time.sleep(0.01)
    return v.copy()

waits.arrays = "numpy"
"""
RUN = ["run", "--config", "sweep.json", "--out", "out", "--python", sys.executable]
RUN += ["--plugin", "kernel.py:waits", "--backends", "waits"]


@pytest.mark.parametrize(
    ("in_file", "arguments", "wanted"),
    [
        ({}, "-- --config sweep.json --threads 8", ["--cpus-per-task=8"]),
        ({"threads": 6}, "--time=5 -- --config sweep.json", ["--cpus-per-task=6"]),
        ({"threads": 6}, "-- --config=sweep.json", ["--cpus-per-task=6"]),
        ({"threads": 6}, "-- --threads=4 --config sweep.json", ["--cpus-per-task=4"]),
        ({"threads": 6}, "--cpus-per-gpu=2 -- --config sweep.json", ["--cpus-per-gpu=2"]),
        ({"threads": 6}, "-- sweep.json --label quick", ["--cpus-per-task=6"]),
        ({}, "-c12 -- --threads 8", ["-c12"]),
        ({"title": '{"threads": 6}'}, "-- --config sweep.json", []),
        ({}, "-- --config quick", []),
    ],
)
def test_a_task_gets_the_threads_asked_for(bench, in_file, arguments, wanted):
    sbatch = bench.folder / "sbatch"
    sbatch.write_text('#!/bin/sh\necho "$@" >>submitted\necho 7\n')
    sbatch.chmod(0o755)
    bench.sweep(CASE | in_file)
    environment = {"PATH": f"{bench.folder}:{os.environ['PATH']}", "SDPA_BENCH": str(bench.executable)}
    bench.executable = bench.root / "scripts/slurm/submit"
    done = bench(2, "out", *arguments.split(), env=environment)
    array, merge = (
        [word for word in line.split() if word.startswith(("-c", "--cpus"))]
        for line in (bench.folder / "submitted").read_text().splitlines()
    )
    assert (array, merge) == (wanted, [])
    assert ("one CPU" in done.stderr) == (not wanted)


@pytest.mark.parametrize("options", ["-A x -p y", "-Ax --partition y", "--account=x -q z"])
def test_the_merge_job_gets_the_same_permission_to_run(bench, options):
    sbatch = bench.folder / "sbatch"
    sbatch.write_text('#!/bin/sh\necho "$@" >>submitted\necho 7\n')
    sbatch.chmod(0o755)
    environment = {"PATH": f"{bench.folder}:{os.environ['PATH']}", "SDPA_BENCH": str(bench.executable)}
    bench.executable = bench.root / "scripts/slurm/submit"
    bench(2, "out", "--gpus=1", *options.split(), "--", "quick", env=environment)
    merge = (bench.folder / "submitted").read_text().splitlines()[1]
    assert f" {options} " in merge and "--gpus" not in merge


@contextmanager
def in_a_call(bench, *arguments):
    """Gives the run and its worker's number, and lets the call end afterwards."""
    if bench.sanitized:
        pytest.skip("a sanitized build has no Python worker")
    bench.sweep(CASE)
    (bench.folder / "kernel.py").write_text(WAITING_KERNEL)
    mark = bench.folder / "worker"
    with subprocess.Popen([bench.executable, *RUN, *arguments], cwd=bench.folder) as run:
        try:
            while not (mark.exists() and mark.read_text().endswith("\n")):
                assert run.poll() is None
                time.sleep(0.01)
            yield run, int(mark.read_text())
        finally:
            (bench.folder / "go").touch()


def statuses(bench):
    return [row["status"] for row in json.loads((bench.folder / "out/results.json").read_text())["results"]]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_preempted_row_runs_again_though_its_worker_was_signalled_first(bench, ending):
    with in_a_call(bench) as (run, worker):
        os.kill(worker, ending)
        time.sleep(0.5)
        run.send_signal(ending)
    assert run.returncode == (130 if ending == signal.SIGTERM else -ending)
    assert statuses(bench) == []
    bench(*RUN, "--resume")
    assert statuses(bench) == ["ok"]


def test_a_worker_that_is_ended_alone_has_crashed(bench):
    with in_a_call(bench) as (run, worker):
        os.kill(worker, signal.SIGTERM)
    assert (run.returncode, statuses(bench)) == (1, ["crashed"])


def test_the_time_in_which_a_job_is_suspended_is_no_timeout(bench):
    with in_a_call(bench, "--timeout", "3") as (run, _):
        run.send_signal(signal.SIGSTOP)
        time.sleep(3.5)
        run.send_signal(signal.SIGCONT)
        time.sleep(0.2)
    assert statuses(bench) == ["ok"]
