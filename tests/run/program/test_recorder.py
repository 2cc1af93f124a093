"""What a call is recorded as, in this process."""

import random
import sys

import pytest
import torch
from conftest import BUILD
from torch.nn.attention.bias import causal_lower_right
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import dropout
from torch.nn.functional import scaled_dot_product_attention as attend

sys.path.insert(0, str(BUILD / "lib/sdpa-bench/python"))
from sdpa_capture.recording.recorder import Recorder
from sdpa_capture.recording.samples import MOST_FILES, Samples

torch.manual_seed(0)
q, k, v = torch.randn(3, 2, 4, 6, 8)
below = torch.ones(6, 6, dtype=torch.bool).tril()
is_real = torch.arange(6) < torch.tensor([6, 3]).view(2, 1, 1, 1)
SHAPE = {"batch": 2, "heads": 4, "kv_heads": 4, "seq_len": 6, "kv_len": 6, "head_dim": 8, "value_dim": 8}
CAUSAL = {"causal": "top_left"}


def ragged(seq_lens, kv_lens):
    return {"ragged": {"seq_lens": seq_lens, "kv_lens": kv_lens}}


def in_autocast(compute):
    with torch.autocast("cpu"):
        return compute()


def encode(padding=None):
    torch.manual_seed(0)
    encoder = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(32, 4, 16, batch_first=True), 1)
    with torch.no_grad():
        return encoder.eval()(torch.randn(2, 6, 32), src_key_padding_mask=padding)


def flex():
    blocks = create_block_mask(lambda _b, _h, query, key: key <= query, None, None, 6, 6, "cpu")
    return flex_attention(q, k[:, :2], v[:, :2], block_mask=blocks, enable_gqa=True)


class Attend(torch.nn.Module):
    def forward(self, q, k, v):
        return attend(q, k, v, scale=0.5)


CALLS = {
    "causal": (lambda: attend(q, k, v, is_causal=True), CAUSAL),
    "corner": (lambda: attend(q[:, :, :2], k, v, below[4:]), {"seq_len": 2, "causal": "bottom_right"}),
    "bias class": (
        lambda: attend(q[:, :, :3], k, v, causal_lower_right(3, 6)),
        {"seq_len": 3, "causal": "bottom_right"},
    ),
    "window": (
        lambda: attend(q, k, v, below.triu(-2), scale=0.5),
        {**CAUSAL, "window_left": 2, "scale": 0.5},
    ),
    "static cache": (
        lambda: attend(q[:, :, :1], k, v, torch.arange(6)[None] < 2),
        {"seq_len": 1, "kv_len": 2},
    ),
    "prefill of one": (lambda: attend(q[:, :, :3], k, v, below[:3]), {**CAUSAL, "seq_len": 3, "kv_len": 3}),
    "padding": (lambda: attend(q, k, v, is_real), ragged([6, 6], [6, 3])),
    "left padding": (lambda: attend(q, k, v, below & is_real.flip(-1)), {**CAUSAL, **ragged([6, 3], [6, 3])}),
    "bias": (
        lambda: attend(q, k, v, q[0, 0, :, :6].masked_fill(~below, -1e9)),
        {**CAUSAL, "mask": "additive"},
    ),
    "pattern": (lambda: attend(q, k, v, q[..., :6] > -1), {"mask": "bool"}),
    "repeats": (lambda: attend(q, *(one[:, :2].repeat_interleave(2, 1) for one in (k, v))), {"kv_heads": 2}),
    "groups": (
        lambda: attend(q, k[:, :1], v[:, :1, :, :4], enable_gqa=True),
        {"kv_heads": 1, "value_dim": 4},
    ),
    "training": (
        lambda: attend(q.clone().requires_grad_(), k, v, dropout_p=0.1),
        {"pass": "forward_backward", "dropout": 0.1},
    ),
    "autocast": (lambda: in_autocast(lambda: attend(q, k, v)), {"dtype": "bfloat16"}),
    "three dimensions": (lambda: attend(q[0], k[0], v[0]), {"batch": 1}),
    "aten": (lambda: torch.ops.aten.scaled_dot_product_attention(q, k, v), {}),
    "fused kernel": (lambda: torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v)[0], {}),
    "exported": (lambda: torch.export.export(Attend(), (q, k, v)).module()(q, k, v), {"scale": 0.5}),
    "flex": (flex, {**CAUSAL, "kv_heads": 2}),
    "encoder": (encode, {"layout": "bshd"}),
    "padded encoder": (lambda: encode(~is_real[:, 0, 0]), {"layout": "bshd", **ragged([6, 3], [6, 3])}),
    "written out": (
        lambda: (q @ k.mT * 0.25).masked_fill(~below, -torch.inf).softmax(-1) @ v,
        {**CAUSAL, "scale": 0.25},
    ),
    "softcap": (lambda: torch.softmax(5 * torch.tanh(q @ k.mT / 8**0.5 / 5), dim=-1) @ v, {"softcap": 5}),
    "written bias": (lambda: (q @ k.mT + v[0, ..., :6]).softmax(-1) @ v, {"scale": 1, "mask": "additive"}),
    "written training": (
        lambda: dropout((q.clone().requires_grad_() @ k.mT).softmax(-1), 0.2) @ v,
        {"scale": 1, "dropout": 0.2, "pass": "forward_backward"},
    ),
    "written autocast": (
        lambda: in_autocast(lambda: (q @ k.mT / 8).softmax(-1) @ v),
        {"dtype": "bfloat16", "scale": 0.125},
    ),
    "matrices": (
        lambda: (q[0, 0] @ k[0, 0].T / 8**0.5).softmax(-1) @ v[0, 0],
        {"batch": 1, "heads": 1, "kv_heads": 1},
    ),
}


def einsum(scores, keys, weighted, q=q[:, :, :5]):
    return lambda: torch.einsum(weighted, torch.einsum(scores, q, k).softmax(keys), v)


FIVE = {"seq_len": 5, "scale": 1}
CALLS |= {
    "einsum": (einsum("bhqd,bhkd->bhqk", -1, "bhqk,bhkd->bhqd"), FIVE),
    "einsum, heads last": (einsum("bhqd,bhkd->bqkh", 2, "bqkh,bhkd->bqhd"), FIVE),
    "einsum, keys first": (
        lambda: torch.einsum(
            "bhkd,bhkq->bhqd", v, torch.einsum("bhkd,bhqd->bhkq", k, q[:, :, :5]).softmax(2)
        ),
        FIVE,
    ),
    "einsum, groups": (
        einsum("bhgqd,bhkd->bhgqk", -1, "bhgqk,bhkd->bhgqd", torch.randn(2, 4, 3, 5, 8)),
        {**FIVE, "heads": 12},
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_recorded_by_what_it_computes_and_keeps_its_result(name):
    compute, fields = CALLS[name]
    torch.manual_seed(1)
    with Recorder() as recorder:
        out = compute()
    assert recorder.cases() == [{**SHAPE, "dtype": "float32", "calls": 1, **fields}]
    assert not recorder.unrecorded
    torch.manual_seed(1)
    assert torch.equal(out, compute())


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_recorded_is_reported_and_what_is_no_attention_is_not():
    weights = (q @ k.mT).exp()
    nested = torch.nested.nested_tensor([q[0], q[1, :, :3]])
    for compute, reason in [
        (lambda: (q @ k.mT).exp().div(weights.sum(-1, keepdim=True)) @ v, "not PyTorch's own"),
        (lambda: (q[:, :, :, None] * k[:, :, None]).sum(-1).softmax(-1) @ v, "follows no product"),
        (lambda: ((q @ k.mT).softmax(-1)[..., None] * v[:, :, None]).sum(3), "no product with values"),
        (lambda: attend(nested, nested, nested), "nested"),
    ]:
        with Recorder() as recorder:
            compute()
        assert not recorder.cases() and [reason in text for text in recorder.unrecorded] == [True]
    with Recorder() as recorder:
        torch.nn.Linear(6, 8, bias=False)(torch.nn.Linear(8, 6, bias=False)(q[0, 0]).softmax(-1))
        (q[0, 0] @ k[0, 0].T).softmax(-1)
    assert not recorder.cases() and not recorder.unrecorded


def test_meta_tensors_give_shapes_and_options():
    with Recorder(sees_meta_tensors=True) as recorder:
        a, b, c = (one.to("meta") for one in (q, k[:, :2], v[:, :2]))
        attend(a, b, c, is_causal=True, scale=0.5, enable_gqa=True)
        attend(a, a, a, below.to("meta"))
        (a[:, :, :1] @ a.mT).softmax(-1) @ a
    kinds = [{**CAUSAL, "kv_heads": 2, "scale": 0.5}, {"mask": "bool"}, {"seq_len": 1}]
    assert recorder.cases() == [{**SHAPE, "dtype": "float32", "calls": 1, **fields} for fields in kinds]


def test_a_mask_is_read_as_a_case_that_sees_as_many_keys():
    draw = random.Random(0)
    for _ in range(200):
        queries, shift, left, right = (
            draw.randint(1, 6),
            draw.randint(0, 3),
            draw.randint(0, 6),
            draw.choice([0, 0, 2, 9]),
        )
        ahead = torch.arange(6) - torch.arange(queries)[:, None] - shift
        kept = torch.tensor([[draw.random() < 0.9 for _ in range(6)] for _ in range(2)])[:, None, None]
        mask = (ahead >= -left) & (ahead <= right) & kept
        with Recorder() as recorder:
            attend(q[:, :, :queries], k, v, mask)
        (case,) = recorder.cases()
        lengths = case.get("ragged", {"seq_lens": [case["seq_len"]] * 2, "kv_lens": [case["kv_len"]] * 2})
        reach = 0 if "causal" in case else case.get("window_right", 9)
        visible = sum(
            -case.get("window_left", 9)
            <= key - row - (0 if case.get("causal") == "top_left" else keys - rows)
            <= reach
            for rows, keys in zip(*lengths.values(), strict=True)
            for row in range(rows)
            for key in range(keys)
        )
        assert visible >= mask.sum() if "mask" in case else visible == mask.sum(), (case, mask)


def test_past_the_limit_every_layer_and_every_length_keeps_a_fair_part(tmp_path):
    class Call:
        def __init__(self, keys):
            self.fields = {"seq_len": 1, "kv_len": keys}

        def tensors(self):
            return {"q": q}

    class Journal:
        stem = tmp_path / "process"
        write = note = staticmethod(lambda *_: None)

    samples = Samples(Journal(), keeps_every_length=False)
    for octave in range(12):
        for layer in range(40):
            samples.offer(Call(1 << octave), octave, layer)
    assert len(list(tmp_path.iterdir())) == len(samples.kept) == MOST_FILES
    layers = [layer for _, layer in samples.kept]
    assert all(3 <= layers.count(layer) <= 12 for layer in range(40))
    assert len({group for group, _ in samples.kept}) >= 12
