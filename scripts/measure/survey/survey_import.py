"""Holds `import`, with and without transformers, to the calls that models really make.

By default it takes each family of the installed transformers. Exits with 1 if any import differs.
"""

from __future__ import annotations

import argparse
import collections
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from comparison import differences
from family_table import candidate, write_table
from observe import observe, observe_family
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

TABLE = Path(__file__).parents[3] / "lib/sweep/models/checked_families.json"
WAYS = {"with transformers": "recorded.json", "without": None}


def outcome_of(build: Path, config: Path, recording: str | None) -> tuple[str, str]:
    """A script stands in for Python and gives its answer again, or transformers would load for each model."""
    folder = config.parent
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nexec cat "${{0%/*}}/{recording or "nothing"}"\n')
    python.chmod(0o755)
    command = [str(build / "sdpa-bench"), "import", str(config), "--python", str(python)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        causes = [line.strip() for line in done.stderr.partition("Ways on")[0].splitlines()]
        return "refused" if done.returncode == 2 else "DIFFERS", "; ".join(causes[1:] or causes)
    if not (folder / "real.json").exists():
        return "answered, but the real run failed", ""
    real = json.loads((folder / "real.json").read_text())
    found = differences(real, json.loads(done.stdout), json.loads(config.read_text()))
    return "DIFFERS" if found else "agrees", found


def update_table(build: Path, folders: dict[str, list[Path]]) -> None:
    """Tries every family that ran, and keeps those of which a saved config agrees and no variant differs."""
    table, installed = json.loads(TABLE.read_text()), build / "lib/sdpa-bench" / TABLE.name
    ran = {name: own for name, own in folders.items() if all((one / "real.json").exists() for one in own)}
    families = {name: entry for name, entry in table["families"].items() if name not in folders}
    families.update({name: candidate(name, own[0], table) for name, own in ran.items()})

    def outcomes(name: str, file: str) -> list[str]:
        return [outcome_of(build, folder / file, None)[0] for folder in ran[name]]

    def install(entries: dict[str, object]) -> None:
        write_table(installed, {**table, "families": entries})

    install({name: {**entry, "needs": []} for name, entry in families.items()})
    for name in ran:
        if set(outcomes(name, "short.json")) == {"agrees"}:
            families[name]["needs"] = []
    # A model with a text model inside goes last, and needs that one to be checked.
    for has_text_model in (False, True):
        install(families)
        for name in [one for one in ran if ("text_model_type" in families.get(one, {})) == has_text_model]:
            saved = outcomes(name, "config.json")
            if saved[0] != "agrees" or "DIFFERS" in saved + outcomes(name, "short.json"):
                families.pop(name, None)
    install(families)
    TABLE.write_text(installed.read_text())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="model types (default: all)")
    parser.add_argument(
        "--configs", type=Path, help="a folder of configs, NAME.json, in place of the families"
    )
    parser.add_argument("--update", action="store_true", help=f"first write {TABLE.name} anew")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the runs, for the next time too")
    options = parser.parse_args()
    torch.set_num_threads(1)
    counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        parent = options.keep or Path(scratch)
        if options.configs:
            folders = {path.stem: [parent / path.stem] for path in sorted(options.configs.glob("*.json"))}
            for name, (folder,) in folders.items():
                observe(folder, json.loads((options.configs / f"{name}.json").read_text()), is_short=False)
        else:
            folders = {name: observe_family(name, parent) for name in options.families or MODEL_MAPPING_NAMES}
            if options.update:
                update_table(options.build, folders)
        for folder in (one for own in folders.values() for one in own):
            for way, recording in WAYS.items():
                has_config = (folder / "config.json").exists()
                outcome, detail = (
                    outcome_of(options.build, folder / "config.json", recording)
                    if has_config
                    else ("no config", "")
                )
                counts[f"{way}: {outcome}"] += 1
                print(f"{folder.name}, {way}: {outcome}", detail, flush=True)
    for outcome, count in sorted(counts.items()):
        print(count, outcome)
    return int(any("DIFFERS" in outcome for outcome in counts))


if __name__ == "__main__":
    sys.exit(main())
