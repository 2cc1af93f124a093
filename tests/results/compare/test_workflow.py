"""Replays examples/regression-gate.yml on a small Python repository, as for a pull request from a fork."""

import json
import os
import re
import subprocess
import sys

import yaml
from plugin_helpers import not_sanitized

pytestmark = not_sanitized
KERNEL = """
import numpy as np

def attend(q, k, v):
    weights = np.exp(q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5)
    return weights / weights.sum(-1, keepdims=True) @ v * {factor}

attend.arrays = "numpy"
"""
# So that pip needs nothing from an index.
BUILD_BACKEND = """
import os, zipfile

def build_editable(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/fast-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("fast.pth", os.path.abspath("src"))
        wheel.writestr("fast-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: fast\\nVersion: 1\\n")
        wheel.writestr("fast-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("fast-1.dist-info/RECORD", "")
    return "fast-1-py3-none-any.whl"
"""
FILES = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": BUILD_BACKEND,
    "benchmarks/plugin.py": "from fast import attend\n",
    "benchmarks/gate.json": '{"seq_len": 8, "head_dim": 8, "threads": 1, '
    '"device": "cpu", "timing": {"warmup": 0}}',
}


def check_out_merge(folder, depth):
    """A pull request that spoils the kernel, merged into a branch that has moved on since it was opened."""
    origin = folder.with_name("origin")

    def git(*words):
        identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
        return subprocess.check_output(["git", "-C", origin, *identity, *words], text=True).strip()

    def commit(files):
        for name, text in files.items():
            (origin / name).parent.mkdir(parents=True, exist_ok=True)
            (origin / name).write_text(text)
        git("add", ".")
        git("commit", "-qm", "A change")
        return git("rev-parse", "HEAD")

    origin.mkdir()
    git("init", "-q")
    opened_on = commit({**FILES, "src/fast/__init__.py": KERNEL.format(factor=1)})
    head = commit({"src/fast/__init__.py": KERNEL.format(factor=2)})
    git("reset", "-q", "--hard", opened_on)
    first_parent = commit({"other.txt": ""})
    git("merge", "-q", "--no-edit", head)
    git("clone", "-q", f"--depth={depth}", origin.as_uri(), folder)
    return first_parent


def check_out_ours(bench):
    (bench.folder / "sdpa-bench/scripts").mkdir(parents=True)
    (bench.folder / "sdpa-bench/scripts/setup").write_text(
        f'#!/bin/sh\nln -s "{bench.build}" sdpa-bench/build\n'
    )
    (bench.folder / "sdpa-bench/scripts/setup").chmod(0o755)


def test_the_job_judges_the_merge_against_its_first_parent(bench):
    workflow = yaml.safe_load((bench.root / "examples/regression-gate.yml").read_text())
    assert workflow["permissions"] == {"contents": "read"}
    # A fork's pull request has no variables and no secrets.
    context = {f"env.{name}": value for name, value in workflow["env"].items()}
    env = {**os.environ, **workflow["env"], "GITHUB_STEP_SUMMARY": "summary.md"}
    env["PATH"] = f"{sys.prefix}/bin:{env['PATH']}"
    for step in workflow["jobs"]["gate"]["steps"]:
        given = {
            key: re.sub(r"\$\{\{ (.*?) }}", lambda name: context[name[1]], str(value))
            for key, value in step.get("with", {}).items()
        }
        if "run" in step:
            assert "${{" not in step["run"]
            done = subprocess.run(
                ["bash", "-ec", step["run"]], cwd=bench.folder, env=env, capture_output=True, text=True
            )
            assert done.returncode == 0 or step["name"] == "Measure", done.stdout + done.stderr
        elif step["uses"].startswith("actions/upload-artifact"):
            assert (bench.folder / given["path"] / "comparison.json").exists(), done.stderr
        elif "repository" in given:
            check_out_ours(bench)
        else:
            first_parent = check_out_merge(bench.folder / given["path"], given.get("fetch-depth", 1))
    summary = (bench.folder / "summary.md").read_text()
    assert done.returncode == 1 and "1 broken" in summary and "was ok, now wrong" in summary
    base = json.loads((bench.folder / "evidence/base/results.json").read_text())
    assert base["environment"]["git_commit"] == first_parent
