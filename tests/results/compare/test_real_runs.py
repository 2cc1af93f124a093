"""The commands that read results, on what `run` really writes."""

import json

import pandas

SWEEP = {"heads": 2, "seq_len": [8, 16, 32], "head_dim": 16, "dtype": ["float16", "float64"]}


def test_the_csv_has_the_rows_of_the_json(bench):
    rows = bench.run(SWEEP | {"pass": "forward_backward"})["results"]
    frame = pandas.read_csv(bench.out / "results.csv", float_precision="round_trip")
    assert list(frame["id"]) == [row["id"] for row in rows]
    for row, (_, line) in zip(rows, frame.iterrows(), strict=True):
        if row["status"] == "ok":
            assert [line["ci95_low_ms"], line["ci95_high_ms"]] == row["timing"]["ci95_ms"]
            assert line["dk_rmse"] == row["gradient_deviation"]["dk"]["rmse"]
            assert len(row["timing"]["control_ms"]) == 2 and min(row["timing"]["control_ms"]) > 0
    assert (
        bench("export", bench.out / "results.csv", "--format", "csv").stdout
        == (bench.out / "results.csv").read_text()
    )


def test_merged_shards_are_the_unsharded_run(bench):
    def essence(results):
        return [(row["id"], row["backend"], row["status"], row["deviation"]) for row in results["results"]]

    whole = bench.run(SWEEP)
    for index in (1, 0):
        bench.run(SWEEP, "--shard", f"{index}/2")
    bench("merge", "out-2", "out-3", "--out", "merged")
    assert essence(json.loads((bench.folder / "merged/results.json").read_text())) == essence(whole)
    # Two repetitions decide nothing.
    outcome = json.loads(
        bench("compare", "out-1", "merged", "--threshold", "1000000%", "--format", "json", code=3).stdout
    )
    assert len(outcome["rows"]) == len(whole["results"])


def test_a_version_1_file_is_still_read(bench):
    stored = bench.root / "tests/stored/version-1"
    expected = pandas.read_csv(stored / "results.csv")
    for source in (stored, stored / "results.csv"):
        (bench.folder / "again.csv").write_text(bench("export", source, "--format", "csv").stdout)
        pandas.testing.assert_frame_equal(
            pandas.read_csv(bench.folder / "again.csv")[expected.columns], expected
        )
        bench("report", source, "--out", "report.html")
    # It has two repetitions, which decide nothing.
    outcome = json.loads(bench("compare", stored, stored, "--format", "json", code=3).stdout)
    assert [row["ratio"] for row in outcome["rows"]] == [None, 1, 1, 1]
