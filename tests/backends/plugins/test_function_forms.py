"""The forms that a Python plugin may take."""

import re
import sys

import pytest
from plugin_helpers import BEYOND_SDPA, OPTIONS, PYTHON, SHAPE, assert_outcomes, not_sanitized, run_named

pytestmark = not_sanitized
SMALL = {"heads": 2, "seq_len": 5, "head_dim": 8}
NUMPY = """
import time
import numpy as np

def attend(q, k, v):
    weights = np.exp(q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5)
    return weights / weights.sum(-1, keepdims=True) @ v

def tiled(q, k, v, block=1, order="rows"):
    assert order in ("rows", "columns") and type(block) is int
    time.sleep(0 if block == q.shape[2] else 0.02)
    return attend(q, k, v)

def packed(q, keys, v, block=1):
    assert keys["block"] == block == 3
    return attend(q, keys["transposed"].swapaxes(-1, -2), v)

def pack(q, k, v, block):
    time.sleep(0.01)
    return q, {"block": block, "transposed": k.swapaxes(-1, -2).copy()}, v

packed.prepare = pack
packed.implementation = "my kernel 0.3"
attend.arrays = tiled.arrays = packed.arrays = "numpy"
"""


@pytest.fixture(autouse=True)
def package(bench):
    (bench.folder / "kernels").mkdir()
    (bench.folder / "kernels/mine.py").write_text(NUMPY)


def test_pytorchs_own_function_is_a_plugin(bench):
    flags = "--backends", "own", "--plugin", "own=torch.nn.functional:scaled_dot_product_attention"
    rows = run_named(bench, SHAPE, OPTIONS, *flags, *PYTHON)["own"]
    assert_outcomes(rows, dict.fromkeys([*BEYOND_SDPA, "ragged"], ("unsupported", "has no keyword")))


def test_a_function_that_states_its_layout_gets_and_gives_that(bench):
    (bench.folder / "my.py").write_text(
        "import torch\ndef mine(q, k, v, is_causal):\n"
        "    assert q.is_contiguous() and q.shape[1:3] == (5, 2)\n"
        "    q, k, v = (one.transpose(1, 2) for one in (q, k, v))\n"
        "    return torch.nn.functional.scaled_dot_product_attention("
        "q, k, v, is_causal=is_causal).transpose(1, 2)\n"
        "mine.layout = 'bshd'\n"
    )
    cases = {
        "own": {"layout": "bshd", "causal": True},
        "copied": {},
        "backward": {"pass": "backward"},
        "training": {"pass": "forward_backward"},
        "corner": {"kv_len": 9, "causal": "bottom_right"},
    }
    rows = run_named(bench, SMALL, cases, "--backends", "mine", "--plugin", "my.py:mine", *PYTHON)["mine"]
    assert_outcomes(rows, {"corner": ("unsupported", "`is_causal` cannot say")})
    assert [any("copies" in text for text in rows[name]["warnings"]) for name in ("own", "copied")] == [
        False,
        True,
    ]


def test_prepare_sees_each_new_input_and_is_shown(bench):
    flags = "--backends", "packed", "--plugin", "kernels.mine:packed", "--param", "block=3"
    (row,) = bench.run(SMALL, *flags, *PYTHON, "--strict")["results"]
    assert row["backend"] == "packed[block=3]" and row["implementation"].startswith("my kernel 0.3, ")
    assert row["prepare_ms"] >= 10 and "of untimed preparation" in bench.last.stdout


def test_parameters_make_backends_and_the_best_is_named(bench):
    flags = "--backends", "tiled,math", "--plugin", "kernels.mine:tiled", "--param", "tiled.block=5,7"
    sweep = {
        **SMALL,
        "seq_len": [5, 7],
        "timing": {"warmup": 0, "iterations": 3, "repetitions": 3, "budget_ms": 0},
    }
    rows = bench.run(sweep, *flags, "--param", "order=columns", *PYTHON, "--strict")["results"]
    assert [row["backend"] for row in rows[:3]] == [
        "tiled[block=5,order=columns]",
        "tiled[block=7,order=columns]",
        "math",
    ]
    assert re.findall(r"best for tiled: block=(\d)", bench.last.stdout) == ["5", "7"]


def test_each_plugin_may_have_its_own_interpreter(bench):
    other = bench.folder / "other"
    other.write_text(f'#!/bin/sh\necho "$3 $4" >> started\nexec "{sys.executable}" "$@"\n')
    other.chmod(0o755)
    flags = "--plugin", "kernels.mine:attend", "--plugin", "kernels.mine:tiled", "--python", f"attend={other}"
    bench("explain", bench.sweep(SMALL), *flags, *PYTHON)
    assert (bench.folder / "started").read_text() == "kernels.mine attend\n"


def test_the_hash_follows_what_a_plugin_imports_even_late(bench):
    (bench.folder / "my.py").write_text(
        "def mine(q, k, v):\n    from kernels.mine import attend\n"
        "    return attend(q, k, v)\nmine.arrays = 'numpy'\n"
    )

    def implementation():
        return bench.run(SMALL, "--backends", "mine", "--plugin", "my.py:mine", *PYTHON)["results"][0][
            "implementation"
        ]

    before = implementation()
    (bench.folder / "unrelated.py").write_text("")
    assert implementation() == before
    (bench.folder / "kernels/mine.py").write_text(NUMPY + "# changed")
    assert implementation() != before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--plugin kernels.mine:tiled --param blok=1", 'did you mean "block"'),
        ("--plugin kernels.mine:tiled --param scale=1", "the case sets that keyword"),
        ("--plugin kernels.mine:tiled --param block", "KEY=V1,V2"),
        ("--plugin kernels.mine:tiled --param block=1 --param block=2", "twice"),
        ("--plugin kernels.mine:tiled --param a=1,2,3,4,5,6,7,8,9 --param b=1,2,3,4,5,6,7,8", "limit of 64"),
        ("--plugin kernels.mine:tiled --param flash.block=1", "no such plugin"),
        ("--param block=1", "no such plugin"),
        ("--plugin kernels.mine:tild", 'did you mean "tiled"'),
        ("--plugin kernels.yours:tiled", "No module named 'kernels.yours'"),
        ("--plugin kernels.mine:tiled --python tild=sh", 'Did you mean "tiled"'),
    ],
)
def test_mistakes_are_named(bench, flags, words):
    assert words in bench("explain", bench.sweep(SMALL), *flags.split(), *PYTHON, code=2).stderr


def test_a_keyword_that_is_on_by_default_is_turned_off(bench):
    (bench.folder / "on.py").write_text(
        "from torch.nn.functional import scaled_dot_product_attention as attend\n"
        "def mine(q, k, v, causal=True, dropout=0.5):\n"
        "    return attend(q, k, v, is_causal=bool(causal), dropout_p=dropout)\n"
    )
    cases = {"plain": {}, "causal": {"causal": True}}
    rows = run_named(bench, SMALL, cases, "--backends", "mine", "--plugin", "on.py:mine", *PYTHON)
    assert_outcomes(rows["mine"], {})
