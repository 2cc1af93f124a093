"""Selected keys: the indices, the result against the same mask written out, and the work that is counted."""

import pytest
import torch
from plugin_helpers import not_sanitized
from safetensors.torch import load_file, save_file

pytestmark = not_sanitized
CASE = {"batch": 2, "heads": 4, "kv_heads": 2, "seq_len": 9, "kv_len": 40, "head_dim": 8}


def written_out(indices, block, keys):
    named = (indices[..., None] == torch.arange(keys) // block).any(-2)
    return named.repeat_interleave(CASE["heads"] // named.shape[1], 1)


@pytest.mark.parametrize(("block", "per_head"), [(1, False), (3, True)])
def test_it_is_the_same_mask_written_out(bench, block, per_head):
    options = {"top_k": 12, "top_k_block": block, "top_k_per_head": per_head, "causal": "bottom_right"}
    rows = bench.run({**CASE, **options, "pass": "forward_backward"}, "--save-tensors", "--strict")["results"]
    assert [row["backend"] for row in rows] == ["flash", "efficient", "math"]
    for row in rows:
        saved = load_file(bench.out / row["saved_tensors"])
        indices = saved["key_indices"]
        assert (indices.dtype, indices.shape) == (torch.int32, (2, 2 if per_head else 1, 9, 12))
        mask = written_out(indices, block, 40).tril(40 - 9)
        inputs = [saved[name].double().requires_grad_() for name in "qkv"]
        out = torch.nn.functional.scaled_dot_product_attention(*inputs, mask, enable_gqa=True)
        wanted = out, *torch.autograd.grad(out, inputs, saved["grad_out"].double())
        for name, tensor in zip(("out", "dq", "dk", "dv"), wanted, strict=True):
            torch.testing.assert_close(saved[name], tensor.float())
        assert row["flops"] == 14 * 8 * mask.sum()


def test_seeded_indices_are_distinct_visible_unsorted_and_padded(bench):
    case = {"seq_len": 30, "head_dim": 4, "causal": True, "window_left": 19, "top_k": 8, "backends": ["math"]}
    (row,) = bench.run(case, "--save-tensors")["results"]
    rows = load_file(bench.out / row["saved_tensors"])["key_indices"][0, 0].tolist()
    for query, indices in enumerate(rows):
        named = {index for index in indices if index != -1}
        assert len(named) == 8 - indices.count(-1) == min(query + 1, 8)
        assert named <= set(range(max(query - 19, 0), query + 1))
    assert rows[-1] != sorted(rows[-1]) and set(rows[-1]) != set(rows[-2])


def with_indices(bench, indices):
    v = torch.arange(6.0).view(1, 1, 6, 1)
    tensors = {"q": torch.zeros(1, 1, len(indices), 1), "k": torch.ones_like(v), "v": v}
    save_file({**tensors, "key_indices": torch.tensor([[indices]]).int()}, bench.folder / "own.safetensors")
    return {"tensors": "own.safetensors"}


def test_a_files_padding_names_no_key_and_is_no_work(bench):
    case = with_indices(bench, [[5, -1, 2], [-1, -1, -1], [-1, 5, -1]])
    for row in bench.run(case, "--save-tensors", "--strict")["results"]:
        assert load_file(bench.out / row["saved_tensors"])["out"].flatten().tolist() == [3.5, 0, 5]
        # Three pairs. Three rows of q and of the output, two of K and of V, and nine indices.
        assert (row["case"]["top_k"], row["flops"], row["bytes"]) == (3, 3 * 4, 4 * (6 + 4 + 9))


@pytest.mark.parametrize(
    ("indices", "fields", "words"),
    [
        ([[1, 2], [3, 3]], {}, "key_indices[0, 0, 1] has 3 twice"),
        ([[1, 6]], {}, "has 6, which is out of range: its sequence has 6 keys"),
        ([[1, -2]], {}, "has -2, which is out of range"),
        ([[0, 2]], {"top_k_block": 4}, "2 blocks of 4 keys"),
        ([[0, 2]], {"top_k": 3}, "which the tensors file sets"),
    ],
)
def test_bad_indices_are_refused(bench, indices, fields, words):
    sweep = bench.sweep({"cases": [{**with_indices(bench, indices), **fields}]})
    assert words in bench("run", sweep, code=2).stderr


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"top_k_block": 4}, "set top_k"),
        ({"top_k_per_head": True}, "set top_k"),
        ({"top_k": -1}, "top_k"),
        ({"top_k": 4, "block_sparsity": {"block": 4, "keep": 0.5}}, "two ways to pick keys"),
    ],
)
def test_what_makes_no_sense_is_refused(bench, fields, words):
    assert words in bench("run", bench.sweep({**CASE, **fields}), code=2).stderr
