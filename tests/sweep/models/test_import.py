"""`import` without transformers. tests/backends/peers/installed/test_transformers.py has it with."""

import json
import math
import os
import resource
import struct
import subprocess
import sys

import pytest

LLAMA = {"model_type": "llama", "hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8}
LLAMA |= {"num_hidden_layers": 4, "max_position_embeddings": 8192, "dtype": "bfloat16"}
SMALL = {"hidden_size": 64, "num_attention_heads": 4}
GEMMA3 = {"model_type": "gemma3_text", "sliding_window": 512, "num_hidden_layers": 12}
YARN = {"type": "yarn", "factor": 40, "mscale_all_dim": 1.0}
TWO_KINDS = {"layer_types": ["sliding_attention"] * 3 + ["full_attention"], "num_hidden_layers": 4}
GEMMA4 = {"model_type": "gemma4_text", "num_global_key_value_heads": 2, **TWO_KINDS}


def imported(bench, config, *flags, code=0, answer=None):
    """`answer` is what the user's Python says of the model."""
    (bench.folder / "config.json").write_text(json.dumps(config))
    (bench.folder / "answer.json").write_text(
        json.dumps(answer or {"refusal": "this Python has no transformers"})
    )
    python = bench.folder / "python"
    python.write_text("#!/bin/sh\ncat answer.json\n")
    python.chmod(0o755)
    bench.last = done = bench("import", "config.json", "--python", python, *flags, code=code)
    return done.stderr if code else json.loads(done.stdout)


def cases_of(sweep, name):
    return [{**sweep, **case} for case in sweep["cases"] if case["name"] == name]


def kinds(sweep, *fields, name="prefill"):
    return {tuple(case.get(field) for field in fields) for case in cases_of(sweep, name)}


@pytest.mark.parametrize(
    ("config", "fields", "expected"),
    [
        (LLAMA, "heads kv_heads head_dim dtype causal calls", {(32, 8, 128, "bfloat16", True, 4)}),
        ({**LLAMA, "sliding_window": None, "head_dim": None}, "window_left head_dim", {(None, 128)}),
        ({**LLAMA, "rope_scaling": YARN}, "scale", {(None,)}),
        ({**LLAMA, "model_type": "mistral"}, "window_left calls", {(4095, 4)}),
        ({**LLAMA, "model_type": "qwen2", "sliding_window": 9}, "window_left calls", {(None, 4)}),
        (
            {**LLAMA, "model_type": "qwen2", "use_sliding_window": True, "max_window_layers": 1},
            "window_left calls",
            {(None, 1), (4095, 3)},
        ),
        (
            {"model_type": "gemma2", "query_pre_attn_scalar": 64},
            "head_dim window_left softcap scale calls",
            {(256, 4095, 50, 0.125, 13), (256, None, 50, 0.125, 13)},
        ),
        ({"model_type": "gemma2", "attn_logit_softcapping": None}, "softcap", {(None,)}),
        (
            {"model_type": "gemma3", "text_config": GEMMA3},
            "kv_heads window_left calls",
            {(4, 511, 10), (4, None, 2)},
        ),
        (
            {"model_type": "gpt_oss", **TWO_KINDS},
            "window_left sinks calls",
            {(127, True, 3), (None, True, 1)},
        ),
        ({"model_type": "llama4_text", "num_hidden_layers": 8}, "chunk_size calls", {(8192, 6), (None, 2)}),
        ({**LLAMA, "model_type": "qwen3_moe", "head_dim": 256}, "head_dim", {(256,)}),
        ({**LLAMA, "model_type": "qwen2_moe", "sliding_window": 9}, "window_left calls", {(None, 4)}),
        ({**LLAMA, "model_type": "qwen2_5_vl"}, "heads kv_heads", {(32, 8)}),
        ({**GEMMA4, "attention_k_eq_v": True}, "kv_heads head_dim", {(4, 256), (2, 512)}),
        (GEMMA4, "kv_heads head_dim", {(4, 256), (4, 512)}),
        ({"model_type": "gpt2", "n_positions": 128, "n_ctx": 128}, "seq_len", {(128,)}),
        ({"model_type": "bert"}, "heads causal dtype calls", {(12, None, "float32", 12)}),
        ({"model_type": "bloom", "n_embed": 1024, "n_head": 16}, "head_dim alibi", {(64, True)}),
        ({"model_type": "gpt2", "scale_attn_weights": False}, "scale", {(1,)}),
        ({"model_type": "modernbert"}, "window_left window_right calls", {(64, 64, 14), (None, None, 8)}),
        ({"model_type": "vit", "image_size": [1024, 768]}, "seq_len causal", {(3073, None)}),
        ({"model_type": "deit"}, "seq_len", {(198,)}),
        ({"model_type": "t5", "architectures": ["T5EncoderModel"]}, "causal mask", {(None, "additive")}),
    ],
)
def test_a_checked_family_is_read(bench, config, fields, expected):
    sweep = imported(bench, config)
    assert kinds(sweep, *fields.split()) == expected
    assert sweep["description"] == "Read from the config." and "capture" not in bench.last.stderr
    assert bool(cases_of(sweep, "decode")) == sweep.get("causal", False)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({**LLAMA, "model_type": "llama9"}, '"llama9"'),
        ({"model_type": "llava9", "text_config": LLAMA}, '"llava9"'),
        ({**LLAMA, "local_layer_ids": [0, 2]}, "local_layer_ids"),
        ({**LLAMA, "learnable_sink": True}, "learnable_sink"),
        ({**LLAMA, "odd_window": 7}, "odd_window"),
        ({**LLAMA, "sliding_window": 9}, "may ignore: sliding_window"),
        ({**LLAMA, "num_attention_heads_per_layer": [8, 16]}, "may ignore: num_attention_heads_per_layer"),
        ({**LLAMA, "model_type": "qwen2", "layer_types": ["odd_attention"]}, '"odd_attention"'),
        ({"model_type": "gpt2", "scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ({"model_type": "bert", "position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"model_type": "bert", "architectures": ["BertLMHeadModel"]}, "another kind of model"),
        ({"model_type": "bart", "architectures": ["BartForCausalLM"]}, "another kind of model"),
        ({"model_type": "marian", "encoder_layers": 2, "num_hidden_layers": 6}, "num_hidden_layers differ"),
        ({**SMALL, "model_type": "big_bird"}, '"big_bird"'),
        ({**LLAMA, "architectures": ["LlamaBothWaysModel"], "auto_map": {"AutoModel": "m.M"}}, "own code"),
        ({**LLAMA, "quantization_config": {"kv_cache_scheme": {"num_bits": 3}}}, "kv_cache_scheme"),
        ({"architectures": ["NewForCausalLM"], "text_config": SMALL}, "text_config.num_key_value_heads is"),
    ],
)
def test_a_doubt_is_a_refusal_or_with_guess_a_warning(bench, config, cause):
    message = imported(bench, config, code=2)
    assert (
        all(words in message for words in (cause, "sdpa-bench capture", "--guess")) and not bench.last.stdout
    )
    assert imported(bench, config, "--guess")["description"] == "Guessed from the config."
    assert cause in bench.last.stderr and "warning" in bench.last.stderr


def test_a_refusal_gives_what_transformers_said(bench):
    message = imported(bench, {**LLAMA, "model_type": "new"}, code=2, answer={"refusal": "too old"})
    assert "with transformers: too old" in message and "--python" in message


def test_heads_for_each_layer(bench):
    config = {**LLAMA, **TWO_KINDS, "model_type": "laguna", "num_attention_heads": 48, "head_dim": 128}
    config |= {"sliding_window": 512, "num_attention_heads_per_layer": [72, 72, 72, 48]}
    assert kinds(imported(bench, config), "heads", "window_left", "calls") == {(72, 511, 3), (48, None, 1)}


@pytest.mark.parametrize(
    ("quantization", "dtype"),
    [
        ({"kv_cache_scheme": {"num_bits": 8, "type": "float", "dynamic": False}}, "float8_e4m3"),
        ({"kv_cache_scheme": {"num_bits": 8, "type": "int"}}, "int8"),
        ({"kv_cache_scheme": "FP8"}, "float8_e4m3"),
        ({"quantization": {"kv_cache_quant_algo": "FP8"}}, "float8_e4m3"),
        ({"kv_cache_quant_config": {"*k_proj": {"output_tensors": {"dtype": "fp8_e4m3"}}}}, "float8_e4m3"),
        ({"kv_cache_scheme": None, "quant_method": "fp8"}, None),
    ],
)
def test_a_quantised_cache_is_in_decoding(bench, quantization, dtype):
    sweep = imported(bench, {**LLAMA, "quantization_config": quantization})
    assert {case["name"]: case.get("kv_dtype") for case in sweep["cases"]} == {
        "prefill": None,
        "decode": dtype,
        "training": None,
    }
    (bench.folder / "hf_quant_config.json").write_text(json.dumps(quantization))
    assert imported(bench, LLAMA) == sweep


def test_only_a_real_image_encoder_is_warned_of(bench):
    config = {"model_type": "llava", "text_config": LLAMA}
    imported(bench, {**config, "vision_config": {}})
    assert bench.last.stderr == ""
    imported(bench, {**config, "vision_config": {"patch_size": 14}})
    assert "image or audio encoder" in bench.last.stderr


@pytest.mark.parametrize(
    ("name", "start", "format"),
    [
        ("model.gguf", b"GGUF\3\0\0\0", "GGUF"),
        ("config.json", b"GGUF\3\0\0\0", "GGUF"),
        ("model.safetensors", struct.pack("<Q", 104) + b'{"__metadata__":{}', "safetensors"),
    ],
)
def test_weights_are_refused_at_their_first_bytes(bench, name, start, format):
    (bench.folder / name).write_bytes(start)
    os.truncate(bench.folder / name, 5 << 30)
    limit = None if bench.sanitized else lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    command = [bench.executable, "import", name]
    done = subprocess.run(command, cwd=bench.folder, capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode == 2 and f"a {format} file" in done.stderr and "name on the" in done.stderr


@pytest.mark.parametrize("name", ["/home/secret/model", "~/secret", "C:\\secret", "../secret", "a/secret/b"])
def test_a_path_is_no_title(bench, name):
    assert imported(bench, {**LLAMA, "_name_or_path": name})["title"] == "The attention of llama"
    assert "secret" not in bench.last.stdout and str(bench.folder) not in bench.last.stdout


def test_recorded_layers_become_cases(bench):
    fields = {
        "heads": 4,
        "kv_heads": 4,
        "head_dim": 192,
        "value_dim": 128,
        "dtype": "float16",
        "causal": True,
    }
    layers = [
        {"role": "self", "calls": 5, "fields": {**fields, "window_left": 7}, "dropout": 0.1},
        {
            "role": "self",
            "calls": 2,
            "fields": {**fields, "top_k": 16, "top_k_block": 4},
            "latent": [512, 64],
        },
    ]
    sweep = imported(bench, {"model_type": "new"}, answer={"version": "9.1", "layers": layers})
    assert "transformers 9.1" in sweep["description"]
    assert kinds(sweep, "seq_len", "dropout", "calls", name="training") == {(2048, 0.1, 5), (2048, None, 2)}
    windowed, latent = cases_of(sweep, "decode")
    assert (windowed["window_left"], windowed.get("top_k")) == (7, None)
    assert [latent[name] for name in ("kv_len", "top_k", "top_k_block", "shared_kv")] == [
        [1024, 8192],
        16,
        4,
        True,
    ]


def test_compressed_layers_pick_as_many_keys_as_their_queries_see(bench):
    fields = {"heads": 2, "kv_heads": 1, "head_dim": 16, "value_dim": 16, "dtype": "float32", "causal": True}
    fields |= {"window_left": 7, "shared_kv": True, "sinks": True}
    layers = [
        {"role": "self", "calls": 1, "fields": {**fields, "top_k": 5}, "compression": 4},
        {"role": "self", "calls": 1, "fields": fields, "compression": 16},
    ]
    config = {"model_type": "new", "max_position_embeddings": 64}
    sweep = imported(bench, config, answer={"version": "9.1", "layers": layers})
    for rate, picked, decoding in ((4, 5, (8 + 16, 8 + 5)), (16, 64, (8 + 4, None))):
        seen = [min(8, tokens) + min(picked, tokens // rate) for tokens in range(1, 65)]
        prefill = 64 + 64 // rate, round(sum(seen) / 64)
        assert kinds(sweep, "kv_len", "top_k", name=f"prefill compressed {rate} to 1") == {prefill}
        assert kinds(sweep, "kv_len", "top_k", name=f"decode compressed {rate} to 1") == {decoding}
    bench.run(sweep, "--backends", "flash,efficient", "--strict")


def test_latent_attention_decodes_from_the_latent(bench):
    sweep = imported(bench, {"model_type": "deepseek_v3", "rope_scaling": YARN})
    fields = "kv_heads", "head_dim", "value_dim", "shared_kv"
    assert kinds(sweep, *fields) == {(128, 192, 128, None)}
    assert kinds(sweep, *fields, name="decode") == {(1, 576, 512, True)}
    scale = (1 + math.log(40) / 10) ** 2 / math.sqrt(192)
    assert [cases_of(sweep, name)[0]["scale"] for name in ("prefill", "decode")] == pytest.approx([scale] * 2)


def test_both_sides_of_an_encoder_decoder(bench):
    sweep = imported(bench, {"model_type": "whisper", "decoder_attention_heads": 3, "decoder_layers": 2})
    fields = "name", "heads", "seq_len", "kv_len", "causal", "calls"
    assert {tuple({**sweep, **case}.get(name) for name in fields) for case in sweep["cases"]} == {
        ("prefill", 3, 448, None, True, 2),
        ("decode", 3, 1, 448, False, 2),
        ("training", 3, 448, None, True, 2),
        ("encoder", 6, 1500, None, None, 4),
        ("cross prefill", 3, 448, 1500, None, 2),
        ("cross decode", 3, 1, 1500, None, 2),
    }


MIMO = {**LLAMA, "model_type": "new", "head_dim": 192, "sliding_window": 128}
BLOCKS = [{"attention": {"n_heads_in_group": 8}}, {"attention": {"n_heads_in_group": None, "no_op": True}}]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (
            {**MIMO, **TWO_KINDS, "per_layer_config": {"03": {"head_dim": 64}}},
            {(8, 192, 127, 3), (8, 64, None, 1)},
        ),
        (
            {**MIMO, "hybrid_layer_pattern": [0, 1, 1, 1], "swa_num_key_value_heads": 16},
            {(16, 192, 127, 3), (8, 192, None, 1)},
        ),
        ({**MIMO, "compress_ratios": [0, 4, 128, 4]}, {(8, 192, 127, 1)}),
        (
            {**LLAMA, "model_type": "new", "num_hidden_layers": 2, "block_configs": BLOCKS},
            {(4, 128, None, 1)},
        ),
    ],
)
def test_a_guess_has_each_kind_of_layer(bench, config, expected):
    assert (
        kinds(imported(bench, config, "--guess"), "kv_heads", "head_dim", "window_left", "calls") == expected
    )


@pytest.mark.parametrize(
    ("fields", "causal", "assumed"),
    [
        ({"architectures": ["NewForMaskedLM"]}, False, False),
        ({"architectures": ["NewForCausalLM"], "image_size": 300, "patch_size": 30}, True, False),
        ({**GEMMA3, "use_bidirectional_attention": True}, False, False),
        ({"use_bidirectional_attention": "vision", "is_decoder": True}, True, False),
        ({"architectures": ["NewModel"]}, True, True),
        ({"attention_probs_dropout_prob": 0.1}, False, True),
        ({"is_causal": False}, False, False),
        ({"is_encoder_decoder": True, "num_queries": 100}, False, False),
    ],
)
def test_a_guess_tells_encoders_from_decoders(bench, fields, causal, assumed):
    sweep = imported(bench, {**SMALL, "model_type": "new", **fields}, "--guess")
    assert sweep.get("causal", False) == causal
    assert ("whether the model is causal" in bench.last.stderr) == assumed


def test_pythons_infinity_matters_only_in_a_field_that_is_used(bench):
    sweep = imported(bench, {"_name_or_path": 'a" NaN', **LLAMA, "limits": [-math.inf, math.inf, math.nan]})
    assert sweep["title"].endswith('a" NaN')
    assert "attention_dropout: got" in imported(bench, {**LLAMA, "attention_dropout": math.nan}, code=2)


def test_the_sweep_runs_to_an_answer_within_the_models_length(bench):
    sweep = imported(
        bench, {"model_type": "gpt2", "n_embd": 16, "n_head": 2, "n_layer": 3, "n_positions": 48}
    )
    assert sweep["backends"] == ["torch:auto", "flash", "efficient"]
    rows = bench.run(sweep, "--backends", "flash,efficient", "--strict")["results"]
    fields = "name", "seq_len", "kv_len", "dropout", "calls"
    assert [tuple(row["case"][name] for name in fields) for row in rows[::2]] == [
        ("prefill", 48, 48, 0, 3),
        ("decode", 1, 48, 0, 3),
        ("decode", 1, 48, 0, 3),
        ("training", 48, 48, 0.1, 3),
    ]
    assert "total" in bench.last.stdout


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"text_config": {}}, "text_config.num_attention_heads is missing"),
        ({"n_head": 2}, "hidden_size is missing"),
        ({**LLAMA, "num_key_value_heads": "many"}, 'num_key_value_heads: got "many"'),
        ({**LLAMA, "query_pre_attn_scalar": 0}, "query_pre_attn_scalar: got 0"),
        ({**LLAMA, "num_key_value_heads": 5}, "multiple of kv_heads"),
        ({**LLAMA, "num_hidden_layers": 10**9}, "the limit is 2000"),
        ({"_class_name": "UNet2DConditionModel", **SMALL}, "sdpa-bench capture"),
        ({"encoder": SMALL, "decoder": SMALL, **SMALL}, "joins two models"),
        ({"model_type": "swin", "num_heads": [3, 6]}, "num_heads"),
        ([LLAMA], "a JSON object"),
    ],
)
def test_what_cannot_even_be_guessed(bench, config, cause):
    assert cause in imported(bench, config, "--guess", code=2)
    assert "--guess" not in imported(bench, config, code=2)


def test_a_folder_or_a_name_on_the_hub(bench):
    expected = imported(bench, LLAMA)
    (bench.folder / "site").mkdir()
    (bench.folder / "site/huggingface_hub.py").write_text(
        "def hf_hub_download(name, file):\n"
        "    assert name == 'owner/model', 'no such model in /home/secret/cache'\n    return file\n"
    )
    flags, env = ("--python", sys.executable, "--guess"), {"PYTHONPATH": os.fspath(bench.folder / "site")}
    assert json.loads(bench("import", ".", *flags).stdout) == expected
    assert json.loads(bench("import", "owner/model", *flags, env=env).stdout) == expected
    message = bench("import", "owner/other", *flags, env=env, code=2).stderr
    assert "no such model" in message and "secret" not in message
    assert "cannot read missing.json" in bench("import", "missing.json", code=2).stderr


def test_code_in_the_models_folder_is_not_run(bench):
    imported(bench, LLAMA)
    for module in ("transformers", "json"):
        (bench.folder / f"{module}.py").write_text("open('ran', 'w')")
    bench("import", ".", "--python", sys.executable)
    assert not (bench.folder / "ran").exists()
