"""Chooses the backend, and hands the process to the harness."""

from __future__ import annotations

import ctypes
import faulthandler
import io
import os
import sys

from .backend import Backend
from .bridge import Bridge
from .flash_attention import FlashAttention
from .function import UserFunction
from .paddle_sdpa import PaddleSdpa
from .torch_flex import TorchFlex
from .torch_sdpa import TorchSdpa


def choose_backend(arguments: list[str]) -> Backend:
    if len(arguments) == 2:
        return UserFunction(*arguments)
    library, _, kernel = arguments[0].partition(":")
    if library == "paddle":
        return PaddleSdpa(kernel)
    if library == "torch":
        return TorchFlex(compiled=kernel == "flex") if kernel.startswith("flex") else TorchSdpa(kernel)
    return FlashAttention()


def main(library: str, arguments: list[str]) -> int:
    # A crash or a timeout then shows the line of Python that was running, and all that was printed before.
    faulthandler.enable(all_threads=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    # A plugin file may parse its command line as it loads.
    sys.argv = arguments[:1]
    origin = ":".join(arguments)
    bridge = Bridge(choose_backend(arguments), origin)
    return int(ctypes.CDLL(library).sdpa_serve(ctypes.byref(bridge.table), os.fsencode(origin)))
