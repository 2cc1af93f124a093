"""`sdpa-bench capture` puts this folder on PYTHONPATH, so each of the program's interpreters runs it."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

HERE = os.path.dirname(__file__)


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
            sys.path.append(os.path.dirname(os.path.dirname(HERE)))
            importlib.import_module("sdpa_capture.hooks").install(os.environ["SDPA_CAPTURE"])
            sys.path.pop()

        spec.loader.exec_module = load_and_hook  # type: ignore[method-assign]
        return spec


def run_the_hidden_one() -> None:
    others = [folder for folder in sys.path if folder != HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.meta_path.insert(0, AfterTorch())
run_the_hidden_one()
