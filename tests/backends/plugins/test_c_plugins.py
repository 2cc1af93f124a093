import json
import shutil

import pytest
from plugin_helpers import (
    BEYOND_SDPA,
    OPTIONS,
    SHAPE,
    assert_outcomes,
    library,
    not_sanitized,
    refused,
    run_named,
)

SMALL = {"seq_len": 8, "head_dim": 8, "threads": 1}
NO_DROPOUT_OR_RAGGED = refused(
    {"dropout": "dropout is 0.25", "ragged": "ragged", "float64": "dtype is float64"}
)


def test_the_example_is_right_or_refused_with_the_reason(bench):
    cases = {**OPTIONS, "long": {"kv_len": 16385}}
    rows = run_named(
        bench, SHAPE, cases, "--backends", "plain", "--plugin", library(bench, "plain"), "--threads", 2
    )
    lacking = {
        **dict.fromkeys(["bool mask", "additive and causal", "padding and causal"], "no mask tensor"),
        **dict.fromkeys(["backward", "training"], "no backward pass"),
        "bfloat16": "dtype is bfloat16; accepted: float32",
        "long": "kv_len is 16385; accepted: up to 16384",
    }
    assert list(rows) == ["plain"]
    assert_outcomes(rows["plain"], {**BEYOND_SDPA, **NO_DROPOUT_OR_RAGGED, **refused(lacking)})
    assert rows["plain"]["plain"]["workspace_bytes"] == 2 * 34 * 4
    assert "example" in rows["plain"]["plain"]["implementation"]


@not_sanitized
def test_onednn(bench):
    rows = run_named(bench, SHAPE, OPTIONS, "--backends", "onednn")["onednn"]
    expected = {**BEYOND_SDPA, **NO_DROPOUT_OR_RAGGED}
    del expected["softcap"]
    if rows["bfloat16"]["status"] != "ok":
        expected["bfloat16"] = ("unsupported", "on this processor")
    assert_outcomes(rows, expected)
    assert rows["plain"]["implementation"].startswith("oneDNN 3.")


@not_sanitized
def test_onednn_stays_in_its_fast_kernel_with_causal_and_grouped_heads(bench):
    cases = {name: OPTIONS[name] for name in ("square causal", "bottom right", "bool mask")}
    verbose = {"ONEDNN_VERBOSE": "profile_exec,filter=graph"}
    for row in run_named(bench, SHAPE, cases, "--backends", "onednn", env=verbose)["onednn"].values():
        assert "sdp_decomp" in "".join(row["warnings"])


def test_plugins_join_the_default_backends_and_can_be_renamed(bench):
    shutil.copy(library(bench, "plain"), bench.folder / "a=b.so")
    rows = bench.run(SMALL, "--plugin", "a=b.so", "--plugin", "other=a=b.so", "--in-process")["results"]
    assert [row["backend"] for row in rows] == ["flash", "efficient", "math", "plain", "other"]
    for taken in ("plain", "flash"):
        done = bench("explain", "--plugin", "a=b.so", "--plugin", f"{taken}=a=b.so", code=2)
        assert "give it a name of its own" in done.stderr


def test_a_sweep_file_cannot_load_code(bench):
    sweep = bench.sweep({**SMALL, "backends": [str(library(bench, "plain"))]})
    assert "--plugin" in bench("run", "--config", sweep, code=2).stderr


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("version", "version 99 of the plugin interface, and this program has version 1"),
        ("no size", "sizeof(SdpaPlugin)"),
        ("no name", "no `name`"),
        ("no run", "no `run`"),
        ("null", "returned NULL"),
        ("open fails", "install a better machine"),
        pytest.param("crash on load", "signal 11", marks=not_sanitized),
    ],
)
def test_a_bad_table_is_a_clear_error(bench, fault, words):
    done = bench("run", "--plugin", library(bench, "faulty"), "--out", "out", code=2, env={"FAULT": fault})
    assert words in done.stderr and "faulty.so" in done.stderr
    assert not (bench.folder / "out").exists()


def test_a_file_that_is_no_plugin_is_a_clear_error(bench):
    (bench.folder / "text.so").write_text("no library\n")
    (bench.folder / "my.py").write_text("")
    for argument, words in [
        (library(bench, "no_entry"), "does not export sdpa_plugin"),
        ("text.so", "text.so"),
        ("absent.so", "No such file"),
        (".", "not a file"),
        ("my.py", "my.py:mine"),
    ]:
        assert words in bench("run", "--plugin", argument, code=2).stderr


@pytest.mark.parametrize("age", ["older", "newer"])
def test_a_table_of_another_size_works(bench, age):
    bench.run(
        {**SMALL, "backends": ["faulty"]},
        "--strict",
        "--plugin",
        library(bench, "faulty"),
        env={"FAULT": age},
    )


def test_either_causal_corner_serves_for_equal_lengths(bench):
    cases = {name: OPTIONS[name] for name in ("square causal", "top left")}
    plugin = ("--backends", "faulty", "--plugin", library(bench, "faulty"))
    rows = run_named(bench, SHAPE, cases, *plugin, env={"FAULT": "one corner"})["faulty"]
    assert_outcomes(rows, refused({"top left": "causal is top_left; accepted: false, bottom_right"}))


def test_a_plugin_that_is_unavailable_refuses_each_row(bench):
    rows = bench.run(SMALL, "--plugin", library(bench, "faulty"), env={"FAULT": "unavailable"}, code=1)[
        "results"
    ]
    assert (rows[-1]["backend"], rows[-1]["status"]) == ("faulty", "unsupported")
    assert rows[-1]["reasons"] == ["install a better machine"]


def test_the_program_alone_says_what_is_missing(bench):
    bench.executable = shutil.copy(bench.executable, bench.folder)
    backends = {one["name"]: one for one in json.loads(bench("list", "--json").stdout)["backends"]}
    assert backends["flash"]["available"]
    assert "install oneDNN" in backends["onednn"]["reason"]
    assert "lib/sdpa-bench/python is missing" in backends["torch:flash"]["reason"]


def test_a_plugin_may_report_from_all_its_threads_at_once(bench):
    sweep = {**SMALL, "threads": 4, "timing": {"warmup": 0, "iterations": 1000, "repetitions": 1}}
    (row,) = bench.run(sweep, "--backends", "chatty", "--plugin", library(bench, "chatty"))["results"]
    numbers = [int(text.split()[-1]) for text in row["warnings"] if text.startswith("a message")]
    assert sorted(numbers) == list(range(32))
