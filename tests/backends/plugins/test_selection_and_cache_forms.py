"""top_k, FP4, a type for V and rotation, through both plugin interfaces and PyTorch's adapters."""

from plugin_helpers import PYTHON, RAGGED, SHAPE, assert_outcomes, library, not_sanitized, refused, run_named

SELECTIONS = {
    "top_k": {"top_k": 7},
    "padded": {"top_k": 30, "causal": "bottom_right", "layout": "bshd"},
    "blocks": {"top_k": 3, "top_k_block": 4, "top_k_per_head": True, "mask": "bool"},
    "ragged": {"top_k": 5, "ragged": RAGGED},
    "paged": {"top_k": 5, "page_size": 8, "layout": "bshd"},
}
CACHES = {
    "mxfp4": {"kv_dtype": "mxfp4", "head_dim": 64},
    "nvfp4": {"kv_dtype": "nvfp4", "page_size": 8},
    "only V": {"v_dtype": "int8"},
    "only K": {"kv_dtype": "int8", "v_dtype": "float32"},
    "rotated": {"kv_rotation": True, "head_dim": 24},
}
CASES = SELECTIONS | CACHES
OLDER_FUNCTION = """
import torch

def older(q, k, v, kv_dtype=None, k_scale=1, v_scale=1, **options):
    return torch.nn.functional.scaled_dot_product_attention(q, k * k_scale, v * v_scale, enable_gqa=True)
"""


def test_a_c_plugin_gets_them_by_their_bits_and_one_of_the_first_release_none(bench):
    plugins = [bench.build / "tests/run/check/zoo/libzoo.so", library(bench, "first_release")]
    flags = [word for plugin in plugins for word in ("--plugin", plugin)]
    rows = run_named(bench, SHAPE, CASES, *flags, "--backends", "zoo", code=1)
    assert_outcomes(rows["zoo"], {})
    words = {"mxfp4": "mxfp4", "nvfp4": "nvfp4", "rotated": "kv_rotation is true"}
    words |= {"only V": "v_dtype is int8", "only K": "v_dtype is float32"}
    assert_outcomes(rows["old"], refused(dict.fromkeys(SELECTIONS, "top_k is") | words))


@not_sanitized
def test_a_function_gets_them_only_if_it_names_them(bench):
    (bench.folder / "older.py").write_text(OLDER_FUNCTION)
    plugins = f"{bench.root}/tests/run/check/plain_torch.py:everything", "older.py:older"
    flags = [word for plugin in plugins for word in ("--plugin", plugin)]
    rows = run_named(bench, SHAPE, CASES, *flags, "--backends", "everything", *PYTHON, code=1)
    assert_outcomes(rows["everything"], {})
    words = {"mxfp4": "mxfp4", "nvfp4": "nvfp4", "only V": "`v_dtype`", "only K": "`v_dtype`"}
    words |= {"rotated": "`kv_rotation`"}
    assert_outcomes(rows["older"], refused(dict.fromkeys(SELECTIONS, "`key_indices`") | words))


@not_sanitized
def test_pytorch_gets_selected_keys_as_a_mask(bench):
    rows = run_named(bench, SHAPE, SELECTIONS, "--backends", "torch:auto,torch:flex-eager", *PYTHON)
    assert_outcomes(rows["torch:auto"], refused({"ragged": "jagged", "paged": "page_size"}))
    assert_outcomes(rows["torch:flex-eager"], {})
