"""The adapters for GPU libraries, against stand-ins that compute attention from the arguments they get."""

from plugin_helpers import (
    GPU_CASES,
    KERNELS,
    LATENT,
    PYTHON,
    RAGGED,
    SERVING_CASES,
    SHAPE,
    assert_outcomes,
    not_sanitized,
    refused,
    run_named,
    without,
)

pytestmark = not_sanitized
CASES = {**GPU_CASES, **SERVING_CASES}
TRAINING = [name for name, case in CASES.items() if "pass" in case]
NONE_HAS = {
    "float64": "dtype is float64; accepted: float16, bfloat16",
    "paged training": "no backward pass",
    **dict.fromkeys(["alibi", "ragged and paged"], "no ALiBi"),
    **without("other caches", "blocks"),
}
ONLY_CUDNN_HAS = {
    **dict.fromkeys(["bool mask", "additive and causal", "padding and causal"], "no mask tensor"),
    **dict.fromkeys(["top left", "top left window"], "accepted: false, bottom_right"),
    "dropout": "no dropout",
}
NO_FLASH_ATTENTION_HAS = {
    **NONE_HAS,
    **ONLY_CUDNN_HAS,
    **without("fp8 cache", "prefix"),
    "documents paged": "neither pages nor chunks",
}


def run_on_stand_in(bench, backend, cases=CASES):
    path = [KERNELS, KERNELS / "gpu_libraries", bench.build / "lib/sdpa-bench/python"]
    env = {"PYTHONPATH": ":".join(map(str, path)), "PYTHONDONTWRITEBYTECODE": "1"}
    shared = {**SHAPE, "dtype": "float16"}
    return run_named(bench, shared, cases, "--backends", backend, *PYTHON, env=env)[backend]


def test_flash_attention_3(bench):
    rows = run_on_stand_in(bench, "flash-attn:3")
    lacking = {"sinks": "no sinks", "odd head": "head_size should be a multiple of 8"}
    assert_outcomes(rows, refused({**NO_FLASH_ATTENTION_HAS, **lacking, "lse sinks": "no sinks"}))
    assert rows["plain"]["implementation"].startswith("FlashAttention-3 3.stand-in, PyTorch 2.")


def test_flash_attention_4(bench):
    rows = run_on_stand_in(bench, "flash-attn:4")
    assert_outcomes(
        rows, refused({**NO_FLASH_ATTENTION_HAS, **without("chunks"), "odd head": "must be divisible by 8"})
    )
    assert rows["plain"]["implementation"].startswith("FlashAttention-4 4.0.1, CuTe DSL 4.stand-in, PyTorch")


def test_flash_attention_4_gathers_the_keys_of_latent_attention(bench):
    latent = {**LATENT, "top_k": 128, "kv_len": 200}
    cases = {
        "decode": latent,
        "padded": {**latent, "seq_len": 3, "kv_len": 129, "layout": "bshd", "return_lse": True},
        "ragged": {**latent, "seq_len": None, "kv_len": None, "ragged": {**RAGGED, "kv_lens": [7, 140]}},
        "few": {**latent, "top_k": 100},
        "not latent": {"top_k": 128},
    }
    rows = run_on_stand_in(bench, "flash-attn:4", cases)
    assert_outcomes(rows, refused(dict.fromkeys(["few", "not latent"], "multiples of 128, in latent")))


def test_flashinfer(bench):
    rows = run_on_stand_in(bench, "flashinfer:auto")
    lacking = {"sinks": "no sinks", "window": "window_right is 2", "odd head": "positive multiples of 8"}
    lacking |= dict.fromkeys(TRAINING, "no backward pass") | without("fp8") | {"lse sinks": "no sinks"}
    assert_outcomes(rows, refused({**NONE_HAS, **ONLY_CUDNN_HAS, **lacking}))
    selected = {name: rows[name]["selected"] for name in ("plain", "paged", "decode", "latent")}
    assert selected == {
        "plain": "ragged prefill, fa2",
        "paged": "paged prefill, fa2",
        "decode": "decode, fa2",
        "latent": "MLA, fa2",
    }
    # These rows are ok only if the copies follow the inputs, which change before the last check.
    assert "making them is not timed" in "".join(rows["plain"]["warnings"])
    assert "not timed" not in "".join(rows["bottom right"]["warnings"] + rows["paged decode"]["warnings"])


def test_cudnn(bench):
    rows = run_on_stand_in(bench, "cudnn:graph")
    lacking = {"softcap": "no softcap", "odd head": "hidden_dim should be multiple of 8"}
    lacking |= without("fp8 cache", "documents", "prefix", "chunks")
    assert_outcomes(rows, refused({**NONE_HAS, **lacking}))
    assert rows["plain"]["implementation"].startswith("cuDNN 9.8.7, frontend 1.stand-in, PyTorch 2.")
    assert rows["plain"]["selected"] == "libcudnn"
    assert rows["lse sinks"]["selected"] == "the frontend's sdpa_fwd_prefill_sm100"
