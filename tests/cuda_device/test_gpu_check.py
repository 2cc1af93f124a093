"""scripts/gpu-check without a GPU: the real bundle, and its steps with stand-in programs."""

import json
import os
import shutil
import subprocess
import sys

import pytest


def gpu_check(bench, bundle, *arguments, code, **env):
    done = subprocess.run(
        [bench.root / "scripts/gpu-check", "--bundle", bundle, "--out", bench.folder / "out", *arguments],
        env={"PATH": f"{bundle}/bin:/usr/bin:/bin", "CUDA_HOME": str(bench.folder), **env},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def test_the_bundle_is_small_and_works_after_a_move(bench):
    if not (bench.build / "sdpa-bench-emulated").exists():
        pytest.skip("this build has no CUDA")
    bundle, unpacked = bench.folder / "bundle", bench.folder / "moved elsewhere"
    subprocess.run(["bash", bench.build / "pack-gpu-check", bundle], check=True)
    assert sum(path.stat().st_size for path in bundle.iterdir()) < 50e6

    shutil.unpack_archive(bundle / "programs.tar.gz", unpacked, filter="data")
    assert (unpacked / "lib/sdpa-bench/python").exists() == (bench.build / "lib/sdpa-bench/python").exists()
    for program in ("sdpa-bench", "test_gpu", "check_gpu_timer"):
        listed = subprocess.run(
            ["ldd", unpacked / "bin" / program], capture_output=True, text=True, check=True
        )
        places = [line.split(" => ")[1] for line in listed.stdout.splitlines() if " => " in line]
        assert [place for place in places if not place.startswith((str(unpacked), "/lib", "/usr/lib"))] == []
    assert "(cudaError" in gpu_check(bench, bundle, code=2, CUDA_VISIBLE_DEVICES="").stderr


def stand_in_bundle(folder, listing="", **scripts):
    """Programs that log their arguments and then run the given shell text."""
    row = {"status": "ok", "id": "case"}
    times = {"flash": 2.0, "torch:flash": 1.5}
    rows = [{**row, "backend": name, "timing": {"median_ms": time}} for name, time in times.items()]
    bench = f"""case $1 in list) echo '{listing}' ;;
        run) mkdir "${{@: -1}}"; echo '{json.dumps({"results": rows})}' >"${{@: -1}}/results.json" ;; esac"""
    (folder / "bundle/bin").mkdir(parents=True)
    for name, text in {"sdpa-bench": bench, "test_gpu": "", "check_gpu_timer": "", **scripts}.items():
        program = folder / "bundle/bin" / name
        program.write_text(f'#!/usr/bin/env bash\necho "$*" >&2\n{text}\n')
        program.chmod(0o755)
    shutil.make_archive(folder / "bundle/programs", "gztar", folder / "bundle", "bin")
    return folder / "bundle"


def test_every_step_runs_and_a_loss_to_pytorch_is_shown(bench):
    bundle = stand_in_bundle(bench.folder, "  torch:flash  available", **{"compute-sanitizer": ""})
    done = gpu_check(bench, bundle, "--python", sys.executable, code=0)
    assert done.stdout.count("passed in") == 8
    assert (
        "met in 0 of 2 cases; the geometric mean is 0.750" in (bench.folder / "out/summary.txt").read_text()
    )
    assert (
        "torch:flash,torch:efficient,torch:cudnn" in (bench.folder / "out/flash-attention-3.log").read_text()
    )
    assert "is not empty" in gpu_check(bench, bundle, code=2).stderr


def test_the_sweeps_are_ones_that_the_program_accepts(bench):
    gpu_check(bench, stand_in_bundle(bench.folder), code=0)
    for preset in ("flash-attention-2", "flash-attention-3"):
        arguments = (bench.folder / "out" / f"{preset}.log").read_text().split()
        arguments[arguments.index("cuda")] = "cpu"
        bench(*arguments[:-2], "--dry-run")


def test_a_failure_or_a_hang_fails_the_check_and_the_rest_still_runs(bench):
    bundle = stand_in_bundle(
        bench.folder, "  torch:flash  unavailable", test_gpu="exit 4", check_gpu_timer="exec sleep 100"
    )
    summary = dict(
        line.split(None, 1)
        for line in gpu_check(bench, bundle, "--minutes", "1", code=1).stdout.splitlines()[2:]
    )
    assert summary["conformance"].startswith("FAILED with exit code 4")
    assert summary["timer"].startswith("UNFINISHED")
    assert summary["pytorch"].startswith("skipped")
    assert summary["flash-attention-3"].startswith("passed")
    if not os.path.exists("/usr/bin/compute-sanitizer"):
        assert summary["racecheck"].startswith("skipped")


@pytest.mark.parametrize("arguments", [["--minutes", "0"], ["--minutes"], ["--fast"]])
def test_bad_usage_is_refused(bench, arguments):
    assert arguments[0] in gpu_check(bench, bench.folder, *arguments, code=2).stderr
