import os
import shlex
import sys
import venv
from pathlib import Path

import pytest

KERNELS = Path(__file__).parent / "kernels"
ONCE = {"warmup": 0, "warmup_ms": 0, "iterations": 1, "repetitions": 1}
PYTHON = ("--python", sys.executable)
not_sanitized = pytest.mark.skipif(
    bool(os.environ.get("SDPA_SANITIZE")),
    reason="it needs a Python worker, oneDNN or a crash, or tests only a script",
)
PEERS = ("--python", os.environ.get("SDPA_TEST_PEERS"))
needs_peers = pytest.mark.skipif(not PEERS[1], reason="scripts/test --all installs the libraries")


def library(bench, name):
    return bench.build / "tests/backends/plugins" / f"{name}.so"


def refusing_kernel(words):
    return f"def attend(q, k, v):\n    raise NotImplementedError({words!r})\nattend.arrays = 'numpy'\n"


def environment_with_kernel(folder, words):
    """A venv in which pkg:attend refuses every case in these words."""
    venv.create(folder, system_site_packages=True, symlinks=True)
    (next(folder.glob("lib/*/site-packages")) / "pkg.py").write_text(refusing_kernel(words))


def scripted_build(bench, name, times):
    """A side for `ab`: this build, but its calls take these milliseconds in turn."""
    script = Path(__file__).with_name("scripted_worker.py")
    command = shlex.join(map(str, [sys.executable, "-S", script, times, bench.executable]))
    (bench.folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (bench.folder / name).chmod(0o755)
    return bench.folder / name


def run_named(bench, shared, cases, *arguments, **options):
    """Runs {name: fields} on one thread, and returns {backend: {name: row}}."""
    sweep = {"timing": ONCE, "threads": 1, **shared, "cases": [{"name": n, **c} for n, c in cases.items()]}
    rows = {}
    for row in bench.run(sweep, *arguments, **options)["results"]:
        rows.setdefault(row["backend"], {})[row["case"]["name"]] = row
    return rows


def assert_outcomes(rows, expected):
    """`expected` has (status, part of a reason) for each row that is not to be ok."""
    assert set(expected) <= set(rows)
    faults = []
    for name, row in rows.items():
        status, words = expected.get(name, ("ok", ""))
        if row["status"] != status or words not in "\n".join(row["reasons"]):
            faults.append(
                f"{row['backend']}, {name}: {row['status']} {row['reasons']}; expected {status} {words}"
            )
    assert not faults, "\n".join(faults)


# One of each option, on shapes where a wrong head group or corner shows.
SHAPE = {"batch": 2, "heads": 6, "kv_heads": 2, "seq_len": 21, "kv_len": 34, "head_dim": 16}
RAGGED = {"seq_lens": [3, 9], "kv_lens": [7, 12]}
OPTIONS = {
    "plain": {},
    "square causal": {"kv_len": 21, "causal": True},
    "top left": {"causal": "top_left"},
    "bottom right": {"causal": "bottom_right", "layout": "bshd", "scale": 0.3},
    "decode": {"seq_len": 1, "causal": "bottom_right"},
    "bool mask": {"mask": "bool"},
    "additive and causal": {"mask": "additive", "causal": "bottom_right"},
    "padding and causal": {"mask": "padding", "causal": "top_left"},
    "value_dim": {"value_dim": 8},
    "bfloat16": {"dtype": "bfloat16"},
    "float64": {"dtype": "float64"},
    "backward": {"pass": "backward", "causal": "bottom_right", "kv_heads": 6},
    "training": {"pass": "forward_backward", "layout": "bshd"},
    "window": {"window_left": 5, "window_right": 2},
    "softcap": {"softcap": 1.5},
    "alibi": {"alibi": True},
    "sinks": {"sinks": True},
    "dropout": {"dropout": 0.25},
    "ragged": {"ragged": RAGGED, "layout": "bshd", "kv_heads": 6},
    "paged": {"page_size": 8, "layout": "bshd", "causal": "bottom_right"},
    "ragged and paged": {"ragged": RAGGED, "page_size": 4, "layout": "bshd", "window_left": 3, "alibi": True},
}
# And the forms for which the GPU libraries each have a call of their own.
ONE_QUERY = {"seq_len": 1, "causal": "bottom_right"}
GPU_CASES = {
    **OPTIONS,
    "odd head": {"head_dim": 12},
    "left window": {"window_left": 5},
    "causal window": {"window_left": 5, "window_right": 2, "causal": "bottom_right"},
    "window as causal": {"window_right": 0},
    "top left window": {"window_left": 5, "causal": "top_left"},
    "windowed decode": {**ONE_QUERY, "kv_len": 32, "window_left": 5, "scale": 0.3},
    "paged decode": {**ONE_QUERY, "page_size": 8},
    "ragged decode": {"ragged": {"seq_lens": [1, 1], "kv_lens": [7, 12]}},
    "ragged by head": {"ragged": RAGGED, "causal": "bottom_right", "value_dim": 8},
    "ragged training": {"ragged": RAGGED, "causal": "bottom_right", "pass": "forward_backward"},
    "ragged backward": {"ragged": RAGGED, "pass": "backward"},
    "ragged pages": {"ragged": RAGGED, "page_size": 4, "causal": "bottom_right", "window_left": 3},
    "empty sequences": {"ragged": {"seq_lens": [3, 0, 2], "kv_lens": [8, 5, 0]}, "page_size": 4},
    "paged training": {"page_size": 8, "pass": "backward"},
}

# The options of serving, by the one that a backend must have. They go with SHAPE and a half type.
DOCUMENTS = {"kv_len": 21, "documents": [5, 1, 15]}
SPARSE = {"block_sparsity": {"block": 4, "keep": 0.4}}
LSE = {"return_lse": True}
LATENT = {"shared_kv": True, "kv_heads": 1, "head_dim": 576, "value_dim": 512, "scale": 0.07, **ONE_QUERY}
SERVING = {
    "fp8": {
        "fp8": {"dtype": "float8_e4m3"},
        "fp8 window": {"dtype": "float8_e4m3", "causal": "bottom_right", "window_left": 9, **LSE},
        "fp8 ragged pages": {"dtype": "float8_e4m3", "ragged": RAGGED, "page_size": 4},
    },
    "fp8 cache": {
        "e4m3 cache": {"kv_dtype": "float8_e4m3", **LSE},
        "e5m2 decode": {"kv_dtype": "float8_e5m2", "page_size": 8, **ONE_QUERY},
        "latent e4m3": {"dtype": "bfloat16", "kv_dtype": "float8_e4m3", **LATENT},
    },
    "other caches": {
        "bfloat16 cache": {"kv_dtype": "bfloat16"},
        "int8": {"kv_dtype": "int8", "layout": "bshd"},
        "q8_0": {"kv_dtype": "q8_0", "head_dim": 64, "value_dim": 32, "shared_kv": True},
        "q4_0": {"kv_dtype": "q4_0", "head_dim": 32, "page_size": 8, "layout": "bshd"},
    },
    "shared": {
        "shared": {"shared_kv": True},
        "shared narrow": {"shared_kv": True, "value_dim": 8},
        "shared ragged": {"shared_kv": True, "value_dim": 8, "ragged": RAGGED, "kv_heads": 6},
        "shared training": {"shared_kv": True, "pass": "forward_backward"},
        "latent": LATENT,
        "latent pages": {**LATENT, "seq_len": 3, "page_size": 8, "layout": "bshd", **LSE},
    },
    "documents": {
        "documents": {**DOCUMENTS, "causal": True},
        "documents backward": {**DOCUMENTS, "pass": "backward", "layout": "bshd"},
        "documents lse": {**DOCUMENTS, "window_left": 3, **LSE},
        "documents paged": {**DOCUMENTS, "page_size": 8, "layout": "bshd"},
    },
    "prefix": {
        "prefix": {"prefix_len": 20, "causal": "bottom_right"},
        "prefix window": {"prefix_len": 9, "kv_len": 21, "causal": True, "window_right": 3},
    },
    "chunks": {
        "chunks": {"chunk_size": 8, "kv_len": 13},
        "chunks decode": {"chunk_size": 8, **ONE_QUERY},
        "chunks ragged": {"chunk_size": 4, "ragged": RAGGED, "causal": "bottom_right", "layout": "bshd"},
    },
    "blocks": {"blocks": SPARSE, "blocks causal": {**SPARSE, "causal": "top_left", "mask": "additive"}},
    "lse": {
        "lse": LSE,
        "lse empty rows": {**LSE, "kv_len": 13, "causal": "bottom_right"},
        "lse sinks": {**LSE, "sinks": True},
        "lse ragged": {**LSE, "ragged": RAGGED, "layout": "bshd"},
        "lse decode": {**LSE, **ONE_QUERY, "page_size": 8, "layout": "bshd"},
        "lse ragged pages": {**LSE, "ragged": RAGGED, "page_size": 4, "layout": "bshd"},
        "lse backward": {**LSE, "pass": "backward"},
        "lse training": {**LSE, "pass": "forward_backward"},
    },
}
SERVING_CASES = {
    name: {"dtype": "float16", **case} for group in SERVING.values() for name, case in group.items()
}
REFUSALS_OF_SERVING = {
    "fp8": "dtype is float8_e4m3",
    "fp8 cache": "kv_dtype is float8",
    "other caches": "kv_dtype is",
    "shared": "no V that lies in K",
    "documents": "no document mask",
    "prefix": "no prefix mask",
    "chunks": "no chunked mask",
    "blocks": "no block mask",
    "lse": "no LSE output",
}


def without(*groups):
    """The words in which a backend that lacks these groups of SERVING refuses each of their cases."""
    return {name: REFUSALS_OF_SERVING[group] for group in groups for name in SERVING[group]}


def refused(words_by_name):
    return {name: ("unsupported", words) for name, words in words_by_name.items()}


# What no plain scaled_dot_product_attention has.
BEYOND_SDPA = refused(
    {
        "window": "window_left is 5; it has no sliding window",
        "softcap": "softcap is 1.5",
        "alibi": "ALiBi",
        "sinks": "sinks",
        "paged": "page_size is 8",
        "ragged and paged": "page_size is 4",
    }
)
