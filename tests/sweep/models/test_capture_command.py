import json
import sys

import pytest
import torch
from plugin_helpers import PYTHON, not_sanitized
from safetensors.torch import load_file

pytestmark = not_sanitized
START = """
import os, torch
from torch.nn.functional import scaled_dot_product_attention as attend
torch.manual_seed(0)
q, k, v = torch.randn(3, 2, 4, 6, 8)
below = torch.ones(6, 6, dtype=torch.bool).tril()
"""
SHAPE = {"batch": 2, "heads": 4, "kv_heads": 4, "seq_len": 6, "kv_len": 6, "head_dim": 8, "value_dim": 8}
CAUSAL = {"causal": "top_left"}
CALLS = {
    "for _ in range(3): attend(q, k, v, is_causal=True)": {**CAUSAL, "calls": 3},
    "attend(q[:, :, :2], k, v, below[4:])": {"seq_len": 2, "causal": "bottom_right"},
    "attend(q[:, :, :1], k, v, torch.arange(6)[None] > 1)": {"seq_len": 1, "mask": "padding"},
    "from torch.nn.attention.bias import causal_lower_right as corner\n"
    "assert torch.equal(*(attend(q[:, :, :3], k, v, mask) for mask in (corner(3, 6), below[3:])))": {
        "seq_len": 3,
        "causal": "bottom_right",
        "calls": 2,
    },
    "attend(q, k, v, below.triu(-2), scale=0.5)": {**CAUSAL, "window_left": 2, "scale": 0.5},
    "attend(q, k, v, torch.arange(6) < torch.tensor([6, 3]).view(2, 1, 1, 1))": {"mask": "padding"},
    "attend(q, k, v, torch.randn(6, 6).masked_fill(~below, -1e9))": {**CAUSAL, "mask": "additive"},
    "attend(q, *(one[:, :2].repeat_interleave(2, 1) for one in (k, v)))": {"kv_heads": 2},
    "attend(q, k[:, :1], v[:, :1, :, :4], enable_gqa=True)": {"kv_heads": 1, "value_dim": 4},
    "attend(q.clone().requires_grad_(), k, v, dropout_p=0.1)": {"pass": "forward_backward", "dropout": 0.1},
    "with torch.autocast('cpu'): attend(q, k, v)": {"dtype": "bfloat16"},
    "torch.compile(attend)(q[0], k[0], v[0])": {"batch": 1},
    "(q @ k.mT * 0.25).masked_fill(~below, -torch.inf).softmax(-1) @ v": {**CAUSAL, "scale": 0.25},
    "torch.softmax(5 * torch.tanh(q @ k.mT / 8**0.5 / 5), dim=-1) @ v": {"softcap": 5},
    "(q @ k.mT + torch.randn(4, 6, 6)).softmax(-1) @ v": {"scale": 1, "mask": "additive"},
    "with torch.no_grad(): "
    "torch.nn.TransformerEncoderLayer(32, 4, batch_first=True).eval()(torch.randn(2, 7, 32))": {
        "seq_len": 7,
        "kv_len": 7,
        "layout": "bshd",
    },
}


def capture(bench, program, *flags, code=0):
    (bench.folder / "model.py").write_text(START + program)
    bench.last = bench(
        "capture",
        "--out",
        "calls",
        *flags,
        "--",
        sys.executable,
        "model.py",
        "--lr",
        "[1,2]",
        "[]",
        code=code,
    )
    return json.loads((bench.folder / "calls/sweep.json").read_text())["cases"]


def test_each_kind_of_call_is_a_case_and_the_run_answers(bench):
    cases = capture(bench, "\n".join([*CALLS, "import sys; assert sys.argv[1:] == ['--lr', '[1,2]', '[]']"]))
    assert cases == [{**SHAPE, "dtype": "float32", "calls": 1, **fields} for fields in CALLS.values()]
    assert "warning" not in bench.last.stderr
    flags = "--backends", "torch:auto,math", "--budget-ms", 0, "--warmup", 0, "--repetitions", 2
    answer = bench("run", "calls", *flags, "--device", "cpu", *PYTHON).stdout
    assert "15 of 16" in answer and "Pick math, which alone runs every case" in answer  # One has a softcap.
    assert "--force" in bench("capture", "--out", "calls", "--", "true", code=2).stderr


def test_kept_tensors_give_the_programs_own_outputs(bench):
    program = """
bias = torch.randn(4, 6, 6)
sinks = torch.randn(4).view(1, 4, 1, 1).expand(2, 4, 6, 1)
outputs = [
    attend(q, k[:, :2].repeat_interleave(2, 1), v[:, :2].repeat_interleave(2, 1), below.triu(-1), scale=0.2),
    attend(q, k, v, bias.masked_fill(~below, -torch.inf)),
    (q @ k.mT * 0.3 + bias).softmax(-1) @ v,
    torch.cat([q @ k.mT / 8**0.5, sinks], -1).softmax(-1)[..., :-1] @ v,
]
torch.save(outputs, "outputs.pt")
"""
    capture(bench, program, "--tensors")
    bench(
        "run",
        "calls",
        "--backends",
        "math",
        "--device",
        "cpu",
        "--iterations",
        1,
        "--save-tensors",
        "--out",
        "out",
    )
    saved = sorted(bench.folder.glob("out/tensors/*"))
    for path, expected in zip(saved, torch.load(bench.folder / "outputs.pt"), strict=True):
        torch.testing.assert_close(load_file(path)["out"], expected, atol=1e-4, rtol=1e-4)


def test_the_lengths_of_a_generation_merge_and_keep_their_calls_and_work(bench):
    program = "for n in range(1, 301): attend(q[:, :, :1], *torch.randn(2, 2, 4, n, 8))"
    cases = capture(bench, program)
    assert len(cases) < 12 and sum(case["calls"] for case in cases) == 300
    assert sum(case["calls"] * case["kv_len"] for case in cases) == pytest.approx(300 * 301 / 2, rel=0.01)
    assert len(capture(bench, program, "--every-length", "--force")) == 300


def test_calls_count_in_every_process_and_survive_a_crash(bench):
    program = "import sys\nprint(sys.argv[1])\nif os.fork(): os.wait()\n"
    program += "attend(q, k, v)\nsys.stdout.flush()\nos.abort()"
    assert [case["calls"] for case in capture(bench, "torch.set_num_threads(1)\n" + program, code=1)] == [2]
    assert "--lr" in bench.last.stdout and "ended with code 134" in bench.last.stderr


def test_a_program_without_attention_or_a_missing_one(bench):
    assert (
        "no attention call" in bench("capture", "--out", "a", "--", sys.executable, "-c", "", code=1).stderr
    )
    assert "cannot run nothing" in bench("capture", "--out", "a", "--", "nothing", code=2).stderr
    assert list((bench.folder / "a").iterdir()) == []


def test_a_checkpoint_is_two_forward_passes_and_one_backward(bench):
    program = """
from torch.utils.checkpoint import checkpoint
for reentrant in (False, True):
    checkpoint(lambda q: attend(q, k, v).sin(), q.requires_grad_(), use_reentrant=reentrant).sum().backward()
"""
    calls = {case.get("pass", "forward"): case["calls"] for case in capture(bench, program)}
    assert calls == {"forward": 2, "forward_backward": 2}
