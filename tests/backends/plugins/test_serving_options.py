"""Quantised inputs, shared K and V, structured masks and the LSE, as the author of a plugin meets them."""

from plugin_helpers import (
    DOCUMENTS,
    KERNELS,
    PYTHON,
    SERVING,
    SERVING_CASES,
    SHAPE,
    SPARSE,
    assert_outcomes,
    library,
    not_sanitized,
    refused,
    run_named,
    without,
)

SQUARE = {**SHAPE, "kv_len": 21}
# Each option alone, by the keyword that it needs.
ALONE = {
    "k_scale": {"kv_dtype": "int8"},
    "kv_dtype": {"kv_dtype": "float16"},
    "shared_kv": {"shared_kv": True, "value_dim": 8},
    "documents": DOCUMENTS,
    "prefix_len": {"prefix_len": 9, "causal": True},
    "chunk_size": {"chunk_size": 8},
    "block_sparsity": SPARSE,
    "return_lse": {"return_lse": True},
}


def run_function(bench, file, name, shared, cases, **options):
    plugin = ("--plugin", f"{KERNELS / file}:{name}", "--backends", name)
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    return run_named(bench, shared, cases, *plugin, *PYTHON, env=env, **options)[name]


@not_sanitized
def test_a_pytorch_function_gets_every_option(bench):
    cases = {**SERVING_CASES, "shared backward": {"shared_kv": True, "value_dim": 8, "pass": "backward"}}
    rows = run_function(bench, "serving.py", "serving", SHAPE, cases)
    assert_outcomes(rows, {})
    assert rows["q4_0"]["total_deviation"]["rmse"] > 10 * rows["q4_0"]["deviation"]["rmse"]
    assert rows["lse training"]["lse_deviation"] and rows["lse training"]["gradient_deviation"]


@not_sanitized
def test_copies_in_a_layout_of_its_own_keep_v_in_k_and_the_lse_as_it_is(bench):
    shared = {**SHAPE, **ALONE["shared_kv"], "return_lse": True}
    cases = {"forward": {}, "backward": {"pass": "backward"}, "as it is": {"layout": "bshd"}}
    rows = run_function(bench, "serving.py", "by_rows", shared, cases)
    assert_outcomes(rows, {})
    assert ["copies" in "".join(row["warnings"]) for row in rows.values()] == [True, True, False]


@not_sanitized
def test_a_mask_made_for_pytorchs_keywords_has_the_prefix(bench):
    cases = {
        "flag": {"prefix_len": 9, "causal": "top_left"},
        "mask": {"prefix_len": 20, "chunk_size": 16, "causal": "bottom_right"},
        "both": {"prefix_len": 9, "causal": "top_left", "mask": "bool"},
        "lost corner": {"chunk_size": 8, "causal": "top_left", "mask": "bool"},
        "documents": DOCUMENTS,
        "fp8": {"dtype": "float8_e4m3"},
    }
    rows = run_function(bench, "serving.py", "like_pytorch", SHAPE, cases)
    assert_outcomes(
        rows, refused({"lost corner": "which corner", "documents": "`documents`", "fp8": "`q_scale`"})
    )


@not_sanitized
def test_a_numpy_function_gets_every_option(bench):
    assert_outcomes(run_function(bench, "serving_numpy.py", "mine", SQUARE, ALONE), {})


@not_sanitized
def test_prepare_gets_the_scales_of_each_new_input(bench):
    rows = run_function(bench, "serving_numpy.py", "prepared", SQUARE, {"int8": ALONE["k_scale"]})
    assert_outcomes(rows, {})


@not_sanitized
def test_mistakes_with_the_options_are_found(bench):
    cases = {
        "scale": ALONE["k_scale"],
        "base": {"return_lse": True},
        "none": {"return_lse": True, "dtype": "float16"},
    }
    rows = run_function(bench, "serving_numpy.py", "careless", SQUARE, cases, code=1)
    assert_outcomes(
        rows, {"scale": ("wrong", ""), "base": ("wrong", "lse"), "none": ("error", "expected (out, lse)")}
    )


@not_sanitized
def test_a_function_that_takes_any_keyword_gets_no_option_that_it_does_not_name(bench):
    rows = run_function(bench, "serving_numpy.py", "old", SQUARE, ALONE, code=1)
    assert_outcomes(rows, refused({name: f"needs the keyword `{name}`" for name in ALONE}))


@not_sanitized
def test_a_chunk_size_of_its_own_is_not_taken_for_the_mask(bench):
    rows = run_function(
        bench, "serving_numpy.py", "old_with_tiles", SQUARE, {"chunks": ALONE["chunk_size"]}, code=1
    )
    assert_outcomes(rows, refused({"chunks": "is its own: its default is 64"}))


def test_a_c_plugin_gets_the_options_that_it_lists(bench):
    together = {
        name: value for key, case in ALONE.items() if key != "kv_dtype" for name, value in case.items()
    }
    cases = {**ALONE, "together": {**together, "layout": "bshd"}}
    rows = run_named(bench, SQUARE, cases, "--plugin", library(bench, "serving"), "--backends", "serving")
    assert_outcomes(rows["serving"], refused({"kv_dtype": "kv_dtype is float16"}))


def test_a_c_plugin_of_the_first_release_gets_none_though_it_claims_every_feature(bench):
    plugin = ("--plugin", library(bench, "first_release"), "--backends", "old")
    rows = run_named(bench, SHAPE, {**SERVING_CASES, "plain": {}}, *plugin, code=1)["old"]
    assert_outcomes(rows, {**refused(without(*SERVING)), "plain": ("error", "it was run")})
