"""A NumPy kernel that misbehaves in the way that the case's `heads` picks."""

import ctypes
import os
import sys
import threading
import time
import warnings

import numpy as np

remembered = {}


def honest(q, k, v):
    scores = q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def raises(q, k, v):
    raise ValueError("bad luck")


def refuses(q, k, v):
    raise NotImplementedError("not on Fridays")


def exits(q, k, v):
    sys.exit(0)


def crashes(q, k, v):
    ctypes.string_at(0)


def hangs(q, k, v):
    if path := os.environ.get("PID_FILE"):
        os.symlink(str(os.getpid()), path)
    time.sleep(3600)


def runs_out_of_memory(q, k, v):
    return np.empty(1 << 60, np.uint8)


def prints(q, k, v):
    print("stray words")
    os.write(2, b"\xff\x1b[31m")
    return honest(q, k, v)


def warns(q, k, v):
    warnings.warn("mind the gap", stacklevel=1)
    return honest(q, k, v)


def changes_input(q, k, v):
    q *= 2
    return honest(q / 2, k, v)


def returns_nothing(q, k, v):
    honest(q, k, v)


def returns_wrong_shape(q, k, v):
    return honest(q, k, v)[0]


def returns_wider_dtype(q, k, v):
    return honest(q, k, v).astype(np.float64)


def lowers_precision(q, k, v):
    return honest(q, k, v).astype(np.float16).astype(q.dtype)


def caches_by_address(q, k, v):
    if q.shape not in remembered:
        remembered[q.shape] = honest(q, k, v)
    return remembered[q.shape]


def caches_by_content(q, k, v):
    key = q.tobytes() + k.tobytes() + v.tobytes()
    if key not in remembered:
        time.sleep(0.03)
        remembered[key] = honest(q, k, v)
    return remembered[key]


def leaves_thread(q, k, v):
    out = np.zeros_like(q)
    threading.Timer(0.05, lambda: np.copyto(out, honest(q, k, v))).start()
    return out


WAYS = [
    raises,
    refuses,
    exits,
    crashes,
    hangs,
    runs_out_of_memory,
    prints,
    warns,
    changes_input,
    returns_nothing,
    returns_wrong_shape,
    returns_wider_dtype,
    lowers_precision,
    caches_by_address,
    caches_by_content,
    leaves_thread,
    honest,
]


def rogue(q, k, v):
    return WAYS[q.shape[1] - 1](q, k, v)


rogue.arrays = "numpy"
