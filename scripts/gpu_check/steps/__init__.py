"""The steps, the most valuable first. Each lists its tasks for the GPU and the libraries at hand."""

from __future__ import annotations

from collections.abc import Callable

from ..bench import Bench
from ..task import Task
from . import conformance, features, gates, sanitizer, speed, tiles, timer, verdict

Step = Callable[[Bench], list[Task]]

# With every library installed, the tasks of each part fit in nine minutes.
PARTS: dict[str, dict[str, Step]] = {
    "right": {
        "conformance": conformance.tasks,
        "timer": timer.tasks,
        "verdict": verdict.tasks,
        "features": features.tasks,
    },
    "fast": {"speed": speed.tasks, "tiles": tiles.tasks},
    "rest": {"libraries": verdict.library_tasks, "sanitizer": sanitizer.tasks, "gates": gates.tasks},
}
STEPS = {name: step for steps in PARTS.values() for name, step in steps.items()}
