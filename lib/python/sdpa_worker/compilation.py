"""torch.compile gives up quietly, and a row would then time other code than its user thinks."""

from __future__ import annotations

import sys
import warnings

from .errors import Misconduct


def forget_compilations() -> None:
    """Each case then compiles as if it were the first, so a sweep never meets the limit on recompiling."""
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.reset()
        dynamo.utils.counters.clear()


def check_compilations() -> None:
    dynamo = sys.modules.get("torch._dynamo")
    if dynamo is None:
        return
    counters = dynamo.utils.counters
    causes = [
        str(cause).strip().partition("\n")[0]
        for cause in (*counters["unimplemented"], *counters["graph_break"])
    ]
    detail = f": {causes[0]}" if causes else ""
    gave_up = counters["frames"]["total"] > counters["frames"]["ok"]
    past_limit = any("limit" in cause and ("recompile" in cause or "cache" in cause) for cause in causes)
    if past_limit or (gave_up and not counters["inductor"] and not counters["aot_autograd"]["ok"]):
        raise Misconduct(f"torch.compile gave up, and the function ran eagerly{detail}")
    if gave_up or causes:
        warnings.warn(f"torch.compile left a part of it to run eagerly{detail}", stacklevel=1)
