import runpy

import torch
from safetensors.torch import load_file


def test_captured_calls_give_the_models_own_outputs(bench):
    capture = runpy.run_path(bench.root / "examples/capture_tensors.py")["Capture"]
    torch.manual_seed(0)
    q, k, v = torch.randn(2, 9, 3, 4, 8).permute(2, 0, 3, 1, 4)
    attend = torch.nn.functional.scaled_dot_product_attention
    with capture(bench.folder / "captured"):
        outputs = [attend(q, k, v, is_causal=True, scale=0.2), attend(q, k, v, torch.randn(9, 9))]
    options = ["--backends", "math", "--device", "cpu", "--iterations", 1, "--save-tensors", "--out", "out"]
    bench("run", "--config", "captured/sweep.json", *options)
    for path, expected in zip(sorted(bench.folder.glob("out/tensors/*")), outputs, strict=True):
        torch.testing.assert_close(load_file(path)["out"], expected)
