"""The Triton example's sm_80 PTX, interpreted and judged."""

from plugin_helpers import KERNELS, PEERS, needs_peers

pytestmark = needs_peers

ACCEPTED = [
    {"seq_len": 64},
    {
        "batch": 2,
        "heads": 6,
        "kv_heads": 2,
        "seq_len": 67,
        "kv_len": 131,
        "causal": ["top_left", "bottom_right"],
    },
    {"seq_len": 131, "kv_len": 3, "causal": "bottom_right"},
    {"heads": 2, "seq_len": 1, "kv_len": [1, 257], "layout": "bshd"},
    {"seq_len": 65, "causal": True, "scale": [0, -0.125, 4]},
    {"seq_len": 129, "causal": True, "dtype": "bfloat16", "distribution": ["normal", "uniform", "outliers"]},
    {"heads": 2, "seq_len": 33, "kv_len": 70, "head_dim": [5, 80, 256]},
]
REFUSED = [
    ({"dtype": "float32"}, "accepted: float16, bfloat16"),
    ({"head_dim": 264}, "up to 256"),
    ({"value_dim": 32}, "accepted: equal"),
    ({"pass": "forward_backward"}, "no backward pass"),
    ({"mask": "bool"}, "no keyword `mask`"),
    ({"window_left": 3}, "no keyword `window_left`"),
]


def rows_of(bench, plugin, cases, code=0):
    timing = {"warmup": 0, "iterations": 1, "repetitions": 1}
    sweep = {"seq_len": 8, "head_dim": 64, "dtype": "float16", "timing": timing, "cases": cases}
    flags = ["--plugin", f"triton={plugin}", "--backends", "triton", *PEERS, "--check", "all"]
    driver = next(bench.build.glob("tests/emulator/**/libcuda.so.1"))
    return bench.run(sweep, *flags, "--threads", 1, code=code, env={"EMULATED_DRIVER": str(driver)})[
        "results"
    ]


def test_its_ptx_is_right_and_it_refuses_what_it_does_not_know(bench):
    plugin = KERNELS / "emulated_triton.py:attention"
    rows = rows_of(bench, plugin, ACCEPTED + [case for case, _ in REFUSED])
    assert [row["status"] for row in rows] == ["ok"] * 15 + ["unsupported"] * len(REFUSED)
    for row, (_, reason) in zip(rows[15:], REFUSED, strict=True):
        assert reason in row["reasons"][0]


def test_it_refuses_the_cpu(bench):
    (row,) = rows_of(
        bench, bench.root / "examples/plugins/triton_attention.py:triton_attention", [{}], code=1
    )
    assert (row["status"], "it needs a GPU" in row["reasons"][0]) == ("unsupported", True)
