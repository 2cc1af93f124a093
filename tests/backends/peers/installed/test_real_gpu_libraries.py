"""The real GPU libraries, as far as they go without a GPU."""

import os

import pytest
from plugin_helpers import GPU_CASES, KERNELS, PEERS, SERVING_CASES, SHAPE, needs_peers, run_named

pytestmark = needs_peers
BACKENDS = ["flash-attn:4", "flashinfer:auto", "cudnn:graph"]
CASES = {**GPU_CASES, **SERVING_CASES}
# How many cases each takes, and those that it refuses in its own words. The adapter refuses the rest.
OUTCOMES = {
    "flash-attn:3": (46, {}),
    "flash-attn:4": (
        39,
        {"odd head": "divisible by 8", "latent": "not supported on SM90", "fp8": "must be on CUDA"},
    ),
    "flashinfer:auto": (35, dict.fromkeys(["odd head", "value_dim", "ragged by head"], "multiples of 64")),
    "cudnn:graph": (44, {"odd head": "multiple of 8", "additive and causal": "is_bias=False"}),
}
# FlashAttention-3 is not on PyPI. This names the `hopper` folder of its source, which need not be built.
HOPPER = os.environ.get("SDPA_TEST_FLASH_ATTENTION_3")


def test_without_a_gpu_their_rows_are_unsupported(bench):
    names = ",".join(["flash", "flash-attn", *BACKENDS])
    rows = run_named(bench, SHAPE, {"plain": {"dtype": "float16"}}, "--backends", names, *PEERS, code=1)
    assert [one["plain"]["status"] for one in rows.values()] == ["ok"] + ["unsupported"] * 4
    assert "name the backend flash-attn:4" in rows["flash-attn"]["plain"]["reasons"][0]
    assert all("the device is cpu" in rows[name]["plain"]["reasons"][0] for name in BACKENDS)


@pytest.mark.parametrize("backend", BACKENDS + ["flash-attn:3"] * bool(HOPPER))
def test_their_own_checks_accept_our_arguments(bench, backend):
    path = [KERNELS / "without_gpu", bench.build / "lib/sdpa-bench/python", *filter(None, [HOPPER])]
    env = {"PYTHONPATH": ":".join(map(str, path)), "PYTHONDONTWRITEBYTECODE": "1", "HOME": str(bench.folder)}
    shared = {**SHAPE, "dtype": "float16", "head_dim": 64}
    rows = run_named(bench, shared, CASES, "--backends", backend, *PEERS, env=env, code=1)[backend]
    taken, refused = OUTCOMES[backend]
    assert {row["status"] for row in rows.values()} == {"unsupported"}
    assert sum(row["reasons"] == ["accepted"] for row in rows.values()) == taken
    for name, words in refused.items():
        assert words in rows[name]["reasons"][0]
