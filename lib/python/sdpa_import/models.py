"""Runs a model without weights on a short input, and tells its kinds of layer."""

from __future__ import annotations

import inspect
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.masking_utils import AttentionMaskInterface

from sdpa_capture.arguments import Refusal

from .building import IMPLEMENTATION, build_model, load_config
from .layers import LayerRecorder
from .weightless import Weightless

# Primes, so that a call's lengths tell whose tokens they are.
TOKENS, DECODER_TOKENS = 23, 19
# More than any model's queries pick.
MANY_TOKENS = 16_411
AUDIO_SAMPLES = 160_000
# These are no case fields.
OF_THE_LAYER = ("calls", "dropout", "latent", "compression")


def inputs_for(model: Any, tokens: int) -> dict[str, Any]:
    config, accepted = model.config, inspect.signature(model.forward).parameters
    main = "input_ids" if "input_ids" in accepted else next(iter(accepted))

    def text(count: int) -> Any:
        return torch.full((1, count), 7, device="meta")

    def signal(*shape: int) -> Any:
        return torch.empty(1, *shape, dtype=model.dtype, device="meta")

    if main == "input_ids":
        inputs = {main: text(tokens)}
    elif main == "pixel_values" and (size := getattr(getattr(config, "encoder", config), "image_size", None)):
        inputs = {
            main: signal(getattr(config, "num_channels", 3), *([size] * 2 if isinstance(size, int) else size))
        }
    elif (
        main == "input_features"
        and hasattr(config, "max_source_positions")
        and hasattr(config, "num_mel_bins")
    ):
        inputs = {main: signal(config.num_mel_bins, 2 * config.max_source_positions)}
    elif main == "input_values":
        is_spectrogram = hasattr(config, "num_mel_bins")
        inputs = {
            main: signal(config.max_length, config.num_mel_bins) if is_spectrogram else signal(AUDIO_SAMPLES)
        }
    else:
        raise Refusal(f"the config does not tell the size of its {main}")
    if "decoder_input_ids" in accepted:
        inputs["decoder_input_ids"] = text(DECODER_TOKENS)
    return inputs


def layer_of(call: dict[str, Any], tokens: int, inputs: dict[str, Any]) -> dict[str, Any]:
    """Lengths that are those of the text are left out: the sweep chooses its own."""
    lengths, has_decoder = (call["seq_len"], call["kv_len"]), "decoder_input_ids" in inputs
    is_decoders = has_decoder and lengths[0] == DECODER_TOKENS
    role = (
        "self"
        if not has_decoder or lengths == (DECODER_TOKENS,) * 2
        else "cross"
        if is_decoders
        else "encoder"
    )
    has_text = "input_ids" in inputs
    free = {"seq_len": has_text or is_decoders, "kv_len": has_text or (is_decoders and role == "self")}
    if any(free.values()):
        free["batch"] = True
        expected = {"self": (DECODER_TOKENS if has_decoder else tokens,) * 2, "encoder": (tokens, tokens)}
        if call["batch"] != 1 or lengths != expected.get(
            role, (DECODER_TOKENS, tokens if has_text else lengths[1])
        ):
            raise Refusal(f"its attention regroups the tokens: {lengths[0]} queries see {lengths[1]} keys")
    if own_mask := call.pop("own_mask", None):
        if any(free.values()) or own_mask != "additive":
            raise Refusal("it makes a mask of its own, which a short input does not tell")
        call["mask"] = own_mask
    if role == "cross" and call.keys() & {"causal", "window_left", "window_right"}:
        raise Refusal("its cross-attention has a mask")
    layer = {name: call.pop(name) for name in OF_THE_LAYER if name in call}
    return {"role": role, **layer, "fields": {name: one for name, one in call.items() if not free.get(name)}}


def run(model: Any, tokens: int) -> list[dict[str, Any]]:
    values = Weightless()
    recorder = LayerRecorder(values)
    with recorder, torch.no_grad(), values:
        register(recorder)
        inputs = inputs_for(model, tokens)
        model(**inputs)
    for reason in recorder.unrecorded:
        raise Refusal(reason)
    if not recorder.calls:
        raise Refusal("it makes no attention call")
    return [layer_of(call, tokens, inputs) for call in recorder.cases()]


def register(recorder: LayerRecorder) -> None:
    transformers.AttentionInterface.register(IMPLEMENTATION, recorder.attend_for)
    AttentionMaskInterface.register(IMPLEMENTATION, recorder.make_mask)


def record_model(path: Path) -> dict[str, Any]:
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)
    register(LayerRecorder(Weightless()))  # A model is built only with an implementation that exists.
    model = build_model(load_config(path))
    layers = run(model, TOKENS)
    if any("top_k" in layer["fields"] for layer in layers):
        layers = run(model, MANY_TOKENS)
    return {"version": transformers.__version__, "layers": layers}
