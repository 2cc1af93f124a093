"""Slips that people make get their cause and their cure."""

import csv
import json
import re

import numpy as np
import pytest
from plugin_helpers import PYTHON, not_sanitized
from safetensors.numpy import save_file

CASE = {"seq_len": 8, "head_dim": 8}


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("run --backends flash math", "--backends flash,math"),
        ("run sweep.json --backends flash math", "--backends flash,math"),
        ("--config sweep.json", "sdpa-bench run --config"),
        ("sweep.json", "sdpa-bench run sweep.json"),
        ("run sweep.yaml", "yaml.safe_load"),
        ("run sweep.json --out res.csv", 'a folder, such as "res"'),
        ("run sweep.json --retry", "--resume"),
        ("run cyrillic.json", "iconv -f WINDOWS-1252 -t UTF-8 cyrillic.json"),
    ],
)
def test_a_slip_gets_its_cure(bench, line, cure):
    bench.sweep(CASE)
    (bench.folder / "sweep.yaml").write_text("seq_len: [8, 16]\nhead_dim: 8\n")
    (bench.folder / "cyrillic.json").write_text(
        json.dumps({**CASE, "name": "проба"}, ensure_ascii=False), "cp1251"
    )
    before = set(bench.folder.iterdir())
    message = bench(*line.split(), code=2).stderr
    assert cure in message and "--window-left" not in message
    assert set(bench.folder.iterdir()) == before


def test_every_misspelt_key_is_named_at_once(bench):
    bench.sweep({"dtyp": "float16", "timing": {"iteratons": 2}, "cases": [{**CASE, "casual": True}] * 2})
    message = bench("run", "sweep.json", code=2).stderr
    assert sorted(re.findall(r'mean "(\w+)"', message)) == ["causal", "dtype", "iterations"]


def test_the_help_says_what_each_field_means(bench):
    text = " ".join(bench("run", "--help").stdout.split())
    assert "The case field" not in text
    assert "A seeded mask tensor. Values: none, bool, additive, padding" in text


def test_a_stored_run_shows_as_it_did(bench):
    bench.run({**CASE, "seq_len": [8, 9]})
    assert (
        bench("export", bench.out, "--format", "table").stdout + f"Results are in {bench.out}\n"
        == bench.last.stdout
    )


@not_sanitized
def test_a_parameter_does_not_lose_its_column_to_a_case_field(bench):
    (bench.folder / "my.py").write_text("def mine(q, k, v, view):\n    return v + 0\nmine.arrays = 'numpy'\n")
    bench.run(
        {"seq_len": 1, "head_dim": 8, "backends": "math"},
        "--plugin",
        "my.py:mine",
        "--param",
        "view=4",
        *PYTHON,
    )
    table = (bench.out / "results.csv").read_text()
    assert [row["param_view"] for row in csv.DictReader(table.splitlines())] == ["", "4"]
    assert bench("export", bench.out / "results.csv", "--format", "csv").stdout == table


@not_sanitized
def test_a_parameter_is_a_column_and_an_axis(bench):
    (bench.folder / "my.py").write_text(
        "def mine(q, k, v, num_warps, mode):\n    return v + 0\nmine.arrays = 'numpy'\n"
    )
    flags = "--plugin", "my.py:mine", "--param", "num_warps=4,16", "--param", "mode==1", *PYTHON
    bench.run({"seq_len": 1, "head_dim": 8, "backends": "math"}, *flags)
    rows = list(csv.DictReader((bench.out / "results.csv").open()))
    assert [(row["num_warps"], row["mode"]) for row in rows] == [("", ""), ("4", "'=1"), ("16", "'=1")]
    assert (
        bench("export", bench.out / "results.csv", "--format", "csv").stdout
        == (bench.out / "results.csv").read_text()
    )
    bench("plot", bench.out, "--x", "num_warps", "--out", "chart.svg")
    chart = (bench.folder / "chart.svg").read_text()
    assert "Mean time by num_warps" in chart and ">16<" in chart and ">mine[mode==1]<" in chart
    assert (
        "no case field, metric or --param"
        in bench("plot", bench.out, "--x", "warps", "--out", "a.svg", code=2).stderr
    )


def test_a_tensor_file_that_may_be_either_way_round_names_both(bench):
    save_file(dict.fromkeys("qkv", np.ones((1, 64, 2, 8), np.float32)), bench.folder / "in.safetensors")
    message = bench("run", "--tensors", "in.safetensors", code=2).stderr
    assert "64 heads of length 2" in message and "2 heads of length 64" in message
    saved = bench.run({"heads": 64, "seq_len": 2, "head_dim": 8, "backends": "flash"}, "--save-tensors")
    path = bench.out / saved["results"][0]["saved_tensors"]
    assert bench.run({"tensors": str(path), "backends": "flash"})["results"][0]["case"]["heads"] == 64
