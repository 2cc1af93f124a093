import json
import shutil
import subprocess

import pytest
from plugin_helpers import (
    KERNELS,
    PYTHON,
    environment_with_kernel,
    not_sanitized,
    refusing_kernel,
    scripted_build,
)

CASE = {"batch": 2, "heads": 2, "seq_len": 32, "head_dim": 16}


def ab(bench, base, new, *arguments, case=CASE, code=0):
    """By default no slowdown could fail, so that the machine's load decides nothing."""
    flags = ["--config", bench.sweep(case), "--format", "json", "--threads", 1]
    flags += [] if "--max-seconds" in arguments else ["--max-seconds", 0.01]
    flags += [] if "--threshold" in arguments else ["--threshold", "1000000%"]
    return json.loads(bench("ab", base, new, *flags, *arguments, code=code).stdout)


def test_two_backends_are_timed(bench):
    (row,) = ab(bench, "math", "flash")["rows"]
    assert (row["id"], row["backend"]) == ("b2 h2 q32 kv32 d16 float32", "math → flash")
    assert row["ci95"][0] <= row["ratio"] <= row["ci95"][1]
    assert row["base_ms"] > 0 and row["new_ms"] > 0


def test_another_executable_runs_each_backend_or_the_one_named(bench):
    other = bench.folder / "other build"
    other.write_text(f'#!/bin/sh\necho "$@" >> "{bench.folder}/calls"\nexec "{bench.executable}" "$@"\n')
    other.chmod(0o755)
    assert [
        row["backend"] for row in ab(bench, other, bench.executable, "--backends", "flash,math")["rows"]
    ] == ["flash", "math"]
    # One fresh worker for each of the four rounds.
    assert (bench.folder / "calls").read_text().splitlines().count("worker math") == 4
    assert [row["backend"] for row in ab(bench, other, "efficient")["rows"]] == ["efficient"]


def test_a_refusal_on_the_new_side_is_broken(bench):
    outcome = ab(bench, "math", "flash", case=CASE | {"dtype": ["float32", "float64"]}, code=1)
    assert outcome["verdict"] == "fail"
    assert outcome["rows"][1]["verdict"] == "broken" and "float64" in outcome["rows"][1]["note"]


def test_sides_that_fit_only_alone_are_inconclusive(bench):
    case = {"heads": 64, "seq_len": 16, "head_dim": 64}
    (row,) = ab(bench, "flash", "flash", "--memory-limit", "1.8MiB", case=case, code=3)["rows"]
    ab(bench, "flash", "flash", "--memory-limit", "1.8MiB", "--strict", case=case, code=1)
    assert row["verdict"] == "inconclusive" and "memory" in row["note"]


def test_a_side_that_is_nothing_to_run_is_refused(bench):
    assert '"flash"' in bench("ab", "flsah", "math", code=2).stderr
    assert "no such file" in bench("ab", "old/sdpa-bench", "math", code=2).stderr
    assert "use `compare`" in bench("ab", bench.folder, "math", code=2).stderr
    assert "cannot start" in bench("ab", shutil.which("true"), "math", code=2).stderr


def test_an_executable_is_never_passed_over(bench):
    other = shutil.which("true")
    assert "--in-process cannot" in bench("ab", other, "flash", "--in-process", code=2).stderr
    assert "runs in Python" in bench("ab", other, "torch:flash", code=2).stderr
    assert "--backends does not apply" in bench("ab", "math", "flash", "--backends", "math", code=2).stderr


def test_a_row_that_is_wrong_on_both_sides_fails(bench):
    # With 13 heads this plugin writes nothing.
    rogue = bench.build / "tests/backends/plugins/rogue.so"
    outcome = ab(bench, rogue, rogue, case={"heads": [1, 13], "seq_len": 16, "head_dim": 8}, code=1)
    assert outcome["rows"][1]["verdict"] == "broken" and "wrong on both sides" in outcome["rows"][1]["note"]


@pytest.mark.parametrize(
    ("times", "verdict", "ratio"),
    [([1], "same", 1), ([2], "slower", 2), ([0.5], "faster", 0.5), ([10, 1, 10, 1, 1], "slower", 4.6)],
)
def test_the_verdict_follows_the_times(bench, times, verdict, ratio):
    sides = scripted_build(bench, "base", [1]), scripted_build(bench, "new", times)
    flags = "--backends", "flash", "--threshold", "5%", "--max-seconds", 600, "--iterations", 200
    (row,) = ab(bench, *sides, *flags, code=int(verdict == "slower"))["rows"]
    assert (row["verdict"], row["ratio"]) == (verdict, pytest.approx(ratio))


def test_the_evidence_is_kept_and_the_figures_agree(bench):
    outcome = ab(bench, "math", "flash", "--out", "kept", "--label", "try 2")
    (row,) = outcome["rows"]
    assert row["new_ms"] / row["base_ms"] == pytest.approx(row["ratio"]) and len(row["round_ratios"]) == 4
    assert outcome["warnings"] == []
    assert json.loads((bench.folder / "kept/comparison.json").read_text()) == outcome
    for side, backend in [("base", "math"), ("new", "flash")]:
        results = json.loads(bench("export", f"kept/{side}", "--format", "json").stdout)
        (kept,) = results["results"]
        assert (kept["backend"], len(kept["timing"]["samples_ms"])) == (backend, 8)
        assert kept["deviation"]["rmse"] > 0 and results["environment"]["label"] == "try 2"
    assert "--force" in bench("ab", "math", "flash", "--out", "kept", code=2).stderr


def test_the_same_code_on_both_sides_is_noticed(bench):
    plain = bench.build / "tests/backends/plugins/plain.so"
    copy = shutil.copy(plain, bench.folder / "copy.so")
    for base, new in [(plain, copy), ("flash", "flash"), (bench.executable, "flash")]:
        assert "same code" in ab(bench, base, new)["warnings"][0]


@not_sanitized
def test_a_side_that_is_slow_to_start_is_not_started_for_each_round(bench):
    (bench.folder / "my.py").write_text(
        "import time\nopen('starts', 'a').write('x')\ntime.sleep(2)\n"
        "def mine(q, k, v):\n    return v + 0\nmine.arrays = 'numpy'\n"
    )
    (row,) = ab(bench, "my.py:mine", "my.py:mine", *PYTHON, case={"seq_len": 1, "head_dim": 8})["rows"]
    assert len(row["round_ratios"]) == 4 and (bench.folder / "starts").read_text() == "xx"


@not_sanitized
def test_a_tolerance_lets_the_new_side_be_less_accurate(bench):
    sides = "math", f"{KERNELS}/sly.py:int8_scores"
    (row,) = ab(bench, *sides, "--tolerance", "new=0.05", *PYTHON)["rows"]
    assert "within its tolerance" in row["note"]


@not_sanitized
def test_a_kernels_own_tolerance_does_not(bench):
    (bench.folder / "my.py").write_text(
        "import numpy as np\n"
        "def mine(q, k, v):\n"
        "    weights = np.exp(q @ k.swapaxes(-1, -2) / 4)\n"
        "    return weights / weights.sum(-1, keepdims=True) @ v * np.float32(1.002)\n"
        "mine.arrays, mine.tolerance = 'numpy', 0.5\n"
    )
    (row,) = ab(bench, "math", "my.py:mine", "--tolerance", "base=0.5", *PYTHON, code=1)["rows"]
    assert row["verdict"] == "less_accurate" and "--tolerance" in row["note"]


@not_sanitized
def test_two_environments_do_not_both_run_the_working_folder(bench):
    for name in ("env", "venv"):  # The first is also the name of a program.
        environment_with_kernel(bench.folder / name, f"in {name}")
    (bench.folder / "pkg.py").write_text(refusing_kernel("in the working folder"))
    ab(bench, "pkg:attend", "pkg:attend", "--python=base=env", "--python=new=venv", "--out=kept", code=1)
    sides = [json.loads((bench.folder / f"kept/{side}/results.json").read_text()) for side in ("base", "new")]
    assert [side["results"][0]["reasons"] for side in sides] == [["in env"], ["in venv"]]


@not_sanitized
def test_work_that_moves_out_of_the_timer_is_shown_with_each_sides_commit(bench):
    kernel = (
        "import numpy as np\n"
        "def attend(q, k, v):\n"
        "    weights = np.exp(q @ k.swapaxes(-1, -2) / 4)\n"
        "    return weights / weights.sum(-1, keepdims=True) @ v\n"
        "def mine(q, k, v):\n"
        "    return {}\n"
        "mine.arrays = 'numpy'\n"
    )
    moved = kernel.format("q.copy()") + "mine.prepare = lambda q, k, v: (attend(q, k, v), k, v)\n"
    commits = []
    for side, text in (("base", kernel.format("attend(q, k, v)")), ("new", moved)):
        git = ["git", "-C", bench.folder / side, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        (bench.folder / side).mkdir()
        (bench.folder / side / "my.py").write_text(text)
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", side]):
            subprocess.run([*git, *words], check=True)
        commits.append(subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip())
    outcome = ab(bench, "base/my.py:mine", "new/my.py:mine", *PYTHON, "--out=kept")
    assert "untimed prepare: none, then " in outcome["rows"][0]["note"]
    assert outcome["warnings"] == ["only the new side warns: its `prepare` sees the inputs, and is not timed"]
    sides = [json.loads((bench.folder / f"kept/{side}/results.json").read_text()) for side in ("base", "new")]
    assert [side["environment"]["git_commit"] for side in sides] == commits


def test_a_misspelt_variant_is_no_module(bench):
    assert '"flash:hopper"' in bench("ab", "flash", "flash:hoper", code=2).stderr
