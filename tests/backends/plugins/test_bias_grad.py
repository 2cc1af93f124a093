"""The case field `bias_grad`: the gradients of the additive mask and of the sinks."""

import pytest
from plugin_helpers import (
    KERNELS,
    PYTHON,
    RAGGED,
    SHAPE,
    assert_outcomes,
    library,
    not_sanitized,
    refused,
    run_named,
)

BOTH = {"mask": "additive", "sinks": True, "bias_grad": True, "pass": "forward_backward"}
CASES = {
    "both": {},
    "mask": {"sinks": False, "pass": "backward", "causal": "bottom_right"},
    "sinks": {"mask": "none", "dtype": "bfloat16"},
    "sinks beside a bool mask": {"mask": "bool", "dtype": "float64"},
    "capped": {"softcap": 1.5, "alibi": True, "scale": -0.3, "dtype": "float64"},
    "empty rows": {"kv_len": 13, "causal": "bottom_right", "dtype": "float16"},
    "dropout": {"dropout": 0.25},
    "pages": {"page_size": 8, "window_left": 3, "view": "strided"},
    "view": {"view": "mixed", "sinks": False},
}


def test_math_computes_them_and_the_others_refuse(bench):
    cases = {**CASES, "ragged": {"ragged": RAGGED}}
    plugin = f"released={library(bench, 'first_release')}"
    rows = run_named(
        bench, {**SHAPE, **BOTH}, cases, "--backends", "flash,efficient,math,auto", "--plugin", plugin, code=1
    )
    for backend in ("math", "auto"):
        assert_outcomes(rows[backend], {})
    for backend in ("flash", "efficient", "released"):
        assert_outcomes(rows[backend], refused(dict.fromkeys(cases, "bias_grad is true")))
    both, mask, sinks = (rows["math"][name]["gradient_deviation"] for name in ("both", "mask", "sinks"))
    assert (both["dmask"]["rows_checked"], both["dsinks"]["rows_checked"]) == (2 * 21, 6)
    assert 0 < both["dmask"]["relative_l2"] < 1e-5
    assert "dsinks" not in mask and "dmask" not in sinks


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"pass": "forward"}, "pass must be backward"),
        ({"mask": "bool", "sinks": False}, "the case has neither"),
    ],
)
def test_a_case_with_nothing_to_differentiate_is_refused(bench, change, words):
    assert words in bench("run", bench.sweep({**SHAPE, **BOTH, **change}), code=2).stderr


@not_sanitized
def test_autograd_agrees_with_the_reference(bench):
    plugin = ("--plugin", f"{KERNELS}/everything.py:everything")
    rows = run_named(bench, {**SHAPE, **BOTH}, CASES, "--backends", "torch:math", *plugin, *PYTHON)
    assert_outcomes(rows["everything"], {})
    assert_outcomes({name: rows["torch:math"][name] for name in ("mask", "view")}, {})


@not_sanitized
def test_a_missing_or_skewed_gradient_is_wrong_and_raising_refuses(bench):
    no_mask, skewed_sinks = {"window_right": 108}, {"window_right": 109}
    cases = {
        "right": {},
        "no mask": no_mask,
        "no mask, unasked": {**no_mask, "bias_grad": False},
        "skewed sinks": skewed_sinks,
        "skewed sinks, unasked": {**skewed_sinks, "bias_grad": False},
        "mask alone": {"sinks": False},
    }
    plugins = [
        word for name in ("kernel", "fussy") for word in ("--plugin", f"{KERNELS}/careless_views.py:{name}")
    ]
    rows = run_named(bench, {**SHAPE, **BOTH}, cases, "--backends", "kernel", *plugins, *PYTHON, code=1)
    assert_outcomes(
        rows["kernel"], {"no mask": ("wrong", "dmask is off"), "skewed sinks": ("wrong", "dsinks is off")}
    )
    assert rows["fussy"]["mask alone"]["reasons"] == [
        "bias_grad is true, and it raised RuntimeError: no gradient for the mask"
    ]


def test_masks_of_every_broadcast_shape_are_saved_with_their_gradients(bench):
    import torch
    from safetensors.torch import load_file, save_file

    torch.manual_seed(0)
    q, k, v, grad_out = torch.randn(4, 2, 3, 5, 8).unbind()
    inputs = {"q": q, "k": k, "v": v, "grad_out": grad_out, "sinks": torch.tensor([-120.0, 0.5, 9])}
    shapes = [(1, 3, 5, 5), (2, 1, 1, 5), (2, 3, 5, 1), (1, 1, 1, 1)]
    for number, shape in enumerate(shapes):
        tensors = {name: tensor.clone() for name, tensor in {**inputs, "mask": torch.randn(shape)}.items()}
        save_file(tensors, bench.folder / f"{number}.safetensors")
    sweep = {
        "tensors": [f"{number}.safetensors" for number in range(4)],
        "bias_grad": True,
        "pass": "backward",
    }
    rows = bench.run(sweep, "--backends", "math", "--save-tensors")["results"]
    assert len(rows) == len(shapes)
    for row in rows:
        saved = load_file(bench.out / row["saved_tensors"])
        mask, sinks = (saved[name].double().requires_grad_() for name in ("mask", "sinks"))
        weights = (q.double() @ k.double().mT / 8**0.5 + mask).exp()
        out = weights / (weights.sum(-1, keepdim=True) + sinks.exp()[:, None, None]) @ v.double()
        for name, exact in zip(
            ("dmask", "dsinks"), torch.autograd.grad(out, (mask, sinks), grad_out), strict=True
        ):
            torch.testing.assert_close(saved[name], exact.float())
    assert bench.run({**sweep, "tensors": str(bench.out / rows[0]["saved_tensors"])}, "--backends", "math")
