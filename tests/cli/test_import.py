import json

import pytest

LLAMA = {"model_type": "llama", "hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8}


def imported(bench, config, code=0):
    (bench.folder / "config.json").write_text(json.dumps(config))
    done = bench("import", "config.json", code=code)
    return done.stderr if code else json.loads(done.stdout)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (
            {**LLAMA, "torch_dtype": "bfloat16"},
            {"heads": 32, "kv_heads": 8, "head_dim": 128, "dtype": "bfloat16"},
        ),
        (
            {"dtype": "float16", "text_config": LLAMA, "vision_config": {}},
            {"kv_heads": 8, "dtype": "float16"},
        ),
        ({**LLAMA, "sliding_window": 4096}, {"window_left": 4095}),
        ({**LLAMA, "sliding_window": 4096, "use_sliding_window": False}, {"window_left": None}),
        ({**LLAMA, "sliding_window": None, "head_dim": None}, {"window_left": None, "head_dim": 128}),
        (
            {
                **LLAMA,
                "model_type": "gemma2",
                "sliding_window": 9,
                "attn_logit_softcapping": 50.0,
                "query_pre_attn_scalar": 64,
            },
            {"head_dim": 256, "window_left": [8, None], "softcap": 50, "scale": 0.125},
        ),
        (
            {**LLAMA, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "head_dim": 64},
            {"head_dim": 192, "value_dim": 128},
        ),
        ({**LLAMA, "multi_query": True, "alibi": True}, {"kv_heads": 1, "alibi": True}),
        (
            {"model_type": "bert", "hidden_size": 768, "num_attention_heads": 12},
            {"causal": None, "dtype": "float32"},
        ),
    ],
)
def test_model_families(bench, config, expected):
    sweep = imported(bench, config)
    assert {key: sweep.get(key) for key in expected} == expected


def test_the_sweep_runs_and_stays_within_the_models_length(bench):
    sweep = imported(
        bench, {"model_type": "gpt2", "n_embd": 16, "n_head": 2, "n_positions": 48, "attn_pdrop": 0.1}
    )
    cases = [row["case"] for row in bench.run(sweep, "--backends", "flash", "--strict")["results"]]
    assert [(case["name"], case["seq_len"], case["kv_len"], case["dropout"]) for case in cases] == [
        ("prefill", 48, 48, 0),
        ("decode", 1, 48, 0),
        ("decode", 1, 48, 0),
        ("training", 48, 48, 0.1),
    ]


def test_a_config_that_cannot_be_read_names_the_field(bench):
    assert "config.json: text_config.num_attention_heads is missing" in imported(
        bench, {"text_config": {}}, 2
    )
    assert "hidden_size is missing" in imported(bench, {"n_head": 2}, 2)
    assert 'num_key_value_heads: got "many"' in imported(bench, {**LLAMA, "num_key_value_heads": "many"}, 2)
    assert "multiple of kv_heads" in imported(bench, {**LLAMA, "num_key_value_heads": 5}, 2)
