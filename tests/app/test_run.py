import csv
import json
import math
import re
import statistics
from pathlib import Path

import pytest

SMALL = {"batch": 2, "heads": 4, "kv_heads": 2, "seq_len": 33, "head_dim": 16}


def statuses(results):
    return [(row["backend"], row["status"]) for row in results["results"]]


def test_figures_follow_from_the_samples(bench):
    sweep = {
        **SMALL,
        "name": "small",
        "causal": True,
        "dtype": ["fp16", "float32"],
        "backends": ["efficient"],
    }
    results = bench.run(
        sweep, "--backends", "flash, math", "--iterations", 4, "--repetitions", 3, "--threads", 2
    )
    assert (results["format"], results["version"], results["complete"]) == ("sdpa-bench/results", 1, True)
    assert {"cpu", "instruction_set", "compiler", "commit"} <= results["environment"].keys()
    assert results["environment"]["threads"] == 2
    numbers = re.search(r"cpu family\s*: (\d+)\nmodel\s*: (\d+)", Path("/proc/cpuinfo").read_text())
    assert results["environment"].get("device_generation") == (
        numbers and numbers.expand(r"family \1 model \2")
    )
    assert statuses(results) == [("flash", "ok"), ("math", "ok")] * 2
    assert results["results"][0]["id"] == "b2 h4/2 q33 kv33 d16 float16 causal=top_left"
    with open(bench.out / "results.csv", encoding="utf-8-sig") as file:
        flat = list(csv.DictReader(file))
    for row, line in zip(results["results"], flat, strict=True):
        timing = row["timing"]
        assert [len(repetition) for repetition in timing["samples_ms"]] == [4, 4, 4]
        samples = sum(timing["samples_ms"], [])
        assert timing["mean_ms"] == pytest.approx(statistics.mean(samples))
        assert timing["std_ms"] == pytest.approx(statistics.stdev(samples))
        assert row["flops"] == 2 * 32 * 8 * (33 * 34 // 2)
        assert row["tflops"] == pytest.approx(row["flops"] / timing["mean_ms"] / 1e9)
        least_ms = max(row["flops"] / row["peak_tflops"] / 1e9, row["bytes"] / row["peak_gb_per_s"] / 1e6)
        assert row["fraction_of_roofline"] == pytest.approx(least_ms / timing["mean_ms"])
        assert row["deviation"]["rows_checked"] == row["deviation"]["rows_total"] == 264
        assert float(line["rmse"]) == row["deviation"]["rmse"] > 0
    assert "small" in bench.last.stdout and "±" in bench.last.stdout and "\x1b" not in bench.last.stdout


def test_deviations_depend_on_the_seed_alone(bench):
    def deviations(*arguments):
        return [row["deviation"] for row in bench.run(SMALL, *arguments)["results"]]

    assert deviations() == deviations("--in-process") != deviations("--seed", 1)


def test_a_refusal_is_a_row_and_no_other_backend_runs_in_its_place(bench):
    sweep = {**SMALL, "head_dim": 600, "backends": ["flash", "auto"]}
    flash, auto = bench.run(sweep)["results"]
    assert (flash["status"], flash["timing"], flash["deviation"]) == ("unsupported", None, None)
    assert "head_dim" in flash["reasons"][0] and "head_dim" in bench.last.stdout
    assert (auto["status"], auto["selected"]) == ("ok", "efficient")
    bench.run(sweep, "--strict", code=1)
    bench.run(sweep, "--backends", "flash", code=1)
    assert "no row ran" in bench.last.stderr


def test_a_case_too_big_for_memory_is_a_row(bench):
    sweep = {
        "head_dim": 8,
        "cases": [{"name": str(i), "seq_len": n} for i, n in enumerate([128, 65536, 128])],
    }
    results = bench.run(sweep, "--backends", "math", "--memory-limit", "1GiB")
    assert [status for _, status in statuses(results)] == ["ok", "out_of_memory", "ok"]
    assert "1.0 GiB" in results["results"][1]["reasons"][0]
    huge = bench.run({"batch": 10**6, "heads": 1000, "seq_len": 1000, "head_dim": 64}, code=1)
    assert {status for _, status in statuses(huge)} == {"out_of_memory"}


def test_a_call_past_the_timeout_costs_one_row(bench):
    sweep = {
        "head_dim": 8,
        "cases": [{"seq_len": 200_000}, {"seq_len": 8}],
        "backends": ["flash"],
        "threads": 1,
    }
    assert statuses(bench.run(sweep, "--timeout", 1, code=1)) == [("flash", "timeout"), ("flash", "ok")]


def test_earlier_results_are_kept_without_force(bench):
    bench.run(SMALL)
    before = (bench.out / "results.json").read_bytes()
    arguments = ["run", "--config", "sweep.json", "--out", bench.out, "--backends", "math"]
    assert "--force" in bench(*arguments, code=2).stderr
    assert (bench.out / "results.json").read_bytes() == before
    bench(*arguments, "--force")
    assert len(json.loads((bench.out / "results.json").read_text())["results"]) == 1


def test_each_run_gets_a_new_folder_by_default(bench):
    for _ in range(2):
        assert bench("run", "--config", bench.sweep(SMALL), "--backends", "math", "--quiet").stderr == ""
    assert len(list(bench.folder.glob("results/*/results.csv"))) == 2


def test_filter_and_dry_run(bench):
    sweep = bench.sweep(
        {"head_dim": 8, "cases": [{"name": "one", "seq_len": [8, 9]}, {"name": "two", "seq_len": 9}]}
    )
    shown = bench("run", "--config", sweep, "--filter", "q9", "--dry-run").stdout
    assert "2 cases" in shown and "q8" not in shown and "KiB" in shown
    assert not (bench.folder / "results").exists()


def test_a_dry_run_counts_the_full_check(bench):
    # The kernel's share rests on the machine's measured limits, so there is next to nothing for it to do.
    case = {"heads": 8, "seq_len": 16384, "head_dim": 1, "backends": ["flash"], "threads": 1}
    sweep = bench.sweep({**case, "timing": {"warmup": 0, "iterations": 1, "repetitions": 1}})

    def seconds(depth):
        shown = " ".join(bench("run", "--config", sweep, "--check", depth, "--dry-run").stdout.split())
        parts = re.findall(r"([\d.]+) (\w+)", re.search("about (.*) if", shown)[1])
        return sum(float(number) * {"s": 1, "min": 60, "h": 3600}[unit] for number, unit in parts)

    assert seconds("all") > 2 * seconds("sample") > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--backends", "flsh"], 'Did you mean "flash"?'),
        (["--iteration", "3"], 'Did you mean "--iterations"?'),
        (["--iterations", "-3"], '--iterations: got "-3"'),
        (["--iterations", "9000000"], "limit of 10000000 samples"),
        (["--memory-limit", "lots"], "such as 4GiB"),
        (["--filter", "("], "not a regular expression"),
        (["--filter", "nothing"], "matches no case"),
        (["--device", "cuda:99"], "cannot use cuda:99: "),
        (["--cuda-graph"], "needs a CUDA device"),
        (["--timer", "cupti"], "--timer cupti needs a CUDA device"),
        (["--backends", "flash-attn:2"], 'the backend "flash-attn"'),
        (["--timer", "cupty"], 'Did you mean "cupti"?'),
        (["--instruction-set", "mmx"], "Accepted: "),
        (["--out", "sweep.json/below"], "sweep.json/below"),
        (["--resume"], "needs --out"),
    ],
)
def test_bad_usage_stops_before_anything_runs(bench, arguments, message):
    done = bench("run", "--config", bench.sweep(SMALL), *arguments, code=2)
    assert message in done.stderr and done.stdout == ""
    assert not (bench.folder / "results").exists()


def test_list_and_explain(bench):
    listing = json.loads(bench("list", "--json").stdout)
    assert listing["devices"][0]["name"] == "cpu"
    instruction_sets = listing["devices"][0]["instruction_sets"]
    assert len(set(instruction_sets)) == len(instruction_sets) > 0
    assert all(one["available"] or one["reason"] for one in listing["devices"] + listing["backends"])
    assert [one["name"] for one in listing["backends"]][:4] == ["flash", "efficient", "math", "auto"]
    files = {path.stem for path in bench.root.glob("configs/*.json")} - {"sweep.schema"}
    assert {preset["name"] for preset in listing["presets"]} == files
    assert 'Did you mean "quick"?' in bench("explain", "--config", "quik", code=2).stderr
    shown = bench("explain", "--config", bench.sweep({**SMALL, "head_dim": 600})).stdout
    assert "head_dim is 600; accepted: up to 576" in shown and "picks efficient" in shown


def test_no_library_is_loaded_from_the_working_folder(bench):
    (bench.folder / "libstdc++.so.6").write_text("not a library")
    assert bench("--version").stdout.startswith("sdpa-bench")


def test_a_file_named_quick_does_not_replace_the_default_preset(bench):
    bench.sweep({**SMALL, "name": "impostor"}, name="quick")
    assert "impostor" not in bench("explain", "--device", "cpu").stdout
    assert "impostor" in bench("explain", "--config", "quick").stdout


def test_no_warmup_means_the_same_in_a_file_and_as_a_flag(bench):
    def warmup_ms(timing, *arguments):
        sweep = {**SMALL, "backends": ["math"], "timing": {"iterations": 1, **timing}}
        return bench.run(sweep, *arguments)["config"]["timing"]["warmup_ms"]

    assert warmup_ms({"warmup": 0}) == warmup_ms({}, "--warmup", 0) == 0
    assert warmup_ms({"warmup_ms": 2, "warmup": 0}) == 2


def test_a_switch_set_to_false_overrides_the_file(bench):
    sweep = {**SMALL, "mask": "bool", "timing": {"warmup": 0, "iterations": 1, "cuda_graph": True}}
    assert not bench.run(sweep, "--cuda-graph=false", "--strict=false")["config"]["timing"]["cuda_graph"]


def test_the_default_scale_however_rounded_is_the_same_case(bench):
    assert 1 / math.sqrt(128) != 128**-0.5
    scales = [None, 128**-0.5, 1 / math.sqrt(128), 128**-0.5 * (1 + 1e-15)]
    cases = [{"name": str(i), "scale": scale} for i, scale in enumerate(scales)]
    rows = bench.run({"seq_len": 2, "head_dim": 128, "cases": cases}, "--backends", "math")["results"]
    assert ["scale" in row["id"] for row in rows] == [False, False, False, True]


def test_factors_beyond_float32_are_right_or_refused(bench):
    cases = [{"softcap": [1e-46, 1e39]}, {"scale": [1e-46, 1e30, -1e30]}, {"scale": 1e39, "dtype": "float64"}]
    passes = ["forward", "forward_backward"]
    rows = bench.run({**SMALL, "pass": passes, "cases": cases})["results"]
    assert {
        row["status"] for row in rows if row["case"]["dtype"] == "float32" or row["backend"] == "math"
    } == {"ok"}
    for row in bench.run({**SMALL, "scale": [1e39, -1e31]}, code=1)["results"]:
        assert row["status"] == "unsupported" and "scale is" in row["reasons"][0]


def test_a_case_past_the_size_limit_is_named_with_the_limit(bench):
    message = bench("run", "--config", bench.sweep({"seq_len": [16, 10**9], "head_dim": 8}), code=2).stderr
    assert "q1000000000" in message and "1e+18 elements; past 2^59" in message


@pytest.mark.parametrize(
    "change", [{"dtype": "bfloat16", "mask": "bool"}, {"kv_dtype": "int8", "page_size": 48}]
)
def test_inputs_that_workers_share_are_those_that_each_would_draw(bench, change):
    case = {"heads": 2, "seq_len": 3, "kv_len": 3001, "head_dim": 64, **change}
    saved = []
    for backends in ("math", "efficient,math"):
        row = bench.run(case, "--backends", backends, "--save-tensors")["results"][-1]
        saved.append((bench.out / row["saved_tensors"]).read_bytes())
    assert saved[0] == saved[1] and len(saved[0]) > 1 << 20
