"""Our FP4 against that of gguf and of torchao. conda-forge has no gguf with MXFP4."""

import subprocess

import numpy as np
from cache_helpers import stored_caches
from plugin_helpers import PEERS, needs_peers

pytestmark = needs_peers
QUANTISE = """
import gguf, numpy, torch
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale

k = torch.from_numpy(numpy.load("k.npy"))
scale = per_tensor_amax_to_scale(k.abs().max())
scales, codes = nvfp4_quantize(k.view(-1, 16), 16, scale)
nvfp4 = torch.cat([scales.view(torch.uint8), codes], 1).numpy()
mxfp4 = gguf.quantize(k.numpy(), gguf.GGMLQuantizationType.MXFP4)
numpy.savez("theirs", mxfp4=mxfp4, nvfp4=nvfp4, scale=scale.item())
"""


def test_the_stored_bits_are_ggufs_and_torchaos(bench):
    k, ours = stored_caches(bench, ["mxfp4", "nvfp4"])
    np.save(bench.folder / "k.npy", k.numpy())
    subprocess.run([PEERS[1], "-c", QUANTISE], cwd=bench.folder, check=True)
    theirs = np.load(bench.folder / "theirs.npz")
    assert ours["nvfp4"]["scale"] == theirs["scale"]
    for name, stored in ours.items():
        assert np.array_equal(stored["k"].ravel(), theirs[name].ravel()), name
