"""Does compute-sanitizer find a fault in our kernels?"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from functools import partial

from ..bench import Bench
from ..budget import Budget
from ..libraries import ours
from ..outcome import Outcome, Status, outcome_of
from ..task import Task, settled

# Random cases are too small for a queue of tasks, split keys, or keys that several blocks own.
TESTS = "random cases*,[hopper]~[large],CUDA flash:atomic*"
# Seconds and random cases. racecheck slows a kernel down the most.
TOOLS = {"memcheck": (40, 8), "racecheck": (50, 3), "synccheck": (25, 8), "initcheck": (35, 8)}


def run_tool(bench: Bench, sanitizer: str, tool: str, name: str, budget: Budget) -> Iterator[Outcome]:
    # Patching cuBLAS's kernels would take most of the time, so only memcheck sees `math`.
    backends = [backend for backend in ours(bench) if backend != "math" or tool == "memcheck"]
    command = ["env", "SDPA_TEST_DEVICE=cuda", f"SDPA_TEST_BACKEND={','.join(backends)}"]
    command += [f"SDPA_TEST_CASES={TOOLS[tool][1]}", sanitizer, "--tool", tool]
    command += ["--error-exitcode", "1", "--report-api-errors", "no"]
    ending = bench.run(name, [*command, bench.program("test_gpu"), TESTS], budget)
    if "Device not supported" in ending.output():
        yield Outcome(name, Status.NOT_RUN, "compute-sanitizer does not support this device")
    else:
        yield outcome_of(name, ending)


def tasks(bench: Bench) -> list[Task]:
    folders = [*os.get_exec_path(), os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"]
    sanitizer = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    if sanitizer is None:
        return [
            settled(Outcome("sanitizer", Status.NOT_RUN, "no compute-sanitizer on PATH or in $CUDA_HOME/bin"))
        ]
    return [
        Task(f"sanitizer/{tool}", seconds, partial(run_tool, bench, sanitizer, tool))
        for tool, (seconds, _) in TOOLS.items()
    ]
