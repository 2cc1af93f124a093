"""Writes checked_families.json: the families whose configs `import` reads right, with their defaults."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from subjects import class_defaults


def bears_on_attention(key: str, table: dict[str, Any]) -> bool:
    def has_word_of(words: str) -> bool:
        return any(word in key for word in table[words])

    return has_word_of("never_ignored") or (
        has_word_of("words_on_attention") and not has_word_of("idle_words")
    )


def candidate(family: str, folder: Path, table: dict[str, Any]) -> dict[str, Any]:
    saved, short, real = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("config", "short", "real")
    )
    kind = "decoder" if any("causal" in call for call in real) else "encoder"
    if isinstance(saved.get("text_config"), dict):
        return {"kind": kind, "text_model_type": saved["text_config"].get("model_type", "")}
    defaults = {key: value for key, value in class_defaults(family).items() if bears_on_attention(key, table)}
    derived = [
        key for key, value in defaults.items() if value is None and saved.get(key) and key not in short
    ]
    if (folder.with_name(f"{family}+head_dim") / "real.json").exists():
        defaults["head_dim"] = None
    return {"kind": kind, "defaults": defaults, "needs": derived}


def write_table(path: Path, table: dict[str, Any]) -> None:
    """A line for each family."""
    lines = [
        f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in table.items() if key != "families"
    ]
    families = (
        f"    {json.dumps(name)}: {json.dumps({key: value for key, value in entry.items() if value})}"
        for name, entry in sorted(table["families"].items())
    )
    path.write_text("\n".join(["{", *lines, '  "families": {', ",\n".join(families), "  }", "}", ""]))
