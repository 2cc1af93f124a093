"""The survey's truth: a model really runs on the CPU, with noise for weights and its attention written out.

`capture`'s recorder then works out each call's options from the numbers. `import` uses none of that: it runs
nothing, and takes the options from the arguments of the attention function, or from the config.
"""

from __future__ import annotations

import functools
import inspect
import math
import random
from pathlib import Path
from typing import Any

import torch
import transformers
from sdpa_capture.recording.call import Call
from sdpa_capture.recording.masks import HIDING_BIAS
from sdpa_capture.recording.recorder import Recorder
from sdpa_import.building import load_config

TOKENS, DECODER_TOKENS = 24, 20
LARGEST_REAL_TENSOR = 200_000
NOISE = torch.randn(1 << 23, generator=torch.Generator().manual_seed(0))


def noise(*shape: int) -> Any:
    """Copying is ten times as fast as drawing."""
    count = math.prod(shape)
    if count >= len(NOISE):
        return torch.randn(shape)
    return NOISE.narrow(0, random.randrange(len(NOISE) - count), count).view(shape).clone()


def weight_like(tensor: Any) -> Any:
    if not tensor.is_floating_point():
        return torch.zeros(tensor.shape, dtype=tensor.dtype)
    if tensor.numel() <= LARGEST_REAL_TENSOR:
        return 0.5 + torch.rand(tensor.shape) if tensor.dim() < 2 else noise(*tensor.shape) / 8
    return (noise(tensor.shape[-1]) / tensor.shape[-1]).expand(tensor.shape)


def skip_large_products() -> None:
    linear, addmm = torch.nn.functional.linear, torch.addmm

    def cheap_linear(x: Any, weight: Any, bias: Any = None) -> Any:
        return noise(*x.shape[:-1], len(weight)) if weight.stride(0) == 0 else linear(x, weight, bias)

    def cheap_addmm(bias: Any, x: Any, weight: Any) -> Any:
        return noise(len(x), weight.shape[1]) if weight.stride(0) == 0 else addmm(bias, x, weight)

    torch.nn.functional.linear, torch.addmm = cheap_linear, cheap_addmm


def skip_initialisation() -> None:
    """Buffers stay real, since they hold masks and positions."""
    register = torch.nn.Module.register_parameter

    def register_noise(module: Any, name: str, value: Any) -> None:
        register(module, name, None if value is None else torch.nn.Parameter(weight_like(value), False))

    def without_memory(make: Any) -> Any:
        def made(*sizes: Any, **options: Any) -> Any:
            shape = make(*sizes, **{**options, "device": "meta"}).shape
            is_large = shape.numel() > 100 * LARGEST_REAL_TENSOR
            return make((), dtype=options.get("dtype")).expand(shape) if is_large else make(*sizes, **options)

        return made

    torch.nn.Module.register_parameter = register_noise
    torch.empty, torch.zeros = without_memory(torch.empty), without_memory(torch.zeros)
    transformers.PreTrainedModel.init_weights = lambda _: None
    for name in (
        "kaiming_uniform_",
        "uniform_",
        "normal_",
        "xavier_uniform_",
        "trunc_normal_",
        "zeros_",
        "ones_",
    ):
        setattr(torch.nn.init, name, lambda tensor, *_, **__: tensor)
    torch.nn.MultiheadAttention._reset_parameters = lambda _: None
    torch.nn.modules.conv._ConvNd.reset_parameters = lambda _: None
    torch.nn.Embedding._fill_padding_idx_with_zero = lambda _: None


def inputs_for(model: Any) -> dict[str, Any]:
    config, accepted = model.config, inspect.signature(model.forward).parameters
    main = "input_ids" if "input_ids" in accepted else next(iter(accepted))
    if main == "pixel_values":
        size = getattr(config, "encoder", config).image_size
        inputs = {
            main: noise(
                1, getattr(config, "num_channels", 3), *([size] * 2 if isinstance(size, int) else size)
            )
        }
    elif main == "input_features":
        inputs = {main: noise(1, config.num_mel_bins, 2 * config.max_source_positions)}
    elif main == "input_values" and hasattr(config, "num_mel_bins"):
        inputs = {main: noise(1, config.max_length, config.num_mel_bins)}
    else:
        inputs = {main: noise(1, 8000) if main == "input_values" else torch.randperm(TOKENS)[None] + 5}
    if "decoder_input_ids" in accepted:
        inputs["decoder_input_ids"] = torch.randperm(DECODER_TOKENS)[None] + 5
    return inputs


class KeyCounter(Recorder):
    """A mask of bools does not tell the size of its chunks, or how many keys were picked."""

    def add(self, call: Call) -> None:
        if call.fields.get("mask") == "bool":
            call.fields["most_keys"] = int((call.mask > HIDING_BIAS).sum(-1).max())
        super().add(call)


def real_calls(folder: Path) -> list[dict[str, Any]]:
    """It changes PyTorch for good, so call it in a process that then ends."""
    torch.manual_seed(0)
    random.seed(0)
    torch.set_grad_enabled(False)
    config = load_config(folder / "config.json")
    name = (config.architectures or [""])[0]
    is_named = "Classification" not in name and hasattr(transformers, name)
    build = getattr(transformers, name)._from_config if is_named else transformers.AutoModel.from_config
    plain = torch.empty, torch.zeros
    skip_large_products()
    skip_initialisation()
    model = build(
        config, dtype=torch.float32, attn_implementation="eager", experts_implementation="eager"
    ).eval()
    torch.empty, torch.zeros = plain
    if hasattr(model, "get_text_features") and hasattr(model, "text_model"):
        model = model.text_model
    for module in model.modules():
        if type(module).__name__.endswith("Experts"):
            module.forward = lambda hidden, *_, **__: noise(*hidden.shape)
        elif type(module).__name__ == "FalconLinear":
            module.forward = functools.partial(torch.nn.functional.linear, weight=module.weight)
    with KeyCounter() as recorder:
        model(**inputs_for(model))
    return recorder.cases()
