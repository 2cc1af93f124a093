"""check --invariance."""

import json
import shlex

BY_THE_BATCH = {"FAULT": "keys are split to fill the machine"}
FIXED_TWIN = {"FAULT": "keys are split in fixed runs"}
BATCHES = ("--dtypes", "float32", "--passes", "forward", "--filter", "in a batch|beside prefill")


def check(bench, *arguments, **options):
    flags = "--device", "cpu", "--threads", 3, "--out", "found", "--format", "json"
    (report,) = json.loads(bench("check", *flags, *arguments, **options).stdout)["backends"]
    return report


def zoo(bench):
    return "--plugin", bench.build / "tests/run/check/zoo/libzoo.so"


def test_a_split_that_depends_on_the_batch_fails_and_is_shrunk(bench):
    sweep = bench.sweep({"batch": 5, "heads": 2, "seq_len": 2, "kv_len": 700, "head_dim": 8})
    assert check(bench, *zoo(bench), sweep, env=BY_THE_BATCH)["compared"] is None
    (failure,) = check(bench, *zoo(bench), sweep, "--invariance", env=BY_THE_BATCH, code=1)["failures"]
    (case,) = json.loads((bench.folder / failure["file"]).read_text())["cases"]
    assert case["batch"] <= 5 and case["kv_len"] < 700 and case["seq_len"] == 1
    assert (
        "not batch-invariant: sequence" in failure["reasons"][0] and "alone is b1 " in failure["reasons"][0]
    )
    command = shlex.split(failure["reproduce"])[1:]
    bench(*command, code=1, env=BY_THE_BATCH)
    bench(*command, env=FIXED_TWIN)


def test_the_default_cases_fail_it_and_pass_its_fixed_twin(bench):
    report = check(bench, *zoo(bench), *BATCHES, "--invariance", env=FIXED_TWIN)
    assert report["compared"] == report["passed"] >= 8
    failures = check(bench, *zoo(bench), *BATCHES, "--invariance", env=BY_THE_BATCH, code=1)["failures"]
    assert all("not batch-invariant" in failure["reasons"][0] for failure in failures) and failures


def test_math_passes_with_any_option(bench):
    assert check(bench, "--backends", "math", *BATCHES, "--invariance", "--cases", 150)["compared"] > 40


def test_comparing_nothing_is_no_pass(bench):
    sweep = bench.sweep({"batch": 2, "seq_len": 4, "head_dim": 4, "dropout": 0.5})
    report = check(bench, "--backends", "math", sweep, "--invariance", code=1)
    assert report["compared"] == 0 and "nothing is known of its invariance" in report["warning"]
