"""A run's results, and the commands that read them."""

from __future__ import annotations

import json
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Union

from ._flags import flags_of, percentage
from ._program import call
from ._table import columns_of

FilePath = Union[str, "os.PathLike[str]"]


@dataclass(frozen=True)
class Chart:
    """A notebook shows it."""

    content: bytes = field(repr=False)
    is_png: bool

    def _repr_png_(self) -> bytes | None:
        return self.content if self.is_png else None

    def _repr_svg_(self) -> str | None:
        return None if self.is_png else self.content.decode()


class Results:
    """One run. `rows`, `environment` and `config` are as in results.json."""

    def __init__(self, content: dict[str, Any]) -> None:
        self._content = content
        self.rows: list[dict[str, Any]] = content["results"]
        self.environment: dict[str, Any] = content["environment"]
        self.config: dict[str, Any] = content["config"]

    def _write(self, folder: Path) -> Path:
        """With `rows` as they are now, since the user may have filtered them."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "results.json").write_text(json.dumps({**self._content, "results": self.rows}), "utf-8")
        return folder

    def to_pandas(self) -> Any:
        """A DataFrame with the columns of results.csv, less the errors that no row has."""
        import pandas

        return pandas.DataFrame(map(columns_of, self.rows))

    def save(self, folder: FilePath, *, force: bool = False) -> None:
        """Writes results.json and results.csv, for `load` and for every command that reads results."""
        path = Path(folder).absolute()
        if not force and any((path / name).exists() for name in ("results.json", "results.csv")):
            raise FileExistsError(f"{folder} already holds results; choose another, or pass force=True")
        (path / "results.csv").write_text(call("export", self._write(path), "--format=csv"), "utf-8")

    def plot(self, path: FilePath | None = None, **options: Any) -> Chart:
        """Draws a chart, and writes it to `path`, an SVG or PNG file. Keywords are the flags of `plot`."""
        with tempfile.TemporaryDirectory() as scratch:
            chart = Path(scratch, "chart.svg") if path is None else Path(path)
            call("plot", self._write(Path(scratch, "run")), f"--out={chart}", *flags_of(options))
            return Chart(chart.read_bytes(), is_png=chart.suffix.lower() == ".png")

    def report(self, path: FilePath, **options: Any) -> None:
        """Writes one HTML page with the winners, charts and all rows. Keywords are the flags of `report`."""
        with tempfile.TemporaryDirectory() as scratch:
            call("report", self._write(Path(scratch, "run")), f"--out={os.fspath(path)}", *flags_of(options))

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
    """As `ab` and `compare` print it in JSON. Each row has a verdict of its own, such as "slower"."""

    verdict: str  # "pass", "fail" or "undecided"
    rows: list[dict[str, Any]]
    warnings: list[str] = field(default_factory=list)
    decided: bool = True  # False if the verdict is "undecided".

    def __bool__(self) -> bool:
        return self.verdict == "pass"


def comparison_from(text: str) -> Comparison:
    outcome = json.loads(text)
    return Comparison(outcome["verdict"], outcome["rows"], outcome["warnings"], outcome["decided"])


def load(path: FilePath) -> Results:
    """From a results folder, its JSON or its CSV."""
    return Results(json.loads(call("export", os.path.abspath(path), "--format=json")))


def compare(
    base: Results | FilePath, new: Results | FilePath, *, threshold: float = 0.05, **options: Any
) -> Comparison:
    """Judges a run against an earlier one, as `ab` does two kernels. Each is Results or a path."""
    with tempfile.TemporaryDirectory() as scratch:
        runs = [
            run._write(Path(scratch, side)) if isinstance(run, Results) else os.fspath(run)
            for side, run in (("base", base), ("new", new))
        ]
        flags = [f"--threshold={percentage(threshold)}", "--format=json", *flags_of(options)]
        return comparison_from(call("compare", *flags, "--", *runs))
