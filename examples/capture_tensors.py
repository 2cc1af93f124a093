"""Captures q, k and v from a PyTorch model, as files for a sweep's `tensors`.

From a Hugging Face model (needs torch, safetensors and transformers):

    python capture_tensors.py distilbert/distilgpt2 text.txt captured --dtype float16
    sdpa-bench run --config captured/sweep.json

From any model that calls torch.nn.functional.scaled_dot_product_attention:

    with Capture("captured"):
        model(inputs)
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

PARAMETERS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal", "scale", "enable_gqa")
SAVED_AS = {"query": "q", "key": "k", "value": "v", "attn_mask": "mask"}


class Capture(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Saves the inputs of each attention call, and a sweep.json with a case for each."""

    def __init__(self, folder: str | Path, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.dtype = dtype
        self.cases: list[dict[str, Any]] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is torch.nn.functional.scaled_dot_product_attention:
            self.save({**{PARAMETERS[place]: value for place, value in enumerate(args)}, **kwargs})
        return function(*args, **kwargs)

    def save(self, call: dict[str, Any]) -> None:
        tensors = {}
        for parameter, name in SAVED_AS.items():
            if (tensor := call.get(parameter)) is not None:
                dtype = tensor.dtype if name == "mask" else self.dtype or tensor.dtype
                tensors[name] = tensor.detach().to("cpu", dtype, copy=True).contiguous()
        name = f"call-{len(self.cases):02}"
        save_file(tensors, self.folder / f"{name}.safetensors")
        causal = "top_left" if call.get("is_causal") else False
        self.cases.append(
            {"name": name, "tensors": f"{name}.safetensors", "causal": causal, "scale": call.get("scale")}
        )
        (self.folder / "sweep.json").write_text(json.dumps({"cases": self.cases}, indent=2) + "\n")


def main() -> None:
    from transformers import AutoModel, AutoTokenizer

    parser = argparse.ArgumentParser(
        description="Captures a Hugging Face model's attention inputs on a text."
    )
    parser.add_argument("model", help="a name on the hub, or a folder")
    parser.add_argument("text", type=Path, help="a text file")
    parser.add_argument("folder", type=Path, help="for the tensors and their sweep.json")
    parser.add_argument("--tokens", type=int, default=1024, help="the most to read (default: 1024)")
    parser.add_argument("--dtype", choices=["float32", "float16", "bfloat16"], help="round the tensors to it")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    inputs = tokenizer(
        options.text.read_text(), return_tensors="pt", truncation=True, max_length=options.tokens
    )
    model = AutoModel.from_pretrained(options.model, attn_implementation="sdpa").eval()
    with torch.no_grad(), Capture(options.folder, options.dtype and getattr(torch, options.dtype)) as capture:
        model(**inputs)
    if not capture.cases:
        raise SystemExit("error: the model never called scaled_dot_product_attention")
    print(f"Saved {len(capture.cases)} calls. Next: sdpa-bench run --config {options.folder / 'sweep.json'}")


if __name__ == "__main__":
    main()
