"""sdpa-bench as scripts/gpu-check would meet it on a GPU with PyTorch: DEVICE ARGUMENTS...

The real program runs every command, on shrunken cases, and a C plugin takes each peer's place.
DEVICE is `emulated`, or `cpu` where the script is to see times: those of its tables are made up here.
SLOW_BACKEND never loads, BROKEN_BACKEND's interpreter dies, and WRONG_BACKEND gets a wrong row.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUILD = Path(os.environ["SDPA_BUILD"])
OURS = ("flash", "efficient", "math")
RATES = {"flash": 300, "efficient": 900, "torch:flash": 400, "torch:cudnn": 500}
PLANTED = {
    "zeroes_a_row": {"status": "wrong"},
    "waits_on_the_host": {"status": "wrong"},
    "takes_64_mib": {"workspace_bytes": 64 << 20},
}
MILLISECONDS = {"short": 0.01, "medium": 0.5, "long": 4}

device, command, *arguments = sys.argv[1:]
program = BUILD / ("sdpa-bench-emulated" if device == "emulated" else "sdpa-bench")
plugin = BUILD / f"tests/run/ab/libextra_work_{'emulated' if device == 'emulated' else 0}.so"


def take(flag):
    if flag not in arguments:
        return None
    place = arguments.index(flag)
    return arguments.pop(place) and arguments.pop(place)


def shrunken(path):
    sweep = json.loads(Path(path).read_text())
    sweep["cases"] = [{**case, "heads": 1, "kv_heads": 1, "head_dim": 16} for case in sweep["cases"][:3]]
    for case in sweep["cases"]:
        case["batch"] = 20 if case.get("batch") == 20 else 1
        case.update({field: min(case[field], 16) for field in ("seq_len", "kv_len") if field in case})
    return {**sweep, "device": "cpu", "timing": {"warmup": 0, "iterations": 1, "repetitions": 1}}


def run(config):
    if command != "run" or "calibration" in arguments:
        return subprocess.run([program, command, *arguments, "--config", config]).returncode
    while example := take("--plugin"):
        file, function = example.split(":")
        assert f"def {function}(" in Path(file).read_text()
    backends = take("--backends").split(",")
    if os.environ.get("SLOW_BACKEND") in backends:
        time.sleep(1000)
    real = (*OURS, os.environ.get("BROKEN_BACKEND"))
    aliases = {
        name if name in real or name.startswith("flash:") else f"peer_{place}": name
        for place, name in enumerate(backends)
    }
    plugins = [f"--plugin={alias}={plugin}" for alias in aliases if alias.startswith("peer_")]
    flags = ["--config", config, "--backends", ",".join(aliases), *plugins, "--python", "false"]
    code = subprocess.run([program, "run", *arguments, *flags]).returncode
    path = Path(take("--out"), "results.json")
    results = json.loads(path.read_text())
    for row in results["results"]:
        row["backend"] = aliases[row["backend"]]
        if row["backend"] != os.environ.get("MISSED_PLUGIN"):
            row.update(PLANTED.get(row["backend"], {}))
        if row["timing"]:
            row["tflops"] = row["gb_per_s"] = RATES.get(row["backend"], 100)
            row["timing"]["median_ms"] = MILLISECONDS.get(row["case"]["name"], 1)
        if row["backend"] == os.environ.get("WRONG_BACKEND") and row["case"]["distribution"] == "uniform":
            row.update(status="wrong", reasons=["planted"], deviation={"error_ratio": "inf"})
            code = 1
    path.write_text(json.dumps(results))
    return code


take("--python")
if device == "cpu":
    take("--timer")
    arguments = [
        {"cuda": "cpu", "cold": "warm"}.get(word, word) for word in arguments if word != "--cuda-graph"
    ]
    arguments = [word.replace("extra_work_cuda", "extra_work") for word in arguments]
if command == "compare":
    os.execv(program, [program, command, *arguments])
arguments += ["--threads", "1"]
if "--invariance" in arguments:
    take("--dtypes")
    take("--passes")
    os.execv(
        program, [program, command, *arguments, "--batch=2", "--seq-len=2", "--head-dim=8", "--filter=^b2 "]
    )
if command == "check":
    os.execv(
        program,
        [program, command, *arguments, "--cases", "2", "--filter", "largest score", "--dtypes", "float16"],
    )
if command == "ab":
    take("--max-seconds")
    arguments += ["--max-seconds", "0.01"]
with tempfile.NamedTemporaryFile("w", suffix=".json") as small:
    json.dump(shrunken(take("--config")), small)
    small.flush()
    sys.exit(run(small.name))
