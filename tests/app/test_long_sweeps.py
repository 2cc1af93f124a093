import json
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

SWEEP = {"seq_len": list(range(1, 41)), "head_dim": 8, "backends": ["flash", "math"]}


def start(bench, *arguments, **options):
    command = [bench.executable, "run", "--config", bench.folder / "sweep.json", "--out", "out", *arguments]
    return subprocess.Popen(
        command, cwd=bench.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def read_cases(process, count):
    """Waits until that many cases are on the screen, and so finished."""
    while count > 0 and (line := process.stdout.readline()):
        count -= line.startswith("  math")


def processes_in(folder):
    def lives_there(process):
        try:
            return (process / "cwd").readlink() == folder
        except OSError:
            return False

    return [process for process in Path("/proc").glob("[0-9]*") if lives_there(process)]


def stored(bench):
    return json.loads((bench.folder / "out/results.json").read_text())


def resume_and_check(bench, kept):
    bench("run", "--config", "sweep.json", "--out", "out", "--resume")
    results = stored(bench)
    assert results["complete"] and [row["index"] for row in results["results"]] == list(range(80))
    assert results["results"][: len(kept)] == kept


def test_ctrl_c_keeps_the_finished_rows_and_resume_leaves_them_untouched(bench):
    bench.sweep({**SWEEP, "timing": {"warmup_ms": 10, "iterations": 2, "repetitions": 1}})
    process = start(bench, start_new_session=True)
    read_cases(process, 2)
    process.send_signal(signal.SIGSTOP)
    assert "another" in bench("run", "--config", "sweep.json", "--out", "out", "--force", code=2).stderr
    os.killpg(process.pid, signal.SIGINT)
    process.send_signal(signal.SIGCONT)
    assert "--resume" in process.communicate()[1] and process.returncode == 130
    kept = stored(bench)
    assert not kept["complete"] and 4 <= len(kept["results"]) < 80
    assert {row["status"] for row in kept["results"]} == {"ok"}
    for change, named in [
        (["--seed", 1], "seed"),
        (["--filter", "q1"], "cases"),
        (["--threads", 77], "threads"),
    ]:
        assert (
            named
            in bench("run", "--config", "sweep.json", "--out", "out", "--resume", *change, code=2).stderr
        )
    resume_and_check(bench, kept["results"])


def test_a_full_disk_is_an_error_that_resume_recovers_from(bench):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    bench.sweep(SWEEP)
    process = start(bench, preexec_fn=small_disk)
    assert "cannot write" in process.communicate()[1] and process.returncode == 2
    resume_and_check(bench, stored(bench)["results"])


def test_kills_at_random_moments_lose_nothing(bench):
    """SDPA_TEST_KILLS sets the number of kills."""
    kills = int(os.environ.get("SDPA_TEST_KILLS", "8"))
    chance = random.Random(0)
    bench.sweep({**SWEEP, "seq_len": list(range(1, 60 * kills))})
    rows = []
    for _ in range(kills):
        process = start(bench, "--resume")
        early_cases = chance.choice([0, 1, 1, 1])
        read_cases(process, early_cases)
        time.sleep(chance.uniform(0, 0.15))
        process.kill()
        shown = early_cases + process.stdout.read().count("\n  math")
        process.wait()
        deadline = time.monotonic() + 10
        while processes_in(bench.folder):
            assert time.monotonic() < deadline, "a worker outlived the parent"
            time.sleep(0.01)
        if not rows and not shown:
            continue
        stored(bench)
        earlier, rows = rows, bench("export", "out", "--format", "csv").stdout.splitlines()[1:]
        assert rows[: len(earlier)] == earlier and len(rows) >= len(earlier) // 2 * 2 + 2 * shown
    assert rows


def test_shards_merge_into_the_unsharded_run(bench):
    def essence(results):
        return [(row["id"], row["backend"], row["deviation"]) for row in results["results"]]

    sweep = {**SWEEP, "seq_len": [8, 200, 16, 100, 50]}
    whole = bench.run(sweep)
    folders = []
    for index in range(3):
        rows = bench.run(sweep, "--shard", f"{index}/3")["results"]
        assert [row["backend"] for row in rows] == ["flash", "math"] * (len(rows) // 2) != []
        folders.append(bench.out)
    bench("merge", *reversed(folders), "--out", "out")
    assert essence(stored(bench)) == essence(whole)


def test_an_empty_shard_succeeds_and_a_merge_cannot_be_resumed(bench):
    sweep = {**SWEEP, "seq_len": 8}
    sizes = {len(bench.run(sweep, "--shard", f"{index}/2")["results"]): bench.out for index in range(2)}
    assert set(sizes) == {0, 2}
    bench("merge", *sizes.values(), "--out", "out")
    assert (
        "resume its shards"
        in bench("run", "--config", "sweep.json", "--out", "out", "--resume", code=2).stderr
    )
