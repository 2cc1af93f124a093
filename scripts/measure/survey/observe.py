"""The slow half of the survey. For each config it leaves a folder with these files:

config.json, and for a family's own variants short.json; recorded.json, the answer of `import`'s Python;
real.json, the calls of a real run.
"""

from __future__ import annotations

import json
import os
import resource
import traceback
from pathlib import Path
from typing import Any

import transformers.modeling_utils  # noqa: F401  Once, and not in each child.
from real_calls import real_calls
from sdpa_import.__main__ import answer_to
from subjects import as_saved, narrowed, variants_of

SECONDS_FOR_A_FAMILY, SECONDS_FOR_A_CONFIG = 5, 20
MEMORY_FOR_A_CONFIG = 12 << 30


def save(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value))


def observe(folder: Path, config: dict[str, Any], is_short: bool) -> None:
    """In a child, since a real run changes PyTorch. What is there already is kept."""
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / "recorded.json").exists() or (folder / "error").exists():
        return
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_FOR_A_CONFIG,) * 2)
        resource.setrlimit(
            resource.RLIMIT_CPU, (SECONDS_FOR_A_FAMILY if is_short else SECONDS_FOR_A_CONFIG,) * 2
        )
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        os.environ["HF_HUB_OFFLINE"] = "1"
        if is_short:
            save(folder / "short.json", config)
        save(folder / "config.json", as_saved(config) if is_short else narrowed(config))
        answer = answer_to("record", str(folder / "config.json"))
        save(folder / "recorded.json", answer)
        # Where transformers tells nothing, only the config of a plain stack of layers can.
        may_be_read = answer.get("refusal", "").startswith(
            ("it writes", "it makes a mask", "it has attention code")
        )
        may_be_read &= "depths" not in json.loads((folder / "config.json").read_text())
        if ("layers" in answer or may_be_read) and not (folder / "real.json").exists():
            save(folder / "real.json", real_calls(folder))
    except Exception:
        (folder / "error").write_text(traceback.format_exc())
    finally:
        os._exit(0)


def observe_family(family: str, parent: Path) -> list[Path]:
    variants = variants_of(family)
    for name, config in variants.items():
        observe(parent / name, config, is_short=True)
    # Not every model that reads a head_dim runs with an unusual one.
    folders = [parent / name for name in variants]
    return [one for one in folders if not one.name.endswith("+head_dim") or (one / "real.json").exists()]
