import json
import os
import re
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest
import tiny_model
import torch
from plugin_helpers import PYTHON, not_sanitized
from safetensors.torch import load_file

pytestmark = not_sanitized
START = """
import os, torch
from torch.nn.functional import scaled_dot_product_attention as attend
torch.manual_seed(0)
torch.set_num_threads(1)
q, k, v = torch.randn(3, 2, 4, 6, 8)
below = torch.ones(6, 6, dtype=torch.bool).tril()
"""
ARGUMENTS = ["--lr", "[1,2]", "[]", "--hf-token", "SECRET"]
ONCE = ("--device", "cpu", "--threads", 1, "--iterations", 1, "--warmup", 0, "--repetitions", 2)


def capture(bench, program, *flags, code=0):
    (bench.folder / "model.py").write_text(START + program)
    command = sys.executable, bench.folder / "model.py", *ARGUMENTS
    bench.last = bench("capture", "--out", "calls", *flags, "--", *command, code=code)
    bench.captured = json.loads((bench.folder / "calls/sweep.json").read_text())
    return bench.captured["cases"]


def test_the_program_runs_as_it_does_alone_and_the_run_answers(bench):
    program = f"""
import io, pickle, sys
assert sys.argv[1:] == {ARGUMENTS}
assert pickle.loads(pickle.dumps([torch.tanh, attend, torch.matmul])) == [torch.tanh, attend, torch.matmul]

class Layer(torch.nn.Module):
    def forward(self, q, k, v, mask):
        return attend(q, k[:, :2], v[:, :2], mask, enable_gqa=True).tanh()

torch.jit.script(Layer()).save("layer.pt")
inputs = q, k, v, below & (torch.arange(6) >= torch.tensor([0, 4]).view(2, 1, 1, 1))
for layer in (torch.jit.freeze(torch.jit.load("layer.pt").eval()), torch.compile(Layer())):
    assert torch.equal(layer(*inputs), Layer()(*inputs))
"""
    (case,) = capture(bench, program)
    assert (case["calls"], case["ragged"]) == (4, {"seq_lens": [6, 2], "kv_lens": [6, 2]})
    assert "warning:" not in bench.last.stderr and 0 < bench.captured["attention_share"] < 1
    answer = bench(
        "run", "calls", "--backends", "torch:auto,math", *ONCE, *PYTHON, "--out", "out", "--strict"
    ).stdout
    assert re.search(r"vs torch:auto(.|\n)*% of the program's time(.|\n)*sdpa-bench\s+try", answer)
    bench("report", "out", "--out", "out/report.html")
    assert bench.captured["title"] == "The attention of model.py"
    for path in [*bench.folder.glob("calls/*"), *bench.folder.glob("out/*")]:
        assert not re.search(f"SECRET|{bench.folder}|{sys.prefix}", path.read_text()), path

    venv.create(bench.folder / "venv")
    venv.create(bench.folder / "deep/empty")
    assert "--python venv/bin/python" in bench("run", "calls", "--python", "deep/empty", code=2).stderr


def test_kept_tensors_give_the_programs_own_outputs(bench):
    program = """
bias = torch.randn(4, 6, 6)
sinks = torch.randn(4).view(1, 4, 1, 1).expand(2, 4, 6, 1)
is_real = torch.arange(6) >= torch.tensor([0, 4]).view(2, 1, 1, 1)
padded = attend(q, k, v, below & is_real)
outputs = [
    torch.cat([padded[:1], padded[1:, :, 4:]], 2),
    attend(q, k[:, :2].repeat_interleave(2, 1), v[:, :2].repeat_interleave(2, 1), below.triu(-1), scale=0.2),
    attend(q, k, v, bias.masked_fill(~below, -torch.inf)),
    attend(q[:, :, :1], k, v, torch.arange(6)[None] < 4),
    attend(q[:, :, :2], k, v, bias[:, :2].masked_fill(torch.arange(6) > 3, -torch.inf)),
    (q @ k.mT * 0.3 + bias).softmax(-1) @ v,
]
with_sinks = torch.cat([q @ k.mT / 8**0.5, sinks], -1)
outputs.append((with_sinks - with_sinks.amax(-1, keepdim=True)).softmax(-1)[..., :-1] @ v)
torch.save(outputs, "outputs.pt")
"""
    (bench.folder / "calls/tensors").mkdir(parents=True)
    (bench.folder / "calls/tensors/call-001.safetensors").write_text("mine")
    assert "--force" in bench("capture", "--out", "calls", "--tensors", "--", "true", code=2).stderr
    capture(bench, program, "--tensors", "--force")
    assert "--force" in bench("capture", "--out", "calls", "--", "true", code=2).stderr
    bench("run", "calls", "--backends", "math", *ONCE, "--save-tensors", "--out", "out")
    saved = sorted(bench.folder.glob("out/tensors/*"))
    for path, expected in zip(saved, torch.load(bench.folder / "outputs.pt"), strict=True):
        torch.testing.assert_close(load_file(path)["out"], expected, atol=1e-4, rtol=1e-4)


def test_every_layer_counts_and_a_generation_gets_one_summary(bench):
    program = Path(tiny_model.__file__).read_text().replace("50, 3, 20, 6", "50, 3, 33, 24")
    # Only the last layer has an outlier, in a column that the queries ignore.
    outlier = "if len(cache) == 3 and q.shape[2] > 1: q[..., 0], k[..., 0] = 0, 300\n        "
    program = program.replace("out = attend(", outlier + "out = attend(")
    cases = capture(bench, program, "--tensors")
    assert [case["calls"] for case in cases] == [1] * 3 + [23] * 3
    flags = "--kv-dtype", "all", "--backends", "flash", "--plot", "caches.svg", "--out", "out"
    answer = bench("run", "calls", *ONCE, *flags).stdout
    rows = json.loads((bench.folder / "out/results.json").read_text())["results"]
    errors = [row["total_deviation"]["relative_l2"] for row in rows if row["case"]["kv_dtype"] == "q8_0"]
    shown = float(re.search(r"^ +q8_0 .* (\S+)$", answer, re.M)[1])
    assert shown == pytest.approx(errors[2], rel=0.06) and errors[2] > 5 * errors[0]
    assert len(answer.splitlines()) < 30 and "try --kv-dtype" in answer
    chart = (bench.folder / "caches.svg").read_text()
    assert "All calls of 6 cases" in chart and float(re.search(r'height="([\d.]+)', chart)[1]) < 700


def test_the_lengths_of_a_generation_merge_and_keep_their_calls_and_work(bench):
    program = "for n in range(1, 301): attend(q[:, :, :1], *torch.randn(2, 2, 4, n, 8))"
    cases = capture(bench, program)
    assert len(cases) < 12 and sum(case["calls"] for case in cases) == 300
    assert sum(case["calls"] * case["kv_len"] for case in cases) == pytest.approx(300 * 301 / 2, rel=0.01)
    assert "attention_share" not in bench.captured  # It has no module.
    assert len(capture(bench, program, "--every-length", "--force")) == 300
    answer = bench("run", "calls", "--backends", "flash", *ONCE, "--filter", "kv[12]. ").stdout
    assert len(answer.splitlines()) < 30 and re.search(r"q1 kv10–29 .*\(20 cases\) +20 ", answer)


def test_calls_count_in_every_process_and_pass_and_survive_a_crash(bench):
    program = """
from torch.utils.checkpoint import checkpoint
if os.fork():
    os.wait()
    for reentrant in (False, True):
        out = checkpoint(lambda q: attend(q, k, v).sin(), q.requires_grad_(), use_reentrant=reentrant)
        out.sum().backward()
    (q @ k.mT).exp().div((q @ k.mT).exp().sum(-1, keepdim=True)) @ v
attend(q.detach(), k, v)
print("printed", flush=True)
os.abort()
"""
    calls = {case.get("pass", "forward"): case["calls"] for case in capture(bench, program, code=1)}
    assert calls == {"forward": 4, "forward_backward": 2}
    assert "printed" in bench.last.stdout and "ended with code 134" in bench.last.stderr
    assert "not recorded, 1 call: the softmax" in bench.last.stderr


def test_a_program_without_attention_or_a_missing_one(bench):
    assert (
        "no attention call" in bench("capture", "--out", "a", "--", sys.executable, "-c", "", code=1).stderr
    )
    assert "cannot run nothing" in bench("capture", "--out", "a", "--", "nothing", code=2).stderr
    assert list((bench.folder / "a").iterdir()) == []


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("words", [("capture", "--out", "tmp"), ("apply", "--backend", "math"), ("try",)])
def test_a_signal_to_the_command_alone_ends_the_program_behind_a_shell(bench, words, ending):
    def wait_for(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    (bench.folder / "tmp").mkdir()
    code = (
        "import os, time; open('new', 'w').write(str(os.getpid())); os.rename('new', 'pid'); time.sleep(99)"
    )
    command = subprocess.Popen(
        [bench.executable, *words, "--", "sh", "-c", '"$0" -c "$1"; true', sys.executable, code],
        cwd=bench.folder,
        env={**os.environ, "TMPDIR": str(bench.folder / "tmp")},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for((bench.folder / "pid").exists)
    command.send_signal(ending)
    assert command.wait(60) in (-signal.SIGKILL, 130, 128 + ending)
    wait_for(lambda: not is_running((bench.folder / "pid").read_text()))
    wait_for(lambda: not any((bench.folder / "tmp").iterdir()))
