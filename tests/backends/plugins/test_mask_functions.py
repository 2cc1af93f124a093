"""--mask-mod: a mask of the user's own."""

import json
import shlex
import sys

import pytest
from plugin_helpers import KERNELS, PYTHON, RAGGED, SHAPE, assert_outcomes, not_sanitized, run_named

pytestmark = not_sanitized
FILE = KERNELS / "own_masks.py"
CASES = {
    "plain": {},
    "long": {"seq_len": 200, "kv_len": 200, "dtype": "bfloat16"},
    "training": {"pass": "forward_backward"},
}


def masked_by(name):
    return ("--mask-mod", f"{FILE}:{name}", *PYTHON)


def plugins(*names):
    return [word for name in names for word in ("--plugin", f"{FILE}:{name}")]


def test_every_way_to_take_it(bench):
    kernels = ("takes_function", "takes_tensor", "has_it_built_in")
    backends = ("--backends", "flash,efficient,math,torch:math")
    rows = run_named(bench, SHAPE, CASES, *backends, *plugins(*kernels), *masked_by("stripes"))
    assert len(rows) == 7
    for by_name in rows.values():
        assert_outcomes(by_name, {})
    row = rows["math"]["plain"]
    assert row["flops"] == 2 * 6 * sum(query // 2 + 1 for query in range(21)) * 4 * 16
    assert row["id"] == f"b2 h6/2 q21 kv34 d16 float32 mask_mod={row['case']['mask_mod']}"
    assert row["case"]["mask_mod"].startswith("stripes:")
    assert "built in" in " ".join(rows["has_it_built_in"]["plain"]["warnings"])
    again = json.loads(bench("export", bench.out / "results.csv", "--format", "json").stdout)["results"]
    assert again[0]["id"] == row["id"] and again[0]["case"]["mask_mod"] == row["case"]["mask_mod"]


def test_it_goes_with_the_other_options(bench):
    cases = {
        "causal": {"causal": "top_left", "window_left": 4},
        "ragged": {"ragged": RAGGED, "layout": "bshd"},
        "layer": {"kv_len": 21, "embed_dim": 12},
    }
    backends = ("--backends", "flash,efficient,torch:flex-eager")
    rows = run_named(bench, SHAPE, cases, *backends, *masked_by("by_head"))
    for by_name in rows.values():
        assert_outcomes(by_name, {})
    seen = [(b, h, q, k) for b in range(2) for h in range(6) for q in range(21) for k in range(34)]
    pairs = sum(0 <= q - k <= 4 and (k + h + b) % 3 != 0 for b, h, q, k in seen)
    assert rows["flash"]["causal"]["flops"] == pairs * 4 * 16


def test_another_mask_is_wrong(bench):
    arguments = ("--backends", "has_it_built_in", *plugins("has_it_built_in"), *masked_by("by_table"))
    rows = run_named(bench, SHAPE, {"plain": {}}, *arguments, code=1)
    assert_outcomes(rows["has_it_built_in"], {"plain": ("wrong", "out")})


def test_check_finds_a_fault_at_a_tiles_edge(bench):
    def check(kernel, code):
        flags = ("--cases", 60, "--dtypes", "float32", "--passes", "forward", "--format", "json")
        done = bench("check", *plugins(kernel), *masked_by("stripes"), *flags, "--threads", 1, code=code)
        return json.loads(done.stdout)["backends"][0]

    assert check("has_it_built_in", 0)["passed"] >= 60
    failure = check("wrong_at_an_edge", 1)["failures"][0]
    assert " q65 kv65 " in failure["shrunk"][-1]["id"]
    bench(*shlex.split(failure["reproduce"])[1:], code=1)


def test_ab_takes_it(bench):
    arguments = ("ab", "math", f"{FILE}:has_it_built_in", bench.sweep(SHAPE), "--format", "json")
    done = bench(*arguments, *masked_by("by_table"), code=1)
    assert "mask_mod=by_table:" in done.stdout and "broken" in done.stdout


def test_from_python(bench, monkeypatch):
    monkeypatch.syspath_prepend(bench.build / "lib/sdpa-bench/python")
    import sdpa_bench

    sweep = {"seq_len": 6, "head_dim": 4, "device": "cpu"}
    [row] = sdpa_bench.run(sweep, ["flash"], iterations=1, mask_mod=lambda b, h, q, k: q == k).rows
    assert (row["status"], row["flops"]) == ("ok", 6 * 4 * 4)
    del sys.modules["sdpa_bench"]


@pytest.mark.parametrize(
    ("function", "change", "words"),
    [
        ("stripe", {}, 'did you mean "stripes"'),
        ("numbers", {}, "expected a tensor of bool"),
        ("by_table", {"kv_len": 41}, "IndexError"),
        ("stripes", {"mask": "bool"}, "sets mask too"),
        ("stripes", {"seq_len": 70_000, "kv_len": 70_000}, "the limit is 2^32"),
        ("stripes", {"mask_mod": "a.py:f"}, "use --mask-mod"),
    ],
)
def test_bad_input(bench, function, change, words):
    assert words in bench("run", bench.sweep({**SHAPE, **change}), *masked_by(function), code=2).stderr


def test_a_chart_over_lengths_names_the_mask(bench):
    bench.run({"seq_len": [8, 16, 32], "head_dim": 8, "backends": "math"}, *masked_by("stripes"))
    bench("plot", bench.out, "--x", "seq_len", "--out", "chart.svg")
    assert "mask_mod=stripes" in (bench.folder / "chart.svg").read_text()
