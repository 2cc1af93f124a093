"""The CPU peers' adapters, as far as they go without the optional libraries."""

import json
import subprocess
import sys

import pytest
from plugin_helpers import OPTIONS, PYTHON, SHAPE, assert_outcomes, not_sanitized, refused, run_named

pytestmark = not_sanitized
TINY = {"seq_len": 8, "head_dim": 8, "threads": 1}
VERBOSE = {"ONEDNN_VERBOSE": "profile_exec,filter=graph"}
MASKED = (
    "plain",
    "top left",
    "decode",
    "bool mask",
    "additive and causal",
    "padding and causal",
    "value_dim",
)


def test_an_absent_engine_names_the_command_that_installs_it(bench):
    backends = "ggml:cpu,openvino:cpu,onnxruntime:cpu,flash"
    *engines, ours = bench.run(TINY, "--backends", backends, *PYTHON, code=1)["results"]
    assert ours["status"] == "ok" and len(engines) == 3
    for row in engines:
        assert row["status"] == "unsupported" and "scripts/install-cpu-peers" in row["reasons"][0]


@pytest.mark.parametrize(
    ("library", "source", "words"),
    [
        (
            "onnxruntime",
            "import os; raise ValueError('it is ' + os.environ['ORT_DISABLE_TELEMETRY'])",
            "it is 1",
        ),
        ("openvino", "import openvino_telemetry", "import of openvino_telemetry halted"),
    ],
)
def test_telemetry_is_off_before_the_library_loads(bench, library, source, words):
    site = bench.folder / "site"
    site.mkdir()
    (site / f"{library}.py").write_text(source)
    (site / "openvino_telemetry.py").write_text("")
    env = {"PYTHONPATH": str(site), "ORT_DISABLE_TELEMETRY": "0"}
    row, _ = bench.run(TINY, "--backends", f"{library}:cpu,flash", *PYTHON, env=env, code=1)["results"]
    assert row["status"] == "unsupported" and words in row["reasons"][0]


def test_the_fastest_form_that_takes_the_case_is_kept(bench):
    script = """
import time, numpy
from sdpa_peers.engines.audition import fastest
from sdpa_peers.engines.operands import Call, Operands, need
clock = [0.0]
time.perf_counter = lambda: clock[0]
def taking(seconds):
    return lambda *_: Call(lambda: clock.__setitem__(0, clock[0] + seconds), None)
forms = {"no": lambda *_: need(False, "never"), "slow": taking(0.3), "fast": taking(0.1), "fair": taking(0.2)}
large, small = (Operands(*numpy.zeros((3, 1, 1, length, 8)), 8, 1.0, 1) for length in (1024, 8))
print(fastest(forms, large).name, fastest(forms, small).name, fastest(forms, large, "fair").name)
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=bench.build / "lib/sdpa-bench/python"
    )
    assert printed.split() == [b"fast", b"slow", b"fair"]


# Each form is a factor for the right answer, and the seconds that it is said to take.
PLANTED_FORMS = """
import sys, types
def form(factor, seconds):
    def build(operands, _staging):
        import numpy
        from sdpa_peers.engines import audition, operands as parts
        audition.seconds_of = lambda call: call.held
        out = numpy.zeros(operands.out_shape, "float32")
        def run():
            weights = numpy.exp(operands.q @ operands.k.swapaxes(2, 3) * operands.scale)
            out[...] = weights @ operands.v / weights.sum(-1, keepdims=True) * factor(operands)
        return parts.Call(run, out, seconds)
    return build
module = sys.modules["sdpa_peers.engines.openvino_forms"] = types.ModuleType("forms")
module.DESCRIPTION = "planted"
module.FORMS = {
    "slow": form(lambda operands: 2 if operands.q.shape[0] == 3 else 1, 0.3),
    "fast": form(lambda operands: 1 if operands.q.shape[0] == 2 else 2, 0.1),
    "fair": form(lambda operands: 2 if operands.q.shape[0] == 3 else 1, 0.2),
}
"""


def passed_over(row):
    return [warning.split(" is wrong: ")[0] for warning in row["warnings"] if " is wrong: " in warning]


def test_a_wrong_form_gives_way_to_the_fastest_that_is_ok(bench):
    site = bench.folder / "site"
    site.mkdir()
    (site / "openvino.py").write_text("")
    (site / "sitecustomize.py").write_text(PLANTED_FORMS)
    case = {"batch": [1, 2, 3], "heads": 1, "seq_len": 256, "head_dim": 32, "dtype": "float32"}
    arguments = ("--backends", "openvino:cpu", *PYTHON)
    rows = bench.run(case, *arguments, env={"PYTHONPATH": str(site)}, code=1)["results"]
    assert [(row["status"], row["selected"], passed_over(row)) for row in rows] == [
        ("ok", "fair", ["a faster form, fast,"]),
        ("ok", "fast", []),
        ("wrong", "slow", ["a faster form, fast,", "a faster form, fair,"]),
    ]


def test_onednn_is_wrong_only_once_each_form_is(bench):
    case = {"heads": 8, "kv_heads": 2, "seq_len": 16, "kv_len": 512, "head_dim": 32, "dtype": "float32"}
    (row,) = bench.run(case, "--backends", "onednn", "--tolerance", "1e-12", code=1)["results"]
    assert row["status"] == "wrong" and set(passed_over(row)) == {"a faster form"}


def test_folded_heads_in_pytorch(bench):
    cases = {name: OPTIONS[name] for name in (*MASKED[:-1], "bottom right", "training", "bfloat16")}
    cases["ungrouped"] = {"kv_heads": 6}
    rows = run_named(bench, SHAPE, cases, "--backends", "torch:folded", *PYTHON)["torch:folded"]
    assert_outcomes(rows, refused({"ungrouped": "nothing to fold", "top left": "is_causal"}))
    assert rows["decode"]["warnings"] == []
    assert "not timed" in "".join(rows["training"]["warnings"])


def test_onednn_stays_fused_with_fewer_heads_than_it_asks_for(bench):
    cases = {"one head": {}, "causal": {"causal": True}, "decode": {"heads": 8, "kv_heads": 1, "seq_len": 1}}
    shape = {"seq_len": 48, "kv_len": 48, "head_dim": 16}
    for row in run_named(bench, shape, cases, "--backends", "onednn", env=VERBOSE)["onednn"].values():
        assert row["status"] == "ok" and "sdp_decomp" in "".join(row["warnings"])


@pytest.mark.parametrize("form", ["fused", "folded", "blocks", "heads", ""])
def test_each_way_to_cut_the_queries_for_onednn(bench, form):
    shape = {**SHAPE, "seq_len": 520} if form in ("blocks", "") else {**SHAPE, "batch": 1, "seq_len": 22}
    cases = {name: OPTIONS[name] for name in MASKED}
    rows = run_named(bench, shape, cases, "--backends", "onednn", env={"SDPA_PEER_FORM": form})["onednn"]
    assert_outcomes(rows, refused({"decode": "no such form"} if form == "blocks" else {}))


def test_the_tables_count_only_peers_that_are_ok(bench):
    def row(backend, ms, status="ok", **fields):
        case = {"batch": 1, "heads": 2, "kv_heads": 2, "seq_len": 64, "kv_len": 64, "head_dim": 8}
        case |= {"causal": False, "dtype": "float32", "pass": "forward", **fields}
        figures = {
            "flops": 1e9,
            "bytes": 1e6,
            "peak_tflops": 2,
            "peak_gb_per_s": 4,
            "deviation": {"rmse": ms},
        }
        outcome = {"status": status, "reasons": ["why"], "timing": {"median_ms": ms}}
        return {"backend": backend, "id": str(fields), "case": case, **outcome, **figures}

    quantised = {"seq_len": 1, "kv_dtype": "q4_0"}
    rows = [row("flash", 1), row("a", 0.1, "wrong"), row("b", 2)]
    rows += [row("flash", 1, batch=2), row("a", 8, batch=2), row("b", 9, batch=2)]
    rows += [row("flash", 1, **quantised), row("a", 1, "wrong", **quantised), row("b", 3, **quantised)]
    rows += [
        row(name, 1, "ok" if name == "flash" else "unsupported", dtype="float16")
        for name in ("flash", "a", "b")
    ]
    script = "import json, sys, peer_tables; peer_tables.print_contests(json.load(sys.stdin))"
    printed = subprocess.check_output(
        [sys.executable, "-B", "-c", script],
        input=json.dumps(rows),
        text=True,
        cwd=bench.root / "scripts/measure",
    )
    assert (
        "| Prefill and encoders, float32 | 2 | 4.00 | 2.00, (1, 2, 64, 64, 8) float32 | 50% to 50% |"
        in printed
    )
    assert "| Decode, q4_0 | 1 | 3.00 |" in printed and "| `b` | 3 | 3.00 | 25% |" in printed
    assert "none is `ok`" in printed and "half types |" not in printed
