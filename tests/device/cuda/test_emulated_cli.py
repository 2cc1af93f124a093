"""The whole program on the emulated GPU, and what the shipped one links."""

import json
import subprocess

import pytest

SMALL = {"device": "cuda", "heads": 2, "seq_len": 33, "head_dim": 16, "dtype": "float16"}


@pytest.fixture
def emulated(bench):
    bench.executable = bench.build / "sdpa-bench-emulated"
    if not bench.executable.exists():
        pytest.skip("this build has no CUDA")
    return bench


def test_rows_are_checked_marked_and_untimed(emulated):
    results = emulated.run(
        {**SMALL, "device": "auto", "causal": True, "pass": ["forward", "forward_backward"]}
    )
    assert results["environment"]["emulated"] is True
    assert results["environment"]["device"] == "Emulated GPU (sm_80)"
    assert "emulated" in emulated.last.stdout.lower()
    assert [row["backend"] for row in results["results"]] == ["flash", "efficient", "math"] * 2
    for row in results["results"]:
        assert (row["status"], row["device"]) == ("ok", "cuda:0")
        assert 0 < row["deviation"]["max_abs"] < 0.01
        assert row["timing"] is row["tflops"] is row["gb_per_s"] is row["fraction_of_roofline"] is None


def test_layers_run_through_cublas(emulated):
    cases = [{"dtype": "bfloat16", "pass": "backward"}, {"kv_heads": 1}, {"pass": "forward_backward"}]
    rows = emulated.run({**SMALL, "embed_dim": 40, "causal": True, "cases": cases})["results"]
    assert [row["status"] for row in rows] == ["ok"] * 9
    assert all(row["gradient_deviation"]["dx"]["rows_checked"] == 33 for row in rows[:3] + rows[6:])


def test_a_fault_costs_one_row(emulated):
    cases = [{"dtype": "float16"}, {"dtype": "bfloat16"}, {"dtype": "float16", "seq_len": 5}]
    results = emulated.run(
        {**SMALL, "cases": cases}, "--backends", "flash", code=1, env={"SDPA_EMULATED_FAULT": "BFloat16"}
    )
    assert [row["status"] for row in results["results"]] == ["ok", "crashed", "ok"]
    assert "planted fault" in results["results"][1]["reasons"][0]


def test_a_case_too_big_for_the_gpu_costs_one_row(emulated):
    results = emulated.run({**SMALL, "seq_len": [16, 65536, 17]}, "--backends", "math")
    assert [row["status"] for row in results["results"]] == ["ok", "out_of_memory", "ok"]


def test_an_older_gpu_gets_a_reason(emulated):
    results = emulated.run(SMALL, "--backends", "flash", code=1, env={"SDPA_EMULATED_GPU": "75"})
    assert results["results"][0]["status"] == "unsupported"
    assert "sm_75" in results["results"][0]["reasons"][0]


def test_a_driver_older_than_the_runtime_gets_a_reason(emulated):
    old = {"SDPA_EMULATED_DRIVER": "12.4"}
    runtime = emulated.run(SMALL, "--backends", "flash")["environment"]["cuda_runtime"]
    if runtime.startswith("12."):
        emulated.run(SMALL, "--backends", "flash", "--strict", env=old)
        return
    row = emulated.run(SMALL, "--backends", "flash", code=1, env=old)["results"][0]
    assert row["status"] == "unsupported"
    assert f"built for CUDA {runtime} and the driver supports 12.4; update the driver" in row["reasons"][0]


@pytest.mark.parametrize("gpu", ["86", "90"])
def test_the_widest_heads_fit_other_gpus_shared_memory(emulated, gpu):
    sweep = {**SMALL, "heads": 1, "head_dim": [128, 256], "pass": "forward_backward"}
    emulated.run(sweep, "--backends", "flash,efficient", "--strict", env={"SDPA_EMULATED_GPU": gpu})


@pytest.mark.parametrize(
    ("backend", "schedule"), [("flash:hopper", "random:2"), ("flash:atomic", "backward")]
)
def test_the_variants_of_flash_pass_check(emulated, backend, schedule):
    # All of its edge cases are in the conformance suite too.
    few = ["--filter", "empty sequences|NaN in", "--cases", "4", "--dtypes", "bfloat16,fp8"]
    gpu = {"SDPA_EMULATED_GPU": "90", "SDPA_EMULATED_SCHEDULE": schedule}
    emulated("check", "--device", "cuda", "--backends", backend, *few, env=gpu)


def test_flash_hopper_is_a_backend_with_tiles_and_no_plugin(emulated):
    names = ["flash:hopper[tiles=128x128x4]", "flash:hopper", "flash:hopper[tiles=128x80x2]", "auto"]
    h100 = {"SDPA_EMULATED_GPU": "90"}
    rows = emulated.run(SMALL, "--backends", ",".join(names), env=h100)["results"]
    assert [row["backend"] for row in rows] == names
    assert [row["status"] for row in rows] == ["ok", "ok", "unsupported", "ok"]
    assert rows[3]["selected"] == "flash"
    rows = emulated.run({**SMALL, "device": "cpu"}, "--backends", "flash:hopper,flash:atomic", code=1)[
        "results"
    ]
    assert [row["reasons"] for row in rows] == [["it runs only on CUDA, and the device is the CPU"]] * 2


def test_a_gpu_that_is_not_there_is_refused(emulated):
    done = emulated("run", "--config", emulated.sweep(SMALL), "--device", "cuda:1", code=2)
    assert "there is no cuda:1" in done.stderr


def test_the_shipped_program_needs_no_cuda_library(bench):
    libraries = subprocess.run(["ldd", bench.executable], capture_output=True, text=True, check=True).stdout
    names = [line.split()[0] for line in libraries.splitlines()]
    assert [name for name in names if name.startswith(("libcu", "libnv", "libsdpa_emulator"))] == []


def test_efficient_is_batch_invariant(emulated):
    decode = {"batch": 3, "heads": 40, "seq_len": 1, "kv_len": 512, "head_dim": 8}
    ragged = {"ragged": {"seq_lens": [1, 3], "kv_lens": [600, 20]}, "head_dim": 8}
    sweep = emulated.sweep({"device": "cuda", "dtype": "float16", "cases": [decode, ragged]})
    command = "check", sweep, "--invariance", "--filter", "^b[23] ", "--format", "json", "--backends"
    (report,) = json.loads(emulated(*command, "efficient").stdout)["backends"]
    assert report["compared"] == 2
