"""The commands try and apply."""

import json
import shutil
import sys

import pytest
import tiny_model
import torch
from plugin_helpers import not_sanitized
from tiny_model import LAYERS, PROMPT, STEPS, Model, generate, through_gguf, through_rotated_gguf

pytestmark = not_sanitized
PROGRAM = ("--", sys.executable, "tiny_model.py", "--token", "SECRET")
CALLS = LAYERS * STEPS
KERNELS = """
import torch
def halved(q, k, v, is_causal=False, enable_gqa=False):
    if is_causal:
        raise NotImplementedError("only decoding")
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=enable_gqa) / 2
"""


@pytest.fixture(autouse=True)
def files(bench):
    shutil.copy(tiny_model.__file__, bench.folder)
    (bench.folder / "kernels.py").write_text(KERNELS)


def python(code):
    return "--", sys.executable, "-c", code


def test_apply_keeps_the_output_and_the_code_and_gives_an_account(bench):
    code = """
import os, runpy, sys, torch
runpy.run_path("tiny_model.py", run_name="__main__")
torch.nn.functional.scaled_dot_product_attention(*torch.ones(3, 1, 2, 4, 600))
sys.stdout.flush()
os._exit(7)
"""
    done = bench("apply", "--backend", "flash", *python(code), code=7)
    assert done.stdout == f"{[token for _, token in generate(Model())]}\n"
    assert f"Routed {CALLS} of {CALLS + 1} attention calls" in done.stderr
    assert "1 call: flash: head_dim is 600" in done.stderr


def test_try_gives_the_speed_and_the_drift_of_each_candidate(bench):
    flags = "--backends", "flash", "--plugin", bench.folder / "kernels.py:halved", "--runs", 1
    done = bench("try", *flags, "--format", "json", *PROGRAM)
    found = json.loads(done.stdout)
    flash, halved = found.pop("candidates")
    assert list(found) == ["seconds", "attention_share"] and 0 < found["attention_share"] < 1
    assert flash.pop("speedup") == pytest.approx(found["seconds"] / flash.pop("seconds"))
    assert flash.pop("kl") < 1e-9 and 0 < flash.pop("relative_l2") < 1e-5
    counts = {"calls_routed": CALLS, "calls_left": 0}
    assert flash == {"backend": "flash", "kv_dtype": None, "ci95": None, **counts, "top1_agreement": 1}
    assert (halved["backend"], halved["calls_left"]) == ("halved", LAYERS) and halved["kl"] > 1e-4
    assert f"{LAYERS} calls: halved: only decoding" in done.stderr
    assert "SECRET" not in done.stdout + done.stderr and str(bench.folder) not in done.stdout


def drift_by_hand(kv_dtype, v_dtype=None, through=through_gguf):
    def attend(q, k, v, **options):
        rounded = through(k, kv_dtype), through(v, v_dtype or kv_dtype)
        return torch.nn.functional.scaled_dot_product_attention(q, *rounded, **options)

    pairs = []
    for (plain, token), (rounded, other_token) in zip(
        generate(Model()), generate(Model(attend)), strict=True
    ):
        pairs.append((plain, rounded))
        if token != other_token:
            break
    plain, rounded = (torch.cat(side).double() for side in zip(*pairs, strict=True))
    kl = (plain.softmax(-1) * (plain.log_softmax(-1) - rounded.log_softmax(-1))).sum(-1).mean()
    agreement = (plain.argmax(-1) == rounded.argmax(-1)).double().mean()
    return [float(figure) for figure in (kl, agreement, (plain - rounded).norm() / plain.norm())]


def test_a_caches_drift_is_that_of_one_quantised_by_hand_and_it_has_no_time(bench):
    found = json.loads(bench("try", "--kv-dtype", "q8_0,Q4_0", "--format", "json", *PROGRAM).stdout)
    for entry, (kv_dtype, block_bytes) in zip(
        found["candidates"], {"q8_0": 34, "q4_0": 18}.items(), strict=True
    ):
        assert (entry["backend"], entry["kv_dtype"], entry["calls_routed"]) == ("flash", kv_dtype, CALLS)
        assert (
            entry["seconds"] is entry["speedup"] is entry["ci95"] is None and entry["attention_seconds"] > 0
        )
        assert entry["cache_bytes"] == LAYERS * 4 * (PROMPT + STEPS - 1) * block_bytes
        drift = [entry["kl"], entry["top1_agreement"], entry["relative_l2"]]
        assert drift == pytest.approx(drift_by_hand(kv_dtype), rel=0.02)


def test_try_takes_each_form_of_a_cache(bench):
    flags = "--kv-dtype", "q8_0", "--v-dtype", "q4_0", "--kv-rotation", "false,true"
    plain, rotated = json.loads(bench("try", *flags, "--format", "json", *PROGRAM).stdout)["candidates"]
    for entry, through in [(plain, through_gguf), (rotated, through_rotated_gguf)]:
        assert (entry["v_dtype"], entry["kv_rotation"]) == ("q4_0", entry is rotated)
        assert entry["cache_bytes"] == LAYERS * 2 * (PROMPT + STEPS - 1) * (34 + 18)
        assert entry["relative_l2"] == pytest.approx(drift_by_hand("q8_0", "q4_0", through)[2], rel=0.02)
    table = bench("try", "--kv-dtype", "q8_0", "--v-dtype", "int8", "--kv-rotation", *PROGRAM).stdout
    assert "Pick q8_0/int8 rotated" in table and "--kv-dtype q8_0 --v-dtype int8 --kv-rotation --" in table


def test_a_program_that_varies_gets_no_drift(bench):
    code = "import torch; torch.nn.TransformerEncoderLayer(8, 2, dropout=0)(torch.randn(5, 1, 8))"
    done = bench("try", "--backends", "math", "--runs", 1, "--format", "markdown", *python(code))
    assert "other output from run to run, so no drift" in done.stderr
    assert "| math" in done.stdout and "error" not in done.stdout and "Nothing is worth" in done.stdout


def test_a_program_that_fails_or_has_no_attention_gets_no_figure(bench):
    done = bench(
        "try", "--format", "json", *python("print('chatter'); raise SystemExit('no weights')"), code=1
    )
    assert done.stdout == "" and "failed with code 1\n  no weights" in done.stderr
    assert "no attention call" in bench("try", *python(""), code=1).stderr
    assert "no attention call" in bench("apply", "--backend", "math", *python("")).stderr


def test_bad_input_is_named(bench):
    for flags, cause in {
        ("apply",): "--backend NAME or --plugin",
        ("apply", "--backend", "flsh"): 'Did you mean "flash"',
        ("apply", "--backend", "flash", "--kv-dtype", "q9"): "q8_0",
        ("try", "--backends", "openvino:cpu"): "as a function",
        ("try", "--plugin", "nowhere.py:f"): "nowhere.py",
        ("apply", "--backend", "flash", "--kv-dtype", "q8_0,q4_0"): "apply takes one cache",
        ("try", "--kv-dtype", "auto"): "names no type of cache",
        ("try", "--kv-dtype", "q8_0", "--v-dtype", "dtype"): "names no type of cache",
        ("try", "--kv-rotation"): "give --kv-dtype too",
        ("try", "--kv-dtype", "q4_0", "--kv-rotation", "maybe"): "--kv-rotation",
        ("try", "--runs", "0"): "--runs",
        ("apply", "--plugin", "kernels.py:absent"): "cannot load the plugin absent",
    }.items():
        assert cause in bench(*flags, *PROGRAM, code=2).stderr
    assert "cannot run nothing" in bench("try", "--", "nothing", code=2).stderr
