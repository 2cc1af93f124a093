"""The answer for a whole model."""

import re

from made_up import row, save
from plugin_helpers import PYTHON, not_sanitized


def advice(bench, times, calls=(10, 2)):
    rows = [
        row(
            backend,
            time or 1,
            seq_len=64 * (case + 1),
            calls=count,
            status="ok" if time else "unsupported",
            noise=1e-4,
        )
        for case, count in enumerate(calls)
        for backend, time in ((name, own[case]) for name, own in times.items())
    ]
    bench(
        "report", save(bench.folder / "run", rows, config={"backends": list(times)}), "--out", "report.html"
    )
    return re.search(r'class="lead">(.*?)<', (bench.folder / "report.html").read_text())[1]


def test_a_gain_that_the_noise_hides_is_named(bench):
    rows = [row("torch:auto", 3, calls=2, noise=1e-5), row("flash", 1, calls=2, noise=1e-5)]
    rows[0]["timing"]["ci95_ms"] = [0, 6]
    run = save(bench.folder / "run", rows, config={"backends": ["torch:auto", "flash"]})
    bench("report", run, "--out", "report.html")
    assert "flash reads 3.00×, but that is within the noise" in (bench.folder / "report.html").read_text()


def test_the_total_is_weighted_by_calls_and_needs_every_case(bench):
    times = {"torch:auto": (2, 10), "flash": (1, 11), "efficient": (3, 4), "mine": (0.5, None)}
    assert advice(bench, times) == (
        "Pick flash: 1.25× the speed of torch:auto, which saves 8.00 ms of 40.0 ms. "
        "The fastest backend of each case would take 13.0 ms in all: "
        "3.08× the speed of torch:auto, which saves 27.0 ms of 40.0 ms."
    )
    assert advice(bench, times, calls=(2, 10)).startswith("Pick efficient")
    assert advice(bench, {"torch:auto": (1, 1), "flash": (2, 2)}).startswith("Keep torch:auto")
    assert advice(bench, {"flash": (1, None), "mine": (None, 1)}).startswith("No backend runs every case")


@not_sanitized
def test_a_run_ends_with_the_totals_and_the_memory_that_each_took(bench):
    sweep = {"heads": 4, "seq_len": 1024, "head_dim": 8, "calls": 3, "backends": "torch:auto,torch:math,math"}
    auto, *storing = (one["peak_bytes"] for one in bench.run(sweep, *PYTHON, "--budget-ms", 0)["results"])
    scores = 4 * 4 * 1024**2
    assert auto < scores / 2 and all(0.9 * scores < peak < 5 * scores for peak in storing)
    assert re.search(r"total .*\n +vs torch:auto +1.00× .*\n +peak memory .*MiB\n +→ ", bench.last.stdout)
