"""scripts/gpu-check without a GPU: the real bundle, and every step on the emulated GPU or on stand-ins."""

import importlib
import json
import re
import runpy
import shutil
import signal
import subprocess
import sys
import tarfile
import time
import types
from pathlib import Path

import pytest
from plugin_helpers import not_sanitized

pytestmark = not_sanitized
STAND_IN = Path(__file__).with_name("stand_ins") / "sdpa_bench.py"
PLACES = ["--bundle", "bundle", "--out", "out", "--python", "bundle"]
# It ignores SIGTERM, and has a child in a process group of its own, as a worker is.
HANG = "trap '' TERM; set -m; sleep 1000 & echo $! >>$FOLDER/children; echo begun; wait"


@pytest.fixture(autouse=True)
def importable(bench, monkeypatch):
    monkeypatch.syspath_prepend(bench.root / "scripts")


def part_of_it(name):
    return importlib.import_module(f"gpu_check.{name}")


def stamp(folder):
    part_of_it("bundle").write_stamp(folder, "commit 0123abc", part_of_it("bundle").digest_of_sources())


def make_bundle(bench, device, **scripts):
    """Each program is the given shell text."""
    folder = bench.folder / "bundle"
    (folder / "bin").mkdir(parents=True)
    (folder / "lib").symlink_to(bench.build / "tests/run/ab")
    programs = {
        "sdpa-bench": f'exec "{sys.executable}" -S "{STAND_IN}" {device} "$@"',
        # It lacks one package, and has no times from other timers.
        "python": "echo absent: paddle",
        "test_gpu": "",
        "check_gpu_timer": "",
    }
    for name, text in {**programs, **scripts}.items():
        (folder / "bin" / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (folder / "bin" / name).chmod(0o755)
    with tarfile.open(folder / "programs.tar.xz", "w:xz", preset=0, dereference=True) as archive:
        archive.add(folder / "bin", "bin")
        archive.add(folder / "lib", "lib")
    stamp(folder)


def environment(bench, **env):
    tools = bench.folder / "tools"  # So that a compute-sanitizer of this machine's is not found.
    tools.mkdir(exist_ok=True)
    for name in ("bash", "dirname", "env", "false", "gzip", "sleep", "tar"):
        if not (tools / name).exists():
            (tools / name).symlink_to(shutil.which(name))
    if not (tools / "python3").exists():
        (tools / "python3").symlink_to(sys.executable)
    places = {"CUDA_HOME": bench.folder, "FOLDER": bench.folder, "SDPA_BUILD": bench.build}
    return {"PATH": f"{bench.folder}/bundle/bin:{tools}", **places, **env}


def start(bench, *arguments, **env):
    return subprocess.Popen(
        [bench.root / "scripts/gpu-check", *PLACES, *arguments],
        cwd=bench.folder,
        env=environment(bench, **env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def gpu_check(bench, *arguments, code, **env):
    process = start(bench, *arguments, **env)
    output = process.communicate(timeout=600)[0]
    assert process.returncode == code, output
    return output


def summary(bench):
    return (bench.folder / "out/summary.txt").read_text()


def statuses(bench):
    return dict(
        re.findall(r"^(\S+) +(passed|FAILED|UNFINISHED|not run) +(?:\d+ s|emulated)", summary(bench), re.M)
    )


def archived(bench, name):
    assert sorted(path.name for path in (bench.folder / "out").iterdir()) == ["details.tar.gz", "summary.txt"]
    with tarfile.open(bench.folder / "out/details.tar.gz") as archive:
        return archive.extractfile(f"details/{name}").read().decode()


def living_children(bench):
    def lives(child):
        try:
            return Path(f"/proc/{child}/stat").read_text().split()[2] != "Z"
        except (FileNotFoundError, ProcessLookupError):
            return False

    children = (bench.folder / "children").read_text().split()
    deadline = time.monotonic() + 20
    while any(map(lives, children)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(lives, children))


@pytest.fixture
def with_cuda(bench):
    if not (bench.build / "tests/run/ab/libextra_work_emulated.so").exists():
        pytest.skip("this build has no nvcc")


def test_the_bundle_is_small_and_works_after_a_move(bench, with_cuda):
    bundle, unpacked = bench.folder / "bundle", bench.folder / "moved elsewhere"
    subprocess.run(["bash", bench.build / "pack-gpu-check", bundle], check=True)
    stamp(bundle)
    assert sum(path.stat().st_size for path in bundle.iterdir()) < 40e6

    shutil.unpack_archive(bundle / "programs.tar.xz", unpacked, filter="data")
    assert (unpacked / "lib/sdpa-bench/python").exists() == (bench.build / "lib/sdpa-bench/python").exists()
    plugins = [f"lib/libextra_work_cuda_{percent}.so" for percent in (0, 8, 20)]
    for file in ("bin/sdpa-bench", "bin/test_gpu", "bin/check_gpu_timer", *plugins):
        listed = subprocess.run(["ldd", unpacked / file], capture_output=True, text=True, check=True)
        places = [line.split(" => ")[1] for line in listed.stdout.splitlines() if " => " in line]
        assert [place for place in places if not place.startswith((str(unpacked), "/lib", "/usr/lib"))] == []

    reason = json.loads(bench("list", "--json", "--python", "false", env={"CUDA_VISIBLE_DEVICES": ""}).stdout)
    assert reason["devices"][1]["reason"] in gpu_check(
        bench, "--python", "false", code=2, CUDA_VISIBLE_DEVICES=""
    )
    assert not (bench.folder / "out").exists()


def test_a_bundle_of_other_sources_is_refused(bench):
    make_bundle(bench, "cpu")
    bundle = part_of_it("bundle")
    bundle.write_stamp(bench.folder / "bundle", "commit 0123abc", "other")
    assert re.search(
        "holds commit 0123abc, built from other sources.*--make-bundle", gpu_check(bench, code=2)
    )
    (bench.folder / "bundle/stamp.json").unlink()
    assert re.search("older release.*--make-bundle", gpu_check(bench, code=2))

    def digest_with(name, text):
        (bench.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (bench.folder / name).write_text(text)
        return bundle.digest_of_sources(bench.folder)

    before = digest_with("kernels/cuda/a.cu", "1")
    assert digest_with("docs/cuda.md", "1") == digest_with("lib/__pycache__/a.pyc", "1") == before
    assert digest_with("kernels/cuda/a.cu", "2") != before


def test_every_part_on_an_emulated_h100_with_a_slow_and_a_broken_library(bench, with_cuda, monkeypatch):
    tests = bench.build / "tests/device/cuda"
    # The whole suite has tests of its own. Here a few cases run.
    few = """case $1 in *Hopper*) set -- "${1%%Hopper*}random*" ;; '~'*) set -- "$1[library]" ;;
        *) set -- "$1dropout*" ;; esac"""
    make_bundle(
        bench,
        "emulated",
        test_gpu=f'{few}; SDPA_TEST_CASES=1 exec "{tests}/test_emulated_gpu" "$@"',
        check_gpu_timer=f'[[ $1 == CUPTI* ]] && exit 4; exec "{tests}/test_cuda_device" "work that ends*"',
        **{
            "compute-sanitizer": '[[ $2 == memcheck ]] && exec "${@: -2}"; '
            "echo Error: Device not supported; exit 1"
        },
    )
    trouble = {"SLOW_BACKEND": "flash-attn", "BROKEN_BACKEND": "cudnn:graph"}
    for name, value in environment(bench, SDPA_EMULATED_GPU="90", **trouble).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(bench.folder)
    # The slow library's time is up after a second, so that this test need not wait for minutes.
    main, process = part_of_it("main"), part_of_it("process")
    run, second = process.run, part_of_it("budget").Budget
    monkeypatch.setattr(
        process,
        "run",
        lambda command, log, budget: run(command, log, second(1) if log.stem == "flash-attn" else budget),
    )

    def rehearse(*part, code):
        shutil.rmtree("out", ignore_errors=True)
        monkeypatch.setattr(sys, "argv", ["gpu-check", *PLACES, *part])
        scratch = bench.folder / f"scratch{part}"
        scratch.mkdir()
        assert main.check(main.parse_options(), scratch) == code, summary(bench)
        assert "This GPU is emulated" in summary(bench)
        assert "For the manual: nothing" in summary(bench)
        assert not re.search(r"\d s\b|\bms\b|TFLOP|GB/s", summary(bench))
        return statuses(bench)

    def named(step, names, status="passed"):
        return {f"{step}/{name}": status for name in names.split()}

    assert rehearse(code=0) == {
        **named("conformance", "forward backward hopper-forward hopper-backward"),
        "timer/known-lengths": "passed",
        **named("timer", "known-lengths-cupti events-warm events-cold cupti-warm cupti-cold", "not run"),
        **named("verdict", "flash efficient math flash:atomic flash:hopper ours-in-a-graph"),
        **named("verdict", "torch:flash torch:efficient torch:cudnn torch:auto torch:math torch-in-a-graph"),
        **named("verdict", "zeroes_a_row waits_on_the_host takes_64_mib"),
        **named("features", "views search invariance"),
        "features/attention": "not run",
    }
    for log in ("forward", "backward", "hopper-forward", "hopper-backward"):
        assert "All tests passed" in archived(bench, f"conformance/{log}.log")

    rivals = "flash-attn:3 torch:flex flash-attn:4 flashinfer:auto"
    assert rehearse("fast", code=1) == {
        **named("speed", f"torch ours cudnn:graph {rivals}", "not run"),
        "speed/flash-attn": "UNFINISHED",
        "tiles/half-64": "not run",
    }
    for name in ("speed/torch", "speed/ours", *named("speed", rivals), "tiles/half-64"):
        assert re.search(rf"{name} +not run .*gives no times; \d+ ok", summary(bench))
    rows = json.loads(archived(bench, "tiles/half-64/results.json"))["results"]
    assert {row["backend"] for row in rows} == {
        f"flash:hopper[tiles={one}]" for one in ("192x128x3", "128x128x4")
    }

    assert rehearse("rest", code=1) == {
        **named("libraries", f"{rivals} triton_attention with_cupy with_jax"),
        **named("libraries", "cudnn:graph paddle:flash", "not run"),
        "libraries/flash-attn": "UNFINISHED",
        "sanitizer/memcheck": "passed",
        **named("sanitizer", "racecheck synccheck initcheck", "not run"),
        "gates": "not run",
    }
    assert re.search("cudnn:graph is unsupported .*could not be loaded", summary(bench))
    assert "has no paddle" in summary(bench)


@pytest.mark.parametrize("part", ["right", "fast", "rest"])
def test_a_part_fits_in_nine_minutes_and_a_hang_leaves_the_others_what_they_need(bench, monkeypatch, part):
    main, budget = part_of_it("main"), part_of_it("budget")
    monkeypatch.setattr(shutil, "which", lambda name, path: name)
    everything = part_of_it("bench").Bench(bench.folder, bench.folder, None, is_hopper=True)
    needs = [task.seconds for step in main.PARTS[part].values() for task in step(everything)]
    assert min(needs) > 0
    now = 0
    monkeypatch.setattr(budget, "time", types.SimpleNamespace(monotonic=lambda: now))
    for need, own in zip(needs, budget.Budget(540 - main.OVERHEAD_SECONDS).divide(needs), strict=True):
        assert own.left() >= need - 1e-9
        now += own.left()
    assert now <= 540 - main.OVERHEAD_SECONDS + 1e-9


def test_only_a_package_that_is_known_to_be_absent_is_left_out(bench, monkeypatch):
    libraries = part_of_it("libraries")
    (bench.folder / "flashinfer.py").write_text("raise SystemExit('it must not be imported')")
    (bench.folder / "slow").write_text("#!/bin/sh\nexec sleep 1000\n")
    (bench.folder / "slow").chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", str(bench.folder))

    def absent(python, seconds):
        machine = part_of_it("bench").Bench(bench.folder, bench.folder, str(python))
        return libraries.find_absent(machine, part_of_it("budget").Budget(seconds))

    assert {"torch", "flashinfer", "flash_attn_interface"} & absent(sys.executable, 100) == {
        "flash_attn_interface"
    }
    assert absent(bench.folder / "slow", 0.6) == absent("false", 100) == set()


def test_every_library_for_cuda_has_a_task(bench):
    libraries = part_of_it("libraries")
    listed = json.loads(bench("list", "--json", "--python", "false").stdout)["backends"]
    checked = {
        *libraries.PORTABLE,
        libraries.HOPPER,
        *libraries.TORCH,
        *(one.backend for one in libraries.OTHERS),
    }
    families = {name.partition(":")[0] for name in checked}
    on_cuda = {one["name"] for one in listed if not one["name"].endswith(":cpu")} - {"auto", "onednn"}
    on_cuda = {name for name in on_cuda if not name.startswith("layer:")}  # They only call PyTorch.
    assert {name.partition(":")[0] for name in on_cuda} <= families
    assert {one.backend for one in libraries.OTHERS if not one.plugin} | {*libraries.TORCH} <= on_cuda


def test_a_fault_of_flash_hopper_leaves_the_other_results(bench, with_cuda):
    suite = bench.build / "tests/device/cuda/test_emulated_gpu"
    lists_then_fails = f'"{suite}" --list-tests "$1"; [[ $SDPA_TEST_BACKEND != *hopper* ]]'
    make_bundle(bench, "emulated", test_gpu=lists_then_fails)
    gpu_check(bench, "--steps", "conformance", code=1, SDPA_EMULATED_GPU="90")
    assert list(statuses(bench).values()) == ["passed", "passed", "FAILED", "FAILED"]
    for part in ("forward", "backward", "hopper-forward", "hopper-backward"):
        assert ("Hopper: " in archived(bench, f"conformance/{part}.log")) == part.startswith("hopper")


def test_the_tiles_are_ranked_against_the_default():
    from gpu_check.steps.tiles import tabulate

    rows = [
        {"id": case, "backend": f"flash:hopper[tiles={tiles}]", "timing": {"median_ms": time}}
        for case, times in {"dense": (2, 1), "causal": (1, 2 / 1.21)}.items()
        for tiles, time in zip(("first", "second"), times, strict=True)
    ]
    assert (
        tabulate(rows)[-1] == "second is fastest, with 1.100 times the speed of the default in geometric mean"
    )


def other_timers(times):
    """An interpreter that has Triton, and whose timers read these times."""
    return f"[[ $1 == -c ]] || echo '{json.dumps(times)}' >\"$3\""


def test_attention_is_checked_with_the_bundles_package(bench):
    def outcome_with(python):
        (bench.folder / "python").write_text(f"#!/usr/bin/env bash\n{python}\n")
        (bench.folder / "python").chmod(0o755)
        machine = part_of_it("bench").Bench(bench.build, bench.folder, str(bench.folder / "python"))
        task = part_of_it("steps.features").tasks(machine)[-1]
        (outcome,) = task.run(task.name, part_of_it("budget").Budget(600))
        return outcome.status.value, outcome.details

    # The CPU takes the GPU's place.
    checks = [f"{name}: ok" for name in ("each_backend", "quantised_cache", "compiled")]
    assert outcome_with(f'exec "{sys.executable}" "$1" cpu') == ("passed", checks)
    without_a_gpu = f'CUDA_VISIBLE_DEVICES= exec "{sys.executable}" "$@"'
    assert outcome_with(without_a_gpu) == ("not run", ["this PyTorch finds no GPU"])
    assert outcome_with("echo cuda_graph: failed; exit 1") == ("FAILED", ["cuda_graph: failed"])
    assert outcome_with("true") == ("not run", [])


def test_a_timer_that_disagrees_fails(bench):
    times = {
        "torch.utils.benchmark": {"short": 0.05, "medium": 0.52, "long": 4},
        "triton.testing.do_bench": {"short": 0.01, "medium": 0.5, "long": 5},
    }
    make_bundle(bench, "cpu", python=other_timers(times))
    output = gpu_check(bench, "--steps", "timer", code=1)
    assert re.search(r"timer/events-warm +passed .* up to 3.8% from torch.utils.benchmark", output)
    assert re.search(r"timer/cupti-cold +FAILED .* up to 20.0% from triton.testing.do_bench", output)
    assert re.search(r"0.0100 +0.0500 +0.200 .*too short to judge", output)


def test_a_wrong_peer_fails_and_so_does_a_planted_fault_that_passes(bench):
    make_bundle(bench, "cpu")
    output = gpu_check(
        bench, "--steps", "verdict", code=1, WRONG_BACKEND="torch:math", MISSED_PLUGIN="zeroes_a_row"
    )
    failed = [name for name, status in statuses(bench).items() if status == "FAILED"]
    assert failed == ["verdict/torch:math", "verdict/zeroes_a_row"]
    assert re.search(
        r"torch:math is wrong on .*uniform: planted\n(.*\n)? +the highest error_ratio is inf", output
    )
    assert f"failed on it: {', '.join(failed)}\n" in output
    assert summary(bench) in output
    assert "is not empty" in gpu_check(bench, code=2)


def test_a_loss_is_no_failure_and_goes_into_the_manual(bench):
    absent = "; ".join(f"echo absent: {name}" for name in part_of_it("libraries").PACKAGES if name != "torch")
    make_bundle(bench, "cpu", python=absent)
    output = gpu_check(bench, "--steps", "speed,tiles", code=0)
    assert statuses(bench)["speed/torch"] == "passed"
    for title in ("forward, in TFLOP/s", "backward, in TFLOP/s", "decode, in GB/s"):
        assert title in output
    advice = output.partition("For the manual, each with its source (device ")[2]
    assert "docs/cuda.md: forward, flash has 0.750 times the speed of torch:flash" in advice
    assert "docs/cuda.md: decode, flash has 0.600 times the speed of torch:cudnn" in advice


def test_the_headline_cases_are_quoted_with_their_share_of_the_peak(bench):
    speed = part_of_it("steps.speed")
    cases = json.loads((bench.root / "scripts/gpu_check/sweeps/speed.json").read_text())["cases"]
    rows = [
        {
            "id": "id",
            "case": {"name": "", **case},
            "backend": "flash",
            "gb_per_s": 3000,
            "fraction_of_roofline": 0.9,
        }
        for case in cases
        if case["seq_len"] == 1
    ]
    assert list(speed.headlines(rows)) == ["README.md: id: flash 3000 GB/s (90% of the peak)"]


def test_the_gates_keep_the_runs_that_finished(bench):
    third_duel = "[[ $1 == ab ]] && echo >>$FOLDER/duels && mapfile all <$FOLDER/duels && ((${#all[@]} > 2))"
    real = f'exec "{sys.executable}" -S "{STAND_IN}" cpu "$@"'
    breaks = f"if [[ $* == */1-extra-* ]] || {{ {third_duel}; }}; then echo planted; exit 2; fi; {real}"
    make_bundle(bench, "cpu", **{"sdpa-bench": breaks})
    output = gpu_check(bench, "--steps", "gates", code=1)
    assert statuses(bench) == {"gates/compare": "FAILED", "gates/ab": "FAILED"}
    assert output.count("planted") == 2
    for change in ("`compare` | identical", "`compare` | 20% more", "in C | identical", "in C | 8% more"):
        assert re.search(re.escape(change) + r".* \| [01] of 1 \|", output), output
    assert len(json.loads(archived(bench, "gates/ab/quiet/outcomes.json"))) == 2


def test_calibration_starts_no_run_that_would_not_fit(bench):
    options = [
        "--build",
        bench.build,
        "--only",
        "compare",
        "--total-seconds",
        "0",
        "--run-ms",
        "5",
        "--busy-runs",
        "0",
    ]
    script = bench.root / "scripts/measure/calibration/calibrate.py"
    done = subprocess.run([sys.executable, script, *options], capture_output=True, text=True, timeout=600)
    assert re.findall(r"\| [01] of (\d+) \|", done.stdout) == ["1", "1"], done.stderr


def quick_bench():
    results = json.dumps({"environment": {"emulated": False}, "results": []})
    return f'"{shutil.which("mkdir")}" -p "${{@: -1}}"; echo \'{results}\' >"${{@: -1}}/results.json"'


def test_a_hang_is_killed_with_its_children_and_the_rest_still_runs(bench):
    test_gpu = f"[[ $1 == '[backward]'* ]] || {{ {HANG}; }}; echo the cause; exit 4"
    make_bundle(bench, "cpu", test_gpu=test_gpu, **{"sdpa-bench": quick_bench()})
    output = gpu_check(bench, "--steps", "conformance,sanitizer", "--minutes", "0.3", code=1)
    assert statuses(bench) == {
        "conformance/forward": "UNFINISHED",
        "conformance/backward": "FAILED",
        "sanitizer": "not run",
    }
    assert "exit code 4\n    the cause" in output
    assert "begun" in archived(bench, "conformance/forward.log")
    assert living_children(bench) == []


def test_an_interrupted_check_keeps_what_it_has(bench):
    make_bundle(bench, "cpu", check_gpu_timer=HANG, **{"sdpa-bench": quick_bench()})
    process = start(bench, "--steps", "conformance,timer,gates")
    while not (bench.folder / "children").exists() and process.poll() is None:
        time.sleep(0.05)
    assert list(statuses(bench).values()) == ["passed", "passed"]
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 130
    assert list(statuses(bench).values()) == ["passed"] * 2 + ["UNFINISHED"] * 8
    assert "check_gpu_timer" in archived(bench, "timer/known-lengths.log")
    assert living_children(bench) == []


@pytest.mark.parametrize("sweep", ["gpu_check/sweeps/*.json", "measure/calibration/sweep-cuda.json"])
def test_the_sweeps_are_ones_that_the_program_accepts_at_full_size(bench, sweep):
    paths = list((bench.root / "scripts").glob(sweep))
    assert paths
    for path in paths:
        bench("explain", "--config", path, "--device", "cpu", "--backends", "flash")


def test_the_other_timers_time_each_case(bench, monkeypatch):
    (bench.folder / "triton").mkdir()
    (bench.folder / "triton/testing.py").write_text(
        "def do_bench(fn, warmup, rep, return_mode): return fn().numel()"
    )
    measure = runpy.run_path(bench.root / "scripts/gpu_check/other_timers.py")["measure"]
    import torch.utils.benchmark  # noqa: F401, before it could meet the stand-in.

    monkeypatch.syspath_prepend(bench.folder)
    case = json.loads((bench.root / "scripts/gpu_check/sweeps/timer.json").read_text())["cases"][0]
    measure(bench.sweep({"cases": [{**case, "seq_len": 4}]}), bench.folder / "times.json", "cpu", "MATH")
    times = json.loads((bench.folder / "times.json").read_text())
    assert times["torch.utils.benchmark"]["short"] > 0
    assert times["triton.testing.do_bench"] == {"short": 8 * 4 * 64}


@pytest.mark.parametrize(
    "arguments",
    [
        ["--minutes", "0"],
        ["--minutes"],
        ["--fast"],
        ["--steps", "timer,sped"],
        ["quick"],
        ["fast", "--steps", "timer"],
    ],
)
def test_bad_usage_is_refused(bench, arguments):
    assert arguments[len(arguments) // 3] in gpu_check(bench, *arguments, code=2).splitlines()[-1]
