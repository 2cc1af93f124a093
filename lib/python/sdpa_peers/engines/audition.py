"""Which form is fastest depends on the shape and the processor, so each case tries them."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace

from sdpa_worker.errors import Refusal

from .operands import Call, Form, Operands, Staging

# Smaller cases take the first form that has them, so that `check` meets the same one each time.
LEAST_MULTIPLY_ADDS = 1 << 21
MOST_CALLS = 8
ENOUGH_SECONDS = 0.1


@dataclass(frozen=True)
class Entrant:
    name: str
    call: Call
    staging: Staging
    # The other forms that take the case.
    runners_up: tuple[str, ...] = ()


def seconds_of(call: Call) -> float:
    start = time.perf_counter()
    call.run()
    return time.perf_counter() - start


def best_seconds(call: Call, to_beat: float) -> float:
    """Each form has made its first, slow call as it was built."""
    times = [seconds_of(call)]
    while len(times) < MOST_CALLS and sum(times) < ENOUGH_SECONDS and min(times) < 3 * to_beat:
        times.append(seconds_of(call))
    return min(times)


def fastest(forms: dict[str, Form], operands: Operands, only: str | None = None) -> Entrant:
    if only and only not in forms:
        raise Refusal(f"SDPA_PEER_FORM is {only}; accepted: {', '.join(forms)}")
    is_small = operands.score_count * (operands.q.shape[3] + operands.value_dim) < LEAST_MULTIPLY_ADDS
    best, least, reasons = None, math.inf, []
    timed = []
    for name in [only] if only else forms:
        staging = Staging()
        try:
            entrant = Entrant(name, forms[name](operands, staging), staging)
        except Refusal as refusal:
            reasons.append(f"{name}: {refusal}")
            continue
        if only or is_small:
            return entrant
        timed.append(name)
        if (seconds := best_seconds(entrant.call, least)) < least:
            best, least = entrant, seconds
        del entrant
    if best is None:
        raise Refusal(*reasons)
    return replace(best, runners_up=tuple(name for name in timed if name != best.name))
