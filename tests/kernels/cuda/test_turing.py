"""The whole program on an emulated T4."""

import pytest


def test_math_runs_and_the_fused_kernels_say_why_not(bench):
    bench.executable = bench.build / "sdpa-bench-emulated"
    if not (bench.build / "kernels/cuda/libsdpa_kernels_cuda.a").exists():
        pytest.skip("this build has no CUDA kernels")
    sweep = {
        "device": "cuda",
        "heads": 2,
        "seq_len": 33,
        "head_dim": 16,
        "dtype": ["float16", "bfloat16"],
        "pass": "forward_backward",
    }
    results = bench.run(sweep, "--backends", "flash,efficient,math,auto", env={"SDPA_EMULATED_GPU": "75"})
    rows = results["results"]
    assert [row["status"] for row in rows] == ["unsupported", "unsupported", "ok", "ok"] * 2
    for row in rows:
        if row["backend"] == "auto":
            assert row["selected"] == "math"
        elif row["backend"] != "math":
            assert row["reasons"] == ["the GPU is sm_75; accepted: sm_80 (Ampere) or later"]
