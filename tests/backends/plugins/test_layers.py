"""The case field `embed_dim`: whole layers, ours and the user's."""

import csv
import os
import random

import pytest
from plugin_helpers import KERNELS, ONCE, PYTHON, assert_outcomes, library, not_sanitized, refused, run_named

LAYER = {"batch": 2, "heads": 3, "seq_len": 19, "embed_dim": 24, "causal": True}
PASSES = {name: {"pass": name} for name in ("forward", "backward", "forward_backward")}
FORMS = [
    "separate-heads",
    "split-heads",
    "fused-qkv",
    "einsum",
    "sdpa",
    "sdpa-mask",
    "mha",
    "mha-no-weights",
    "flex",
]


def plugins(*names):
    return [word for name in names for word in ("--plugin", f"{KERNELS / 'layers.py'}:{name}")]


def seeded_layers(count, with_options):
    draw = random.Random(count)
    for _ in range(count):
        heads = draw.choice([1, 2, 4, 6])
        case = {
            "batch": draw.randint(1, 3),
            "heads": heads,
            "seq_len": draw.choice([1, 2, 5, 17, 64, 70, 130]),
            "embed_dim": heads * draw.choice([1, 2, 8, 16, 20, 64]),
            "dtype": draw.choice(["float32", "float16", "bfloat16", "float64"]),
            "pass": draw.choice(list(PASSES)),
            "causal": draw.random() < 0.5,
            "distribution": draw.choice(["normal", "normal", "uniform", "outliers"]),
        }
        options = {
            "kv_heads": draw.choice([1, max(heads // 2, 1)]),
            "head_dim": draw.choice([3, 8, 40]),
            "value_dim": draw.choice([5, 32]),
            "scale": draw.choice([0.02, 0.5, -0.2]),
            "window_left": draw.randint(0, 20),
            "softcap": 5,
            "alibi": True,
            "sinks": True,
            "mask": draw.choice(["bool", "additive", "padding"]),
        }
        yield case | {name: one for name, one in options.items() if with_options and draw.random() < 0.15}


def assert_none_is_wrong(rows, count):
    for by_name in rows.values():
        assert_outcomes({name: row for name, row in by_name.items() if row["status"] != "unsupported"}, {})
        assert sum(row["status"] == "ok" for row in by_name.values()) > count / 2


def test_no_false_wrong_on_seeded_layers(bench):
    count = int(os.environ.get("SDPA_TEST_LAYERS", "60"))
    cases = dict(enumerate(seeded_layers(count, with_options=True)))
    assert_none_is_wrong(run_named(bench, {}, {str(n): c for n, c in cases.items()}), count)


@not_sanitized
def test_no_false_wrong_on_pytorchs_layers(bench):
    count = int(os.environ.get("SDPA_TEST_LAYERS", "60"))
    cases = {str(n): case for n, case in enumerate(seeded_layers(count, with_options=False))}
    assert_none_is_wrong(run_named(bench, {}, cases, "--backends", "layer:sdpa,layer:mha", *PYTHON), count)


def test_the_work_counts_the_projections(bench):
    rows = run_named(bench, {**LAYER, "kv_heads": 1, "head_dim": 4}, PASSES, "--backends", "flash")["flash"]
    pairs, weights = 2 * 3 * (19 * 20 // 2), 24 * (12 + 4 + 4 + 12)
    forward, backward = 16 * pairs + 2 * 38 * weights, 40 * pairs + 4 * 38 * weights
    assert [row["flops"] for row in rows.values()] == [forward, backward, forward + backward]
    assert rows["forward"]["id"] == "b2 h3/1 q19 kv19 d4 float32 causal=top_left embed_dim=24"
    assert rows["forward"]["bytes"] == 4 * (weights + 2 * 38 * 24 + 2 * 38 * 32)
    gradients = rows["backward"]["gradient_deviation"]
    assert list(gradients) == ["dx"] and gradients["dx"]["rows_checked"] == 38
    with (bench.out / "results.csv").open(encoding="utf-8-sig") as file:
        assert float(list(csv.DictReader(file))[1]["dx_rmse"]) == gradients["dx"]["rmse"] > 0
    assert "dx" in bench("export", bench.out / "results.csv", "--format", "json").stdout


def test_a_c_plugin_gets_the_shared_projections(bench):
    rows = run_named(bench, LAYER, PASSES, "--backends", "plain", "--plugin", library(bench, "plain"))
    assert_outcomes(rows["plain"], refused({"backward": "pass", "forward_backward": "pass"}))


@not_sanitized
def test_so_do_adapters_and_functions(bench):
    function = "f=torch.nn.functional:scaled_dot_product_attention"
    rows = run_named(bench, LAYER, PASSES, "--backends", "torch:flash", "--plugin", function, *PYTHON)
    for backend in ("torch:flash", "f"):
        assert_outcomes(rows[backend], {})
        assert "inside the timer" in " ".join(rows[backend]["forward"]["warnings"])


@not_sanitized
def test_the_nine_layers(bench):
    cases = {**PASSES, "dense": {"causal": False, "dtype": "bfloat16"}, "window": {"window_left": 3}}
    backends = ",".join(f"layer:{form}" for form in FORMS)
    rows = run_named(bench, LAYER, cases, "--backends", backends, *PYTHON)
    assert len(rows) == 9
    for backend, by_name in rows.items():
        reasons = {"window": "no argument `window_left`"}
        if backend == "layer:flex":
            reasons |= dict.fromkeys(["backward", "forward_backward"], "backward")
        assert_outcomes(by_name, refused(reasons))


@not_sanitized
def test_classes_are_judged_against_our_layer(bench):
    wrong = ("WrongScale", "Swapped", "SeesFuture")
    names = ("Right", "Copies", *wrong, "CutsGradient", "FreezesWeights")
    cases = {**PASSES, "half": {"dtype": "bfloat16"}, "attention": {"embed_dim": None, "head_dim": 8}}
    rows = run_named(bench, LAYER, cases, "--backends", "Right", *plugins(*names), *PYTHON, code=1)
    no_layer = refused({"attention": "no embed_dim"})
    backward = ("backward", "forward_backward")
    assert_outcomes(rows["Right"], no_layer)
    assert_outcomes(rows["Copies"], no_layer)
    for name in wrong:
        assert_outcomes(rows[name], dict.fromkeys(cases, ("wrong", "out")) | no_layer)
    assert_outcomes(rows["CutsGradient"], dict.fromkeys(backward, ("wrong", "dx")) | no_layer)
    assert_outcomes(rows["FreezesWeights"], refused(dict.fromkeys(backward, "no gradient")) | no_layer)


@not_sanitized
def test_instances_are_judged_against_their_own_copies(bench):
    names = ("own", "own_future", "own_off_by_one", "own_rounded")
    cases = {**PASSES, "half": {"dtype": "bfloat16", "pass": "forward_backward"}, "dense": {"causal": False}}
    rows = run_named(bench, LAYER, cases, "--backends", "own", *plugins(*names), *PYTHON, code=1)
    assert_outcomes(rows["own"], {"dense": ("wrong", "set causal")})
    assert "rounding and not logic" in " ".join(rows["own"]["forward"]["warnings"])
    for name in ("own_future", "own_off_by_one"):
        assert_outcomes(rows[name], dict.fromkeys([*PASSES, "half"], ("wrong", "later tokens change")))
    assert_outcomes(rows["own_rounded"], dict.fromkeys([*PASSES, "dense"], ("wrong", "")))


@not_sanitized
def test_an_instance_refuses_another_layer_than_it_is(bench):
    cases = {"same": {}, "wide": {"embed_dim": 48}, "heads": {"heads": 6}, "grouped": {"kv_heads": 1}}
    rows = run_named(bench, LAYER, cases, "--backends", "own", *plugins("own"), *PYTHON)
    assert_outcomes(
        rows["own"], refused({"wide": "that width", "heads": "`num_heads` is 3", "grouped": "1536 weights"})
    )


@not_sanitized
def test_a_class_gets_the_fields_that_it_names_and_no_invented_ones(bench):
    cases = {"plain": {}, "sloped": {"alibi": True}}
    rows = run_named(
        bench, LAYER, cases, "--backends", "Unsloped", *plugins("Unsloped", "Needy"), *PYTHON, code=1
    )
    assert_outcomes(rows["Unsloped"], {"sloped": ("error", "told of ALiBi")})
    assert_outcomes(
        rows["Needy"], {"plain": ("error", "needs `context`"), "sloped": ("unsupported", "alibi")}
    )


@not_sanitized
def test_a_class_that_cannot_take_our_weights(bench):
    done = bench("run", bench.sweep(LAYER), *plugins("Own"), *PYTHON, code=2)
    assert "name an instance of it" in done.stderr


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"kv_len": 7, "causal": False}, "kv_len (7) must be seq_len (19)"),
        ({"page_size": 4}, "has no page_size"),
        ({"heads": 5}, "heads (5) does not divide embed_dim (24)"),
        ({"dtype": "fp8"}, "cannot be in float8_e4m3"),
    ],
)
def test_what_a_layer_cannot_have(bench, change, words):
    assert words in bench("run", bench.sweep({**LAYER, **change, "timing": ONCE}), code=2).stderr
