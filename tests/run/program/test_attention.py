"""sdpa_bench.attention and sdpa_bench.apply, in this process."""

import contextlib
import itertools
import random
import runpy
import sys
import threading
import warnings

import pytest
import torch
from conftest import BUILD
from plugin_helpers import library, not_sanitized
from tiny_model import LAYERS, STEPS, Model, generate, through_gguf, through_rotated_gguf
from torch.nn.functional import scaled_dot_product_attention as sdpa
from torch.testing import assert_close

sys.path.insert(0, str(BUILD / "lib/sdpa-bench/python"))
import sdpa_bench

pytestmark = [not_sanitized, pytest.mark.filterwarnings("error:sdpa_bench")]
OURS = ("flash", "efficient", "math")


def inputs(*shapes, **options):
    torch.manual_seed(0)
    return [torch.randn(shape, **options) for shape in shapes or [(2, 4, 9, 16)] * 3]


def too_wide():
    """Inputs that flash refuses."""
    return inputs((2, 4, 9, 600), (2, 4, 9, 600), (2, 4, 9, 16))


def with_gradients(attend, tensors, **options):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    out = attend(*leaves, **options)
    return [out, *torch.autograd.grad(out.sin().sum(), leaves)]


def random_call(draw):
    """Any rank, broadcasting, groups, order of memory and mask that PyTorch takes."""
    leading = [draw.randint(1, 3) for _ in range(draw.randint(0, 3))]
    queries, keys, dim, value_dim = (draw.choice([1, 2, 5, 8, 33]) for _ in range(4))
    options = {"scale": draw.choice([None, 0.3]), "enable_gqa": bool(leading) and draw.random() < 0.3}
    shared = [draw.choice([size, 1]) for size in leading]
    if options["enable_gqa"]:
        shared[-1], leading[-1] = leading[-1], 3 * leading[-1]

    def tensor(*shape):
        order = draw.sample(range(len(shape)), len(shape))
        return torch.randn([shape[axis] + 1 for axis in order])[(slice(1, None),) * len(shape)].movedim(
            list(range(len(shape))), order
        )

    mask = tensor(*[draw.choice([size, 1]) for size in [*leading, queries]], keys)
    options |= draw.choice([{}, {"is_causal": True}, {"attn_mask": mask}, {"attn_mask": mask > -1}])
    return [
        tensor(*leading, queries, dim),
        tensor(*shared, keys, dim),
        tensor(*shared, keys, value_dim),
    ], options


@pytest.mark.parametrize("seed", range(4))
def test_random_calls_give_pytorchs_outputs_and_gradients(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    for _ in range(40):
        tensors, options = random_call(draw)
        backend = draw.choice(OURS)
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            expected = with_gradients(sdpa, tensors, **options)
        found = with_gradients(sdpa_bench.attention, tensors, **options, backend=backend)
        assert_close(found, expected, atol=1e-4, rtol=1e-4)
        assert_close(
            sdpa_bench.attention(*tensors, **options, backend=backend), expected[0], atol=1e-4, rtol=1e-4
        )


def test_nothing_is_copied_and_the_output_lies_as_pytorchs_does():
    q, k, v = inputs((2, 9, 3, 4, 16))[0].permute(2, 0, 3, 1, 4)
    with torch.profiler.profile() as profile:
        out = sdpa_bench.attention(q, k, v, is_causal=True)
    assert {event.name for event in profile.events()} <= {"aten::empty_like", "aten::empty_strided"}
    assert out.stride() == sdpa(q, k, v, is_causal=True).stride()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_types_and_autocast(dtype):
    tensors = inputs(dtype=dtype)
    exact = with_gradients(sdpa, [tensor.double() for tensor in tensors])
    found = with_gradients(sdpa_bench.attention, tensors)
    assert_close([one.double() for one in found], exact, atol=8 * torch.finfo(dtype).eps, rtol=0)
    with torch.autocast("cpu"):
        assert sdpa_bench.attention(*tensors).dtype == sdpa(*tensors).dtype


def test_dropout_follows_pytorchs_seed_and_the_backward_pass_drops_the_same():
    q, k = inputs((1, 1, 64, 8), (1, 1, 64, 8))
    v = torch.eye(64)[None, None].requires_grad_()
    outs = [sdpa_bench.attention(q, k, v, dropout_p=0.25) for _ in range(2)]
    inputs((1, 1, 64, 8), (1, 1, 64, 8))
    assert torch.equal(outs[0], sdpa_bench.attention(q, k, v, dropout_p=0.25)) and not torch.equal(*outs)
    assert 0.2 < (outs[0] == 0).float().mean() < 0.3
    assert_close(torch.autograd.grad(outs[0], v, torch.eye(64)[None, None])[0], outs[0].mT)


def test_what_pytorch_rejects_gets_its_error_and_a_refusal_its_result():
    q, k, v = inputs()
    bad = [(q, k[:, :2], v[:, :2]), (q, k[..., :8], v), (q, k.half(), v), (q, k, v, torch.ones(3, 3))]
    for arguments in [*bad, (q, k, v, torch.ones(9, 9, dtype=torch.int32)), (q[0, 0, 0], k, v)]:
        with pytest.raises(RuntimeError):
            sdpa_bench.attention(*arguments)
    with pytest.warns(UserWarning, match="flash: head_dim is 600"):
        assert torch.equal(sdpa_bench.attention(*too_wide(), backend="flash"), sdpa(*too_wide()))
    with pytest.warns(UserWarning, match="flash, efficient, math: the mask needs a gradient$"):
        tensors = [q, k, v, q[..., :9]]
        assert_close(with_gradients(sdpa_bench.attention, tensors), with_gradients(sdpa, tensors))
    with pytest.warns(UserWarning, match="vmap"):
        assert_close(torch.vmap(sdpa_bench.attention)(q, k, v), sdpa(q, k, v))
    with pytest.warns(UserWarning, match="empty"):
        assert sdpa_bench.attention(q[:0], k[:0], v[:0]).shape == q[:0].shape
    with pytest.raises(sdpa_bench.InputError, match='Did you mean "flash"'):
        sdpa_bench.attention(q, k, v, backend="flsh")
    with pytest.raises(sdpa_bench.InputError, match="q8_0"), sdpa_bench.apply("flash", kv_dtype="q9"):
        pass


def test_it_is_one_graph_under_compile_and_survives_a_trace():
    def attend(q, k, v):
        return sdpa_bench.attention(2 * q, k, v, is_causal=True).cos()

    compiled = torch.compile(attend, backend="aot_eager", fullgraph=True, dynamic=True)
    for length in (9, 21):
        tensors = inputs(*[(2, 4, length, 16)] * 3)
        with torch.profiler.profile() as profile:
            found = with_gradients(compiled, tensors)
        assert {"sdpa_bench::forward", "sdpa_bench::backward"} <= {event.name for event in profile.events()}
        assert_close(found, with_gradients(lambda q, k, v: sdpa(2 * q, k, v, is_causal=True).cos(), tensors))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(attend, inputs(), check_trace=False)
    assert_close(traced(*tensors), attend(*tensors))


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_a_block_is_routed_in_every_spelling_and_undone(mode):
    tensors = inputs()
    plain, ours = sdpa(*tensors), sdpa_bench.attention(*tensors, backend="math")
    assert not torch.equal(plain, ours)
    found = []
    with mode(), contextlib.suppress(KeyError), sdpa_bench.apply("math") as routing:
        thread = threading.Thread(target=lambda: found.append(sdpa(*tensors)))
        thread.start()
        thread.join()
        found += [
            attend(*tensors) for attend in (torch.ops.aten.scaled_dot_product_attention, sdpa_bench.attention)
        ]
        found.append(torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(*tensors)[0])
        raise KeyError
    assert all(torch.equal(out, ours) for out in found) and routing.routed == {"math": 4}
    assert torch.equal(sdpa(*tensors), plain)


def test_a_model_keeps_its_tokens_and_its_gradients():
    def step():
        model = Model()
        model(torch.arange(30)[None], {}).square().mean().backward()
        return [weight.grad for weight in model.parameters()], generate(model)

    with sdpa_bench.apply("flash") as routing:
        found = step()
    assert (routing.calls_routed, routing.calls_left) == (LAYERS * (STEPS + 1), 0)
    assert_close(found, step(), atol=1e-4, rtol=1e-4)


def test_code_that_was_compiled_before_the_block_is_routed_and_trains():
    compiled = torch.compile(lambda q, k, v, mask: sdpa(q, k, v, mask).cos(), backend="aot_eager")
    mask = torch.ones(9, 9, dtype=torch.bool).tril(-1)  # The first row has no key.
    expected = with_gradients(compiled, inputs(), mask=mask)
    with sdpa_bench.apply("efficient") as routing:
        assert_close(with_gradients(compiled, inputs(), mask=mask), expected)
    assert routing.routed == {"efficient": 1}


def test_priority_and_the_reasons_for_what_is_left():
    q, k, v = inputs()
    layer = torch.nn.MultiheadAttention(16, 2, batch_first=True).eval()
    x, padding = q[0], torch.arange(9) > torch.tensor([[8], [2], [5], [8]])
    with torch.no_grad():
        expected = layer(x, x, x, padding, need_weights=False)[0]
        with sdpa_bench.apply(["flash", "efficient"]) as routing:
            sdpa(*too_wide())
            assert_close(layer(x, x, x, padding, need_weights=False)[0], expected)
    assert routing.routed == {"flash": 1, "efficient": 1}
    with pytest.warns(UserWarning, match="left 3 of 4 calls") as caught, sdpa_bench.apply("flash"):
        sdpa(q, k, v)
        for _ in range(2):
            sdpa(*too_wide())
        (q @ k.mT).softmax(-1) @ v
    assert "2: flash: head_dim is 600" in str(caught[0].message) and "1: the model writes" in str(
        caught[0].message
    )


def test_functions_in_either_convention_a_library_and_pytorchs_kernels(bench):
    def ours(q, k, v, causal=None):
        if q.shape[1] == 1:
            raise NotImplementedError("one query")
        return sdpa(*(one.transpose(1, 2) for one in (q, k, v)), is_causal=causal == "top_left").transpose(
            1, 2
        )

    def theirs(query, key, value, attn_mask=None, is_causal=False):
        return sdpa_bench.attention(query, key, value, attn_mask, is_causal=is_causal)

    ours.layout = "bshd"
    q, k, v = inputs()
    kernels = [ours, theirs, lambda *all, **named: sdpa(*all, **named), "torch:math"]
    expected = with_gradients(sdpa, (q, k, v), is_causal=True)
    for kernel in kernels:
        with sdpa_bench.apply(kernel) as routing:
            assert_close(with_gradients(sdpa, (q, k, v), is_causal=True), expected)
        assert routing.calls_routed == 1
    with sdpa_bench.apply(library(bench, "plain")) as routing:
        assert_close(sdpa(q, k.mT.contiguous().mT, v, is_causal=True), expected[0])
    assert routing.routed == {"plain": 1}
    with pytest.warns(UserWarning, match="one query(.|\n)*no keyword `scale`"), sdpa_bench.apply(ours):
        sdpa(q[:, :, :1], k, v)
        sdpa(q, k, v, scale=1)
    with pytest.warns(UserWarning, match="no such kernel"), sdpa_bench.apply("torch:flash"):
        sdpa(q, k, v[..., :8])
    assert torch.backends.cuda.math_sdp_enabled()


@pytest.mark.parametrize(
    ("kv_dtype", "backend"), list(itertools.product(["q4_0", "int8", "fp16"], ["flash", "torch:math"]))
)
def test_a_cache_type_rounds_as_it_does_by_hand(kv_dtype, backend):
    def rounded(tensor):
        if kv_dtype == "int8":
            scale = tensor.abs().max() / 127
            return (tensor / scale).round() * scale
        return tensor.half().float() if kv_dtype == "fp16" else through_gguf(tensor, kv_dtype)

    q, k, v = inputs(*[(2, 4, 9, 32)] * 3)
    with sdpa_bench.apply(backend, kv_dtype=kv_dtype) as routing:
        found = [sdpa(q, k, v), sdpa(q, k, v, q[..., :9])]
    assert routing.calls_routed == 2
    assert_close(found, [sdpa(q, rounded(k), rounded(v), mask) for mask in (None, q[..., :9])])


@pytest.mark.parametrize("backend", ["flash", "torch:math"])
def test_a_type_for_v_and_rotation_round_as_they_do_by_hand(backend):
    q, k, v = inputs(*[(2, 4, 9, 32)] * 3)
    with sdpa_bench.apply(backend, kv_dtype="q8_0", v_dtype="q4_0", kv_rotation=True):
        rotated = sdpa(q, k, v)
    with sdpa_bench.apply(backend, kv_dtype="float32", v_dtype="q4_0"):
        only_v = sdpa(q, k, v)
    assert_close(rotated, sdpa(q, through_rotated_gguf(k, "q8_0"), through_rotated_gguf(v, "q4_0")))
    assert_close(only_v, sdpa(q, k, through_gguf(v, "q4_0")))
    with pytest.raises(sdpa_bench.InputError, match="give kv_dtype"), sdpa_bench.apply(kv_rotation=True):
        pass


def test_the_checks_for_a_gpu_pass_on_the_cpu(bench):
    assert runpy.run_path(bench.root / "scripts/dev/check_attention.py")["main"]("cpu") == 0


@pytest.mark.parametrize(
    ("kernel", "options"), [("flash", ()), ("efficient", (None, True)), ("cudnn", (None, True))]
)
def test_the_results_of_pytorchs_cuda_kernels_get_their_form(kernel, options):
    """Their hook is given tensors on the CPU, and the shapes that PyTorch declares for them."""
    from sdpa_capture import dispatcher

    operator = dispatcher.operator_named(f"_scaled_dot_product_{kernel}_attention")
    q, k, v = inputs(dtype=torch.float16)
    with sdpa_bench.apply("flash"):
        found = dispatcher.on_fused_kernel(operator, None, q, k, v, *options, 0.0, True, scale=0.5)
    declared = operator(*(one.to("meta") for one in (q, k, v)), *options, 0.0, True, scale=0.5)
    assert [getattr(one, "shape", one) for one in found] == [getattr(one, "shape", one) for one in declared]
    scores = (q.float() @ k.float().mT / 2).masked_fill(torch.ones(9, 9).triu(1) > 0, -torch.inf)
    assert_close(found[0].float(), scores.softmax(-1) @ v.float(), atol=2e-3, rtol=2e-3)
    assert_close(found[1].flatten(2)[..., :9], scores.logsumexp(-1), atol=2e-3, rtol=2e-3)
