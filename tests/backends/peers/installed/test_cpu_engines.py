"""Real ggml, OpenVINO and ONNX Runtime, in each of their forms."""

import os
from pathlib import Path

import pytest
from plugin_helpers import OPTIONS, SHAPE, not_sanitized, run_named

PREFIX = Path(os.environ.get("SDPA_DEPS", Path(__file__).resolve().parents[4] / ".deps")) / "cpu-peers"
pytestmark = [
    not_sanitized,
    pytest.mark.skipif(not (PREFIX / "lib/ggml").exists(), reason="scripts/install-cpu-peers installs them"),
]
MASKS = {"top left", "bottom right", "bool mask", "additive and causal", "padding and causal", "window"}
CASES = {
    **{
        name: OPTIONS[name]
        for name in (*sorted(MASKS), "plain", "square causal", "decode", "softcap", "sinks")
    },
    "long decode": {**OPTIONS["decode"], "kv_len": 100, "layout": "bshd"},
    "float16": {**OPTIONS["decode"], "dtype": "float16"},
    "int8": {**OPTIONS["decode"], "kv_dtype": "int8"},
    # ggml rounds q to eight bits for these, which passes only as bfloat16.
    "q8_0": {**OPTIONS["decode"], "dtype": "bfloat16", "kv_dtype": "q8_0"},
    "q4_0": {**OPTIONS["decode"], "dtype": "bfloat16", "kv_dtype": "q4_0", "layout": "bshd"},
    "q8_0 prefill": {"seq_len": 64, "kv_dtype": "q8_0"},
    "mxfp4": {**OPTIONS["decode"], "dtype": "bfloat16", "kv_dtype": "mxfp4"},
    "two types": {**OPTIONS["decode"], "dtype": "bfloat16", "kv_dtype": "q8_0", "v_dtype": "q4_0"},
    "rotated": {**OPTIONS["decode"], "dtype": "bfloat16", "kv_dtype": "q4_0", "kv_rotation": True},
    "rotated float32": {"kv_rotation": True, "layout": "bshd"},
}
CACHE_FORMS = {"mxfp4", "two types", "rotated"}
DECODE = {"decode", "long decode", "float16"}
# What each must take. Whatever else it takes must be right too.
FORMS = {
    "ggml": {
        "flash_attn_ext": DECODE
        | {"plain", "bool mask", "window", "softcap", "sinks", "q8_0", "q4_0"}
        | CACHE_FORMS,
        "flash_attn_ext-folded": DECODE | {"top left", "q8_0", "rotated"},
        "flash_attn_ext-cast": {"q8_0 prefill"},
        "mul_mat": DECODE | {"rotated float32", "plain", "top left", "window"},
        "mul_mat-folded": DECODE | {"bottom right"},
    },
    "openvino": {
        "MatMul": DECODE | {"plain", "top left", "window"},
        "MatMul-broadcast": {"square causal", "bottom right"},
        "ScaledDotProductAttention": {"plain", "top left"},
        "PagedAttention": DECODE | {"square causal", "bottom right"},
    },
    "onnxruntime": {
        "GroupQueryAttention": {"square causal"},
        "GroupQueryAttention-reading": DECODE | {"square causal", "int8"},
        "GroupQueryAttention-folded": DECODE | {"int8"},
        "MultiHeadAttention": {"plain", "decode", "top left"},
        "Attention": DECODE | {"plain", "window", "softcap"},
        "Attention-folded": DECODE | {"bottom right"},
    },
}


def run(bench, library, cases, form=""):
    arguments = ("--backends", f"{library}:cpu,flash", "--python", PREFIX)
    return run_named(bench, {**SHAPE, "head_dim": 32}, cases, *arguments, env={"SDPA_PEER_FORM": form})[
        f"{library}:cpu"
    ]


@pytest.mark.parametrize(
    ("library", "form"), [(library, form) for library in FORMS for form in FORMS[library]]
)
def test_a_form(bench, library, form):
    wanted = FORMS[library][form]
    cases = {name: case for name, case in CASES.items() if name != "q8_0 prefill" or name in wanted}
    for name, row in run(bench, library, cases, form).items():
        assert row["status"] in ("ok", "ok" if name in wanted else "unsupported"), (name, row["reasons"])
        assert row["status"] != "ok" or row["selected"] == form


@pytest.mark.parametrize("library", FORMS)
def test_a_large_case_names_its_form(bench, library):
    row = run(bench, library, {"decode": {**OPTIONS["decode"], "kv_len": 4096}})["decode"]
    assert row["status"] == "ok" and row["selected"] in FORMS[library]


def test_untimed_work_is_declared(bench):
    rows = run(bench, "ggml", {name: CASES[name] for name in ("decode", "float16")}, "flash_attn_ext")
    assert rows["decode"]["warnings"] == [] and rows["decode"]["prepare_ms"] is None
    assert "q is converted to float32" in rows["float16"]["warnings"][0] and rows["float16"]["prepare_ms"] > 0


def test_the_telemetry_client_is_not_installed():
    assert not list(PREFIX.glob("lib/python*/site-packages/openvino_telemetry*"))
