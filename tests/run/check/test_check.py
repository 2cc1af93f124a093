import json
import shlex

import numpy as np
from plugin_helpers import PYTHON, library, not_sanitized
from safetensors.numpy import save_file

QUICK = ("--device", "cpu", "--threads", 1, "--out", "found")
SAME_MASK = """
import numpy

def same(q, k, v, dropout=0.0):
    k, v = (tensor.repeat(q.shape[1] // k.shape[1], 1) for tensor in (k, v))
    scores = q @ k.swapaxes(2, 3) / q.shape[3] ** 0.5
    weights = numpy.exp(scores - scores.max(3, keepdims=True))
    kept = numpy.random.default_rng(0).random(scores.shape) >= dropout
    return weights / weights.sum(3, keepdims=True) * kept / (1 - dropout) @ v

same.arrays = "numpy"
"""
TWO_FAULTS = """
import numpy

def two(q, k, v, causal=None):
    weights = numpy.exp(q @ k.swapaxes(2, 3) / numpy.float32(q.shape[3] ** 0.5))
    return weights / weights.sum(3, keepdims=True) @ v * (numpy.nan if causal else 1.001)

two.arrays = "numpy"
"""


def check_faulty(bench, fault, *arguments, env=None):
    """Returns the shrunk cases, after running each with the command that was printed for it."""
    env = {"FAULT": fault, **(env or {})}
    plugin = ("--plugin", library(bench, "faulty"))
    narrowed = () if "--config" in arguments else ("--dtypes", "fp32", "--passes", "forward")
    done = bench("check", *plugin, *QUICK, *narrowed, *arguments, code=1, env=env)
    commands = [shlex.split(line)[2:] for line in done.stdout.splitlines() if line.startswith("  reproduce")]
    assert commands
    for command in commands:
        bench(*command, code=1, env=env)
        bench(*command, "--strict")
    return [json.loads((bench.folder / command[2]).read_text())["cases"][0] for command in commands]


def sizes(case):
    return [case[name] for name in ("batch", "heads", "kv_heads", "seq_len", "kv_len", "head_dim")]


def test_our_backends_pass(bench):
    lines = bench("check", *QUICK, "--cases", 13, "--dtypes", "float16").stdout.splitlines()
    tallies = [line for line in lines if not line.startswith(" ")]
    assert [line.split(":")[0] for line in tallies] == ["flash", "efficient", "math"]
    assert all(int(line.split()[1]) > 40 and line.endswith(" 0 failed") for line in tallies)
    assert not (bench.folder / "found").exists()


def test_a_tiny_weight_that_is_flushed_for_every_query_is_no_fault(bench):
    ones = np.ones((1, 1, 200, 1), np.float32)
    k, v = np.array([[0, -85], [1, 2]], np.float32).reshape(2, 1, 1, 2, 1)
    save_file({"q": ones, "k": k, "v": v, "grad_out": ones}, bench.folder / "steep.safetensors")
    bench.run({"tensors": "steep.safetensors", "pass": "forward_backward"}, "--strict")


def test_a_fault_when_kv_len_mod_64_is_1_is_found_shrunk_and_shown_once(bench):
    (case,) = check_faulty(bench, "lone key", "--cases", 20)
    assert sizes(case) == [1, 1, 1, 1, 65, 1]


def test_a_large_case_with_options_shrinks_and_keeps_its_remainder(bench):
    large = {
        "batch": 3,
        "heads": 4,
        "kv_heads": 2,
        "seq_len": 50,
        "kv_len": 961,
        "head_dim": 40,
        "layout": "bshd",
    }
    (case,) = check_faulty(bench, "lone key", "--config", bench.sweep({**large, "distribution": "outliers"}))
    assert sizes(case) == [1, 1, 1, 1, 65, 1]
    assert not {"layout", "distribution"} & set(case)


@not_sanitized
def test_a_crash_is_shrunk_too(bench):
    (case,) = check_faulty(
        bench, "crash", "--config", bench.sweep({"heads": 6, "kv_heads": 2, "seq_len": 4, "head_dim": 8})
    )
    assert sizes(case) == [1, 2, 1, 3, 1, 1]


def test_special_inputs_go_into_a_tensors_file_and_suit_a_narrow_kernel(bench):
    for expected_name in ("faulty-1.safetensors", "faulty-2.safetensors"):
        (case,) = check_faulty(bench, "NaN swallowed", "--filter", "NaN", env={"NARROW": "1"})
        assert case["tensors"] == expected_name
        assert sizes(case) == [1, 1, 1, 3, 1, 64]


@not_sanitized
def test_it_finds_the_negative_scale_fault_of_pytorch_flash(bench):
    arguments = (
        "--backends",
        "torch:flash",
        "--dtypes",
        "float32",
        "--passes",
        "forward",
        "--filter",
        "scale",
    )
    bench("check", *arguments, *QUICK, *PYTHON, code=1)
    cases = [json.loads(path.read_text())["cases"][0] for path in (bench.folder / "found").glob("*.json")]
    assert any(case.get("scale", 1) <= 0 and case["causal"] and case["kv_len"] <= 2 for case in cases)


def test_checking_nothing_is_no_pass(bench):
    plugin = ("--plugin", library(bench, "plain"), *QUICK, "--cases", 2)
    assert "0 passed" in bench("check", *plugin, "--dtypes", "float16", code=1).stdout
    bench("check", *plugin, "--dtypes", "float32")
    bench("check", *plugin, "--dtypes", "float32", "--strict", code=1)


def test_strict_asks_for_the_basic_options_and_for_all_of_a_sweep(bench):
    plugin = ("--plugin", library(bench, "plain"), *QUICK, "--strict")
    edge_cases = ("--dtypes", "float32", "--passes", "forward", "--filter", "tile padding")
    assert " 0 refused" in bench("check", *plugin, *edge_cases).stdout
    assert "any ragged" in bench("check", *plugin, *edge_cases, "--cases", 150, code=1).stdout
    sweep = bench.sweep({"seq_len": 4, "head_dim": 4, "return_lse": [False, True]})
    assert "1 passed, 1 refused" in bench("check", *plugin, sweep, code=1).stdout


def test_a_sweep_takes_check_all_and_narrowed_random_cases(bench):
    sweep = bench.sweep({"seq_len": 2, "kv_len": 65, "head_dim": 4})
    flags = ("--config", sweep, "--check", "all", "--cases", 1, "--dtypes", "float32")
    plugin = ("--plugin", library(bench, "faulty"))
    assert "--check all" in bench("check", *plugin, *QUICK, *flags, code=1, env={"FAULT": "lone key"}).stdout


def check_as_json(bench, *arguments, **options):
    (report,) = json.loads(bench("check", *QUICK, "--format", "json", *arguments, **options).stdout)[
        "backends"
    ]
    return report


def test_a_plan_kept_without_the_scale_is_reproduced_by_two_calls(bench):
    env = {"FAULT": "plan is kept without the scale"}
    sweep = bench.sweep(
        {"batch": 2, "heads": 2, "seq_len": [9, 5], "head_dim": 8, "causal": True, "scale": [None, 0.1]}
    )
    report = check_as_json(
        bench, "--plugin", bench.build / "tests/run/check/zoo/libzoo.so", sweep, code=1, env=env
    )
    (failure,) = report["failures"]
    assert (report["passed"], report["failed"], failure["cases"]) == (2, 2, 2)
    earlier, last = (call["id"] for call in failure["shrunk"])
    assert last.startswith(f"{earlier} scale=") and earlier.startswith("b1 h1 q1 ")
    command = shlex.split(failure["reproduce"])[1:]
    bench(*command, code=1, env=env)
    bench(*command, "--filter", "call 2", env=env)


@not_sanitized
def test_the_worst_failure_comes_first_and_each_cause_once(bench):
    (bench.folder / "two.py").write_text(TWO_FAULTS)
    sweep = bench.sweep({"seq_len": [3, 4], "head_dim": 4, "causal": [False, True]})
    failures = check_as_json(bench, "--plugin", "two.py:two", *PYTHON, sweep, code=1)["failures"]
    assert [("NaN" in failure["reasons"][0], failure["cases"]) for failure in failures] == [
        (True, 2),
        (False, 2),
    ]


def test_it_says_what_was_covered_and_refused(bench):
    plugin = ("--plugin", library(bench, "plain"), "--dtypes", "float32", "--filter", "tile padding")
    report = check_as_json(bench, *plugin, "--cases", 150)
    assert (report["verdict"], report["ending"], report["passed"]) == ("pass", "complete", 155)
    pairs = report["coverage"]["pairs"]
    assert 0 < pairs["covered"] < pairs["total"] - pairs["refused"] < pairs["total"]
    assert "true" in report["coverage"]["refused"]["alibi"]


def test_a_check_that_is_cut_short_says_so(bench):
    done = bench("check", "--backends", "math", *QUICK, "--max-seconds", 1e-9, code=1)
    assert "0 passed" in done.stdout and "--max-seconds ended" in done.stdout


@not_sanitized
def test_correct_kernels_in_plain_pytorch_pass(bench):
    plugin = ("--plugin", f"{bench.root}/tests/run/check/plain_torch.py:everything")
    assert (
        check_as_json(bench, *plugin, *PYTHON, "--dtypes", "float32,bfloat16", "--cases", 150)["passed"] > 200
    )


@not_sanitized
def test_rounding_through_a_running_maximum_is_no_fault(bench):
    case = {
        "seq_len": 5,
        "head_dim": 2,
        "value_dim": 1,
        "distribution": "uniform",
        "pass": "forward_backward",
    }
    sweep = bench.sweep({**case, "batch": [1, 8], "kv_len": [32, 33, 200, 3000]})
    plugin = ("--plugin", f"{bench.root}/tests/run/check/plain_torch.py:online")
    assert check_as_json(bench, *plugin, *PYTHON, sweep)["passed"] == 8


@not_sanitized
def test_a_weight_too_small_to_show_in_the_output_is_not_taken_for_dropped(bench):
    import torch
    from safetensors.torch import save_file

    k = torch.tensor([0.0, *[-94] * 7]).view(1, 1, 8, 1)
    tensors = {"q": torch.ones(1, 1, 1, 1), "k": k, "v": torch.ones(1, 1, 8, 8)}
    tensors["grad_out"] = torch.full((1, 1, 1, 8), 2.0**20)
    save_file({name: one.bfloat16() for name, one in tensors.items()}, bench.folder / "tiny.safetensors")
    sweep = bench.sweep({"tensors": "tiny.safetensors", "dropout": 0.1, "pass": "forward_backward"})
    plugin = ("--plugin", f"{bench.root}/tests/run/check/plain_torch.py:everything")
    assert check_as_json(bench, *plugin, *PYTHON, sweep)["passed"] == 1


@not_sanitized
def test_the_same_dropout_mask_in_every_call_is_found(bench):
    (bench.folder / "same.py").write_text(SAME_MASK)
    plugin = ("--plugin", "same.py:same", *PYTHON, "--dtypes", "float64", "--passes", "forward")
    (failure,) = check_as_json(bench, *plugin, "--cases", 100, "--filter", "tile padding", code=1)["failures"]
    assert failure["reasons"] == ["its dropout mask is the same in every call"]


def test_bad_arguments(bench):
    for arguments, words in [
        (("--dtypes", "float12"), "bfloat16"),
        (("--passes", ","), "--passes"),
        (("--dtypes", "fp8", "--passes", "backward"), "no gradient goes through FP8"),
        (("--cases", "-1"), "--cases"),
        (("--max-seconds", "0"), "a positive number of seconds"),
        (("--format", "xml"), "table, json"),
        (("--config", "quick", "--dtypes", "float16"), "--dtypes chooses among"),
        (("--config", "quick", "--cases", 0, "--passes", "forward"), "--passes chooses among"),
        (("--filter", "no such case"), "no such case"),
    ]:
        assert words in bench("check", *arguments, code=2).stderr
