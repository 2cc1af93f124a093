"""Each structured mask, and the LSE, against a mask that is written out in full from its definition."""

import itertools
import random

import pytest
import torch
from plugin_helpers import not_sanitized
from safetensors.torch import load_file

pytestmark = not_sanitized


def written_out(case, saved):
    query, key = torch.arange(case["seq_len"])[:, None], torch.arange(case["kv_len"])
    centre = query if case["causal"] == "top_left" else query + case["kv_len"] - case["seq_len"]
    seen = torch.ones(1, case["heads"], case["seq_len"], case["kv_len"], dtype=torch.bool)
    if case["causal"]:
        seen &= (key <= centre) | (key < case["prefix_len"])
    if case["window_left"] is not None:
        seen &= key >= centre - case["window_left"]
    if case["window_right"] is not None:
        seen &= key <= centre + case["window_right"]
    if chunk := case["chunk_size"]:
        seen &= centre // chunk == key // chunk
    if case["documents"]:
        document = torch.repeat_interleave(torch.tensor(case["documents"]))
        seen &= document[query] == document[key]
    if sparsity := case["block_sparsity"]:
        kept = saved["block_mask"].view(case["heads"], -(-case["seq_len"] // sparsity["block"]), -1)
        blocks = kept[:, query // sparsity["block"], key // sparsity["block"]]
        assert (blocks | (key != centre)).all(), "the diagonal is kept"
        seen &= blocks
    return seen


def random_case(draw):
    case = {"seq_len": draw.randint(1, 150), "causal": draw.choice([False, "top_left", "bottom_right"])}
    if draw.random() < 0.4:
        cuts = sorted({0, case["seq_len"], *draw.choices(range(case["seq_len"]), k=3)})
        case["documents"] = [end - start for start, end in itertools.pairwise(cuts)]
    else:
        case["kv_len"] = draw.randint(1, 150)
    options = {
        "prefix_len": draw.randint(1, 80) if case["causal"] else 0,
        "chunk_size": draw.randint(1, 70),
        "block_sparsity": {"block": draw.choice([3, 16, 64]), "keep": 0.4},
        "window_left": draw.randint(0, 60),
        "window_right": draw.randint(0, 60),
    }
    return case | {name: value for name, value in options.items() if draw.random() < 0.35}


def test_outputs_lse_and_work_follow_the_written_out_mask(bench):
    draw = random.Random(3)
    sweep = {"heads": 4, "kv_heads": 2, "head_dim": 16, "return_lse": True}
    sweep |= {
        "cases": [random_case(draw) for _ in range(60)],
        "timing": {"warmup": 0, "iterations": 1, "repetitions": 1, "budget_ms": 0},
    }
    for row in bench.run(sweep, "--save-tensors", "--strict")["results"]:
        saved = load_file(bench.out / row["saved_tensors"])
        seen = written_out(row["case"], saved)
        q, k, v = saved["q"].double(), *(saved[name].double().repeat_interleave(2, 1) for name in "kv")
        scores = (q @ k.mT / 4).masked_fill(~seen, -torch.inf)
        assert torch.allclose(saved["out"].double(), scores.softmax(-1).nan_to_num() @ v, atol=1e-5), row[
            "id"
        ]
        assert torch.allclose(saved["lse"].double(), scores.logsumexp(-1), atol=1e-5), row["id"]
        assert row["flops"] == 4 * 16 * seen.sum(), row["id"]
        assert row["lse_deviation"]["max_abs"] < 1e-5


def test_each_head_keeps_its_own_share_of_the_blocks(bench):
    sweep = {"heads": 2, "seq_len": 256, "head_dim": 8, "backends": ["flash"]}
    row = bench.run(sweep, "--block-sparsity", "16:0.25", "--save-tensors")["results"][0]
    first, second = load_file(bench.out / row["saved_tensors"])["block_mask"][0]
    assert first.sum() == second.sum() == 64 and not first.equal(second)
    assert row["flops"] == pytest.approx(0.25 * 2 * 256 * 256 * 32)


def test_the_flags_give_the_ids_of_a_sweep_file(bench):
    fields = {"documents": [5, 11], "causal": True, "prefix_len": 2, "chunk_size": 4, "return_lse": True}
    flags = ["--documents", "5,11", "--causal", "--prefix-len", 2, "--chunk-size", 4, "--return-lse"]
    from_file = bench.run({"seq_len": 16, "head_dim": 8, **fields})["results"][0]
    assert bench.run({"seq_len": 16, "head_dim": 8}, *flags)["results"][0]["case"] == from_file["case"]
    assert from_file["id"].endswith("documents=5+11 prefix_len=2 chunk_size=4 return_lse=true")
    bench("export", bench.out / "results.csv", "--format", "markdown")
