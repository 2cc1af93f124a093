"""The bytes of a cache, as a plugin gets them."""

import sys

import numpy as np
import torch
from safetensors.torch import save_file

KEEPS_ITS_CACHE = """
import numpy
import torch

def keep(q, k, v, kv_dtype=None, k_scale=None, v_scale=None):
    if not hasattr(keep, kv_dtype):  # Later calls get other inputs.
        setattr(keep, kv_dtype, True)
        numpy.savez(kv_dtype, k=k.view(torch.uint8).numpy(), scale=float(k_scale or 1))
    return q
"""


def hard_keys():
    generator = torch.Generator().manual_seed(5)
    sizes = torch.logspace(-7, 0, 4000).view(1, 1, -1, 1)  # Down into each type's subnormal numbers.
    k = torch.randn(1, 1, 4000, 64, generator=generator) * sizes
    k[0, 0, :100] = torch.randint(-16, 17, (100, 64), generator=generator) / 16  # Ties, and equal extremes.
    k[0, 0, 100] = 0
    return k


def stored_caches(bench, names, k=None):
    """K, and for each type its bytes as "k" and its "scale"."""
    k = hard_keys() if k is None else k
    save_file({"q": k[:, :, :1].clone(), "k": k, "v": k.clone()}, bench.folder / "real.safetensors")
    (bench.folder / "keep.py").write_text(KEEPS_ITS_CACHE)
    sweep = {"tensors": "real.safetensors", "kv_dtype": names}
    bench.run(sweep, "--plugin", "keep.py:keep", "--backends", "keep", "--python", sys.executable, code=1)
    return k, {name: np.load(bench.folder / f"{name}.npz") for name in names}
