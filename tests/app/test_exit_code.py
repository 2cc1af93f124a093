"""A backend that the user asked for, and that checked nothing, fails the run."""

from plugin_helpers import library

# The plugin refuses float64, and `math` takes it.
REFUSED = {"seq_len": 8, "head_dim": 8, "dtype": "float64"}


def test_a_plugin_must_run_some_case(bench):
    flags = "--backends", "math", "--plugin", library(bench, "plain")
    bench.run(REFUSED, *flags, code=1)
    assert "the plugin plain ran no case" in bench.last.stderr and "float64" in bench.last.stderr
    bench.run(REFUSED | {"dtype": ["float64", "float32"]}, *flags)


def test_of_shards_it_is_the_merge_that_knows(bench):
    for shard in ("0/2", "1/2"):
        flags = "--backends", "math", "--plugin", library(bench, "plain"), "--shard", shard
        bench.run(REFUSED | {"heads": [1, 2]}, *flags)
    assert "ran no case" in bench("merge", "out-1", "out-2", "--out", "whole", code=1).stderr


def test_a_backend_that_the_flag_names_must_load(bench):
    without_python = {"PATH": ""}
    bench.run(REFUSED, "--backends", "math,torch:math", env=without_python, code=1)
    assert "torch:math could not be loaded" in bench.last.stderr
    # A sweep file is shared between machines, and a backend that has loaded may refuse.
    bench.run(REFUSED | {"backends": ["math", "torch:math"]}, env=without_python)
    bench.run(REFUSED, "--backends", "math,flash")
