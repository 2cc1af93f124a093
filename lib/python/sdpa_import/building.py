"""From a config.json to its model on the meta device, only ever of a class of transformers itself."""

from __future__ import annotations

import json
import re
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from sdpa_capture.arguments import Refusal

IMPLEMENTATION = "recorded"
# transformers reads this one so only inside a multimodal config.
OTHER_NAMES = {"kimi_k2": "deepseek_v3"}
SIZES = ("num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads")


def with_numbers(value: Any) -> Any:
    """Our reader of JSON has turned Python's Infinity and NaN into text."""
    if isinstance(value, dict):
        return {name: with_numbers(one) for name, one in value.items()}
    if isinstance(value, list):
        return [with_numbers(one) for one in value]
    return float(value) if value in ("inf", "-inf", "nan") else value


def load_config(path: Path) -> Any:
    given = with_numbers(json.loads(path.read_text("utf-8")))
    family = str(given.get("model_type"))
    given["model_type"] = family = OTHER_NAMES.get(family, family)
    if family not in transformers.CONFIG_MAPPING:
        raise Refusal(f"version {transformers.__version__} does not know this model_type")
    # Alone in a folder, so that none of the repository's code is within reach.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        Path(folder, "config.json").write_text(json.dumps(given))
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    refuse_ignored_sizes(given, config)
    return config


def refuse_ignored_sizes(given: dict[str, Any], config: Any) -> None:
    """A config made for other code may have them where transformers does not look, and takes its defaults."""
    if not hasattr(config, "text_config") or given.get("text_config"):
        return
    stated = given.get("llm_config") or given.get("language_config") or given
    for name in SIZES:
        if stated.get(name) not in (None, getattr(config.text_config, name, None)):
            raise Refusal(f"it looks for {name} in a text_config, and there is none")


def class_of(config: Any) -> Any:
    name = (config.architectures or [""])[0]
    named = getattr(transformers, name, None)
    # A classifier adds no attention, and is particular about its input.
    if getattr(named, "config_class", None) is type(config) and "ForSequenceClassification" not in name:
        return named
    family = type(config).__name__.removesuffix("Config")
    if name and not named and not re.match(f"{family}(For|Model$|(With)?LMHeadModel$)", name, re.IGNORECASE):
        raise Refusal(f"version {transformers.__version__} has no class {name}")
    bare = transformers.MODEL_MAPPING[type(config)]
    return bare[0] if isinstance(bare, tuple) else bare


def instantiate(config: Any, dtype: Any) -> Any:
    model_class = class_of(config)
    has_experts = hasattr(model_class, "set_experts_implementation")
    try:
        with torch.device("meta"):
            return model_class._from_config(
                config,
                dtype=dtype if isinstance(dtype, torch.dtype) else torch.float32,
                attn_implementation=IMPLEMENTATION,
                **({"experts_implementation": "eager"} if has_experts else {}),
            )
    except KeyError as error:
        if error.args != (IMPLEMENTATION,):
            raise
        raise Refusal("it has attention code of its own, which shows nothing without weights") from error


def build_model(config: Any) -> Any:
    dtype = config.get_text_config().dtype or config.dtype
    class_of(config)  # Its refusal stands, whatever the text model's class is.
    try:
        model = instantiate(config, dtype)
    except (ImportError, Refusal):
        # An image encoder may need another package, or know only the usual implementations.
        text_config = getattr(config, "text_config", None)
        if type(text_config) not in transformers.MODEL_MAPPING:
            raise
        model = instantiate(text_config, dtype)
    if hasattr(model, "get_text_features") and hasattr(model, "text_model"):  # Two towers, as in CLIP.
        model = model.text_model
    # For their dropout. A whole model in training would also skip layers at random.
    for module in model.modules():
        module.training = "Attention" in type(module).__name__
    return model.to("meta")
