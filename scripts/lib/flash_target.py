"""Holds `flash` against `torch:flash` in the same run: RESULTS.json...

A loss is a measurement and not a failure, so it exits with 1 only if no case can be compared.
"""

import json
import statistics
import sys
from pathlib import Path


def speedups(path: Path) -> dict[str, float]:
    """By case, where both were right and were timed."""
    medians: dict[str, dict[str, float]] = {}
    for row in json.loads(path.read_text())["results"]:
        if row["status"] == "ok" and row["timing"]:
            medians.setdefault(row["id"], {})[row["backend"]] = row["timing"]["median_ms"]
    return {
        case: times["torch:flash"] / times["flash"]
        for case, times in medians.items()
        if "flash" in times and "torch:flash" in times
    }


def main(paths: list[Path]) -> int:
    ratios = [pair for path in paths if path.is_file() for pair in speedups(path).items()]
    if not ratios:
        print("no case ran on both flash and torch:flash")
        return 1
    print("\nSpeed of flash over torch:flash, by median; the target is 1 or more")
    for case, ratio in ratios:
        print(f"  {ratio:.3f}  {case}")
    met = sum(ratio >= 1 for _, ratio in ratios)
    mean = statistics.geometric_mean(ratio for _, ratio in ratios)
    print(f"The target is met in {met} of {len(ratios)} cases; the geometric mean is {mean:.3f}")
    return 0


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]]))
