"""One run's rows of a backend all come from one kernel."""

import json
import shutil

from plugin_helpers import KERNELS, ONCE, PYTHON, library, not_sanitized

SWEEP = {"seq_len": [8, 9], "head_dim": 8, "threads": 1, "timing": ONCE}


def test_resume_refuses_a_rebuilt_plugin_and_takes_other_limits(bench):
    plugin = bench.folder / "plain.so"
    shutil.copy(library(bench, "plain"), plugin)
    flags = ("--backends", "plain", "--plugin", plugin)
    results = bench.run(SWEEP, *flags)
    first = results["results"][0]
    stored = bench.out / "results.json"
    stored.write_text(json.dumps(results | {"complete": False, "results": [first]}))
    before = stored.read_bytes()
    resume = ("run", "--config", "sweep.json", "--out", bench.out, "--resume", *flags)

    plugin.write_bytes(plugin.read_bytes() + b"\0")
    assert "the implementation of plain" in bench(*resume, code=2).stderr
    assert stored.read_bytes() == before

    shutil.copy(library(bench, "plain"), plugin)
    bench(*resume, "--save-tensors", "--memory-limit", "1GiB", "--timeout", 99)
    kept, added = json.loads(stored.read_text())["results"]
    assert kept == first and added["saved_tensors"]


@not_sanitized
def test_a_plugin_that_is_edited_before_its_worker_restarts_ends_the_run(bench):
    (bench.folder / "my.py").write_text(
        (KERNELS / "rogue.py").read_text() + "\ndef mine(q, k, v):\n"
        "    with open(__file__, 'a') as file:\n        file.write('# edited')\n"
        "    os._exit(1)\nmine.arrays = 'numpy'\n"
    )
    results = bench.run(SWEEP, "--backends", "mine", "--plugin", "my.py:mine", *PYTHON, code=2)
    assert "changed during the run" in bench.last.stderr
    assert not results["complete"] and len(results["results"]) == 1
