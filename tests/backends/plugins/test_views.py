"""Views and freed pages: our backends, both kinds of plugin, and the bugs that they show."""

import ast
import json
import resource
import subprocess

from plugin_helpers import KERNELS, ONCE, PYTHON, RAGGED, assert_outcomes, library, not_sanitized, run_named

VIEWS = ["fused", "offset", "strided", "mixed", "far"]
EACH_VIEW = {view: {"view": view} for view in ["packed", *VIEWS]}
SHAPE = {"batch": 2, "heads": 3, "seq_len": 5, "head_dim": 8}
FILE = KERNELS / "careless_views.py"
BUGS = ["packed_q", "no_offset", "unit_stride", "swapped", "gradient", "plan", "narrow", "times_zero"]


def test_our_backends_give_the_bits_of_the_packed_case_in_every_view(bench):
    cases = {
        "one row": {"batch": 1, "heads": 1, "seq_len": 1},
        "one matrix": {"batch": 1, "heads": 1, "pass": "backward"},
        "grouped": {"kv_heads": 1, "value_dim": 3, "dtype": "bfloat16", "pass": "forward_backward"},
        "decode": {"seq_len": 1, "kv_len": 70, "dtype": "float16"},
        "ragged pages": {"ragged": RAGGED, "page_size": 4, "pass": "backward"},
        "latent": {"shared_kv": True, "value_dim": 4, "pass": "forward_backward"},
        "int8": {"kv_dtype": "int8", "page_size": 2},
        "q4_0": {"kv_dtype": "q4_0", "head_dim": 64, "value_dim": 32},
        "mask": {"mask": "additive"},
    }
    shared = {**SHAPE, "view": list(EACH_VIEW), "layout": ["bhsd", "bshd"], "timing": ONCE, "threads": 1}
    sweep = {**shared, "cases": [{"name": name, **case} for name, case in cases.items()]}
    figures = {}
    for row in bench.run(sweep, "--in-process")["results"]:
        name = row["case"]["name"]
        assert row["status"] == "ok", row
        assert ("view=" in row["id"]) == (row["case"]["view"] != "packed")
        own = (row["deviation"], row["gradient_deviation"])
        assert figures.setdefault((row["backend"], name, row["case"]["layout"]), own) == own, row["id"]
    assert len(figures) == 3 * 2 * len(cases)


def test_our_backends_read_no_page_before_the_window(bench):
    shared = {
        "heads": 2,
        "kv_heads": 1,
        "head_dim": 32,
        "unused_slots": "nan",
        "window_left": 3,
        "page_size": 16,
    }
    cases = {
        "decode": {"seq_len": 1, "kv_len": 32},
        "prefill": {"seq_len": 70, "kv_len": 200, "softcap": 2, "pass": "forward_backward"},
        "blocks": {
            "seq_len": 9,
            "kv_len": 70,
            "block_sparsity": {"block": 64, "keep": 1},
            "pass": "backward",
        },
        "ragged": {"ragged": {"seq_lens": [2, 0, 1], "kv_lens": [50, 20, 3]}, "page_size": 1},
        "q8_0": {"seq_len": 2, "kv_len": 99, "kv_dtype": "q8_0"},
    }
    for rows in run_named(bench, shared, cases, "--in-process").values():
        assert_outcomes(rows, {})
        assert not any("NaN" in warning for row in rows.values() for warning in row["warnings"])


def test_a_c_plugin_meets_only_the_views_that_it_declares(bench):
    names = ("views", "careless_views", "first_release")
    plugins = [word for name in names for word in ("--plugin", f"{name}={library(bench, name)}")]
    rows = run_named(bench, SHAPE, EACH_VIEW, "--backends", "views", *plugins, code=1)
    assert_outcomes(rows["views"], {})
    assert_outcomes(
        rows["careless_views"], {"far": ("wrong", "out"), "strided": ("wrong", "wrote between the rows of k")}
    )
    refusals = {view: ("unsupported", f"view is {view}; accepted: packed") for view in VIEWS}
    assert_outcomes(rows["first_release"], {**refusals, "packed": ("error", "it was run")})


@not_sanitized
def test_each_view_shows_its_bug_in_a_python_kernel(bench):
    pages = {"seq_len": 1, "kv_len": 32, "page_size": 16}
    shown_by = {
        "packed_q": {"view": "fused"},
        "no_offset": {"view": "offset"},
        "unit_stride": {"view": "strided"},
        "swapped": {"view": "mixed"},
        "swapped, one matrix": {"view": "mixed", "batch": 1, "heads": 1},
        "gradient": {"view": "mixed", "pass": "backward"},
        "plan": {"view": "mixed"},
        "narrow": {"view": "far"},
        "narrow, pages": {"view": "far", **pages},
        "times_zero": {"unused_slots": "nan", "window_left": 3, **pages},
    }
    cases = {}
    for name, case in shown_by.items():
        bug = {"window_right": 100 + BUGS.index(name.partition(",")[0])}
        cases[f"{name} hidden"] = {**case, **bug, "view": "packed", "unused_slots": "finite"}
        cases[name] = {**case, **bug}
        cases[f"{name} mended"] = case
    rows = run_named(
        bench, SHAPE, cases, "--backends", "kernel", "--plugin", f"{FILE}:kernel", *PYTHON, code=1
    )
    assert_outcomes(rows["kernel"], dict.fromkeys(shown_by, ("wrong", "")))


@not_sanitized
def test_python_gets_real_views_and_may_refuse_them_by_raising(bench):
    plugins = [
        word for name in ("describing", "fussy", "on_numpy") for word in ("--plugin", f"{FILE}:{name}")
    ]
    cases = {**EACH_VIEW, "three": {"seq_len": 3}}
    rows = run_named(bench, SHAPE, cases, "--backends", "fussy", *plugins, *PYTHON, code=1)
    assert_outcomes(rows["on_numpy"], {})
    refusals = {
        view: ("unsupported", f"view is {view}, and it raised AssertionError: q must") for view in VIEWS
    }
    assert_outcomes(rows["fussy"], {**refusals, "three": ("error", "three queries")})
    seen = {view: ast.literal_eval(row["reasons"][0]) for view, row in rows["describing"].items()}
    assert (seen["packed"]["storages"], seen["packed"]["offsets"]) == (3, [0, 0, 0])
    assert (seen["fused"]["storages"], seen["fused"]["offsets"]) == (1, [0, 8, 16])
    assert min(seen["offset"]["offsets"]) > 0
    assert all(strides[3] != 1 for strides in seen["strided"]["strides"])
    assert len({*seen["mixed"]["strides"], seen["packed"]["strides"][0]}) == 4
    assert all(strides[0] >= 2**31 for strides in seen["far"]["strides"])


@not_sanitized
def test_far_takes_no_memory_and_is_refused_without_address_space(bench):
    sweep = bench.sweep(
        {**SHAPE, "view": ["far", "fused"], "backends": ["math"], "threads": 1, "timing": ONCE}
    )

    def statuses(name, limit):
        subprocess.run(
            [bench.executable, "run", sweep, "--memory-limit", "10MiB", "--out", bench.folder / name],
            preexec_fn=lambda: limit and resource.setrlimit(resource.RLIMIT_AS, (limit, limit)),
            check=True,
        )
        rows = json.loads((bench.folder / name / "results.json").read_text())["results"]
        return [(row["status"], "address space" in "".join(row["reasons"])) for row in rows]

    assert statuses("free", None) == [("ok", False), ("ok", False)]
    assert statuses("capped", 2 << 30) == [("unsupported", True), ("ok", False)]
