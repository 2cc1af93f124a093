"""The configs that the survey tries. Windows and picks are narrowed, so that a short input shows them."""

from __future__ import annotations

import dataclasses
import inspect
import json
from pathlib import Path
from typing import Any

import transformers
from real_calls import TOKENS

WINDOWS = (
    "sliding_window",
    "sliding_window_size",
    "attention_window_size",
    "local_attention",
    "attention_chunk_size",
)
NARROW = 8
PICKED = {"index_topk": 4, "indexer_budget": 8, "index_block_size": 4, "index_topk_blocks": 2}
PICKED |= {"sparse_block_size": 4, "sparse_topk_blocks": 2}
COMPRESSION = {"compressed_sparse_attention": 4, "heavily_compressed_attention": 12}
FEW_LAYERS = 9


def narrowed(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    names = (*WINDOWS, "window_size") if config.get("model_type") == "gpt_neo" else WINDOWS
    if "num_mel_bins" in config:  # A real run on all of a sound's frames takes long.
        config = {
            **config,
            **{name: 100 for name in ("max_source_positions", "max_length") if name in config},
        }
    if "num_detection_tokens" in config:  # Nor is there time for a detector's large image.
        config = {**config, "image_size": [64, 96]}
    if config.get("time_step_limit"):  # Some are too large for float32.
        config = {**config, "time_step_limit": [0.0, 1e30]}
    config = {**config, **{name: size for name, size in PICKED.items() if config.get(name)}}
    if config.get("model_type") == "deepseek_v4":  # Its cases differ with their length.
        config.update(compress_rates=COMPRESSION, max_position_embeddings=TOKENS)
    return {
        name: NARROW if name in names and type(value) is int and value > NARROW else narrowed(value)
        for name, value in config.items()
    }


def smaller(config: Any) -> Any:
    """Fewer layers and patches, to save time."""
    if not isinstance(config, dict):
        return config
    config = dict(config)
    layers, patch = config.get("num_hidden_layers"), config.get("patch_size")
    if (
        type(layers) is int
        and layers > FEW_LAYERS
        and not any(map(config.get, ("per_layer_config", "num_kv_shared_layers", "num_mem_blocks")))
    ):
        for name, value in config.items():
            if isinstance(value, (list, tuple)) and len(value) == layers:
                config[name] = value[:FEW_LAYERS]
        config["num_hidden_layers"] = FEW_LAYERS
    if patch and config.get("image_size") and "window_size" not in config:
        side = 4 * (patch if isinstance(patch, int) else patch[-1])
        config["image_size"] = side if isinstance(config["image_size"], int) else [side, side]
    return config


def class_defaults(family: str) -> dict[str, Any]:
    """A value that the class works out from others is None."""
    fields = dataclasses.fields(transformers.CONFIG_MAPPING[family])
    return {one.name: None if one.default is dataclasses.MISSING else one.default for one in fields}


def takes_a_head_dim(family: str) -> bool:
    """Some models' code reads one that their config class does not declare."""
    defaults, source = class_defaults(family), Path(inspect.getfile(transformers.CONFIG_MAPPING[family]))
    model = source.with_name(source.name.replace("configuration", "modeling"))
    is_undeclared = "num_key_value_heads" in defaults and not defaults.keys() & {
        "head_dim",
        "qk_nope_head_dim",
    }
    return is_undeclared and model.exists() and 'getattr(config, "head_dim"' in model.read_text()


def variants_of(family: str) -> dict[str, dict[str, Any]]:
    """As a person would write them: only what differs from the defaults."""
    defaults = class_defaults(family)
    plain = narrowed(smaller({**defaults, "model_type": family}))
    plain = {name: value for name, value in plain.items() if value != defaults.get(name)}
    # Where the two are equal by default, a reader that takes one for the other would pass.
    heads = defaults.get("num_attention_heads")
    may_group = family != "esmc" and "qk_nope_head_dim" not in defaults
    is_equal = defaults.get("num_key_value_heads", 0) in (None, heads)
    if may_group and is_equal and type(heads) is int and heads % 2 == 0:
        plain["num_key_value_heads"] = heads // 2
    # What a few default configs leave unset, and every real one has.
    plain.update({"deepseek_v2": {"num_experts_per_tok": 2}}.get(family, {}))
    plain.update({"head_dim": 128} if family in ("ministral", "glm4_moe") else {})
    switches = {"use_sliding_window": True, "max_window_layers": 3, "sliding_window": NARROW}
    windowed = {**plain, **{name: value for name, value in switches.items() if name in defaults}}
    variants = {f"{family}+window": windowed}
    if takes_a_head_dim(family):
        variants[f"{family}+head_dim"] = {**plain, "head_dim": plain.get("head_dim", 48)}
    return {family: plain, **{name: config for name, config in variants.items() if config != plain}}


def as_saved(written: dict[str, Any]) -> dict[str, Any]:
    """With every key, as save_pretrained has it."""
    config = transformers.CONFIG_MAPPING[written["model_type"]].from_dict(dict(written))
    saved: dict[str, Any] = json.loads(config.to_json_string())
    nested = {"text_config": smaller(saved["text_config"])} if "text_config" in saved else {}
    return dict(narrowed({**saved, **nested}))
