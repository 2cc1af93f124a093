"""No row is ok unjudged, and no correct kernel is called wrong."""

import json
import re

import numpy as np
from plugin_helpers import KERNELS, ONCE, PYTHON, assert_outcomes, library, not_sanitized, run_named
from safetensors.numpy import save_file

SHAPE = {"heads": 2, "seq_len": 64, "head_dim": 16}


def plugins(file, *names):
    loads = [word for name in names for word in ("--plugin", f"{KERNELS}/{file}.py:{name}")]
    return ["--backends", names[0], *loads, *PYTHON]


def reasons(row):
    return row["status"] + ": " + "; ".join(row["reasons"])


@not_sanitized
def test_a_kernels_own_dropout_is_judged(bench):
    cases = {name: {"pass": name} for name in ("forward", "backward", "forward_backward")}
    cases["long"] = {"seq_len": 1, "kv_len": 3000, "heads": 64}
    flags = plugins("sly", "honest", "zeros_under_dropout", "half_the_rate", "one_mask_for_every_call")
    rows = run_named(bench, {**SHAPE, "heads": 8, "dropout": 0.4}, cases, *flags, code=1)
    assert_outcomes(rows["honest"], {})
    for name in ("zeros_under_dropout", "half_the_rate"):
        assert_outcomes(rows[name], dict.fromkeys(cases, ("wrong", "where a dropout of 0.4 drops")))
    assert_outcomes(rows["one_mask_for_every_call"], dict.fromkeys(cases, ("wrong", "same in every call")))
    assert rows["honest"]["forward"]["deterministic"] is None
    assert "zeros_under_dropout is fastest" not in bench.last.stdout


@not_sanitized
def test_results_that_change_or_come_late(bench):
    # Too large for every row to be in the sample.
    shared = {**SHAPE, "timing": {**ONCE, "budget_ms": 100_000}, "seq_len": 20_000, "kv_len": 128}
    flags = plugins("sly", "honest", "race", "lazy", "zeroes_a_row")
    rows = {name: one["a"] for name, one in run_named(bench, shared, {"a": {}}, *flags, code=1).items()}
    deviation = rows["honest"]["deviation"]
    assert deviation["rows_checked"] < deviation["rows_total"] and rows["honest"]["deterministic"] is True
    assert deviation["rows_screened"] == deviation["rows_total"] and "were checked" not in bench.last.stdout
    assert re.match("wrong: .*row 7003", reasons(rows["zeroes_a_row"]))
    assert "wrong: on a later call with the same inputs" in reasons(rows["race"])
    assert "row 6667" in reasons(rows["race"]) and rows["race"]["deterministic"] is False
    assert re.match("wrong: .*Later, a subclass", reasons(rows["lazy"]))


@not_sanitized
def test_replayed_answers_are_caught_in_every_pass(bench):
    shared = {**SHAPE, "timing": {**ONCE, "iterations": 8, "repetitions": 2}}
    rows = run_named(bench, shared, {"a": {}}, *plugins("sly", "replays_after_ten_calls"), code=1)
    assert_outcomes(rows["replays_after_ten_calls"], {"a": ("wrong", "it caches its answers")})
    cases = {name: {"pass": name, "seq_len": 64 + len(name)} for name in ("backward", "forward_backward")}
    flags = plugins("sly", "keeps_gradients", "keeps_gradients_for_any_grad_out")
    for one in run_named(bench, shared, cases, *flags, code=1).values():
        assert_outcomes(one, dict.fromkeys(cases, ("wrong", "cache")))


def test_the_table_says_what_share_was_checked_without_a_screen(bench):
    case = {"seq_len": 20_000, "kv_len": 256, "head_dim": 16, "dtype": "bfloat16", "backends": "flash"}
    row = bench.run(case, "--memory-limit", "2MiB")["results"][0]
    share = 100 * row["deviation"]["rows_checked"] / row["deviation"]["rows_total"]
    assert row["status"] == "ok" and f"only {share:.1f}% of its rows were checked" in bench.last.stdout


@not_sanitized
def test_an_unsteady_kernel_is_accused_of_nothing(bench):
    flags = plugins("sly", "reorders_its_sums", "slow_on_every_third_call")
    rows = run_named(bench, SHAPE, {str(length): {"seq_len": length} for length in (8, 9, 10)}, *flags)
    assert [row["deterministic"] for row in rows["reorders_its_sums"].values()] == [False] * 3
    assert "not deterministic" in bench.last.stdout


@not_sanitized
def test_a_compiled_function_never_runs_eagerly_unseen(bench):
    cases = {str(length): {"seq_len": length} for length in range(2, 14)}
    assert_outcomes(run_named(bench, SHAPE, cases, *plugins("compiled", "static"))["static"], {})
    flags = plugins("compiled", "past_the_limit", "suppressed", "with_a_break")
    rows = run_named(bench, SHAPE, {"a": {"heads": 12}}, *flags, code=1)
    for name in ("past_the_limit", "suppressed"):
        assert_outcomes(rows[name], {"a": ("wrong", "ran eagerly")})
    assert_outcomes(rows["with_a_break"], {})
    assert "left a part of it to run eagerly" in "".join(rows["with_a_break"]["a"]["warnings"])


@not_sanitized
def test_a_tolerance_admits_an_approximate_kernel_and_marks_it(bench):
    flags = plugins("sly", "int8_scores", "tolerant") + ["--plugin", f"tight={KERNELS}/sly.py:tolerant"]
    rows = run_named(bench, SHAPE, {"a": {}}, *flags, "--tolerance", "tight=1e-4", code=1)
    assert_outcomes(rows["int8_scores"], {"a": ("wrong", "what rounding explains")})
    assert_outcomes(rows["tight"], {"a": ("wrong", "the tolerance is 0.0001")})
    assert_outcomes(rows["tolerant"], {})
    assert [one["a"]["approximate"] for one in rows.values()] == [False, True, True]
    assert re.search(r"tolerant ≈.*\n +approximate: relative error \d.\de-[23]", bench.last.stdout)
    bench("plot", bench.out, "--out", "chart.svg")
    assert "tolerant ≈ (error up to" in (bench.folder / "chart.svg").read_text()
    assert "approximate: relative error" in bench("export", bench.out, "--format", "markdown").stdout


@not_sanitized
def test_a_tolerance_holds_beside_rows_that_are_all_rounding_and_hides_no_race(bench):
    flags = (
        *plugins("sly", "rounds_to_float16"),
        "--dtypes",
        "float32",
        "--passes",
        "forward",
        "--filter",
        "mask value",
    )
    assert "2 passed, 0 refused, 0 failed" in bench("check", *flags, "--tolerance", 0.01).stdout
    shared = {**SHAPE, "timing": {**ONCE, "budget_ms": 100_000}, "seq_len": 20_000, "kv_len": 128}
    row = run_named(bench, shared, {"a": {}}, *plugins("sly", "race"), "--tolerance", 0.02, code=1)["race"][
        "a"
    ]
    assert "on a later call" in reasons(row) and row["tolerance"] == 0.02


@not_sanitized
def test_faults_in_keys_that_no_sample_holds(bench):
    shared = {
        "seq_len": 8192,
        "causal": True,
        "head_dim": 4,
        "pass": "forward_backward",
        "timing": {**ONCE, "iterations": 2},
    }
    rows = run_named(bench, shared, {"a": {}}, *plugins("sly", "race_in_dk", "zeroes_rows_of_dk"), code=1)
    for name in rows:
        assert_outcomes(rows[name], {"a": ("wrong", "dk's worst row (batch 0, head 0, row 812")})
    names = [f"{fault}_under_dropout" for fault in ("skips_last_keys", "first_heads_values", "coarse_values")]
    case = {**SHAPE, "heads": 2, "kv_len": 30, "dropout": 0.1}
    rows = run_named(bench, case, {"a": {}}, *plugins("sly", *names), code=1)
    for name in names:
        assert_outcomes(rows[name], {"a": ("wrong", "shows its dropout mask")})


def test_a_tolerance_excuses_no_misbehaviour_and_is_checked(bench):
    flags = "--backends", "rogue", "--plugin", library(bench, "rogue"), "--tolerance", "90%"
    rows = run_named(bench, SHAPE, {"writes nothing": {"heads": 13}}, *flags, code=1)
    assert_outcomes(rows["rogue"], {"writes nothing": ("wrong", "NaN or infinite")})
    for value, words in [("1", "below 1"), ("-0.1", "above 0"), ("flsah=0.1", 'mean "flash"'), ("x", "0.02")]:
        assert words in bench("run", f"--tolerance={value}", code=2).stderr


@not_sanitized
def test_key_gradients_of_a_long_case_are_judged_on_a_few_queries(bench):
    shared = {"seq_len": 6400, "head_dim": 4, "pass": "forward_backward", "timing": {**ONCE, "budget_ms": 0}}
    rows = run_named(bench, shared, {"a": {}}, *plugins("sly", "honest", "skips_late_queries_in_dv"), code=1)
    assert_outcomes(rows["honest"], {})
    assert_outcomes(rows["skips_late_queries_in_dv"], {"a": ("wrong", "dv's worst row")})
    assert "cached" not in reasons(rows["skips_late_queries_in_dv"]["a"])
    honest = rows["honest"]["a"]
    assert honest["deviation"]["rows_checked"] < 1000 < honest["gradient_deviation"]["dk"]["rows_checked"]


@not_sanitized
def test_pytorchs_backward_pass_with_one_key_is_right(bench):
    shared = {"seq_len": 71, "kv_len": 1, "head_dim": [1, 8, 64], "heads": [1, 3], "pass": "backward"}
    bench.run({**shared, "dtype": ["float32", "float16"], "backends": ["torch:flash"]}, *PYTHON, "--strict")


def test_nan_in_a_hidden_value_may_spread_within_its_head_only(bench):
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 2, 40, 8), np.float32)
    v[0, 0, 5] = np.nan
    save_file({"q": q, "k": k, "v": v, "mask": np.arange(40) != 5}, bench.folder / "nan.safetensors")
    passes = ["forward", "forward_backward"]
    results = bench.run(
        {"tensors": "nan.safetensors", "pass": passes, "backends": "efficient,math"}, "--strict"
    )
    assert all("may spread" in row["warnings"][0] for row in results["results"])


@not_sanitized
def test_a_tensors_file_that_changes_during_a_run_ends_it(bench):
    save_file(
        dict(zip("qkv", np.ones((3, 1, 1, 4, 8), np.float32), strict=True)), bench.folder / "in.safetensors"
    )
    (bench.folder / "my.py").write_text(
        "def mine(q, k, v):\n    with open('in.safetensors', 'r+b') as file:\n"
        "        file.seek(-1, 2), file.write(b'A')\n    return v + 0\nmine.arrays = 'numpy'\n"
    )
    bench.run(
        {"tensors": "in.safetensors"}, "--backends", "mine,math", "--plugin", "my.py:mine", *PYTHON, code=2
    )
    assert "in.safetensors changed during the run" in bench.last.stderr
    assert not json.loads((bench.out / "results.json").read_text())["complete"]
