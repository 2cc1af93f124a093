"""A results.csv whose rows were sorted or whose columns were removed."""

import csv
import io

import pytest
from made_up import row, save, sweep


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def exported(bench, source):
    return table(bench("export", source, "--format", "csv").stdout)


def read_without(bench, rows, *columns, code=0):
    with open(bench.folder / "edited.csv", "w", newline="") as file:
        writer = csv.DictWriter(
            file, [name for name in rows[0] if name not in columns], extrasaction="ignore"
        )
        writer.writeheader()
        writer.writerows(rows)
    done = bench("export", "edited.csv", "--format", "csv", code=code)
    return done.stderr if code else table(done.stdout)


@pytest.fixture
def measured(bench):
    shapes = {
        "batch": 3,
        "heads": 4,
        "kv_heads": 2,
        "seq_len": 5,
        "kv_len": 7,
        "head_dim": 8,
        "value_dim": 16,
    }
    options = {"dtype": "float16", "causal": "bottom_right", "window_left": 3, "scale": 0.3, "alibi": True}
    bench.run({**shapes, **options, "pass": "backward"}, "--backends", "math")
    return exported(bench, bench.out)


def test_sorted_rows_are_grouped_by_case_without_an_index(bench):
    rows = exported(bench, save(bench.folder / "a", sweep(12)))
    read_without(bench, sorted(rows, key=lambda one: one["backend"]), "index")
    bench("report", "edited.csv", "--out", "report.html")
    assert "12 cases, 36 rows" in (bench.folder / "report.html").read_text()


def test_a_removed_column_is_restored_left_empty_or_asked_for(bench, measured):
    counts = [
        f"{part}{name}"
        for part in ("", "dq_", "dk_", "dv_")
        for name in ("non_finite", "rows_checked", "rows_total")
    ]
    times = ["mean_ms", "median_ms", "min_ms", "p95_ms", "ci95_low_ms", "ci95_high_ms"]
    for column, value in measured[0].items():
        if column in ("backend", "status", "flops", "bytes", *times, *counts):
            assert column in read_without(bench, measured, column, code=2)
        else:
            assert read_without(bench, measured, column)[0][column] in (value, ""), column


def test_the_case_comes_from_the_id_or_from_all_its_columns(bench, measured):
    names = list(measured[0])
    assert read_without(bench, measured, *names[names.index("batch") : names.index("backend")]) == measured
    assert read_without(bench, measured, "id") == measured
    assert "without the column id, or else batch" in read_without(bench, measured, "id", "batch", code=2)
    assert "line 2: no value for median_ms" in read_without(bench, [measured[0] | {"median_ms": ""}], code=2)


def test_titles_may_be_words_and_a_total_is_refused(bench, measured):
    retitled = {name.replace("_", " ").capitalize(): value for name, value in measured[0].items()}
    assert read_without(bench, [retitled]) == measured
    assert "such as totals" in read_without(bench, [*measured, {"id": "Total", "mean_ms": 3}], code=2)


def test_cases_that_differ_only_in_name_need_it(bench):
    rows = exported(bench, save(bench.folder / "a", [row("a", 1, name="x"), row("a", 2, name="y")]))
    assert "keep the column name" in read_without(bench, rows, "name", code=2)
