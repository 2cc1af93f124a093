"""`capture`, `apply` and `try` put this folder on PYTHONPATH, so each of the program's Pythons runs it."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import sys
from typing import Any

HERE = os.path.dirname(__file__)
REQUEST = os.environ.get("SDPA_CAPTURE", "")
FOLDER = os.environ.get("SDPA_CAPTURE_FOLDER", "")


def import_ours(name: str) -> None:
    """Not through sys.path, where the folder's other packages could hide the program's."""
    spec = importlib.machinery.PathFinder.find_spec(name, [os.path.dirname(os.path.dirname(HERE))])
    if spec and spec.loader and name not in sys.modules:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def enter() -> None:
    import_ours("sdpa_worker")
    import_ours("sdpa_capture")
    journal = importlib.import_module("sdpa_capture.journal").Journal(FOLDER)
    try:
        importlib.import_module("sdpa_capture.session").install(journal, json.loads(REQUEST))
    except Exception as error:  # The program goes on as it would alone.
        version = sys.modules["torch"].__version__
        journal.write("error", f"cannot follow the calls of PyTorch {version}: {error}")


class AfterTorch:
    """An import finder. Importing PyTorch here would come before the program's own settings for it."""

    def find_spec(self, name: str, _path: Any = None, _target: Any = None) -> Any:
        if name != "torch":
            return None
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_hook(module: Any) -> None:
            load(module)
            enter()

        spec.loader.exec_module = load_and_hook  # type: ignore[method-assign]
        return spec


def run_the_hidden_one() -> None:
    others = [folder for folder in sys.path if folder != HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if REQUEST:
    sys.meta_path.insert(0, AfterTorch())
run_the_hidden_one()
