"""Tensors as people save them are read rightly, or get the line that converts them."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

Q, K, V = torch.randn(3, 2, 4, 40, 8, generator=torch.Generator().manual_seed(0))
EXPECTED = torch.nn.functional.scaled_dot_product_attention(Q, K, V)


def output_for(bench, **case):
    (row,) = bench.run({**case, "backends": "math"}, "--save-tensors")["results"]
    return load_file(bench.out / row["saved_tensors"])["out"]


def test_pytorchs_names_are_read(bench):
    tensors = {"query": Q.clone(), "key": K.clone(), "value": V.clone()}
    save_file(tensors, bench.folder / "in.safetensors")
    torch.testing.assert_close(output_for(bench, tensors="in.safetensors"), EXPECTED)
    assert "warning" not in bench.last.stderr
    save_file({**tensors, "q": Q.clone()}, bench.folder / "in.safetensors")
    assert 'both "q" and "query"' in bench("explain", "--tensors", "in.safetensors", code=2).stderr


def test_a_file_in_the_other_layout_is_suspected_and_can_be_declared(bench):
    tensors = {name: one.transpose(1, 2).contiguous() for name, one in zip("qkv", (Q, K, V), strict=True)}
    save_file(tensors, bench.folder / "in.safetensors")
    assert "40 heads of length 4" in bench("explain", "--tensors", "in.safetensors", code=2).stderr
    assert "warning" not in bench("explain", "--tensors", "in.safetensors", "--tensors-layout", "bhsd").stderr
    torch.testing.assert_close(output_for(bench, tensors="in.safetensors", tensors_layout="bshd"), EXPECTED)
    save_file({**tensors, "q": tensors["q"][:, :1].clone()}, bench.folder / "in.safetensors")
    assert '"tensors_layout": "bshd"' in bench("explain", "--tensors", "in.safetensors", code=2).stderr


@pytest.mark.parametrize("name", ["it's $x.pt", "tuple.pt", "in.npz", "q.npy"])
def test_another_form_gets_a_line_that_converts_it(bench, name):
    tensors = {"q": Q, "k": K, "v": V}
    torch.save(tensors, bench.folder / "it's $x.pt")
    torch.save((Q, K, V), bench.folder / "tuple.pt")
    np.savez(bench.folder / "in.npz", **{key: one.numpy() for key, one in tensors.items()})
    for key, one in tensors.items():
        np.save(bench.folder / key, one.numpy())
    line = bench("explain", "--tensors", name, code=2).stderr.splitlines()[-1]
    env = {**os.environ, "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    subprocess.run(line, shell=True, cwd=bench.folder, env=env, check=True)
    (converted,) = bench.folder.glob("*.safetensors")
    torch.testing.assert_close(output_for(bench, tensors=converted.name), EXPECTED)


@pytest.mark.parametrize("starts", [(0, 32, 48), (64, 0, 0), (40, 64, 0)])
def test_tensors_that_overlap_are_refused(bench, starts):
    entry = {"dtype": "F32", "shape": [1, 1, 1, 8]}
    header = {name: {**entry, "data_offsets": [at, at + 32]} for name, at in zip("qkv", starts, strict=True)}
    text = json.dumps(header).encode()
    (bench.folder / "in.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + bytes(96))
    assert "overlap" in bench("explain", "--tensors", "in.safetensors", code=2).stderr
