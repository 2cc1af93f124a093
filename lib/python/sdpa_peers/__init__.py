"""Adapters for other libraries, on the Python worker's interface."""

from __future__ import annotations

import importlib

from sdpa_worker.backend import Backend

# By a backend's whole name, or else the part before its colon: the adapter's module and class.
ADAPTERS = {
    "torch": ("torch_sdpa", "TorchSdpa"),
    "torch:folded": ("torch_folded", "TorchFolded"),
    "torch:flex": ("torch_flex", "TorchFlex"),
    "torch:flex-eager": ("torch_flex", "TorchFlex"),
    "paddle": ("paddle_sdpa", "PaddleSdpa"),
    "flash-attn": ("flash_attention", "FlashAttention2"),
    "flash-attn:3": ("flash_attention", "FlashAttention3"),
    "flash-attn:4": ("flash_attention", "FlashAttention4"),
    "flashinfer": ("flash_infer", "FlashInfer"),
    "cudnn": ("cudnn_graph", "CudnnGraph"),
    "ggml": ("cpu_engines", "Ggml"),
    "openvino": ("cpu_engines", "OpenVino"),
    "onnxruntime": ("cpu_engines", "OnnxRuntime"),
}


def adapter(name: str) -> Backend:
    """Imports only that one, since `list` starts a worker for each."""
    library, _, kernel = name.partition(":")
    module, adapter_class = ADAPTERS.get(name) or ADAPTERS[library]
    backend: Backend = getattr(importlib.import_module(f".{module}", __name__), adapter_class)(kernel)
    return backend
