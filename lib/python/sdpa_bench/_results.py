"""What the commands give back."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._program import call


def flat(row: dict[str, Any]) -> dict[str, Any]:
    """Under the names of results.csv."""
    timing = {**(row["timing"] or {})}
    timing["ci95_low_ms"], timing["ci95_high_ms"] = timing.pop("ci95_ms", None) or (None, None)
    others = {
        **(row["gradient_deviation"] or {}),
        **{name: row.get(f"{name}_deviation") or {} for name in ("total", "lse")},
    }
    errors = {
        f"{tensor}_{name}": value for tensor, deviation in others.items() for name, value in deviation.items()
    }
    merged = {"id": row["id"], **row["case"], **row, **timing, **(row["deviation"] or {}), **errors}
    nested = ("case", "timing", "samples_ms", "control_ms", "kernels")
    return {
        name: value for name, value in merged.items() if name not in nested and not name.endswith("deviation")
    }


class Results:
    """One run. `rows`, `environment` and `config` are as in results.json."""

    def __init__(self, content: dict[str, Any]) -> None:
        self._content = content
        self.rows: list[dict[str, Any]] = content["results"]
        self.environment: dict[str, Any] = content["environment"]
        self.config: dict[str, Any] = content["config"]

    def to_pandas(self) -> Any:
        """A DataFrame with the columns of results.csv, less the errors that no row has."""
        import pandas

        return pandas.DataFrame(map(flat, self.rows))

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes results.json and results.csv, for `load` and for every command that reads results."""
        path = Path(folder).absolute()
        if not force and any((path / name).exists() for name in ("results.json", "results.csv")):
            raise FileExistsError(f"{folder} already holds results; choose another, or pass force=True")
        path.mkdir(parents=True, exist_ok=True)
        (path / "results.json").write_text(json.dumps({**self._content, "results": self.rows}), "utf-8")
        (path / "results.csv").write_text(call("export", path, "--format", "csv").stdout, "utf-8")

    def __repr__(self) -> str:
        times = [f"{row['timing']['mean_ms']:.4g} ms" if row["timing"] else "" for row in self.rows]
        lines = (
            "  ".join(filter(None, [row["id"], row["backend"], row["status"], time]))
            for row, time in zip(self.rows[:40], times)
        )
        return "\n  ".join(
            [f"Results, {len(self.rows)} rows:", *lines, *(["..."] if len(self.rows) > 40 else [])]
        )


@dataclass(frozen=True)
class Comparison:
    """As `sdpa-bench ab --format json` prints it. Each row has a verdict of its own, such as "slower"."""

    verdict: str  # "pass", "fail" or "undecided"
    rows: list[dict[str, Any]]
    warnings: list[str] = field(default_factory=list)
    decided: bool = True  # False if the verdict is "undecided".

    def __bool__(self) -> bool:
        return self.verdict == "pass"


def load(path: str | os.PathLike[str]) -> Results:
    """From a results folder, its JSON or its CSV."""
    return Results(json.loads(call("export", os.path.abspath(path), "--format", "json").stdout))
