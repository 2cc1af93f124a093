"""Made-up results, as files, for the tests of the commands that read them."""

import itertools
import json
import math
import random
import statistics

HOSTILE = '=cmd|"/c calc"!A1 <script>alert(1)</script> & ]]> `x` *y* [z](http://e) @all \x1b[2J \uffff\n模型'


def row(backend, milliseconds, *, status="ok", noise=0.01, repetitions=5, seed=0, factors=(1,), **fields):
    """The calls of a repetition take `factors` times as long, in turn."""
    case = {"name": "", "batch": 1, "heads": 8, "seq_len": 128, "head_dim": 64, "dtype": "float32", **fields}
    case = {"kv_heads": case["heads"], "kv_len": case["seq_len"], "value_dim": case["head_dim"], **case}
    identity = "b{batch} h{heads} q{seq_len} kv{kv_len} d{head_dim} {dtype}".format(**case)
    identity += f" causal={case['causal']}" if case.get("causal") else ""
    matrices = case["batch"] * case["heads"]
    flops = 4 * case["head_dim"] * matrices * case["seq_len"] * case["kv_len"]
    traffic = 8 * case["head_dim"] * matrices * (case["seq_len"] + case["kv_len"])
    made = {"id": identity, "case": case, "backend": backend, "device": "cpu", "status": status}
    made |= {"flops": flops, "bytes": traffic, "reasons": [] if status == "ok" else ["a made-up reason"]}
    if status not in ("ok", "wrong"):
        return made
    draw = random.Random(f"{seed}{identity}{backend}")
    times = [milliseconds * factors[call % len(factors)] for call in range(20)]
    samples = [[time * draw.lognormvariate(0, noise) for time in times] for _ in range(repetitions)]
    flat = sorted(itertools.chain(*samples))
    mean = statistics.fmean(flat)
    error = (
        (3e-8 if case["dtype"] == "float32" else 2e-4) * draw.uniform(1, 1.3) * (1 if status == "ok" else 900)
    )
    return made | {
        "timing": {
            "mean_ms": mean,
            "std_ms": math.sqrt(statistics.fmean((sample - mean) ** 2 for sample in flat)),
            "median_ms": statistics.median(flat),
            "min_ms": flat[0],
            "p95_ms": flat[len(flat) * 19 // 20],
            "control_ms": [0.1] * repetitions,
            "samples_ms": samples,
        },
        "tflops": flops / mean / 1e9,
        "gb_per_s": traffic / mean / 1e6,
        "peak_tflops": 0.44,
        "peak_gb_per_s": 60,
        "fraction_of_roofline": max(flops / 0.44e9, traffic / 60e6) / mean,
        "workspace_bytes": 4 * matrices * case["seq_len"] * case["kv_len"] if backend == "math" else 65536,
        "deviation": {
            "max_abs": 9 * error,
            "rmse": error,
            "error_ratio": 1.1,
            "rows_checked": 8,
            "rows_total": 8,
        },
    }


def sweep(cases):
    """Three backends on 1, 12 or 200 cases, with every status among them."""
    lengths, batches, dtypes, causals = {
        1: ([1024], [8], ["float32"], [False]),
        12: ([128, 512, 2048], [1], ["float32", "float16"], [False, "top_left"]),
        200: (
            [2**power for power in range(6, 16)],
            [1, 2, 4, 8, 16],
            ["float32", "bfloat16"],
            [False, "top_left"],
        ),
    }[cases]
    odd = {7: "unsupported", 13: "wrong", 22: "crashed", 40: "timeout", 43: "error"}
    rows = []
    for batch, dtype, causal, length in itertools.product(batches, dtypes, causals, lengths):
        for backend, factor in (("flash", 1), ("efficient", 1.4), ("math", 2.3)):
            too_big = backend == "math" and length * batch > (1024 if cases == 12 else 16384)
            status = "out_of_memory" if too_big else odd.get(len(rows), "ok")
            time = factor * batch * length * (length + 150) * 7e-6
            fields = {"batch": batch, "dtype": dtype, "causal": causal, "seq_len": length}
            rows.append(row(backend, time, status=status, noise=0.05, **fields))
    return rows


def save(folder, rows, *, config=None, complete=True, **environment):
    folder.mkdir(exist_ok=True)
    content = {
        "format": "sdpa-bench/results",
        "version": 1,
        "complete": complete,
        "environment": {"sdpa_bench": "0.1.0", "device": "Made-up CPU", "threads": 2, **environment},
        "config": {"timing": {"cache": "warm"}, **(config or {})},
        "results": [{"index": index, **one} for index, one in enumerate(rows)],
    }
    (folder / "results.json").write_text(json.dumps(content))
    return folder
