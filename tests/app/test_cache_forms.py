"""FP4, a type for V alone and rotation: their values, and their lines in the table of caches."""

import re

import gguf
import pytest
import torch
from cache_helpers import stored_caches
from plugin_helpers import not_sanitized
from safetensors.torch import load_file, save_file
from scipy.linalg import block_diag, hadamard

pytestmark = not_sanitized
OURS = ["flash", "efficient", "math"]


def attention(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q.double(), k.double(), v.double())


def rotation(width, size):
    return torch.tensor(block_diag(*[hadamard(size) / size**0.5] * (width // size)))


def through_gguf(tensor, name):
    kind = gguf.GGMLQuantizationType[name]
    return torch.tensor(gguf.dequantize(gguf.quantize(tensor.float().numpy(), kind), kind))


def test_fp4_blocks_worked_out_by_hand(bench):
    exact = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
    ties = [-0.25, -0.75, -1.25, -1.75, -2.5, -3.5, -5, -6]
    k = torch.tensor([*exact, *ties, *(value / 4 for value in exact), *[0] * 8]).view(1, 1, 1, 32) * 448
    nvfp4 = stored_caches(bench, ["nvfp4"], k)[1]["nvfp4"]
    assert nvfp4["scale"] == 1
    # The scales are 448 and 112. A tie goes to the even code, and zero keeps its sign.
    assert nvfp4["k"].tobytes().hex(" ", 9) == "7e10325476a8caecfe 6e1032547600000000"
    mxfp4 = stored_caches(bench, ["mxfp4"], k / 448 * 8)[1]["mxfp4"]
    # The scale is 2^3. A tie goes to the smaller magnitude, and zero has no sign.
    assert mxfp4["k"].tobytes().hex(" ", 8) == "82 0001021314152637 00090a0b0c0d0e0f"


@pytest.mark.parametrize(("head_dim", "of_k", "value_dim", "of_v"), [(128, 128, 128, 64), (96, 32, 32, 32)])
def test_a_rotated_cache_of_two_types_is_what_llama_cpp_stores(bench, head_dim, of_k, value_dim, of_v):
    case = {"heads": 2, "seq_len": 3, "kv_len": 70, "head_dim": head_dim, "value_dim": value_dim}
    form = {"kv_dtype": "q8_0", "v_dtype": "q4_0", "kv_rotation": True}
    for row in bench.run({**case, **form, "backends": OURS}, "--save-tensors", "--strict")["results"]:
        saved = load_file(bench.out / row["saved_tensors"])
        turn_k, turn_v = rotation(head_dim, of_k), rotation(value_dim, of_v)
        k = through_gguf(saved["k"].double() @ turn_k, "Q8_0")
        v = through_gguf(saved["v"].double() @ turn_v, "Q4_0")
        assert torch.equal(saved["k_dequantized"], k) and torch.equal(saved["v_dequantized"], v)
        wanted = attention(saved["q"].double() @ turn_k, k, v) @ turn_v
        torch.testing.assert_close(saved["out"], wanted.float())
        total = (saved["out"] - attention(*map(saved.get, "qkv"))).square().mean().sqrt()
        assert row["total_deviation"]["rmse"] == pytest.approx(total.item(), rel=1e-3)
        assert (
            row["bytes"]
            == 2 * 3 * 4 * (head_dim + value_dim) + 2 * 70 * (34 * head_dim + 18 * value_dim) / 32
        )


def test_a_saved_row_with_scales_runs_again(bench):
    form = {"kv_dtype": "nvfp4", "v_dtype": "int8", "kv_rotation": True, "backends": ["flash"]}
    (row,) = bench.run({"seq_len": 5, "head_dim": 32, **form}, "--save-tensors")["results"]
    path = bench.out / row["saved_tensors"]
    saved = load_file(path)
    assert saved["v_scale_used"] == pytest.approx(saved["v_dequantized"].abs().max() / 127)
    assert (
        bench.run({"tensors": str(path), **form})["results"][0]["total_deviation"] == row["total_deviation"]
    )


def test_a_files_scale_is_used_and_must_suit_the_type(bench):
    q, k, v = torch.tensor([1.0, 100, 0.3]).view(3, 1, 1, 1, 1).repeat(1, 1, 1, 1, 4)
    scales = {"k_scale": torch.tensor(0.5), "v_scale": torch.tensor(0.25)}
    save_file({"q": q.clone(), "k": k.clone(), "v": v.clone(), **scales}, bench.folder / "own.safetensors")
    case = {"tensors": "own.safetensors", "backends": ["math"]}
    (row,) = bench.run({**case, "kv_dtype": "int8"}, "--save-tensors")["results"]
    saved = load_file(bench.out / row["saved_tensors"])
    assert (saved["k_dequantized"].max(), saved["v_dequantized"].max()) == (63.5, 0.25)
    assert "has no scale of its own" in bench("run", bench.sweep(case), code=2).stderr


def test_the_table_shows_what_rotation_gains_on_keys_with_an_outlying_column(bench):
    q, k, v = torch.randn(3, 1, 2, 200, 64, generator=torch.Generator().manual_seed(1))
    k[..., 5] += 20
    save_file({"q": q.clone(), "k": k.clone(), "v": v.clone()}, bench.folder / "real.safetensors")
    flags = "--kv-dtype", "q8_0,q4_0", "--v-dtype", "null,q4_0", "--kv-rotation", "false,true"
    bench.run({"tensors": "real.safetensors", "backends": ["flash"]}, *flags, "--plot", "caches.svg")
    assert "repeat" not in bench.last.stderr
    table = bench.last.stdout.split("Each cache")[1]
    lines = re.findall(r"^  (q\S+(?: rotated)?) +([\d.]+) .* (\S+e\S+) *(\*?)$", table, re.M)
    bits = {"q8_0": "8.5", "q8_0/q4_0": "6.5", "q4_0": "4.5"}
    assert {name: size for name, size, _, _ in lines} == bits | {f"{n} rotated": b for n, b in bits.items()}
    error = {name: float(total) for name, _, total, _ in lines}
    assert error["q4_0 rotated"] < 0.8 * error["q4_0"]
    best = {min([name, f"{name} rotated"], key=error.get) for name in bits}
    assert {name for name, _, _, mark in lines if mark} == best
    chart = (bench.folder / "caches.svg").read_text()
    assert all(f">{name}</text>" in chart for name in error)


def test_a_turned_q_may_be_rounded_though_the_lse_shows_it(bench):
    q, k, v = torch.randn(3, 1, 1, 200, 2, generator=torch.Generator().manual_seed(1))
    k[..., 1] += 30
    tensors = {"q": q * torch.tensor([1, 0.01]), "k": k, "v": v}
    save_file({name: one.bfloat16() for name, one in tensors.items()}, bench.folder / "wide.safetensors")
    case = {"tensors": "wide.safetensors", "kv_rotation": True, "return_lse": True, "backends": OURS}
    assert {row["status"] for row in bench.run(case)["results"]} == {"ok"}
