import json
import math
import os
import sys

import pytest

LLAMA = {"model_type": "llama", "hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8}
SMALL = {"hidden_size": 64, "num_attention_heads": 4}
GEMMA3 = {"model_type": "gemma3_text", "sliding_window": 512}
YARN = {"type": "yarn", "factor": 40, "mscale_all_dim": 1.0}


def imported(bench, config, code=0):
    (bench.folder / "config.json").write_text(json.dumps(config))
    done = bench("import", "config.json", code=code)
    bench.last = done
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
        ({"text_config": GEMMA3}, {"heads": 8, "kv_heads": 4, "scale": 1 / 16, "window_left": [511, None]}),
        ({"text_config": {"model_type": "gemma2"}}, {"softcap": 50, "window_left": [4095, None]}),
        ({"model_type": "gemma2", "attn_logit_softcapping": None}, {"softcap": None}),
        ({"text_config": {"model_type": "mistral"}}, {"heads": 32, "kv_heads": 8, "window_left": 4095}),
        (
            {"model_type": "deepseek_v3", "rope_scaling": YARN},
            {"scale": pytest.approx((1 + math.log(40) / 10) ** 2 / math.sqrt(192))},
        ),
        ({"model_type": "deepseek_v3", "rope_parameters": YARN}, {"scale": pytest.approx(0.135234, 1e-5)}),
        ({**LLAMA, "rope_scaling": YARN}, {"scale": None}),
        (
            {**SMALL, "model_type": "gpt_neo", "window_size": 32, "attention_layers": ["global", "local"]},
            {"scale": 1, "window_left": [31, None]},
        ),
        (
            {**LLAMA, "sliding_window": 9, "max_window_layers": 4, "num_hidden_layers": 4},
            {"window_left": None},
        ),
        ({"model_type": "umt5", "num_heads": 6}, {"scale": 1, "causal": True}),
        ({**SMALL, "model_type": "gpt2", "scale_attn_weights": False}, {"scale": 1}),
    ],
)
def test_model_families(bench, config, expected):
    sweep = imported(bench, config)
    assert {key: sweep.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("fields", "causal", "assumed"),
    [
        ({"model_type": "new", "architectures": ["NewForMaskedLM"]}, False, False),
        ({"model_type": "t5", "architectures": ["T5EncoderModel"], "is_encoder_decoder": True}, False, False),
        ({"model_type": "bert", "architectures": ["BertLMHeadModel"]}, True, False),
        ({"architectures": ["NewForCausalLM"], "image_size": 300, "patch_size": 30}, True, False),
        ({**GEMMA3, "use_bidirectional_attention": True}, False, False),
        ({"model_type": "gemma4_text", "use_bidirectional_attention": "vision"}, True, False),
        ({"model_type": "wavlm"}, False, False),
        ({"model_type": "modernbert-decoder"}, True, False),
        ({"model_type": "new", "architectures": ["NewModel"]}, True, True),
        ({"model_type": "new", "attention_probs_dropout_prob": 0.1}, False, True),
        ({"model_type": "new", "is_causal": False}, False, False),
    ],
)
def test_encoders_are_told_from_decoders(bench, fields, causal, assumed):
    sweep = imported(bench, SMALL | fields)
    assert sweep.get("causal", False) == causal
    assert any(case["name"] == "decode" for case in sweep["cases"]) == causal
    assert ("is assumed" in bench.last.stderr) == assumed


@pytest.mark.parametrize(
    ("fields", "reaches"),
    [
        ({"model_type": "modernbert", "local_attention": 64}, [32, None]),
        ({"model_type": "modernbert", "global_attn_every_n_layers": 1}, [None]),
        ({"model_type": "longformer", "attention_window": [32, 512, 512]}, [16, 256]),
        ({**GEMMA3, "use_bidirectional_attention": True}, [256, None]),
    ],
)
def test_an_encoders_window_has_two_equal_sides(bench, fields, reaches):
    cases = [case for case in imported(bench, SMALL | fields)["cases"] if case["name"] == "prefill"]
    assert [case.get("window_left") for case in cases] == reaches
    assert [case.get("window_right") for case in cases] == reaches


@pytest.mark.parametrize(
    ("family", "size", "tokens"), [("vit", 384, 577), ("deit", 224, 198), ("vit", [1024, 768], 3073)]
)
def test_an_image_has_one_length(bench, family, size, tokens):
    sweep = imported(bench, {**SMALL, "model_type": family, "image_size": size, "patch_size": 16})
    assert [case["seq_len"] for case in sweep["cases"]] == [tokens, tokens]


def test_what_is_left_out_or_assumed_is_said(bench):
    sweep = imported(bench, {"model_type": "t5", "num_heads": 8, "dropout_rate": 0.2})
    assert sweep["cases"][2]["dropout"] == 0.2 and "names no dtype" in bench.last.stderr
    imported(bench, {**LLAMA, "model_type": "llama9"})
    assert '"llama9"' in bench.last.stderr and "sdpa-bench capture" in bench.last.stderr
    imported(bench, {**LLAMA, "odd_window": 7})
    assert "odd_window" in bench.last.stderr
    imported(bench, {"architectures": ["NewForCausalLM"], "text_config": SMALL})
    assert "text_config.num_key_value_heads is missing" in bench.last.stderr
    imported(
        bench,
        {**LLAMA, "sliding_window": 9, "use_sliding_window": False, "max_window_layers": 2, "alibi": False}
        | {"dtype": "bf16"},
    )
    assert bench.last.stderr == ""


def test_pythons_infinity_matters_only_in_a_field_that_is_used(bench):
    sweep = imported(bench, {"_name_or_path": 'a" NaN', **LLAMA, "limits": [-math.inf, math.inf, math.nan]})
    assert sweep["title"].endswith('a" NaN')
    assert "attention_dropout: got" in imported(bench, {**LLAMA, "attention_dropout": math.nan}, 2)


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
    assert "query_pre_attn_scalar: got 0" in imported(bench, {**LLAMA, "query_pre_attn_scalar": 0}, 2)
    assert "multiple of kv_heads" in imported(bench, {**LLAMA, "num_key_value_heads": 5}, 2)


def kinds(bench, config, *fields):
    """The distinct values of these fields, over the cases that the sweep expands to."""
    sweep = imported(bench, config)
    values = ([{**sweep, **case}.get(name) for name in fields] for case in sweep["cases"])
    return {tuple(str(value) if isinstance(value, list) else value for value in one) for one in values}


GEMMA4 = {"model_type": "gemma4_text", "layer_types": ["sliding_attention", "full_attention"]}
MIMO = {"model_type": "mimo_v2_flash", "num_attention_heads": 64, "num_key_value_heads": 4, "head_dim": 192}
MIMO |= {"v_head_dim": 128, "sliding_window": 128}
BLOCKS = [{"attention": {"n_heads_in_group": 8}}, {"attention": {"n_heads_in_group": None, "no_op": True}}]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({**GEMMA4, "num_global_key_value_heads": 1}, {(4, 256, 511, None), (1, 512, None, None)}),
        (
            {**GEMMA4, "per_layer_config": {"01": {"head_dim": 64}}},
            {(4, 256, 511, None), (4, 64, None, None)},
        ),
        ({**MIMO, **GEMMA4, "model_type": "mimo_v2_flash"}, {(8, 192, 127, True), (4, 192, None, None)}),
        (
            {**MIMO, "hybrid_layer_pattern": [0, 1], "swa_num_key_value_heads": 16},
            {(16, 192, 127, True), (4, 192, None, None)},
        ),
        (
            {**MIMO, "model_type": "deepseek_v4", "compress_ratios": [0, 4, 128]},
            {(4, 192, 127, True), (4, 192, None, True)},
        ),
        (
            {
                "model_type": "nemotron-nas",
                "hidden_size": 8192,
                "num_attention_heads": 64,
                "block_configs": BLOCKS,
            },
            {(8, 128, None, None)},
        ),
        (
            {**SMALL, "model_type": "zamba2", "kv_channels": 80, "attention_head_dim": 160},
            {(4, 160, None, None)},
        ),
    ],
)
def test_each_kind_of_layer_has_its_own_cases(bench, config, expected):
    assert kinds(bench, config, "kv_heads", "head_dim", "window_left", "sinks") == expected


def test_both_sides_of_an_encoder_decoder(bench):
    both = {
        "d_model": 384,
        "encoder_attention_heads": 6,
        "decoder_attention_heads": 3,
        "is_encoder_decoder": True,
    }
    whisper = {
        **both,
        "model_type": "whisper",
        "num_mel_bins": 80,
        "max_source_positions": 1500,
        "max_target_positions": 448,
    }
    assert kinds(bench, whisper, "name", "heads", "seq_len", "kv_len", "causal") == {
        ("prefill", 3, 448, None, True),
        ("decode", 3, 1, 448, False),
        ("training", 3, 448, None, True),
        ("encoder", 6, 1500, None, False),
        ("cross prefill", 3, 448, 1500, False),
        ("cross decode", 3, 1, 1500, False),
    }
    detr = kinds(bench, {**both, "model_type": "detr", "num_queries": 100}, "name", "heads", "causal")
    assert detr == {("prefill", 6, None), ("training", 6, None), ("queries", 3, None), ("cross", 3, None)}


@pytest.mark.parametrize(
    "config",
    [
        {"_class_name": "UNet2DConditionModel", "attention_head_dim": 8, "num_attention_heads": 8},
        {"model_type": "vision-encoder-decoder", "encoder": SMALL, "decoder": SMALL, **SMALL},
        {"model_type": "swin", "num_heads": [3, 6]},
    ],
)
def test_what_a_config_cannot_tell_is_refused_and_names_capture(bench, config):
    assert "sdpa-bench capture" in imported(bench, config, 2)


def test_a_folder_or_a_name_on_the_hub(bench):
    expected = imported(bench, LLAMA)
    assert json.loads(bench("import", ".").stdout) == expected
    (bench.folder / "huggingface_hub.py").write_text(
        "def hf_hub_download(name, file):\n"
        "    assert name == 'owner/model', 'no such model'\n    return file\n"
    )
    flags, env = ("--python", sys.executable), {"PYTHONPATH": os.fspath(bench.folder)}
    assert json.loads(bench("import", "owner/model", *flags, env=env).stdout) == expected
    assert "no such model" in bench("import", "owner/other", *flags, env=env, code=2).stderr
    assert "cannot read missing.json" in bench("import", "missing.json", code=2).stderr


def test_latent_attention_decodes_from_the_latent(bench):
    sizes = {"qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "kv_lora_rank": 512}
    sweep = imported(bench, {**LLAMA, "num_key_value_heads": 32, **sizes})
    prefill, decode, _ = ({**sweep, **case} for case in sweep["cases"])
    assert [prefill[name] for name in ("kv_heads", "head_dim", "value_dim")] == [32, 192, 128]
    assert [decode[name] for name in ("kv_heads", "head_dim", "value_dim", "shared_kv")] == [
        1,
        576,
        512,
        True,
    ]
    assert decode["scale"] == pytest.approx(192**-0.5)


def test_chunked_layers_get_their_chunks(bench):
    config = {**LLAMA, "attention_chunk_size": 8192}
    assert imported(bench, config)["chunk_size"] == [8192, None]
    assert imported(bench, {**config, "layer_types": ["chunked_attention"]})["chunk_size"] == 8192
