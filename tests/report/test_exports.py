import io
import json

import pandas
import pytest
from made_up import HOSTILE, row, save, sweep


def test_pandas_reads_the_csv(bench):
    rows = sweep(12)
    frame = pandas.read_csv(
        io.StringIO(bench("export", save(bench.folder / "a", rows), "--format", "csv").stdout)
    )
    assert list(frame["status"]) == [one["status"] for one in rows]
    assert frame["seq_len"].dtype == "int64"
    means = [one.get("timing", {}).get("mean_ms", float("nan")) for one in rows]
    assert list(frame["mean_ms"]) == pytest.approx(means, nan_ok=True)


def test_a_csv_survives_a_european_spreadsheet(bench):
    folder = save(bench.folder / "a", [*sweep(12), row("=x", 1, name='é;"1,5"')])
    clean = bench("export", folder, "--format", "csv").stdout
    frame = pandas.read_csv(io.StringIO(clean), float_precision="round_trip").sort_values("mean_ms")
    saved = frame[frame.columns[::-1]].to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        (bench.folder / "saved.csv").write_bytes(f"Läufe;;\r\n\r\n{saved};;;\r\n".encode(encoding))
        assert bench("export", "saved.csv", "--format", "csv").stdout == clean


def test_a_time_series_shows_a_failure_and_no_time_for_it(bench):
    rows = [row("a", 2), row("b", 1, status="wrong"), row("c", 1, status="out_of_memory")]
    folder = save(bench.folder / "a", rows)
    mean = rows[0]["timing"]["mean_ms"]

    entry, failure = json.loads(bench("export", folder, "--format", "github-action").stdout)
    assert (entry["name"], entry["unit"], entry["value"]) == (f"a/{rows[0]['id']}", "ms", mean)
    name, reason = f"b/{rows[1]['id']}_failed", "wrong: a made-up reason"
    assert failure == {"name": name, "unit": "failures", "value": 1, "extra": reason}

    *entries, failure = json.loads(bench("export", folder, "--format", "gbench").stdout)["benchmarks"]
    assert (failure["name"], failure["error_occurred"], failure["error_message"]) == (name, True, reason)
    assert {one["run_name"] for one in entries} == {entry["name"]}
    assert [one.get("aggregate_name") for one in entries] == [None] * 5 + ["mean", "median", "stddev"]
    assert (entries[5]["real_time"], entries[5]["time_unit"]) == (pytest.approx(1e3 * mean), "us")


def test_markdown_marks_the_winner_and_keeps_names_as_text(bench):
    folder = save(bench.folder / "a", [row("flash", 1, name=HOSTILE), row("math", 2, name=HOSTILE)])
    markdown = bench("export", folder, "--format", "markdown").stdout
    assert "**flash**" in markdown and "**math**" not in markdown and "<script" not in markdown


def test_bad_requests_name_the_cause(bench):
    folder = save(bench.folder / "a", [row("a", 1)])
    assert "--format is required" in bench("export", folder, code=2).stderr
    assert '"gbench"' in bench("export", folder, "--format", "gbnch", code=2).stderr
    assert "nowhere: No such file" in bench("export", "nowhere", "--format", "csv", code=2).stderr
