"""--timer cupti in the shipped program, on the stand-in driver and the stand-in CUPTI."""

import sys

import pytest

SMALL = {"device": "cuda", "seq_len": 5, "head_dim": 8, "threads": 1}


def offer_cupti(bench, folder, major=13):
    folder.mkdir(parents=True)
    (folder / f"libcupti.so.{major}").symlink_to(bench.build / "tests/device/profilers/libfake_cupti.so")
    return str(folder)


@pytest.fixture
def gpu(bench):
    driver = str(bench.build / "tests/emulator/driver")
    cupti = offer_cupti(bench, bench.folder / "cupti")
    return {"LD_LIBRARY_PATH": driver, "SDPA_EMULATED_TIMER": "1", "SDPA_CUPTI_PATH": cupti}


def run(bench, env, *more, timer="cupti", code=0):
    plugin = ["--plugin", bench.build / "tests/device/cuda/ptx.so", "--backends", "ptx"]
    return bench.run(SMALL, *plugin, "--timer", timer, *more, env=env, code=code)


@pytest.mark.parametrize("more", [[], ["--cuda-graph"]])
def test_a_row_has_the_kernels_own_times_and_names(bench, gpu, more):
    results = run(bench, gpu, *more)
    (row,) = results["results"]
    assert (row["status"], results["config"]["timing"]["timer"]) == ("ok", "cupti")
    # Of the 11 microseconds that the records add up to, one is an overlap.
    assert row["timing"]["mean_ms"] == pytest.approx(0.010)
    assert {one["name"]: (one["launches"], round(one["ms_per_call"], 6)) for one in row["kernels"]} == {
        "attend(float const*)": (1, 0.005),
        "f": (2, 0.003),
        "[memset]": (1, 0.001),
        "[memcpy]": (1, 0.002),
    }


def test_the_two_timers_are_not_mixed(bench, gpu):
    assert run(bench, gpu, timer="events")["results"][0]["kernels"] is None
    run(bench, gpu)
    assert "timer" in bench("compare", "out-1", "out-2", code=2).stderr


@pytest.mark.parametrize("failure", ["silent", "drops", "garbles", "untimed"])
def test_missing_records_are_an_error_and_no_time(bench, gpu, failure):
    (row,) = run(bench, {**gpu, "FAKE_CUPTI": failure}, code=1)["results"]
    assert (row["status"], row["timing"], row["kernels"]) == ("error", None, None)
    assert "CUPTI" in row["reasons"][0]


def test_a_cupti_that_refuses_stops_the_run_before_it_starts(bench, gpu):
    with pytest.raises(FileNotFoundError):
        run(bench, {**gpu, "FAKE_CUPTI": "refuses"}, code=2)
    assert "Another profiler may be attached" in bench.last.stderr


def test_the_cupti_among_pythons_packages_serves(bench, gpu):
    offer_cupti(bench, bench.folder / "site/nvidia/cuda_cupti/lib", 12)
    env = {
        **gpu,
        "SDPA_CUPTI_PATH": "",
        "SDPA_EMULATED_DRIVER": "12.4",
        "PYTHONPATH": str(bench.folder / "site"),
    }
    assert len(run(bench, env, "--python", sys.executable)["results"][0]["kernels"]) == 4


def test_the_cpu_refuses_it(bench):
    sweep = bench.sweep({"seq_len": 1, "head_dim": 4})
    assert "needs a CUDA device" in bench("run", "--config", sweep, "--timer", "cupti", code=2).stderr
