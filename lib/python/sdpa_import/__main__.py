"""`fetch NAME` or `record CONFIG`. Prints one JSON object, with a "refusal" where it has no answer.

It is run by its path, so that the current folder, which may be the model's, is not searched for modules.
"""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

MOST_SECONDS = 300


def fetch(name: str) -> dict[str, Any]:
    """The hub's own client knows the user's cache, token and mirror."""
    if not importlib.util.find_spec("huggingface_hub"):
        return {"refusal": "pip install huggingface_hub, or choose another interpreter with --python"}
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(name, "config.json")
    with contextlib.suppress(OSError):  # Few models have one.
        hf_hub_download(name, "hf_quant_config.json")
    return {"path": path}


def record(path: str) -> dict[str, Any]:
    for package in ("transformers", "torch"):
        if not importlib.util.find_spec(package):
            return {"refusal": f"this Python has no {package}"}
    # A config can name kernels and backbones on the hub, which transformers would fetch and run.
    os.environ.update(HF_HUB_OFFLINE="1", USE_HUB_KERNELS="0")
    from sdpa_import.models import record_model

    return record_model(Path(path))


def give_up(*_signal: object) -> None:
    raise TimeoutError(f"it took over {MOST_SECONDS} seconds")


def answer_to(command: str, argument: str) -> dict[str, Any]:
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return {"fetch": fetch, "record": record}[command](argument)
    except Exception as error:
        kind = type(error).__name__
        text = str(error) if kind == "Refusal" else f"{kind}: {error}"
        return {"refusal": " ".join(text.split())[:400]}


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(MOST_SECONDS)
    print(json.dumps(answer_to(*sys.argv[1:])))
