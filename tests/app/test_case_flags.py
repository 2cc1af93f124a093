"""A case on the command line."""

import json
import os
import re
import subprocess

import pytest

ONCE = ["--device", "cpu", "--backends", "math"]
ONCE += ["--warmup", "0", "--iterations", "1", "--repetitions", "1", "--budget-ms", "0"]


def ids(bench, *arguments, given=None):
    command = [bench.executable, "explain", *arguments, *ONCE[:4]]
    env = {**os.environ, "COLUMNS": "300"}
    done = subprocess.run(command, cwd=bench.folder, input=given, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return re.findall(r"^\S.*", done.stdout, re.M)


def test_flags_give_the_ids_that_a_file_would(bench):
    flags = ["--seq-len", "512,1024", "--head-dim", "64", "--heads", "8", "--dtype", "bf16", "--causal"]
    sweep = {"seq_len": [512, 1024], "head_dim": 64, "heads": 8, "dtype": "bf16", "causal": True}
    expected = [f"b1 h8 q{length} kv{length} d64 bfloat16 causal=top_left" for length in (512, 1024)]
    assert ids(bench, *flags) == ids(bench, bench.sweep(sweep)) == expected
    assert ids(bench, "-", given=json.dumps(sweep)) == expected


def test_every_field_is_a_flag_of_each_command(bench):
    schema = json.loads((bench.root / "configs/sweep.schema.json").read_text())
    flags = {"--" + name.replace("_", "-") for name in schema["$defs"]["case"]["properties"]}
    for command in ("run", "ab", "explain", "check"):
        assert flags <= set(re.findall(r"--[\w-]+", bench(command, "--help").stdout))


@pytest.mark.parametrize(
    ("flags", "endings"),
    [
        ("--causal sweep.json", ["causal=top_left"]),
        ("sweep.json --causal=false,bottom_right", ["float32", "causal=bottom_right"]),
        ("--causal bottom-right sweep.json --alibi", ["causal=bottom_right alibi=true"]),
        ("sweep.json --scale -0.5 --scale null", ["scale=-0.5", "float32"]),
        ("sweep.json --window-left none,3", ["float32", "window_left=3"]),
        ("--head-dim 8 --ragged q1:kv9+q5:kv5", ["ragged=q1:kv9+q5:kv5"]),
        ('--head-dim 8 --ragged {"seq_lens":[1,2]}', ["ragged=q1:kv1+q2:kv2"]),
    ],
)
def test_forms_of_a_value(bench, flags, endings):
    bench.sweep({"seq_len": 4, "head_dim": 8})
    assert [one[-len(end) :] for one, end in zip(ids(bench, *flags.split()), endings, strict=True)] == endings


def test_a_flag_overrides_every_case_and_merged_calls_add_up(bench):
    cases = [{"dtype": "float16", "calls": 3}, {"dtype": "float64", "calls": 4}, {"seq_len": 5}]
    rows = bench.run({"seq_len": 4, "head_dim": 8, "cases": cases}, "--dtype", "bf16", "--backends", "math")[
        "results"
    ]
    assert [(row["case"]["dtype"], row["case"]["calls"]) for row in rows] == [
        ("bfloat16", 7),
        ("bfloat16", 1),
    ]
    assert "calls" not in rows[0]["id"]


def test_check_and_ab_take_a_case(bench):
    case = "--seq-len", 3, "--head-dim", "4,8", "--device", "cpu"
    assert "math: 2 passed" in bench("check", *case, "--backends", "math").stdout
    flags = "--threshold", "100000%", "--max-seconds", 0.01, "--warmup", 0, "--iterations", 1
    assert "q3 kv3 d8" in bench("ab", "math", "flash", *case, *flags).stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--seq-len 8 --head-dim 8 --dtype flot16", '--dtype: got "flot16". Did you mean "float16"'),
        ("--dtype bf16", "needs --seq-len"),
        ("--seq-len 1,024 --head-dim 8", "thousands"),
        ("--seqlen 8", 'mean "--seq-len"'),
        ("quick --config decode", "give one sweep"),
        ("--seq-len 8 --kv-len 9 --head-dim 8 --causal", "--causal: true is ambiguous"),
        ("--device gpu", 'mean "cuda"'),
        ("--baseline flsah", 'mean "flash"'),
    ],
)
def test_mistakes_are_named(bench, flags, words):
    assert words.lower() in bench("run", *flags.split(), code=2).stderr.lower()
    assert not (bench.folder / "results").exists()


def test_results_carry_the_label_and_the_commit(bench):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test"]
    subprocess.run([*git, "init", "-q"], cwd=bench.folder, check=True)
    subprocess.run([*git, "commit", "-qm", "first", "--allow-empty"], cwd=bench.folder, check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], cwd=bench.folder, text=True).strip()
    environment = bench.run({"seq_len": 4, "head_dim": 8}, "--label", "tiles of 64")["environment"]
    assert (environment["label"], environment["git_commit"]) == ("tiles of 64", commit)


def test_flags_need_not_suit_the_entries_that_a_filter_leaves_out_by_name(bench):
    cases = [{"name": "training", "pass": "backward"}, {"name": "decode", "seq_len": 1}]
    words = bench.sweep({"seq_len": 4, "head_dim": 32, "cases": cases}), "--kv-dtype", "q8_0", "--filter"
    [line] = ids(bench, *words, "decode")
    assert "q1 " in line and "q8_0" in line
    for pattern in ("training", "d32"):
        assert "cases[0]" in bench("explain", *words, pattern, code=2).stderr


def test_a_layer_needs_no_head_dim(bench):
    assert " d8 " in ids(bench, "--embed-dim", "16", "--heads", "2", "--seq-len", "3")[0]
