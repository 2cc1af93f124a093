"""torch.nn.functional.scaled_dot_product_attention, pinned to one kernel or left to choose."""

from __future__ import annotations

import contextlib
import functools
import logging
import re
import warnings
from typing import Any

from sdpa_worker import abi
from sdpa_worker.abi import Feature
from sdpa_worker.arrays import Forward, Operands
from sdpa_worker.backend import ANY_TENSORS, ANY_VIEW, CAUSAL, SELECTED_KEYS, STRUCTURED_MASKS
from sdpa_worker.case import Case
from sdpa_worker.errors import Refusal, first_line
from sdpa_worker.torch_arrays import TorchArrays

from .library import Library

KERNELS = {
    "flash": "FLASH_ATTENTION",
    "efficient": "EFFICIENT_ATTENTION",
    "math": "MATH",
    "cudnn": "CUDNN_ATTENTION",
}
NO_KERNEL = re.compile(r"No (available kernel|viable backend)")


class WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warnings.warn(record.getMessage(), stacklevel=1)


def reasons_about(kernel: str, notes: list[str]) -> list[str]:
    """PyTorch warns "X kernel not used because:" and then the reasons, for each of its kernels in turn."""
    reasons, ours = [], True
    for note in notes:
        if note.endswith("not used because:"):
            ours = kernel in note.lower()
        elif ours and "runtime disabled" not in note:
            reasons.append(note)
    return reasons


class TorchSdpa(Library):
    features = (
        ANY_TENSORS
        | ANY_VIEW
        | Feature.BIAS_GRAD
        | CAUSAL
        | Feature.MASK
        | Feature.DROPOUT
        | Feature.RAGGED
        | Feature.SHARED_KV
    )
    arrays: TorchArrays
    # What is found only after PyTorch has picked a kernel: by cuDNN, and of a mask's dtype.
    refusing_words = re.compile(
        r"No (valid )?(execution plans|engine configs)|hidden_dim sh|CUDNN_STATUS_NOT_SUPPORTED"
        r"|invalid dtype for bias|Expected attn_mask dtype"
    )

    def __init__(self, kernel: str) -> None:
        super().__init__(kernel)
        self.pin = contextlib.ExitStack()
        # It stands for what a model gets, and a model writes a window or any other pattern out as a mask.
        if kernel == "auto":
            self.features |= Feature.WINDOW | STRUCTURED_MASKS | SELECTED_KEYS

    def load(self, context: abi.Context) -> str:
        if self.kernel in ("efficient", "cudnn"):
            self.require_cuda(
                context, "torch", "torch", f"PyTorch has its {self.kernel} kernel only for CUDA"
            )
        self.arrays = TorchArrays(context)
        self.torch = self.arrays.torch
        self.attention = self.arrays.part("nn.attention")
        if self.kernel != "auto":
            self.pin_kernel(KERNELS[self.kernel])
        # For ragged batches the reasons are logged.
        logger = logging.getLogger("torch.nested._internal.sdpa")
        logger.addHandler(WarningHandler())
        logger.propagate = False
        # PyTorch's own use of a deprecated function there would end up in the row.
        logging.getLogger("torch.fx._symbolic_trace").setLevel(logging.ERROR)
        return f"{self.arrays.version}{self.cudnn_version()}, {KERNELS.get(self.kernel, 'its own choice')}"

    def pin_kernel(self, name: str) -> None:
        if not hasattr(self.attention.SDPBackend, name):
            raise Refusal(f"{self.arrays.version} has no {name}: `pip install --upgrade torch`")
        # For the life of the process, since entering it takes longer than a small kernel runs.
        self.pin.enter_context(self.attention.sdpa_kernel(getattr(self.attention.SDPBackend, name)))

    def cudnn_version(self) -> str:
        """Of the library that was loaded, which need not be the one that PyTorch was built with."""
        may_use_it = self.arrays.on_cuda and self.kernel in ("auto", "cudnn")
        if not may_use_it or not (number := self.torch.backends.cudnn.version()):
            return ""
        major, rest = divmod(number, 10000 if number >= 90000 else 1000)
        return f", cuDNN {major}.{rest // 100}.{rest % 100}"

    def refusals(self, case: Case) -> list[str]:
        if case.is_ragged:
            return self.ragged_refusals(case)
        # Asked before any memory is spent, so that `explain` has the answer too. It raises a refusal.
        q, k, v = (
            self.stand_in(case.views[name].shape, case.dtype, case.view == "strided") for name in "qkv"
        )
        mask = None
        if "mask" in case.views:
            mask = self.stand_in(case.views["mask"].shape, case.dtype).requires_grad_(bool(case.biases))
        elif self.kernel == "auto" and case.needs_a_made_mask:
            mask = self.stand_in((case.seq_len, case.kv_len), case.dtype)
        self.choose(case, (q, k, v), mask)
        return []

    def choose(self, case: Case, qkv: Operands, mask: Any) -> None:
        """Asks the function that scaled_dot_product_attention itself asks."""
        torch = self.torch
        with torch.set_grad_enabled(case.has_backward):
            q, k, v = (tensor.detach().requires_grad_(case.has_backward) for tensor in qkv)
            if case.is_ragged:
                select = self.arrays.part("nested._internal.sdpa")._select_sdp_backend
                # Versions before 2.5 lack the last.
                arguments = (q, k, v, None, case.dropout, case.is_plain_causal, False)
                choice = select(*arguments[: select.__code__.co_argcount])
            else:
                choice = torch._fused_sdp_choice(
                    q, k, v, attn_mask=mask, is_causal=case.is_plain_causal, **self.options(case)
                )
        if self.kernel == "auto":
            name = self.attention.SDPBackend(int(choice)).name
            self.selected = next((f"torch:{kernel}" for kernel in KERNELS if KERNELS[kernel] == name), name)

    def ragged_refusals(self, case: Case) -> list[str]:
        reasons = []
        if "mask" in case.views or case.has_window or case.has_structured_mask:
            reasons.append("there is a mask or a window; PyTorch's jagged tensors take none")
        if case.causal_hides_keys and not case.is_square:
            reasons.append(
                "causal is set and the lengths differ; PyTorch's jagged tensors have no corner for that"
            )
        if case.kv_heads != case.heads:
            reasons.append(f"kv_heads is {case.kv_heads}; PyTorch's jagged tensors have no grouped heads")
        if 0 in (case.seq_lens or ()) + (case.kv_lens or ()):
            reasons.append("a sequence is empty; PyTorch's attention needs lengths of 1 or more")
        return reasons

    def stand_in(self, shape: tuple[int, ...], dtype: str, strided: bool = False) -> Any:
        step = 2 if strided else 1
        row = self.torch.empty(step * shape[-1], dtype=getattr(self.torch, dtype), device=self.arrays.device)
        return row[::step].expand(shape)

    def expected_bytes(self, case: Case) -> int:
        # A boolean mask is converted to an additive one in each call.
        masked = "mask" in case.views or case.needs_a_made_mask
        elements = case.score_count // (1 if case.block_size or case.top_k else case.heads)
        mask_bytes = elements * (case.views["q"].item_size + 1) if masked else 0
        # For a ragged batch the choice is not known yet; on the CPU there is only one.
        only_math = self.kernel == "auto" and case.is_ragged and not self.arrays.on_cuda
        stores_scores = self.kernel == "math" or self.selected == "torch:math" or only_math
        return mask_bytes + (case.score_bytes(copies=3) if stores_scores else 0)

    @staticmethod
    def options(case: Case) -> dict[str, Any]:
        # Left out unless needed: versions before 2.5 do not have the keyword.
        grouped = {"enable_gqa": True} if case.kv_heads != case.heads else {}
        return {"dropout_p": case.dropout, "scale": case.scale, **grouped}

    def in_dtype_of(self, q: Any, mask: Any) -> Any:
        """The fused kernels want a mask in q's dtype. One that rounding would change is left as it is."""
        if mask is None or mask.dtype in (self.torch.bool, q.dtype):
            return mask
        converted = mask.to(q.dtype)
        if not self.torch.equal(converted.to(mask.dtype), mask):
            return mask
        warnings.warn(f"the mask was converted to {q.dtype}, exactly; that is not timed", stacklevel=1)
        return converted

    def mask_for(self, case: Case, mask: Any) -> Any:
        """What is_causal cannot say goes into the mask, which is made once, as a model would make it."""
        if not case.needs_a_made_mask:
            return mask
        if mask is None and self.arrays.on_cuda and self.kernel in ("flash", "efficient"):
            # These two fuse it. Its route to `efficient` knows nothing of grouped heads.
            fused = self.kernel == "flash" or case.kv_heads == case.heads
            if fused and case.seq_len < case.kv_len:
                return self.arrays.part("nn.attention.bias").causal_lower_right(case.seq_len, case.kv_len)
        return self.arrays.with_causal_mask(case, mask)

    def bind(self, case: Case, inputs: dict[str, Any]) -> Forward:
        mask = self.in_dtype_of(inputs["q"], inputs.get("mask"))
        if case.block_size or case.top_k:
            mask = self.arrays.with_causal_mask(
                case, mask, inputs.get("block_mask"), inputs.get("key_indices")
            )
        else:
            mask = self.mask_for(case, mask)
        attend = functools.partial(
            self.torch.nn.functional.scaled_dot_product_attention,
            attn_mask=mask,
            is_causal=case.is_plain_causal,
            **self.options(case),
        )
        qkv = (inputs["q"], inputs["k"], inputs["v"])
        to_jagged = self.jagged_maker(case, inputs) if case.is_ragged else None
        if self.kernel == "auto":
            self.choose(case, to_jagged(*qkv) if to_jagged else qkv, mask)
        if to_jagged is None:
            return attend
        return lambda q, k, v: (
            attend(*to_jagged(q, k, v)).transpose(1, 2).values().transpose(0, 1).unsqueeze(0)
        )

    def jagged_maker(self, case: Case, inputs: dict[str, Any]) -> Forward:
        q_offsets = inputs["q_offsets"].long()
        kv_offsets = q_offsets if case.is_square else inputs["kv_offsets"].long()

        def jagged(packed: Any, offsets: Any, lengths: Any) -> Any:
            # With the bounds given, PyTorch need not read the offsets back from the device.
            return self.torch.nested.nested_tensor_from_jagged(
                packed.squeeze(0).transpose(0, 1), offsets, min_seqlen=min(lengths), max_seqlen=max(lengths)
            ).transpose(1, 2)

        return lambda q, k, v: (
            jagged(q, q_offsets, case.seq_lens),
            jagged(k, kv_offsets, case.kv_lens),
            jagged(v, kv_offsets, case.kv_lens),
        )

    def refusal_in(self, error: BaseException, notes: list[str]) -> list[str]:
        if not isinstance(error, RuntimeError) or not NO_KERNEL.search(str(error)):
            return super().refusal_in(error, notes)
        kernel = "" if self.kernel == "auto" else self.kernel
        fallback = f"PyTorch has no {kernel or 'attention'} kernel for this case on {self.arrays.device}"
        return reasons_about(kernel, notes) or [f"{fallback}: {first_line(error).split('. ')[0]}"]
