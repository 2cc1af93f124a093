"""The shipped program on the stand-in driver. All of this holds with and without nvcc."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

SMALL = {"device": "auto", "heads": 2, "seq_len": 5, "kv_len": 7, "head_dim": 8, "threads": 1}
LAUNCH_MS = 0.05  # On the stand-in's made-up clock.


def cmake_path(bench, name):
    found = re.search(rf"^{name}:\w+=(/.*)$", (bench.build / "CMakeCache.txt").read_text(), re.MULTILINE)
    if not found:
        pytest.skip("this build has no toolkit")
    return Path(found[1])


def plugin(bench, name):
    return bench.build / "tests/device/cuda" / f"{name}.so"


@pytest.fixture
def gpu(bench):
    """Our own kernels cannot run here: the build has none, or NVIDIA's runtime refuses the stand-in."""
    return {"LD_LIBRARY_PATH": str(bench.build / "tests/emulator/driver"), "SDPA_EMULATED_DRIVER": "12.0"}


@pytest.mark.parametrize("mode", [["--cache", "cold"], ["--cache", "warm", "--cuda-graph"]])
def test_a_c_plugin_is_timed_and_checked(bench, gpu, mode):
    plugins = ["--plugin", plugin(bench, "ptx"), "--plugin", plugin(bench, "unscaled")]
    results = bench.run(
        SMALL, "--backends", "flash", *plugins, *mode, code=1, env={**gpu, "SDPA_EMULATED_TIMER": "1"}
    )
    ours, right, wrong = results["results"]
    assert (ours["status"], right["status"], wrong["status"]) == ("unsupported", "ok", "wrong")
    assert "driver" in ours["reasons"][0] or "scripts/setup --cuda-toolkit" in ours["reasons"][0]
    assert (right["device"], right["warnings"]) == ("cuda:0", [])
    assert 0 < right["deviation"]["max_abs"] < 1e-5
    # The flush and the hold are launches too, so they would show.
    assert right["timing"]["mean_ms"] == pytest.approx(LAUNCH_MS)
    assert right["fraction_of_roofline"] is None
    assert results["environment"]["emulated"] is True
    assert results["environment"]["cuda_driver"] == "12.0"
    assert "Emulated GPU (sm_80, made-up clock)" in bench.last.stdout


def test_an_emulated_gpu_gives_no_time_unless_a_test_asks(bench, gpu):
    results = bench.run(SMALL, "--plugin", plugin(bench, "ptx"), "--backends", "ptx", env=gpu)
    assert results["environment"]["emulated"] is True
    assert (results["results"][0]["status"], results["results"][0]["timing"]) == ("ok", None)


@pytest.mark.parametrize(("trouble", "status"), [("HANG", "timeout"), ("FAULT", "crashed")])
def test_a_kernel_that_hangs_or_faults_costs_its_row(bench, gpu, trouble, status):
    arguments = ["--plugin", plugin(bench, "ptx"), "--backends", "ptx"]
    arguments += ["--timeout", 1] if trouble == "HANG" else []
    results = bench.run(SMALL, *arguments, code=1, env={**gpu, f"SDPA_EMULATED_{trouble}": "plain_attention"})
    assert results["results"][0]["status"] == status


def test_our_backends_alone_take_the_cpu_and_say_why(bench, gpu):
    rows = bench.run(SMALL, env=gpu)["results"]
    assert [(row["device"], row["status"]) for row in rows] == [("cpu", "ok")] * 3
    (reason,) = bench.run(SMALL, "--device", "cuda", "--backends", "auto", code=1, env=gpu)["results"][0][
        "reasons"
    ]
    note = bench("explain", "--config", bench.sweep(SMALL), env=gpu).stderr
    assert note.endswith(f", not cuda:0 (Emulated GPU (sm_80)): {reason}\n")


def test_a_python_backend_or_a_plugin_in_ab_takes_the_gpu(bench, gpu):
    config = ["--config", bench.sweep(SMALL)]
    # Without a Python on PATH it is unsupported at once; the device has been chosen by then.
    done = bench("explain", *config, "--backends", "flash,torch:flash", env={**gpu, "PATH": ""})
    assert done.stderr.startswith("Using cuda:0")
    done = bench("ab", plugin(bench, "ptx"), plugin(bench, "unscaled"), *config, code=1, env=gpu)
    assert done.stderr.startswith("Using cuda:0")


def test_a_plugin_or_library_for_the_cpu_takes_the_cpu_unless_another_needs_the_gpu(bench, gpu):
    for_cpu = bench.build / "tests/backends/plugins/plain.so"
    rows = bench.run(SMALL, "--backends", "flash", "--plugin", for_cpu, env=gpu)["results"]
    assert [(row["device"], row["status"]) for row in rows] == [("cpu", "ok")] * 2
    assert "not cuda:0 (Emulated GPU (sm_80)): plain has only CPU kernels" in bench.last.stderr

    def note(*arguments):
        return bench("explain", "--config", bench.sweep(SMALL), *arguments, env={**gpu, "PATH": ""}).stderr

    assert note("--plugin", for_cpu, "--backends", "torch:flash").startswith("Using cpu")
    assert note("--backends", "flash,ggml:cpu").startswith("Using cpu")
    assert note("--backends", "torch:flash,ggml:cpu").startswith("Using cuda:0")
    assert note("--plugin", for_cpu, "--plugin", plugin(bench, "ptx")).startswith("Using cuda:0")


def test_in_exclusive_process_mode_the_backends_run_one_after_another(bench, gpu):
    env = {**gpu, "SDPA_EMULATED_TIMER": "1", "SDPA_EMULATED_EXCLUSIVE": str(bench.folder / "lock")}
    ptx = plugin(bench, "ptx")
    both = ["--plugin", f"one={ptx}", "--plugin", f"two={ptx}", "--backends", "one,two"]
    results = bench.run({**SMALL, "seq_len": [3, 5]}, *both, env=env)
    assert results["environment"]["compute_mode"] == "exclusive"
    assert [(row["status"], row["warnings"]) for row in results["results"]] == [("ok", [])] * 4
    assert all(row["timing"]["mean_ms"] == pytest.approx(LAUNCH_MS) for row in results["results"])
    config = ["--config", bench.sweep(SMALL)]
    assert bench("explain", *config, *both, env=env).stdout.count("accepts") >= 2
    bench("check", *config, *both, env=env)
    assert "exclusive-process mode" in bench("ab", ptx, ptx, *config, code=2, env=env).stderr


def test_the_python_worker_needs_only_the_driver(bench, gpu):
    if bench.sanitized:
        pytest.skip("it needs a Python worker")
    library = (bench.build / "lib/sdpa-bench/python/libsdpa_worker.so").read_bytes()
    assert b"libcuda.so.1" in library
    assert b"libcudart.so" not in library
    (bench.folder / "mine.py").write_text("def mine(q, k, v): return q\nmine.arrays = 'numpy'\n")
    arguments = ["--plugin", "mine.py:mine", "--backends", "mine", "--python", sys.executable]
    row = bench.run(SMALL, *arguments, code=1, env=gpu)["results"][0]
    assert (row["device"], row["status"]) == ("cuda:0", "unsupported")
    assert "NumPy arrays need --device cpu" in row["reasons"][0]


def test_without_a_gpu_there_is_one_short_line(bench):
    hidden = {"CUDA_VISIBLE_DEVICES": "", "PATH": ""}
    listed = bench("list", "--json", env=hidden)
    cuda = json.loads(listed.stdout)["devices"][1]
    assert (cuda["available"], listed.stderr) == (False, "")
    assert len(cuda["reason"]) < 60
    assert cuda["reason"] in bench("run", "--device", "cuda", code=2, env=hidden).stderr
    row = bench.run(SMALL, "--backends", "flash", env=hidden)["results"][0]
    assert (row["device"], row["status"]) == ("cpu", "ok")
    assert bench.last.stderr.splitlines()[0].endswith(f"; no GPU: {cuda['reason']}")
    assert not re.search("CUDA|GPU", bench.last.stdout + bench.last.stderr.partition("\n")[2])


@pytest.mark.parametrize("variable", ["SDPA_EMULATED_GPU", "SDPA_EMULATED_DRIVER"])
def test_a_gpu_or_driver_that_cannot_be_emulated_is_named(bench, gpu, variable):
    assert (
        f"{variable} must be" in bench("run", "--device", "cuda", code=2, env={**gpu, variable: "7"}).stderr
    )


def test_the_toolkits_stub_has_every_symbol_and_is_not_taken_for_a_driver(bench):
    (bench.folder / "libcuda.so.1").symlink_to(cmake_path(bench, "CUDA_cuda_driver_LIBRARY"))
    done = bench("run", "--device", "cuda", code=2, env={"LD_LIBRARY_PATH": str(bench.folder)})
    assert "a toolkit's stub, not a driver" in done.stderr


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_ptxas_takes_the_timers_kernels(bench, architecture):
    ptxas = cmake_path(bench, "CMAKE_CUDA_COMPILER").with_name("ptxas")
    source = (bench.root / "lib/device/cuda/timing_kernels.cpp").read_text()
    (bench.folder / "timer.ptx").write_text(source.split('R"ptx(')[1].split(')ptx"')[0])
    subprocess.run([ptxas, "-Werror", f"-arch={architecture}", "timer.ptx"], cwd=bench.folder, check=True)
