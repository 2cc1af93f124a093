"""sdpa_bench.attention and apply inside real models. The manual's page on programs has the figures.

overhead   what a call costs beyond its kernel
models     the tokens and the gradients of four models under apply
decoding   attention's time inside SmolLM2 after 2,000 tokens, beside PyTorch's
caches     try's drift beside that of a cache quantised with the gguf package
promise    the gain that run predicts beside the one that try measures
interval   how often try's interval holds 1 for torch:auto against itself
"""

from __future__ import annotations

import argparse
import contextlib
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import sdpa_bench
import torch
from torch.nn import functional

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "Attention lets each token look at those before it, and a cache keeps their keys and values."
PROMPT = 2000
sdpa = functional.scaled_dot_product_attention


def load(name: str, kind: str = "AutoModelForCausalLM", dtype: str = "float32") -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(name, dtype=getattr(torch, dtype))


def tokens_of(name: str, text: str = TEXT) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids


def bench(options: argparse.Namespace, *words: Any) -> str:
    return subprocess.check_output([options.program, *map(str, words)], text=True)


def as_program(name: str) -> list[str]:
    return ["--", sys.executable, __file__, name]


def overhead(_options: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    q = torch.randn(1, 1, 1, 16)

    def microseconds(attend: Any) -> float:
        return (
            min(timeit.repeat(lambda: attend(q, q, q), timer=time.thread_time, number=1000, repeat=30)) * 1e3
        )

    print(f"The smallest call, kernel included: PyTorch {microseconds(sdpa):.1f} µs", end="")
    print(f", sdpa_bench.attention {microseconds(sdpa_bench.attention):.1f} µs", end="")
    with sdpa_bench.apply("flash"):
        print(f", under apply {microseconds(sdpa):.1f} µs")


def models(_options: argparse.Namespace) -> None:
    kinds = {
        "distilbert/distilgpt2": "AutoModelForCausalLM",
        SMOL: "AutoModelForCausalLM",
        "google-t5/t5-small": "AutoModelForSeq2SeqLM",
        "openai/whisper-tiny": "AutoModelForSpeechSeq2Seq",
    }
    warnings.simplefilter("ignore")
    for name, kind in kinds.items():
        model, tokens = load(name, kind), tokens_of(name)
        torch.manual_seed(0)
        inputs = torch.randn(1, 80, 3000) if "whisper" in name else tokens
        outcomes = []
        for block in (contextlib.nullcontext(), sdpa_bench.apply("auto")):
            model.zero_grad()
            with block as routing:
                text = model.generate(inputs, max_new_tokens=8, do_sample=False)
                model(inputs, labels=tokens).loss.backward()
            gradients = [weight.grad.flatten() for weight in model.parameters() if weight.grad is not None]
            outcomes.append((text, torch.cat(gradients)))
        (text, gradients), (our_text, our_gradients) = outcomes
        error = (our_gradients - gradients).norm() / gradients.norm()
        print(f"{name}: same tokens {torch.equal(text, our_text)}, gradients within {error:.1e}")
        assert routing
        print(f"  routed {dict(routing.routed)}, left {dict(routing.left)}")


@torch.no_grad()  # type: ignore[untyped-decorator]
def read_the_prompt() -> tuple[Any, Any]:
    """Its keys and values, and the tokens that follow. On noise, bfloat16 would make the output chaotic."""
    tokens = tokens_of(SMOL, Path(argparse.__file__).read_text()[:20_000])
    cache = load(SMOL)(tokens[:, :PROMPT], logits_to_keep=1).past_key_values
    return [(layer.keys, layer.values) for layer in cache.layers], tokens[:, PROMPT:]


def smol_after(layers: Any, dtype: str) -> tuple[Any, Any]:
    from transformers import DynamicCache

    model = load(SMOL, dtype=dtype)
    cache = DynamicCache(config=model.config)
    for index, (k, v) in enumerate(layers):
        cache.update(k.to(model.dtype), v.to(model.dtype), index)
    return model, cache


@torch.no_grad()  # type: ignore[untyped-decorator]
def decoding(_options: argparse.Namespace) -> None:
    layers = read_the_prompt()[0]
    for dtype in ("float32", "bfloat16"):
        model, cache = smol_after(layers, dtype)
        times: dict[str, list[float]] = {"PyTorch": [], "apply": [], "sdpa_bench.attention": []}
        for name in 12 * list(times):

            def timed(
                *arguments: Any, name: str = name, own: list[float] = times[name], **keywords: Any
            ) -> Any:
                attend = sdpa_bench.attention if name == "sdpa_bench.attention" else sdpa
                start = time.perf_counter()
                out = attend(*arguments, **keywords)
                own.append(time.perf_counter() - start)
                return out

            block = sdpa_bench.apply("flash") if name == "apply" else contextlib.nullcontext()
            with block, mock.patch.object(functional, "scaled_dot_product_attention", timed):
                model(torch.tensor([[5]]), past_key_values=cache)
        medians = {name: statistics.median(own) for name, own in times.items()}
        figures = (
            f"{name} {1e6 * own:.0f} µs ({medians['PyTorch'] / own:.2f}x)" for name, own in medians.items()
        )
        print(f"{dtype}, median of a call: {', '.join(figures)}")


@torch.no_grad()  # type: ignore[untyped-decorator]
def generating_program(options: argparse.Namespace) -> None:
    layers, tokens = torch.load(options.prompt)
    model, cache = smol_after(layers, "bfloat16")
    for step in range(40):
        model(tokens[:, step : step + 1], past_key_values=cache)


@torch.no_grad()  # type: ignore[untyped-decorator]
def reading_program(_options: argparse.Namespace) -> Any:
    return load(SMOL)(torch.cat(3 * [tokens_of(SMOL)], 1)).logits[0].double()


@torch.no_grad()  # type: ignore[untyped-decorator]
def small_program(_options: argparse.Namespace) -> None:
    torch.manual_seed(0)
    layer, x = (
        torch.nn.TransformerEncoderLayer(256, 4, 512, batch_first=True).eval(),
        torch.randn(1, 256, 256),
    )
    for _ in range(10):
        layer(x)


def caches(options: argparse.Namespace) -> None:
    from gguf import GGMLQuantizationType, quants

    # On the same kernel: another's last bits tip some roundings, and each layer then tips more.
    flags = "--kv-dtype=q8_0,q4_0", "--backends=torch:auto", "--format=json"
    found = json.loads(bench(options, "try", *flags, *as_program("reading_program")))
    plain = reading_program(options).log_softmax(-1)
    for entry in found["candidates"]:

        def by_hand(q: Any, k: Any, v: Any, name: str = entry["kv_dtype"], **keywords: Any) -> Any:
            kind = GGMLQuantizationType[name.upper()]
            rounded = (
                quants.dequantize(quants.quantize(one.contiguous().numpy(), kind), kind) for one in (k, v)
            )
            return sdpa(q, *map(torch.from_numpy, rounded), **keywords)

        with mock.patch.object(functional, "scaled_dot_product_attention", by_hand):
            theirs = reading_program(options).log_softmax(-1)
        kl = (plain.exp() * (plain - theirs)).sum(-1).mean()
        agreement = (plain.argmax(-1) == theirs.argmax(-1)).double().mean()
        print(f"{entry['kv_dtype']}: KL {entry['kl']:.4g}, by hand {kl:.4g}", end="; ")
        print(f"top token {entry['top1_agreement']:.4f}, by hand {agreement:.4f}")


def promise(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        torch.save(read_the_prompt(), prompt := Path(folder, "prompt.pt"))
        program = *as_program("generating_program"), "--prompt", prompt
        bench(options, "capture", "--out", folder, *program)
        flags = "--backends=torch:auto,flash", "--python", sys.executable, "--out", Path(folder, "results")
        answer = bench(options, "run", folder, *flags)
        table = bench(options, "try", "--backends=flash", f"--runs={options.runs}", *program)
    print(answer, table, sep="\n")
    patterns = r"about\s+([\d.]+)×", r"flash .* ([\d.]+)×"
    if all(
        matches := [re.search(pattern, text) for pattern, text in zip(patterns, (answer, table), strict=True)]
    ):
        predicted, measured = (1 - 1 / float(match[1]) for match in matches if match)
        print(f"run predicts a saving of {predicted:.1%}, and try measures {measured:.1%}")


def interval(options: argparse.Namespace) -> None:
    flags = "--backends=torch:auto", f"--runs={options.runs}", "--format=json", "--quiet"
    held = 0
    for _ in range(20):
        low, high = json.loads(bench(options, "try", *flags, *as_program("small_program")))["candidates"][0][
            "ci95"
        ]
        held += low <= 1 <= high
        print(f"{low:.3f} to {high:.3f}", flush=True)
    print(f"The interval holds 1 in {held} of 20")


if __name__ == "__main__":
    parts = (
        overhead,
        models,
        decoding,
        caches,
        promise,
        interval,
        generating_program,
        reading_program,
        small_program,
    )
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=by_name, metavar="PART")
    parser.add_argument("--program", default="sdpa-bench")
    parser.add_argument("--runs", type=int, default=5, help="for try")
    parser.add_argument("--prompt", help=argparse.SUPPRESS)
    given = parser.parse_args()
    for part in given.parts:
        by_name[part](given)
