"""Holds sdpa_bench.attention and apply to PyTorch on one device: check_attention.py [cuda | cpu].

It prints a line for each check, and exits with 1 if any fails, or with 77 if PyTorch has no GPU.
sdpa_bench must be importable. scripts/gpu-check runs it.
"""

from __future__ import annotations

import sys
import traceback
import warnings
from typing import Any

import sdpa_bench
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa


def inputs(device: str, dtype: Any = torch.float16) -> list[Any]:
    """Slices of one projection, as a model has them."""
    return list(torch.randn(2, 70, 3, 4, 64, device=device, dtype=dtype).permute(2, 0, 3, 1, 4))


def with_gradients(attend: Any, tensors: list[Any], **options: Any) -> list[Any]:
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    out = attend(*leaves, **options)
    return [one.detach().double() for one in (out, *torch.autograd.grad(out.sin().sum(), leaves))]


def hold_to_float64(attend: Any, tensors: list[Any], **options: Any) -> None:
    exact = with_gradients(sdpa, [tensor.double() for tensor in tensors], **options)
    for found, expected in zip(with_gradients(attend, tensors, **options), exact, strict=True):
        error = float((found - expected).norm() / expected.norm())
        assert error < 8 * torch.finfo(tensors[0].dtype).eps, f"a relative error of {error:.1e}"


def each_backend(device: str) -> None:
    for backend in ("flash", "efficient", "math"):
        with sdpa_bench.apply(backend) as routing:
            found = with_gradients(sdpa, tensors := inputs(device), is_causal=True)
        assert routing.routed == {backend: 1}
        torch.testing.assert_close(found, with_gradients(sdpa, tensors, is_causal=True), atol=0.02, rtol=0.01)
    hold_to_float64(sdpa_bench.attention, inputs(device, torch.bfloat16), is_causal=True)
    hold_to_float64(sdpa_bench.attention, inputs(device), attn_mask=torch.rand(70, 70, device=device) > 0.3)


def quantised_cache(device: str) -> None:
    q, k, v = inputs(device)
    scales = [tensor.float().abs().max() / 127 for tensor in (k, v)]
    rounded = [(tensor.float() / scale).round() * scale for tensor, scale in zip((k, v), scales, strict=True)]
    with sdpa_bench.apply("flash", kv_dtype="int8"):
        found = sdpa(q, k, v)
    torch.testing.assert_close(found.float(), sdpa(q.float(), *rounded), atol=2e-3, rtol=2e-3)


def compiled(device: str) -> None:
    hold_to_float64(torch.compile(sdpa_bench.attention, backend="aot_eager", fullgraph=True), inputs(device))
    kernels = [SDPBackend.FLASH_ATTENTION]
    kernels += [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION] if device == "cuda" else []
    for kernel in kernels:
        torch.compiler.reset()
        theirs = torch.compile(lambda q, k, v: sdpa(q, k, v), backend="aot_eager")

        def routed(*tensors: Any, kernel: Any = kernel, theirs: Any = theirs) -> Any:
            with sdpa_kernel(kernel), sdpa_bench.apply("flash") as routing:
                out = theirs(*tensors)
            assert routing.calls_routed == 1, kernel
            return out

        hold_to_float64(routed, inputs(device))


def current_stream(device: str) -> None:
    """On any other stream the kernel would read q before it is written."""
    q, k, v = inputs(device)
    late = torch.zeros_like(q)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        out = sdpa_bench.attention(late.copy_(q), k, v)
    torch.cuda.synchronize()
    torch.testing.assert_close(out, sdpa(q, k, v), atol=2e-3, rtol=2e-3)


def cuda_graph(device: str) -> None:
    q, k, v = inputs(device)
    sdpa_bench.attention(q, k, v)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = sdpa_bench.attention(q, k, v)
    q.normal_()
    graph.replay()
    torch.testing.assert_close(out, sdpa(q, k, v), atol=2e-3, rtol=2e-3)


def main(device: str = "cuda") -> int:
    if device == "cuda" and not torch.cuda.is_available():
        print("this PyTorch finds no GPU")
        return 77
    warnings.filterwarnings("error", "sdpa_bench")  # A call that is left to PyTorch checks nothing of ours.
    torch.manual_seed(0)
    failures = 0
    for check in (
        each_backend,
        quantised_cache,
        compiled,
        *((current_stream, cuda_graph) if device == "cuda" else ()),
    ):
        try:
            check(device)
            print(f"{check.__name__}: ok", flush=True)
        except Exception:
            print(f"{check.__name__}: failed\n{traceback.format_exc()}", flush=True)
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
