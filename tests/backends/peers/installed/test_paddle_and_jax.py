"""Real Paddle and JAX."""

from plugin_helpers import (
    BEYOND_SDPA,
    KERNELS,
    OPTIONS,
    PEERS,
    SHAPE,
    assert_outcomes,
    needs_peers,
    refused,
    run_named,
)

pytestmark = needs_peers


def test_paddle(bench):
    rows = run_named(bench, SHAPE, OPTIONS, "--backends", "paddle:math,paddle:flash", *PEERS)
    lacking = {"ragged": "no ragged batches", "bfloat16": "not registered"}
    assert_outcomes(rows["paddle:math"], {**BEYOND_SDPA, **refused(lacking)})
    assert "bshd" in "".join(rows["paddle:math"]["plain"]["warnings"])
    no_gpu = refused({**dict.fromkeys(OPTIONS, "placed on GPU"), "ragged": "flash_attn_unpadded"})
    assert_outcomes(rows["paddle:flash"], {**no_gpu, **BEYOND_SDPA, "bfloat16": ("unsupported", "")})


def test_jax(bench):
    cases = {name: OPTIONS[name] for name in ("plain", "top left", "decode", "bfloat16", "training")}
    cases |= {"backward alone": {"pass": "backward"}, "both passes": {"pass": "forward_backward"}}
    plugin = ("--plugin", f"{KERNELS}/with_jax.py:with_jax", "--backends", "with_jax")
    rows = run_named(bench, SHAPE, cases, *plugin, *PEERS)["with_jax"]
    assert_outcomes(rows, refused({"decode": "only the top left", "training": "needs bhsd"}))
