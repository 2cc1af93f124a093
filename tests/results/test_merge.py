import json

import pytest
from made_up import row, save

ROWS = [row(backend, 1, seq_len=length) for length in (8, 16, 32) for backend in "ab"]
ROWS = [one | {"index": index} for index, one in enumerate(ROWS)]


@pytest.fixture
def shard(bench):
    def make(index, rows=None, sweep_hash="abc", timing=None, **options):
        config = {"sweep_hash": sweep_hash, "sweep_rows": 6, "shard": {"index": index, "count": 3}}
        config |= {"timing": timing} if timing else {}
        own = ROWS[4 - 2 * index :][:2] if rows is None else rows
        return save(bench.folder / f"shard-{index}", own, config=config, host=f"node{index}", **options)

    return make


def merged(bench):
    return json.loads((bench.folder / "whole/results.json").read_text())


def test_order_and_environments_are_restored(bench, shard):
    with_tensors = shard(0, [ROWS[4], ROWS[5] | {"saved_tensors": "tensors/6.safetensors"}])
    done = bench("merge", with_tensors, shard(1, device="Other CPU"), shard(2), "--out", "whole")
    whole = merged(bench)
    assert whole["complete"] and "shard" not in whole["config"] and "host" not in whole["environment"]
    assert [one["timing"]["samples_ms"] for one in whole["results"]] == [
        one["timing"]["samples_ms"] for one in ROWS
    ]
    assert [whole["shards"][one["shard"]]["host"] for one in whole["results"][::2]] == [
        "node2",
        "node1",
        "node0",
    ]
    assert whole["results"][5]["saved_tensors"] == "../shard-0/tensors/6.safetensors"
    assert "Other CPU" in done.stderr
    assert "Other CPU" in bench("compare", save(bench.folder / "plain", ROWS), "whole", code=2).stderr
    assert "--force" in bench("merge", shard(0), "--out", "whole", code=2).stderr
    assert merged(bench) == whole


def test_missing_rows_are_named_and_can_be_added_later(bench, shard):
    done = bench("merge", shard(0, ROWS[4:5], complete=False), shard(2), "--out", "whole", code=1)
    for line in (
        "shard 1/3 is missing",
        "shard-0 did not finish",
        "rows 3 to 4 of 6",
        "row 6 of 6, after a on",
    ):
        assert line in done.stderr
    assert not merged(bench)["complete"] and len(merged(bench)["results"]) == 3

    advice = bench("merge", "whole", "--out", "again", code=1).stderr
    assert "merge it with the shards" in advice and "--resume" not in advice

    bench("merge", "whole", shard(1, [ROWS[2], ROWS[3], ROWS[5]]), "--out", "whole", "--force")
    whole = merged(bench)
    assert [whole["shards"][one["shard"]]["host"][-1] for one in whole["results"]] == list("221101")


def test_doubled_rows_are_named_and_kept_once(bench, shard):
    done = bench("merge", shard(0), shard(1, ROWS[2:5]), shard(2), "--out", "whole", code=1)
    assert f"doubled: a on {ROWS[4]['id']}; kept from shard-0, dropped from shard-1" in done.stderr
    assert len(merged(bench)["results"]) == 6


def test_other_sweeps_are_refused(bench, shard):
    assert "sweep_hash" in bench("merge", shard(0), shard(1, sweep_hash="x"), "--out", "whole", code=2).stderr
    assert not (bench.folder / "whole").exists()


def test_timers_must_agree_and_a_part_that_names_none_used_events(bench, shard):
    parts = shard(0, timing={"cache": "cold"}), shard(1, timing={"cache": "cold", "timer": "events"})
    other = shard(2, timing={"cache": "cold", "timer": "cupti"})
    assert "timing.timer" in bench("merge", *parts, other, "--out", "whole", code=2).stderr
    bench("merge", *parts, shard(2, timing={"cache": "cold"}), "--out", "whole")


def test_parts_that_ran_differently_are_warned_of(bench, shard):
    edited = [one | {"implementation": "edited"} for one in ROWS[2:4]]
    parts = shard(0), shard(1, edited, threads=3), shard(2, instruction_set="AVX2")
    warnings = bench("merge", *parts, "--out", "whole").stderr
    assert all(words in warnings for words in ("threads", "instruction_set", "implementation of a", "edited"))
    assert merged(bench)["environment"]["threads"] is None


def test_a_later_release_is_read_but_not_merged(bench, shard):
    later = shard(1, sdpa_bench="10.0.0")
    message = bench("merge", shard(0), later, "--out", "whole", code=2).stderr
    assert "written by sdpa-bench 10.0.0" in message and not (bench.folder / "whole").exists()
    bench("export", later, "--format", "csv")
    for version, is_later in (("10.0.0", True), ("0.0.20", False)):
        part = shard(1, [ROWS[2] | {"status": "throttled"}], sdpa_bench=version)
        assert ("upgrade" in bench("export", part, "--format", "csv", code=2).stderr) == is_later


@pytest.mark.parametrize("status", ["wrong", "error", "crashed", "timeout"])
def test_a_failed_row_fails_the_merge_and_is_kept(bench, shard, status):
    failed = row("b", 1, seq_len=32, status=status) | {"index": 5}
    done = bench("merge", shard(0, [ROWS[4], failed]), shard(1), shard(2), "--out", "whole", code=1)
    assert f"b on {failed['id']}: {status}" in done.stderr
    assert merged(bench)["complete"] and merged(bench)["results"][5]["status"] == status
