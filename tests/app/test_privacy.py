"""No file that we write holds an environment value or an absolute path of the user's."""

import numpy as np
from plugin_helpers import PYTHON, not_sanitized
from safetensors.numpy import save_file

KERNEL = """
import os

def leaks(q, k, v):
    print("token:", os.environ["MY_TOKEN"], "cache:", os.path.expanduser("~/.cache/kernels"))
    if q.shape[1] == 2:
        open(os.path.join(os.path.dirname(__file__), "missing.bin"))
    return v + 0

leaks.arrays = "numpy"
"""


@not_sanitized
def test_no_output_holds_a_secret(bench):
    home, data = bench.folder / "home of SECRET-1", bench.folder / "data SECRET-2" / "sets"
    for folder in (home / "project", data, bench.folder / "work"):
        folder.mkdir(parents=True)
    (home / "project/my.py").write_text(KERNEL)
    save_file(dict.fromkeys("qkv", np.ones((1, 1, 1, 8), np.float32)), data / "in.safetensors")
    bench.folder /= "work"
    environment = {"HOME": str(home), "MY_TOKEN": "hf_SECRET-3"}
    cases = [{"tensors": str(data / "in.safetensors")}, {"heads": 2, "seq_len": 1, "head_dim": 8}]
    sweep = bench.sweep({"cases": cases, "backends": "flash"}).rename(data / "sweep.json")
    plugin = f"{home}/project/my.py:leaks"
    for code, *command in [
        (1, "run", sweep, "--plugin", plugin, *PYTHON, "--out", home / "a/run", "--plot", "run.svg"),
        (1, "ab", "flash", plugin, sweep, *PYTHON, "--max-seconds", "0.01", "--out", "ab"),
        (1, "check", sweep, "--plugin", plugin, *PYTHON, "--out", "check"),
        (1, "merge", home / "a/run", "--out", data / "run"),
        (0, "report", home / "a/run", data / "run", "--out", "report.html"),
        (0, "plot", home / "a/run", data / "run", "--out", "chart.svg"),
    ]:
        bench(*command, code=code, env=environment)
    for format in ("json", "markdown", "junit"):
        done = bench("compare", home / "a/run", data / "run", "--format", format, code=1, env=environment)
        (bench.folder / f"compare.{format}").write_text(done.stdout)

    written = [
        path
        for folder in (bench.folder, home / "a", data / "run")
        for path in folder.rglob("*")
        if path.is_file()
    ]
    assert len(written) > 14
    for path in written:
        content = path.read_bytes()
        assert b"SECRET" not in content and bytes(home.parent) not in content, path
    report = (bench.folder / "report.html").read_text()
    assert "$MY_TOKEN" in report and "~/project/my.py" in report


@not_sanitized
def test_long_output_is_not_cut_inside_a_token(bench):
    (bench.folder / "my.py").write_text(
        "import os\n"
        "def leaks(q, k, v):\n"
        "    print(os.environ['MY_TOKEN'], '-' * 1985, flush=True)\n"
        "    raise ValueError('-' * 490 + ' ' + os.environ['MY_TOKEN'])\n"
        "leaks.arrays = 'numpy'\n"
    )
    flags = "--plugin", "my.py:leaks", *PYTHON
    bench.run({"seq_len": 1, "head_dim": 8}, *flags, code=1, env={"MY_TOKEN": "SECRET-" * 5})
    text = (bench.out / "results.json").read_text()
    assert "SECRET" not in text and "it printed" in text
