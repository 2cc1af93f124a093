import json
import random

import pytest
from made_up import HOSTILE, row, save

LENGTHS = (128, 256, 512)


def runs(bench, factor, count=30, seed=0, change=lambda number, rows: {}):
    """Runs differ by 2.5%, as on a steady machine. `factor` gives the first row's time in each."""
    draw = random.Random(seed)
    folders = []
    for number in range(count):
        times = [draw.lognormvariate(0, 0.025) * (factor(number) if n == LENGTHS[0] else 1) for n in LENGTHS]
        rows = [row("flash", time, seq_len=n, repetitions=1) for time, n in zip(times, LENGTHS, strict=True)]
        details = {
            "date": f"2026-01-01T00:{number:02}:00Z",
            "label": f"build {number}",
            "git_commit": "ab" * 20,
        }
        folders.append(save(bench.folder / f"run-{number}", rows, **details | change(number, rows)))
    return sorted(folders)


def steps(bench, folders, kind="steps"):
    rows = json.loads(bench("history", *folders, "--format", "json").stdout)["rows"]
    return [
        (index, step["run"] - 1, round(step["ratio"], 1))
        for index, one in enumerate(rows)
        for step in one[kind]
    ]


@pytest.mark.parametrize("seed", range(8))
def test_a_step_of_15_percent_is_found_at_its_run_and_noise_is_none(bench, seed):
    at = 3 + 3 * seed
    assert [step[:2] for step in steps(bench, runs(bench, lambda n: 1.15 if n >= at else 1, seed=seed))] == [
        (0, at)
    ]
    assert steps(bench, runs(bench, lambda n: 1, seed=seed)) == []


def test_spikes_are_no_steps_and_a_mended_regression_is_two(bench):
    assert steps(bench, runs(bench, lambda n: 3 if n in (0, 11, 29) else 1)) == []
    assert steps(bench, runs(bench, lambda n: 2 if 10 <= n < 15 else 1)) == [(0, 10, 2), (0, 15, 0.5)]


def test_another_machine_or_a_slower_one_is_no_step(bench):
    def slow_control(number, rows):
        rows[0]["timing"]["control_ms"] = [0.2 if number >= 20 else 0.1]
        return {}

    folders = runs(bench, lambda n: 2 if n >= 20 else 1, change=slow_control)
    assert (steps(bench, folders), steps(bench, folders, "machine_steps")) == ([], [(0, 20, 2)])
    folders = runs(bench, lambda n: 2 if n >= 20 else 1, change=lambda n, _: {"threads": 1 + n // 20})
    assert steps(bench, folders) == [] and "threads=2" in bench("history", *folders).stdout


def test_every_format_names_the_run_and_keeps_text_as_text(bench):
    def change(number, rows):
        rows[1] = row("flash", 1, seq_len=256, status="crashed" if number >= 28 else "ok")
        return {"label": HOSTILE} if number == 20 else {}

    folders = runs(bench, lambda n: 1.5 if n >= 20 else 1, change=change)
    table = " ".join(bench("history", *folders, "--out", "trend.svg").stdout.split())
    assert "at run 21, =cmd" in table and "(ababababab)" in table and "\x1b" not in table
    assert "crashed, starting at run 29, build 28" in table and "30 runs, 3 rows: 1 moved" in table
    assert "<script>" not in bench("history", *folders, "--format", "markdown").stdout
    assert (bench.folder / "trend.svg").read_text().count('stroke-dasharray="3 3"') == 1
    assert "1 row: none moved" in bench("history", *folders, "--filter", "q512").stdout
    assert "too few" in bench("history", *folders[:2]).stdout
