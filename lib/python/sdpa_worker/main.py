"""Makes the backend, and hands the process to the harness."""

from __future__ import annotations

import ctypes
import faulthandler
import io
import os
import sys
from collections.abc import Callable

from .backend import Backend
from .bridge import Bridge


def main(
    library: str,
    make_backend: Callable[[], Backend],
    arguments: list[str],
    mask_source: tuple[str, str] | None,
) -> int:
    # A crash or a timeout then shows the line of Python that was running, and all that was printed before.
    faulthandler.enable(all_threads=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    # A plugin file may parse its command line as it loads.
    sys.argv = arguments[:1]
    origin = ":".join(arguments[:2])
    bridge = Bridge(make_backend, origin, mask_source)
    serve = ctypes.CDLL(library).sdpa_serve
    return int(serve(ctypes.byref(bridge.table), ctypes.byref(bridge.hooks), os.fsencode(origin)))
