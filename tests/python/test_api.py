"""`import sdpa_bench`, from the build."""

import functools
import os
import subprocess
import sys
import threading

import numpy as np
import pandas
import pytest
from conftest import BUILD
from plugin_helpers import ONCE, environment_with_kernel, not_sanitized, scripted_build

pytestmark = not_sanitized
PACKAGES = BUILD / "lib/sdpa-bench/python"
SWEEP = {"seq_len": range(4, 6), "head_dim": np.int64(8), "device": "cpu", "threads": 1, "timing": ONCE}


@pytest.fixture
def sdpa_bench(bench, monkeypatch):
    monkeypatch.syspath_prepend(PACKAGES)
    monkeypatch.chdir(bench.folder)
    return __import__("sdpa_bench")


def numpy_kernel(spoil=lambda out, keys: out):
    def mine(q, k, v, block=1):
        scores = q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return spoil(weights / weights.sum(-1, keepdims=True) @ v, k.shape[2])

    mine.arrays = "numpy"
    return mine


def test_run_takes_functions_and_leaves_no_file(bench, sdpa_bench):
    crashes = numpy_kernel(lambda out, keys: out if keys == 5 else os.abort())
    results = sdpa_bench.run(SWEEP, backends=["flash", numpy_kernel(), crashes], label="a, b")
    assert [(row["backend"], row["status"]) for row in results.rows[:3]] == [
        ("flash", "ok"),
        ("mine", "ok"),
        ("mine_3", "crashed"),
    ]
    assert [row["status"] for row in results.rows[3:]] == ["ok"] * 3
    assert results.environment["label"] == "a, b" and list(bench.folder.iterdir()) == []

    results.save("kept")
    assert sdpa_bench.load("kept").rows == results.rows
    frame, stored = results.to_pandas(), pandas.read_csv("kept/results.csv")
    for column in ("id", "backend", "seq_len", "mean_ms", "rmse"):
        pandas.testing.assert_series_equal(frame[column], stored[column])
    with pytest.raises(FileExistsError):
        results.save("kept")


def test_options_are_the_flags(sdpa_bench):
    options = {"param": {"block": [1, 2]}, "tolerance": {"tuned": 0.01}, "seq_len": [7], "strict": True}
    rows = sdpa_bench.run(SWEEP, {"tuned": numpy_kernel()}, **options).rows
    assert [(row["backend"], row["approximate"], row["case"]["seq_len"]) for row in rows] == [
        ("tuned[block=1]", True, 7),
        ("tuned[block=2]", True, 7),
    ]
    with pytest.raises(sdpa_bench.InputError, match='mean "--threads"'):
        sdpa_bench.run(SWEEP, thread=1)
    with pytest.raises(sdpa_bench.InputError, match="cannot be sent"):
        sdpa_bench.run(SWEEP, [functools.partial(numpy_kernel(), block=threading.Lock())])


def test_a_check_reports_how_much_it_checked(sdpa_bench):
    def short(q, k, v):
        if k.shape[2] > 1:
            raise NotImplementedError("one key at most")
        return v.copy()

    short.arrays = "numpy"
    with pytest.warns(UserWarning, match="little of short was checked: it took 1 and refused 91"):
        report = sdpa_bench.check(short, {"seq_len": range(1, 93), "head_dim": 4}, device="cpu")
    assert (report.passed, report.refused, report.coverage["pairs"]["covered"]) == (1, 91, 0)


def test_a_failed_check_has_the_shrunk_case(sdpa_bench):
    wrong = numpy_kernel(lambda out, keys: out * (2 if keys > 64 else 1))
    with pytest.raises(AssertionError, match="shrunk to +b1 h1 q1 kv65 d1 float32") as failure:
        sdpa_bench.check(wrong, {"seq_len": 100, "head_dim": 16}, device="cpu", out="found")
    assert [row["status"] for row in sdpa_bench.run(failure.value.cases[0], [wrong], device="cpu").rows] == [
        "wrong"
    ]


@pytest.mark.parametrize(("time", "verdict", "of_row"), [(1, "pass", "same"), (92, "fail", "slower")])
def test_ab_is_true_only_if_it_passed(bench, sdpa_bench, time, verdict, of_row):
    sides = scripted_build(bench, "base", [1]), scripted_build(bench, "new", [time])
    comparison = sdpa_bench.ab(*sides, {**SWEEP, "seq_len": 4}, threshold=0.03, backends="flash")
    assert (comparison.verdict, comparison.rows[0]["verdict"]) == (verdict, of_row)
    assert comparison.decided and bool(comparison) == (verdict == "pass")


def test_ab_takes_functions(sdpa_bench):
    comparison = sdpa_bench.ab(numpy_kernel(), numpy_kernel(lambda out, keys: -out), {**SWEEP, "seq_len": 4})
    assert not comparison and comparison.rows[0]["verdict"] == "broken"


def test_ab_says_when_it_decided_nothing(sdpa_bench):
    # The two sides do not fit in memory together.
    sweep = {**SWEEP, "heads": 64, "seq_len": 16, "head_dim": 64}
    with pytest.warns(UserWarning):
        comparison = sdpa_bench.ab("flash", "flash", sweep, memory_limit="1.8MiB")
    assert not comparison and (comparison.verdict, comparison.decided) == ("undecided", False)


def test_a_partial_keeps_its_functions_attributes(sdpa_bench):
    def prepare(q, k, v, block=1):
        return q, k, v * block / 2

    mine = numpy_kernel()
    mine.prepare = prepare
    rows = sdpa_bench.run({**SWEEP, "seq_len": 4}, [functools.partial(mine, block=2), mine]).rows
    assert [row["status"] for row in rows] == ["ok", "wrong"]


def test_another_environment_keeps_its_own_packages(bench, sdpa_bench, monkeypatch):
    for name in ("caller", "other"):
        environment_with_kernel(bench.folder / name, name)
    monkeypatch.syspath_prepend(next((bench.folder / "caller").glob("lib/*/site-packages")))
    (row,) = sdpa_bench.run({**SWEEP, "seq_len": 4}, [__import__("pkg").attend], python="other").rows
    assert row["status"] == "unsupported" and row["reasons"] == ["other"]


def test_a_backend_with_a_sign_of_equality_is_no_plugin(sdpa_bench):
    names = ["flash", "flash:hopper[tiles=128x176x2]"]
    assert [row["backend"] for row in sdpa_bench.run({**SWEEP, "seq_len": 4}, names).rows] == names


@pytest.mark.parametrize(("planted", "code"), [("", 0), (".half().float()", 1)])
def test_the_pytest_example_passes_a_right_kernel_and_fails_a_wrong_one(bench, planted, code):
    text = (
        (bench.root / "examples/test_my_kernel.py")
        .read_text()
        .replace("softmax(dim=-1)", "softmax(dim=-1)" + planted)
    )
    (bench.folder / "test_mine.py").write_text(
        text.replace('["float32"]', '["float32"], filter="groups|scale", cases=5')
    )
    command = [sys.executable, "-m", "pytest", "-q", "--import-mode=importlib", "test_mine.py"]
    env = {**os.environ, "PYTHONPATH": str(PACKAGES), "CUDA_VISIBLE_DEVICES": "", "TMPDIR": str(bench.folder)}
    done = subprocess.run(command, cwd=bench.folder, env=env, capture_output=True, text=True)
    assert done.returncode == code and ("shrunk to" in done.stdout) == bool(code), done.stdout


def test_keywords_take_what_a_sweep_does(sdpa_bench):
    def ignores_caches(q, k, v):
        return q

    options = {"seq_len": 4, "head_dim": 8, "documents": [[1, 3], [2, 2]], "kv_dtype": np.int8}
    rows = sdpa_bench.run(backends=[ignores_caches], device="cpu", **options).rows
    assert [row["case"]["documents"] for row in rows] == [[1, 3], [2, 2]]
    assert "ignores_caches" in rows[0]["reasons"][0]
    with pytest.raises(sdpa_bench.InputError, match="dry run"):
        sdpa_bench.run(dry_run=True)
