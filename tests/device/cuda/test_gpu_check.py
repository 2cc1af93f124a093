"""scripts/gpu-check without a GPU: the real bundle, and every step on the emulated GPU or on stand-ins."""

import json
import re
import runpy
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
from plugin_helpers import not_sanitized

pytestmark = not_sanitized
STAND_IN = Path(__file__).with_name("stand_ins") / "sdpa_bench.py"
# It ignores SIGTERM, and has a child in a process group of its own, as a worker is.
HANG = "trap '' TERM; set -m; sleep 1000 & echo $! >>$FOLDER/children; echo begun; wait"


def make_bundle(bench, device, **scripts):
    """Each program is the given shell text."""
    folder = bench.folder / "bundle"
    (folder / "bin").mkdir(parents=True)
    (folder / "lib").symlink_to(bench.build / "tests/run/ab")
    programs = {
        "sdpa-bench": f'exec "{sys.executable}" -S "{STAND_IN}" {device} "$@"',
        "python": f'exec "{sys.executable}" -S "$@"',
        "python3": f'exec "{sys.executable}" -S "$@"',
        "test_gpu": "",
        "check_gpu_timer": "",
    }
    for name, text in {**programs, **scripts}.items():
        (folder / "bin" / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (folder / "bin" / name).chmod(0o755)
    with tarfile.open(folder / "programs.tar.gz", "w:gz") as archive:
        archive.add(folder / "bin", "bin")
        archive.add(folder / "lib", "lib")


def start(bench, *arguments, **env):
    tools = bench.folder / "tools"  # So that a compute-sanitizer of this machine's is not found.
    tools.mkdir(exist_ok=True)
    for name in ("bash", "dirname", "env", "false", "gzip", "sleep", "tar"):
        if not (tools / name).exists():
            (tools / name).symlink_to(shutil.which(name))
    if not (tools / "python3").exists():
        (tools / "python3").symlink_to(sys.executable)
    places = {"CUDA_HOME": bench.folder, "FOLDER": bench.folder, "SDPA_BUILD": bench.build}
    return subprocess.Popen(
        [bench.root / "scripts/gpu-check", "--bundle", "bundle", "--out", "out", *arguments],
        cwd=bench.folder,
        env={"PATH": f"{bench.folder}/bundle/bin:{tools}", **places, **env},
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
    assert sum(path.stat().st_size for path in bundle.iterdir()) < 50e6

    shutil.unpack_archive(bundle / "programs.tar.gz", unpacked, filter="data")
    assert (unpacked / "lib/sdpa-bench/python").exists() == (bench.build / "lib/sdpa-bench/python").exists()
    plugins = [f"lib/libextra_work_cuda_{percent}.so" for percent in (0, 8, 20)]
    for file in ("bin/sdpa-bench", "bin/test_gpu", "bin/check_gpu_timer", *plugins):
        listed = subprocess.run(["ldd", unpacked / file], capture_output=True, text=True, check=True)
        places = [line.split(" => ")[1] for line in listed.stdout.splitlines() if " => " in line]
        assert [place for place in places if not place.startswith((str(unpacked), "/lib", "/usr/lib"))] == []

    reason = json.loads(bench("list", "--json", "--python", "false", env={"CUDA_VISIBLE_DEVICES": ""}).stdout)
    assert reason["devices"][1]["reason"] in gpu_check(bench, code=2, CUDA_VISIBLE_DEVICES="")
    assert not (bench.folder / "out").exists()


def test_the_whole_check_on_the_emulated_gpu(bench, with_cuda):
    tests = bench.build / "tests/device/cuda"
    # The whole suite has tests of its own. Here a tag's few cases run, or one random case.
    few = """case $1 in '~[backward]'*) set -- "$1[library]" "${@:2}" ;;
        '[backward]'*) set -- "$1dropout*" "${@:2}" ;; random*) set -- "${1%%,*}" ;; esac"""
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
    output = gpu_check(bench, code=0)
    verdicts = ["flash", "flash-in-a-graph", "flash:atomic-in-a-graph", "efficient", "math", "flash:atomic"]
    verdicts += ["torch:flash", "torch:efficient", "torch:math", "torch:flex"]
    assert list(statuses(bench).items()) == [
        ("conformance/forward", "passed"),
        ("conformance/backward", "passed"),
        ("timer/known-lengths", "passed"),
        ("timer/known-lengths-cupti", "not run"),
        *(
            (f"timer/{timer}-{cache}", "not run")
            for timer in ("events", "cupti")
            for cache in ("warm", "cold")
        ),
        ("peers", "not run"),
        *((f"verdict/{name}", "passed") for name in verdicts),
        ("speed/prebuilt", "not run"),
        ("speed/torch:flex", "not run"),
        ("tiles", "not run"),
        ("gates", "not run"),
        ("sanitizer/memcheck", "passed"),
        *((f"sanitizer/{tool}", "not run") for tool in ("racecheck", "synccheck", "initcheck")),
    ]
    assert summary(bench) in output
    assert "This GPU is emulated" in output
    assert not re.search(r"\d s\b|\bms\b|TFLOP|GB/s", output)
    assert re.search(r"timer/events-cold .*gives no times; 3 ok", output)
    assert re.search(r"peers .* flash-attn,.* triton_attention", output)
    for log in ("conformance/forward", "conformance/backward", "sanitizer/memcheck"):
        assert "All tests passed" in archived(bench, f"{log}.log")
    assert json.loads(archived(bench, "verdict/torch-flash/results.json"))["environment"]["emulated"]
    assert "is not empty" in gpu_check(bench, code=2)


def test_each_row_of_the_tile_table_runs_on_an_emulated_h100(bench, with_cuda):
    make_bundle(bench, "emulated")
    output = gpu_check(bench, "--steps", "tiles", code=0, SDPA_EMULATED_GPU="90")
    assert re.search(r"tiles/half-64 +not run .*gives no times; 4 ok", output), output
    rows = json.loads(archived(bench, "tiles/half-64/results.json"))["results"]
    assert {row["backend"] for row in rows} == {
        f"flash:hopper[tiles={one}]" for one in ("192x128x3", "128x128x4")
    }


def test_a_fault_of_flash_hopper_leaves_the_other_results(bench, with_cuda):
    suite = bench.build / "tests/device/cuda/test_emulated_gpu"
    lists_then_fails = f'"{suite}" --list-tests "$1"; [[ $SDPA_TEST_BACKEND != *hopper* ]]'
    make_bundle(bench, "emulated", test_gpu=lists_then_fails)
    gpu_check(bench, "--steps", "conformance", code=1, SDPA_EMULATED_GPU="90")
    assert list(statuses(bench).values()) == ["passed", "passed", "FAILED"]
    for part in ("forward", "backward", "hopper"):
        assert ("Hopper: " in archived(bench, f"conformance/{part}.log")) == (part == "hopper")


def test_the_tiles_are_ranked_against_the_default(bench, monkeypatch):
    monkeypatch.syspath_prepend(bench.root / "scripts")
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


def test_a_timer_that_disagrees_fails(bench):
    times = {
        "torch.utils.benchmark": {"short": 0.05, "medium": 0.52, "long": 4},
        "triton.testing.do_bench": {"short": 0.01, "medium": 0.5, "long": 5},
    }
    make_bundle(bench, "cpu", python=other_timers(times))
    output = gpu_check(bench, "--steps", "timer", "--python", "bundle", code=1)
    assert re.search(r"timer/events-warm +passed .* up to 3.8% from torch.utils.benchmark", output)
    assert re.search(r"timer/cupti-cold +FAILED .* up to 20.0% from triton.testing.do_bench", output)
    assert re.search(r"0.0100 +0.0500 +0.200 .*too short to judge", output)


def test_a_wrong_peer_fails_and_a_loss_is_only_shown(bench):
    make_bundle(bench, "cpu", python3=f'[[ $2 == *triton* ]] || exec "{sys.executable}" -S "$@"')
    output = gpu_check(bench, "--steps", "speed,verdict", code=1, WRONG_BACKEND="torch:math")
    assert [name for name, status in statuses(bench).items() if status == "FAILED"] == ["verdict/torch:math"]
    assert statuses(bench)["verdict/triton_attention"] == statuses(bench)["speed/prebuilt"] == "passed"
    assert re.search(
        r"torch:math is wrong on .*uniform: planted\n(.*\n)? +the highest error_ratio is inf", output
    )
    for title in ("forward, in TFLOP/s", "backward, in TFLOP/s", "decode, in GB/s"):
        assert title in output
    assert "0.750 times the speed of torch:flash in geometric mean, and is no slower in 0 of 1" in output
    assert "0.600 times the speed of the fastest peer" in output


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
    assert list(statuses(bench).values()) == ["passed", "passed", "UNFINISHED", "UNFINISHED"]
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
    "arguments", [["--minutes", "0"], ["--minutes"], ["--fast"], ["--steps", "timer,sped"]]
)
def test_bad_usage_is_refused(bench, arguments):
    assert arguments[0] in gpu_check(bench, *arguments, code=2).splitlines()[-1]
