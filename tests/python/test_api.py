"""`import sdpa_bench`, from the build."""

import copy
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import warnings
from unittest import mock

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
    (bench.folder / "test_mine.py").write_text(text.replace("cases=200", 'filter="groups|scale", cases=5'))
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


LABELS = ["a, b", "block=64", 'q/k "v" \\', " f[1", "f[2]", "größe.1"]


def test_a_label_is_any_text(bench, sdpa_bench):
    backends = {"flash": "flash", **dict.fromkeys(LABELS, numpy_kernel())}
    options = {
        "tolerance": {label: 0.01 for label in LABELS[:3]},
        "python": {label: sys.executable for label in LABELS},
        "param": {"block=64.block": [2]},
    }
    for _ in range(2):
        results = sdpa_bench.run(
            {**SWEEP, "seq_len": 4},
            backends,
            baseline="a, b",
            out="kept",
            force=True,
            save_tensors=True,
            **options,
        )
        assert {row["status"] for row in results.rows} == {"ok"}
        assert len(list((bench.folder / "kept/tensors").iterdir())) == len(backends)
        assert [(row["backend"], row["approximate"]) for row in results.rows] == [
            (label.replace("64", "64[block=2]"), label in LABELS[:3]) for label in backends
        ]
        backends.pop("flash", None)
        backends["math"] = "math"


def test_the_program_reads_what_a_backends_word_means(bench, sdpa_bench):
    plugin = bench.folder / "a,b=c.py"
    plugin.write_text("def mine(q, k, v): return v\nmine.arrays = 'numpy'")
    words = [f"{plugin}:mine", "MATH", f"other={plugin}:mine", "flash"]
    rows = sdpa_bench.run({**SWEEP, "seq_len": 1}, words).rows
    assert [row["backend"] for row in rows] == ["mine", "math", "other", "flash"]
    for backends, message in [
        (["torch:flsah"], 'mean "torch:flash"'),
        ({"ours": "flash"}, "is built in"),
        ([], "no backend"),
    ]:
        with pytest.raises(sdpa_bench.InputError, match=message):
            sdpa_bench.run(SWEEP, backends)


def test_the_frame_has_the_columns_and_the_values_of_the_csv(sdpa_bench):
    cases = [
        {"pass": "forward_backward", "mask": "additive", "bias_grad": True, "sinks": True},
        {"kv_dtype": "int8", "return_lse": True},
        {"embed_dim": 8, "pass": "backward"},
    ]
    results = sdpa_bench.run(
        {**SWEEP, "seq_len": 4, "cases": cases},
        ["math", numpy_kernel()],
        param={"block": 2},
        repetitions=2,
        out="kept",
    )
    frame, stored = results.to_pandas(), pandas.read_csv("kept/results.csv", float_precision="round_trip")
    assert set(frame) == set(stored) - {"tensors_hash", "mask_mod"}  # Only a case with a file has those.
    numbers = stored.dropna(axis=1, how="all").select_dtypes("number")
    assert {"block", "ci95_low_ms", "dq_rmse", "total_rmse", "lse_rmse"} <= set(numbers)
    pandas.testing.assert_frame_equal(frame[numbers.columns], numbers, check_dtype=False)


def test_results_are_drawn_reported_and_compared(bench, sdpa_bench):
    results = sdpa_bench.run(SWEEP, ["flash", "math"], repetitions=9, iterations=1)
    assert results.plot("times.png")._repr_png_() == (bench.folder / "times.png").read_bytes()
    assert (bench.folder / "times.png").read_bytes().startswith(b"\x89PNG")
    results.report("report.html", title="a < b")
    assert "a &lt; b" in (bench.folder / "report.html").read_text()
    with pytest.raises(sdpa_bench.InputError, match=r"\.svg or \.png"):
        results.plot("times.pdf")

    def taking(milliseconds):
        run = copy.deepcopy(results)
        for row in run.rows:
            samples = [[milliseconds * (1 + index / 1000)] for index in range(9)]
            row["timing"] = {**dict.fromkeys(["mean_ms", "median_ms", "min_ms", "p95_ms"], milliseconds)}
            row["timing"]["samples_ms"] = samples
        return run

    taking(1).save("base")
    assert sdpa_bench.compare("base", taking(1))
    slower = sdpa_bench.compare(taking(1), taking(2))
    assert not slower and {row["verdict"] for row in slower.rows} == {"slower"}
    assert sdpa_bench.compare(taking(1), taking(2), threshold=1.5)

    results.rows = [row for row in results.rows if row["backend"] == "math"]
    chart = results.plot(y="error")._repr_svg_()
    assert "math" in chart and "flash" not in chart
    assert sorted(path.name for path in bench.folder.iterdir()) == ["base", "report.html", "times.png"]


def test_messages_come_as_data_and_not_from_what_is_printed(bench, sdpa_bench, monkeypatch):
    # As if the loader had printed this before the program started.
    wrapper = bench.folder / "wrapper"
    wrapper.write_text(f'#!/bin/sh\necho "warning: noise\nerror: noise" >&2\nexec "{bench.executable}" "$@"')
    wrapper.chmod(0o755)
    monkeypatch.setattr("sdpa_bench._program.find_program", lambda name: wrapper)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = sdpa_bench.run({**SWEEP, "seq_len": 4}, ["math"])
        results._content["complete"] = False
        results.plot()
        with pytest.raises(sdpa_bench.InputError, match="^--threads: "):
            sdpa_bench.run(SWEEP, threads="many")
    assert [(str(one.message), one.filename) for one in caught] == [
        ("run did not finish, so rows may be missing", __file__)
    ]


@pytest.mark.parametrize("quiet", [False, True])
def test_a_notebook_shows_progress(sdpa_bench, monkeypatch, quiet):
    ipython = mock.Mock()
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setitem(sys.modules, "IPython.display", ipython)
    sdpa_bench.run({**SWEEP, "name": "<b>"}, ["math"], quiet=quiet)
    shown = [call.args[0] for call in ipython.display().update.call_args_list]
    if quiet:
        assert shown == []
    else:
        assert "<progress" in shown[0]["text/html"] and "1/2 &lt;b&gt;" in shown[0]["text/html"]
        assert shown[-1] == {"text/plain": ""}


def test_a_terminal_shows_progress_and_a_log_does_so_seldom(sdpa_bench, monkeypatch, capsys):
    sdpa_bench.run(SWEEP, ["math"])
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("sdpa_bench._progress.Display.seconds_between", 0)
    sdpa_bench.run(SWEEP, ["math"])
    assert re.match(r" +\d+%  1/2 b1 .*\n", capsys.readouterr().err)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    sdpa_bench.run(SWEEP, ["math"])
    assert re.fullmatch(r"\r +\d+%  1/2 b1 [^\n]*\r\x1b\[K", capsys.readouterr().err)


def test_an_interruption_ends_the_program_and_keeps_its_results(bench, sdpa_bench, monkeypatch):
    monkeypatch.setattr("sdpa_bench._progress.Display.update", mock.Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        sdpa_bench.run(
            {**SWEEP, "timing": {"budget_ms": 600_000, "warmup_ms": 600_000}}, ["math"], out="kept"
        )
    assert json.loads((bench.folder / "kept/results.json").read_text())["complete"] is False


def test_the_package_finds_its_program_as_a_wheel_lays_it_out(bench):
    package = shutil.copytree(PACKAGES / "sdpa_bench", bench.folder / "anywhere/sdpa_bench")
    command = [sys.executable, "-m", "sdpa_bench", "--version"]
    options = {"env": {"PYTHONPATH": package.parent, "PATH": BUILD}, "capture_output": True, "text": True}
    assert "install sdpa-bench again" in subprocess.run(command, **options).stderr
    (package / "_home/bin").mkdir(parents=True)
    (package / "_home/bin/sdpa-bench").symlink_to(bench.executable)
    assert subprocess.run(command, **options).stdout == bench("--version").stdout
