"""Adapters for other libraries, on the Python worker's interface."""

from __future__ import annotations

import importlib
from pathlib import Path

from sdpa_worker.backend import Backend


def adapter(name: str) -> Backend:
    """Imports only that one."""
    lines = Path(__file__).with_name("adapters.txt").read_text("utf-8").splitlines()
    module, adapter_class = {line.split()[0].lstrip("-"): line.split()[1:] for line in lines}[name]
    kernel = name.partition(":")[2]
    backend: Backend = getattr(importlib.import_module(f".{module}", __name__), adapter_class)(kernel)
    return backend
