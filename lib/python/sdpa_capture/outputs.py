"""Keeps what the outermost modules return, so that `try` can compare two runs."""

from __future__ import annotations

import functools
import hashlib
import io
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Callable

import torch

from .dispatcher import count_modes, has_values, is_transformed
from .journal import Journal, write_tensor

MOST_BYTES = 2 << 30
HEAD_NAMES = ("lm_head", "head", "classifier")


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        if has_values(value) and (value.is_nested or value.layout == torch.strided):
            yield torch.nested.to_padded_tensor(value, 0) if value.is_nested else value
    elif isinstance(value, (Mapping, list, tuple)):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(part)
    elif hasattr(value, "__dataclass_fields__"):
        yield from tensors_in([getattr(value, name, None) for name in value.__dataclass_fields__])


def digest_of(module: Any, inputs: Any) -> str:
    """Floating inputs count by their shapes: they may be earlier outputs, whose drift is what is measured."""
    content = io.BytesIO()
    content.write(type(module).__name__.encode())
    for tensor in tensors_in(inputs):
        content.write(str(tuple(tensor.shape)).encode())
        if not tensor.is_floating_point() and not tensor.is_complex():
            write_tensor(content, tensor)
    return hashlib.sha256(content.getvalue()).hexdigest()[:16]


def logit_counts(module: Any) -> set[int]:
    """The widths that mark a bare tensor as logits: a vocabulary's, or that of a layer named as a head."""
    counts = set()
    for name, part in module.named_modules():
        shape: Any = getattr(getattr(part, "weight", None), "shape", ())
        kind = getattr(part, "original_name", type(part).__name__)  # TorchScript's modules have the first.
        is_vocabulary = kind == "Embedding" or isinstance(part, torch.nn.Embedding)
        if len(shape) == 2 and (name in HEAD_NAMES or (is_vocabulary and shape[0] != shape[1])):
            counts.add(shape[0])
    return counts - {1}


class Outputs:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.kept_bytes = 0
        self.logit_counts: weakref.WeakKeyDictionary[Any, set[int]] = weakref.WeakKeyDictionary()

    def before(self, module: Any, inputs: Any) -> Callable[[Any], None]:
        is_capturing = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
        if is_capturing or count_modes() or is_transformed() or torch.jit.is_tracing():
            return lambda _result: None
        return functools.partial(self.keep, module, digest_of(module, inputs))

    def main_output(self, module: Any, result: Any) -> tuple[Any, bool]:
        """The logits, or else the first floating tensor that is more than a loss."""
        named = result.get("logits") if isinstance(result, Mapping) else getattr(result, "logits", None)
        if (logits := next(tensors_in(named), None)) is not None:
            return logits, logits.dim() > 0 and logits.shape[-1] > 1
        tensors = [one for one in tensors_in(result) if one.is_floating_point()]
        tensor = next((one for one in tensors if one.dim()), tensors[0] if tensors else None)
        if module not in self.logit_counts:
            self.logit_counts[module] = logit_counts(module)
        return tensor, tensor is not None and tensor.dim() > 0 and tensor.shape[-1] in self.logit_counts[
            module
        ]

    def keep(self, module: Any, digest: str, result: Any) -> None:
        tensor, is_logits = self.main_output(module, result)
        rows = width = 0
        if tensor is not None and tensor.numel():
            width = tensor.shape[-1] if tensor.dim() else 1
            rows = min(tensor.numel() // width, (MOST_BYTES - self.kept_bytes) // (4 * width))
            if rows * width < tensor.numel():
                self.journal.note(f"the drift is of the first {MOST_BYTES >> 30} GiB of the output")
        with self.journal.lock:
            if rows:
                with open(f"{self.journal.stem}.outputs", "ab") as file:
                    write_tensor(file, tensor.detach().reshape(-1, width)[:rows].float())
            self.kept_bytes += 4 * rows * width
            self.journal.write(
                "output", {"inputs": digest, "rows": rows, "width": width, "logits": is_logits}
            )
