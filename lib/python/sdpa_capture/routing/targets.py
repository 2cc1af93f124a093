"""What a call can be routed to. Each gets it in four dimensions, and may raise a Refusal."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Callable

import torch

from ..arguments import Arguments, Refusal, on_pytorch
from ..dispatcher import count_modes
from . import library
from .library import Cache, checked, describe, empty_output
from .operators import PLUGIN_PREFIX, attend_with_autograd, call_for, number_of

AUTO = ("flash", "efficient", "math")
# Each with the name of its switch in torch.backends.cuda, which holds for the CPU too.
TORCH_KERNELS = {"flash": "flash", "efficient": "mem_efficient", "math": "math", "cudnn": "cudnn"}
NEEDS_LSE = "compiled or transformed code needs the softmax's denominators too"


class Target:
    name: str
    reads_caches = False

    @functools.cached_property
    def event(self) -> str:
        return f"routed: {self.name}"

    def attend(self, call: Arguments, cache: Cache | None = None, lse: Any = None) -> Any:
        """`lse` is to be written too, for a call whose backward pass is PyTorch's."""
        raise NotImplementedError


class LibraryKernel(Target):
    """One of ours, or a C plugin."""

    reads_caches = True

    def __init__(self, backend: str, name: str = "") -> None:
        self.backend, self.name = backend, name or backend
        self.number = number_of(backend)
        self.is_plugin = backend.startswith(PLUGIN_PREFIX)

    def attend(self, call: Arguments, cache: Cache | None = None, lse: Any = None) -> Any:
        q, k, v, mask, dropout = call[:5]
        if mask is not None and mask.requires_grad and torch.is_grad_enabled():
            raise Refusal("the mask needs a gradient")
        if dropout and (lse is not None or (q.is_cuda and torch.cuda.is_current_stream_capturing())):
            raise Refusal("there is dropout in compiled code or in a CUDA graph")
        if lse is None and (count_modes() or call.keeps_gradients() or torch._C._is_tracing()):
            if cache:
                raise Refusal("no gradient goes through a quantised cache; use torch.no_grad")
            return self.with_seed(call, functools.partial(attend_with_autograd, self.backend, call))
        if self.is_plugin or not q.stride(3) == k.stride(3) == v.stride(3) == 1:
            call = call_for(self.backend, *call)
        out = empty_output(call.q, v)
        extras = None if lse is None else {library.LSE: lse}
        if dropout:
            self.with_seed(
                call, lambda seed: self.run(describe(self.number, call, out, None, int(seed), None, cache))
            )
        else:
            self.run(describe(self.number, call, out, extras, 0, None, cache))
        return out

    @staticmethod
    def run(described: bytes) -> None:
        checked(library.run(described))

    @staticmethod
    def with_seed(call: Arguments, run: Callable[[Any], Any]) -> Any:
        """From PyTorch's generator, which a refused call leaves as it was."""
        if not call.dropout:
            return run(None)
        state = None if count_modes() else torch.get_rng_state()
        try:
            return run(torch.randint(1 << 62, (), device="cpu"))
        except Refusal:
            if state is not None:
                torch.set_rng_state(state)
            raise


class TorchKernel(Target):
    def __init__(self, kernel: str) -> None:
        self.kernel, self.name = kernel, f"torch:{kernel}"

    def attend(self, call: Arguments, cache: Cache | None = None, lse: Any = None) -> Any:
        if lse is not None:
            raise Refusal("compiled or transformed code has chosen its kernel already")
        if self.kernel == "auto":
            return on_pytorch(call)
        # torch.nn.attention.sdpa_kernel takes longer than a small kernel.
        switches = torch.backends.cuda
        before = {name: getattr(switches, f"{name}_sdp_enabled")() for name in TORCH_KERNELS.values()}
        try:
            for name in before:
                getattr(switches, f"enable_{name}_sdp")(name == TORCH_KERNELS[self.kernel])
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return on_pytorch(call)
        except RuntimeError as error:
            if "No available kernel" in str(error) or "No viable backend" in str(error):
                raise Refusal("PyTorch has no such kernel for these inputs") from error
            raise
        finally:
            for name, was_on in before.items():
                getattr(switches, f"enable_{name}_sdp")(was_on)


class LatePlugin(Target):
    """Loaded at the first call, since it may import what the program was importing when PyTorch loaded."""

    def __init__(self, plugin: dict[str, str], report: Callable[[str], None]) -> None:
        self.plugin, self.report = plugin, report
        self.name = plugin["name"]
        self.reads_caches = not plugin["function"]

    @functools.cached_property
    def target(self) -> Target:
        from .functions import load_function

        path = list(sys.path)
        try:
            if self.plugin["function"]:
                return load_function(self.plugin["file"], self.plugin["function"], self.name)
            return LibraryKernel(PLUGIN_PREFIX + self.plugin["file"], self.name)
        except Exception as error:
            self.report(f"cannot load the plugin {self.name}: {error}")
            raise
        finally:
            sys.path[:] = path + [folder for folder in sys.path if folder not in path]

    def attend(self, call: Arguments, cache: Cache | None = None, lse: Any = None) -> Any:
        try:
            return self.target.attend(call, cache, lse)
        except (ValueError, RuntimeError) as error:
            if str(error).startswith("cannot load the plugin"):
                self.report(str(error))
            raise


@functools.cache
def targets_named(name: str) -> tuple[Target, ...]:
    library_name, _, kernel = name.strip().lower().partition(":")
    if library_name == "torch" and (kernel == "auto" or kernel in TORCH_KERNELS):
        return (TorchKernel(kernel),)
    if name.endswith(".so"):
        return (LibraryKernel(PLUGIN_PREFIX + os.path.abspath(name), Path(name).stem),)
    return tuple(map(LibraryKernel, AUTO if library_name == "auto" else [name.strip().lower()]))


def targets_of(backends: Any) -> list[Target]:
    """From a name, a function, or a list of them. Raises a ValueError for anything else."""
    if isinstance(backends, (str, os.PathLike)):
        return [target for name in os.fspath(backends).split(",") for target in targets_named(name)]
    if callable(backends):
        from .functions import FunctionTarget

        return [FunctionTarget(backends)]
    targets = (
        [target for one in backends for target in targets_of(one)] if isinstance(backends, Iterable) else []
    )
    if not targets:
        raise ValueError(f"got {backends!r}, expected a backend's name, a function, or a list of them")
    return targets
