"""Real PyTorch on the CPU. Each worker takes seconds to import it, so there are few runs, with many cases."""

import os
import re

import pytest
import torch
from plugin_helpers import (
    BEYOND_SDPA,
    KERNELS,
    OPTIONS,
    PYTHON,
    SERVING_CASES,
    SHAPE,
    assert_outcomes,
    not_sanitized,
    refused,
    run_named,
    without,
)
from safetensors.torch import save_file

pytestmark = not_sanitized
NO_FLEX_BACKWARD = refused(
    {"backward": "backward on CPU", "training": "backward on CPU", "dropout": "no dropout"}
)
QUANTISED = without("fp8", "fp8 cache", "other caches")


def test_the_options_of_serving_as_masks(bench):
    rows = run_named(bench, SHAPE, SERVING_CASES, "--backends", "torch:auto", *PYTHON)["torch:auto"]
    lacking = {name: "no LSE output" for name, case in SERVING_CASES.items() if "return_lse" in case}
    lacking |= {"documents paged": "no paged KV cache", "chunks ragged": "jagged tensors take none"}
    assert_outcomes(rows, refused({**lacking, **QUANTISED, "shared ragged": "must be contiguous"}))


def test_the_pinned_kernels(bench):
    cases = {**OPTIONS, "huge": {"seq_len": 65536, "kv_len": 65536, "value_dim": 8}}
    backends = ("--backends", "torch:flash,torch:math,torch:efficient,torch:auto")
    rows = run_named(bench, SHAPE, cases, *backends, *PYTHON, "--memory-limit", "1GiB", code=1)
    # These are PyTorch's own words, from its warnings.
    flash = {"value_dim": "same last dimension", "huge": "same last dimension", "dropout": "non-zero dropout"}
    assert_outcomes(rows["torch:flash"], {**BEYOND_SDPA, **refused({**flash, "ragged": "no flash kernel"})})
    assert_outcomes(rows["torch:math"], {**BEYOND_SDPA, "huge": ("out_of_memory", "memory limit")})
    # It must not fall back to a kernel that the CPU has.
    assert_outcomes(rows["torch:efficient"], refused(dict.fromkeys(cases, "efficient kernel only for CUDA")))

    beyond_auto = {name: outcome for name, outcome in BEYOND_SDPA.items() if name != "window"}
    assert_outcomes(rows["torch:auto"], {**beyond_auto, "huge": ("out_of_memory", "memory limit")})
    chosen = {name: row["selected"] for name, row in rows["torch:auto"].items() if row["status"] == "ok"}
    assert (chosen["plain"], chosen["value_dim"], chosen["ragged"]) == (
        "torch:flash",
        "torch:math",
        "torch:math",
    )
    # The two kernels round differently, so the same deviation shows which one ran.
    assert rows["torch:flash"]["plain"]["deviation"] != rows["torch:math"]["plain"]["deviation"]
    del chosen["window"]  # No pinned kernel takes it.
    for name, kernel in chosen.items():
        assert rows["torch:auto"][name]["deviation"] == rows[kernel][name]["deviation"], name

    assert rows["torch:flash"]["plain"]["implementation"].startswith("PyTorch 2.")
    assert rows["torch:flash"]["backward"]["gradient_deviation"]["dk"]["rmse"] > 0
    dropout = rows["torch:math"]["dropout"]
    assert dropout["timing"] and dropout["deviation"] is None


def test_a_mask_in_another_dtype_than_q(bench):
    torch.manual_seed(0)
    qkv = {name: torch.randn(1, 2, 8, 16) for name in "qkv"}
    masks = {"exact": torch.full((8, 8), -torch.inf).triu(1), "inexact": torch.randn(8, 8)}
    cases = {}
    for name, mask in masks.items():
        for dtype in (torch.float16, torch.bfloat16):
            tensors = {**{key: value.to(dtype) for key, value in qkv.items()}, "mask": mask}
            save_file(tensors, bench.folder / f"{name}{dtype}")
            cases[f"{name} {dtype}"] = {"tensors": f"{name}{dtype}"}
    rows = run_named(bench, {}, cases, "--backends", "torch:flash", *PYTHON)["torch:flash"]
    assert_outcomes(rows, {})
    for name, row in rows.items():
        assert ("mask was converted" in "".join(row["warnings"])) == name.startswith("exact")


def test_flex_without_compiling(bench):
    cases = {**OPTIONS, "pages by head": {"page_size": 8}}
    # Few, since even this form traces each case.
    for name in ("documents paged", "prefix window", "chunks ragged", "blocks causal"):
        cases[name] = SERVING_CASES[name]
    cases["lse"] = {**SERVING_CASES["chunks"], "shared_kv": True, "return_lse": True}
    cases["lse sinks"] = {**SERVING_CASES["prefix"], **SERVING_CASES["lse sinks"]}
    rows = run_named(bench, SHAPE, cases, "--backends", "torch:flex-eager", *PYTHON)["torch:flex-eager"]
    assert_outcomes(rows, {**NO_FLEX_BACKWARD, **refused({"pages by head": "bshd"})})


@pytest.mark.skipif(not os.environ.get("SDPA_TEST_COMPILE"), reason="compiling is slow: scripts/test --all")
def test_flex_compiled(bench):
    cases = {name: OPTIONS[name] for name in ("ragged and paged", "sinks", "backward", "training", "dropout")}
    masks = {"prefix_len": 9, "chunk_size": 16, "causal": True, "shared_kv": True}
    cases["masks"] = {**SERVING_CASES["documents"], **SERVING_CASES["blocks"], **masks, "dtype": "float32"}
    # The system's compiler may be too old for this PyTorch's libraries.
    compiler = re.search(r"^CMAKE_CXX_COMPILER:\w+=(.*)", (bench.build / "CMakeCache.txt").read_text(), re.M)[
        1
    ]
    rows = run_named(bench, SHAPE, cases, "--backends", "torch:flex", *PYTHON, env={"CXX": compiler})[
        "torch:flex"
    ]
    assert_outcomes(rows, {**NO_FLEX_BACKWARD, **refused({"sinks": "return_lse"})})
    timing = rows["ragged and paged"]["timing"]
    assert timing["first_call_ms"] > 10 * timing["mean_ms"]


def test_functions_get_the_documented_keywords(bench):
    plugins = ["--plugin", f"{KERNELS}/everything.py:everything"]
    plugins += ["--plugin", f"{bench.root}/examples/plugins/mine.py:mine"]
    rows = run_named(bench, SHAPE, OPTIONS, "--backends", "mine", *plugins, *PYTHON)
    assert_outcomes(rows["everything"], {})
    lacking = {
        **dict.fromkeys(["bool mask", "additive and causal", "padding and causal"], "no keyword `mask`"),
        **{name: f"no keyword `{name}" for name in ("window", "softcap", "alibi", "sinks", "dropout")},
        "ragged": "no keyword `q_offsets`",
        **dict.fromkeys(["paged", "ragged and paged"], "no keyword `block_table`"),
    }
    assert_outcomes(rows["mine"], refused(lacking))


def test_the_arguments_of_flash_attn_against_a_stand_in(bench):
    path = {"PYTHONPATH": f"{KERNELS}:{KERNELS}/stand_ins", "PYTHONDONTWRITEBYTECODE": "1"}
    cases = {**OPTIONS, "paged training": {"page_size": 8, "pass": "backward"}, **SERVING_CASES}
    cases["lse alibi"] = {"return_lse": True, "alibi": True, "causal": "bottom_right"}
    rows = run_named(bench, SHAPE, cases, "--backends", "flash-attn", *PYTHON, env=path)["flash-attn"]
    lacking = {
        **dict.fromkeys(["bool mask", "additive and causal", "padding and causal"], "no mask tensor"),
        "top left": "accepted: false, bottom_right",
        "value_dim": "value_dim is 8",
        "float64": "only support fp16 and bf16",
        "sinks": "no sinks",
        "paged training": "no backward pass",
        **QUANTISED,
        **without("prefix", "chunks", "blocks"),
        **dict.fromkeys(["shared narrow", "shared ragged", "latent", "latent pages"], "value_dim is"),
        "documents paged": "neither pages nor chunks",
        "lse sinks": "no sinks",
        "lse alibi": "ALiBi shifts",
    }
    assert_outcomes(rows, refused(lacking))
