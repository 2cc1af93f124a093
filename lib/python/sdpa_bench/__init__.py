"""sdpa-bench from Python: time attention functions, check them against float64, and compare two.

    results = sdpa_bench.run({"seq_len": [512, 1024], "head_dim": 64}, backends=["flash", mine])
    sdpa_bench.check(mine, dtypes=["float32"])
    sdpa_bench.ab(old, new, {"seq_len": 512, "head_dim": 64}, threshold=0.03).verdict

Each function runs in a process of its own, so a crash in it costs one row. Any flag of the command is a
keyword, with _ for -: device="cpu", budget_ms=200, tolerance={"mine": 0.02}, param={"block": [64, 128]}.
"""

from typing import TYPE_CHECKING, Any

from ._check import CheckFailed, CheckReport, check
from ._commands import ab, run
from ._installation import offer_private_packages
from ._program import InputError
from ._results import Chart, Comparison, Results, compare, load

if TYPE_CHECKING:
    from ._torch import apply as apply
    from ._torch import attention as attention


def __getattr__(name: str) -> Any:
    """These two import PyTorch, which the rest does not need."""
    if name not in ("apply", "attention"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import _torch

    globals().update(apply=_torch.apply, attention=_torch.attention)
    return globals()[name]


offer_private_packages()

__all__ = [
    "Chart",
    "CheckFailed",
    "CheckReport",
    "Comparison",
    "InputError",
    "Results",
    "ab",
    "check",
    "compare",
    "load",
    "run",
]
