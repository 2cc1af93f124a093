"""A row of results.json under the names of results.csv, by how its keys are spelt."""

from __future__ import annotations

from typing import Any


def figures_of(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, value in record.items():
        if name.endswith("deviation"):
            columns |= figures_of(value or {}, name.removesuffix("deviation"))
        elif name == "timing":
            columns |= figures_of(value or {})
        elif isinstance(value, dict):  # One tensor's, such as dq's in gradient_deviation.
            columns |= figures_of(value, f"{name}_")
        elif name.startswith("ci95_"):
            for end, bound in zip(("low", "high"), value or (None, None)):
                columns[name.replace("_", f"_{end}_", 1)] = bound
        elif name not in ("samples_ms", "control_ms", "kernels"):
            columns[prefix + name] = value
    return columns


def columns_of(row: dict[str, Any]) -> dict[str, Any]:
    others = {name: value for name, value in row.items() if name not in ("case", "parameters")}
    columns = {"id": row["id"], **row["case"], **figures_of(others)}
    parameters = row.get("parameters", {}).items()
    return columns | {f"param_{name}" if name in columns else name: value for name, value in parameters}
