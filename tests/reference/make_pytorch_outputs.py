"""Writes pytorch/: small float64 cases with PyTorch's outputs and autograd's gradients.

Everything goes through the MATH backend, with windows, ALiBi and sinks as float64 masks. It has no softcap
and draws its own dropout, so those two are written out in PyTorch operations.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

CASES = {
    "plain": {},
    "top_left": {"causal": "top_left"},
    "bottom_right": {"causal": "bottom_right", "shape": (1, 2, 2, 7, 4, 4, 4)},
    "groups": {"shape": (2, 6, 2, 3, 5, 3, 2), "scale": -0.4, "layout": "bshd"},
    "bool_mask": {"with": "bool", "causal": "bottom_right"},
    "additive_mask": {"with": "additive"},
    "window": {"window_left": 2, "window_right": 1},
    "window_top_left": {"window_left": 1, "causal": "top_left"},
    "alibi_sinks": {"alibi": True, "sinks": True, "causal": "bottom_right"},
    "softcap": {"softcap": 1.5, "with": "additive", "alibi": True},
    "dropout": {"dropout": 0.3, "sinks": True, "shape": (2, 2, 1, 3, 5, 4, 4)},
    "ragged_paged": {
        "ragged": {"seq_lens": [2, 3], "kv_lens": [5, 2]},
        "page_size": 3,
        "causal": "bottom_right",
    },
}


def dropout_keeps(row, key, rate):
    """The generator as the manual gives it, with seed 0."""

    def mix(bits, steps, width):
        for shift, factor in steps:
            bits = (bits ^ bits >> shift) * factor % 2**width
        return bits

    murmur = [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)]
    splitmix = [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]
    bits = mix((row + 1) * 0x9E3779B97F4A7C15 % 2**64, splitmix, 64)
    return mix(mix((bits + key) % 2**32, murmur, 32) ^ bits >> 32, murmur, 32) >= int(rate * 2**32)


def bias_of(case, tensors, queries, keys):
    shift = 0 if case.get("causal") == "top_left" else keys - queries
    ahead = torch.arange(keys) - (torch.arange(queries)[:, None] + shift)
    hidden = (ahead > (0 if "causal" in case else case.get("window_right", keys))) | (
        -ahead > case.get("window_left", keys + queries)
    )
    bias = torch.zeros(queries, keys, dtype=torch.float64).masked_fill(hidden, -torch.inf)
    if "alibi_slopes" in tensors:
        bias = bias - tensors["alibi_slopes"].double()[:, None, None] * ahead.abs()
    if "mask" in tensors:
        mask = tensors["mask"]
        bias = torch.where(mask, bias, -torch.inf) if mask.dtype == torch.bool else bias + mask
    return bias


def attend(case, tensors, q, k, v):
    bias = bias_of(case, tensors, q.shape[2], k.shape[2]).expand(*q.shape[:3], -1)
    if "sinks" in tensors:
        k, v = pad(k, (0, 0, 0, 1)), pad(v, (0, 0, 0, 1))
        bias = torch.cat([bias, tensors["sinks"].double()[:, None, None].expand(*q.shape[:3], 1)], -1)
    if "softcap" not in case and "dropout" not in case:
        with sdpa_kernel(SDPBackend.MATH):
            return scaled_dot_product_attention(q, k, v, bias, scale=case.get("scale"), enable_gqa=True)
    scores = q @ k.mT / q.shape[3] ** 0.5
    if cap := case.get("softcap"):
        scores = cap * torch.tanh(scores / cap)
    weights = torch.softmax(scores + bias, -1)
    if rate := case.get("dropout"):
        rows, keys = weights.shape[:3].numel(), weights.shape[3]
        kept = [[dropout_keeps(row, key, rate) for key in range(keys)] for row in range(rows)]
        weights = weights * torch.tensor(kept).view_as(weights) / (1 - rate)
    return weights @ v


def make(case):
    batch, heads, kv_heads, queries, keys, dim, value_dim = case.pop("shape", (1, 2, 2, 5, 7, 4, 4))

    def normal(*shape):
        return torch.randn(shape, dtype=torch.float64)

    q = normal(batch, heads, queries, dim).requires_grad_()
    k = normal(batch, kv_heads, keys, dim).requires_grad_()
    v = normal(batch, kv_heads, keys, value_dim).requires_grad_()
    tensors = {"q": q, "k": k, "v": v, "grad_out": normal(batch, heads, queries, value_dim)}
    if kind := case.pop("with", None):
        tensors["mask"] = normal(queries, keys) > 0 if kind == "bool" else normal(heads, 1, keys)
        if kind == "bool":
            tensors["mask"][1] = False
    if case.get("alibi"):
        tensors["alibi_slopes"] = torch.rand(heads)
    if case.get("sinks"):
        tensors["sinks"] = torch.randn(heads)

    lengths = case.get("ragged", {"seq_lens": [queries], "kv_lens": [keys]})
    parts = q.split(lengths["seq_lens"], 2), k.split(lengths["kv_lens"], 2), v.split(lengths["kv_lens"], 2)
    out = torch.cat([attend(case, tensors, *sequence) for sequence in zip(*parts, strict=True)], 2)
    out.backward(tensors["grad_out"])
    tensors.update(out=out, dq=q.grad, dk=k.grad, dv=v.grad)
    return {name: tensor.detach().contiguous() for name, tensor in tensors.items()}


if __name__ == "__main__":
    torch.manual_seed(0)
    folder = Path(__file__).parent / "pytorch"
    for name, case in CASES.items():
        save_file(make(case), folder / f"{name}.safetensors")
    cases = [
        json.dumps({"name": name, "tensors": f"{name}.safetensors", **case}) for name, case in CASES.items()
    ]
    title = f"Made by make_pytorch_outputs.py with PyTorch {torch.__version__}"
    listing = ",\n  ".join(cases)
    text = f'{{"title": "{title}", "pass": "forward_backward", "cases": [\n  {listing}\n]}}\n'
    (folder / "cases.json").write_text(text)
