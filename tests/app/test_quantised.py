"""Quantised inputs: their bits, their two errors, and the table and chart that set those against time."""

import csv
import json

import gguf
import numpy as np
import pytest
import torch
from cache_helpers import stored_caches
from plugin_helpers import not_sanitized
from safetensors.torch import load_file

pytestmark = not_sanitized
CASE = {"heads": 2, "seq_len": 3, "kv_len": 70, "head_dim": 64, "dtype": "bfloat16"}
CACHES = ["bfloat16", "float16", "float8_e4m3", "float8_e5m2", "int8", "q8_0", "q4_0", "mxfp4", "nvfp4"]


def attention(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q.double(), k.double(), v.double())


def test_the_stored_bits_are_pytorchs_and_ggufs(bench):
    k, kept = stored_caches(bench, CACHES[2:7])
    for name, dtype in [
        ("float8_e4m3", torch.float8_e4m3fn),
        ("float8_e5m2", torch.float8_e5m2),
        ("int8", torch.int8),
    ]:
        stored = kept[name]
        scale = k.abs().max() / (127 if name == "int8" else torch.finfo(dtype).max)
        scaled = (k / scale).round() if name == "int8" else k / scale
        assert stored["scale"] == scale.item()
        assert np.array_equal(stored["k"], scaled.to(dtype).view(torch.uint8).numpy()), name
    for name in ("q8_0", "q4_0"):
        theirs = gguf.quantize(k.numpy(), gguf.GGMLQuantizationType[name.upper()])
        assert np.array_equal(kept[name]["k"], theirs), name


def test_each_row_has_the_kernels_error_and_the_total(bench):
    cases = [
        {"kv_dtype": CACHES[2:]},
        {"dtype": "fp8"},
        {"kv_dtype": "q4_0", "shared_kv": True, "value_dim": 32},
    ]
    rows = bench.run({**CASE, "cases": cases, "backends": ["flash"]}, "--save-tensors", "--strict")["results"]
    for row in rows:
        saved = load_file(bench.out / row["saved_tensors"])
        assert saved["k"].dtype == saved["out"].dtype == torch.bfloat16
        assert ("q_dequantized" in saved) == (row["case"]["dtype"] == "float8_e4m3")
        stored = attention(*(saved.get(f"{name}_dequantized", saved[name]) for name in "qkv"))
        for key, wanted in [("deviation", stored), ("total_deviation", attention(*map(saved.get, "qkv")))]:
            error = (saved["out"] - wanted).square().mean().sqrt().item()
            assert row[key]["rmse"] == pytest.approx(error, rel=1e-3), (row["id"], key)
    query_and_out = 2 * (2 * 3 * 64 * 2)
    assert rows[4]["bytes"] == query_and_out + 2 * (2 * 70 * 2 * 18)
    assert [row["bytes"] - query_and_out for row in rows[5:7]] == [2 * 2 * 70 * 2 * 17, 2 * 2 * 70 * 4 * 9]
    assert rows[8]["bytes"] == query_and_out * 3 / 4 + 2 * 70 * 2 * 18
    flat = list(csv.DictReader((bench.out / "results.csv").open()))
    assert float(flat[0]["total_rmse"]) == pytest.approx(rows[0]["total_deviation"]["rmse"])

    again = bench.run(
        {"tensors": str(bench.out / rows[4]["saved_tensors"]), "kv_dtype": "q4_0", "backends": ["flash"]}
    )
    assert again["results"][0]["total_deviation"] == rows[4]["total_deviation"]


@pytest.mark.parametrize("calls", [1, 12])
def test_one_command_sets_time_against_total_error(bench, calls):
    sweep = {**CASE, "kv_len": [70, 200], "calls": calls, "backends": ["flash", "math"]}
    rows = bench.run(sweep, "--kv-dtype", "all", "--plot", "caches.svg")["results"]
    assert {row["case"]["calls"] for row in rows} == {calls} and "repeat" not in bench.last.stderr
    tables = bench.last.stdout.split("Each cache")[1:]
    assert len(tables) == (2 if calls == 1 else 1) and "Pick " not in bench.last.stdout
    lines = {line.split()[0]: line.rstrip(" *").split() for line in tables[-1].splitlines() if line.strip()}
    errors = [row["total_deviation"]["relative_l2"] for row in rows if row["case"]["kv_dtype"] == "q4_0"]
    assert float(lines["q4_0"][-1]) == pytest.approx(max(errors) if calls > 1 else errors[-1], rel=0.05)
    assert "1.00×" in lines["bfloat16"]
    chart = (bench.folder / "caches.svg").read_text()
    assert all(chart.count(f">{cache}</text>") == len(tables) for cache in CACHES)
    bench("plot", bench.out / "results.csv", "--kind", "caches", "--out", "again.svg")
    assert (bench.folder / "again.svg").read_text().count(">q4_0</text>") == len(tables)
    bench("report", bench.out, "--out", "report.html")
    assert "Types of cache" in (bench.folder / "report.html").read_text()


def test_a_chart_that_cannot_be_drawn_says_why(bench):
    assert ".svg or .png" in bench("run", "--plot", "chart.pdf", code=2).stderr
    row = bench.run({**CASE, "kv_dtype": "bf16"})["results"][0]
    assert row["id"] == "b1 h2 q3 kv70 d64 bfloat16" and row["total_deviation"] is None
    assert "--kv-dtype" in bench("plot", bench.out, "--kind", "caches", "--out", "a.svg", code=2).stderr


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"kv_dtype": "q8_0", "head_dim": 80}, "blocks of 32"),
        ({"kv_dtype": "q4_1"}, "q4_0"),
        ({"dtype": "int8"}, "set kv_dtype"),
        ({"kv_dtype": "fp8", "pass": "backward"}, "pass must be forward"),
        ({"shared_kv": True, "value_dim": 128}, "cannot exceed"),
        ({"kv_dtype": "mxfp4", "head_dim": 48}, "blocks of 32"),
        ({"v_dtype": "nvfp4", "value_dim": 24}, "value_dim is 24; nvfp4 has blocks of 16"),
        ({"v_dtype": "int8", "pass": "backward"}, "v_dtype is int8"),
        ({"v_dtype": "int8", "shared_kv": True}, "cannot have a v_dtype"),
        ({"kv_rotation": True, "head_dim": 7}, "must be even"),
        ({"kv_rotation": True, "pass": "backward"}, "pass must be forward"),
        ({"kv_rotation": True, "dtype": "fp8"}, "set kv_dtype and not dtype"),
        ({"prefix_len": 2}, "set causal"),
        ({"documents": [1, 2]}, "equal lengths"),
        ({"documents": [30, 30], "seq_len": 70}, "add up to 60"),
        ({"chunk_size": 0}, "chunk_size"),
        ({"block_sparsity": {"block": 16, "keep": 25}}, "up to 1"),
        ({"block_sparsity": {"block": 16, "kept": 0.5}}, "keep"),
    ],
)
def test_what_makes_no_sense_is_refused(bench, fields, words):
    assert words in bench("run", bench.sweep({**CASE, **fields}), code=2).stderr


@pytest.mark.parametrize("name", ["serving", "kv-cache", "mla", "masks", "diffusion", "top-k"])
def test_a_presets_small_cases_run(bench, name):
    quickly = ["--warmup", 0, "--iterations", 1, "--repetitions", 1, "--budget-ms", 0, "--backends", "flash"]
    bench("run", name, "--filter", "small", "--device", "cpu", "--strict", *quickly)
    assert " takes " in json.loads((bench.root / f"configs/{name}.json").read_text())["description"]


def test_all_is_each_cache_that_suits_the_case(bench):
    case = {"seq_len": 3, "head_dim": 40, "dtype": "float16", "kv_dtype": "all", "backends": ["flash"]}
    rows = bench.run({**case, "pass": ["forward", "backward"]})["results"]
    forward = [row["case"]["kv_dtype"] for row in rows if row["case"]["pass"] == "forward"]
    assert forward == ["float16", "bfloat16", "float8_e4m3", "float8_e5m2", "int8"] and len(rows) == 6
    assert "leaves out" in bench.last.stderr and "blocks of 32" in bench.last.stderr
    totals = [row["total_deviation"] for row in rows if row.get("total_deviation")]
    assert len(totals) == 4 and all(total["error_ratio"] is None for total in totals)
    for fault, words in [({"kv_dtype": ["all", "int8"]}, "stands alone"), ({"prefix_len": 1}, "causal")]:
        assert words in bench("explain", bench.sweep({**case, **fault}), code=2).stderr
