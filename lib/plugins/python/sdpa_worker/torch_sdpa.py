"""torch.nn.functional.scaled_dot_product_attention, pinned to one kernel."""

from __future__ import annotations

import contextlib
import functools
import logging
import re
import warnings
from typing import Any

from . import abi
from .abi import Feature
from .arrays import Forward
from .backend import ANY_TENSORS, CAUSAL, Backend
from .case import Case, View
from .errors import Refusal, first_line, require
from .torch_arrays import TorchArrays

KERNELS = {
    "flash": "FLASH_ATTENTION",
    "efficient": "EFFICIENT_ATTENTION",
    "math": "MATH",
    "cudnn": "CUDNN_ATTENTION",
}
NO_KERNEL = re.compile(r"No (available kernel|viable backend|execution plans)")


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


class TorchSdpa(Backend):
    features = ANY_TENSORS | CAUSAL | Feature.MASK | Feature.DROPOUT | Feature.RAGGED
    arrays: TorchArrays

    def __init__(self, kernel: str) -> None:
        self.kernel = kernel
        self.pin = contextlib.ExitStack()

    def open(self, context: abi.Context) -> str:
        self.arrays = TorchArrays(context)
        self.torch = self.arrays.torch
        if self.kernel in ("efficient", "cudnn") and not self.arrays.on_cuda:
            raise Refusal(f"the device is cpu; PyTorch has its {self.kernel} kernel only for CUDA")
        attention = require("torch.nn.attention", "--upgrade torch")
        if not hasattr(attention.SDPBackend, KERNELS[self.kernel]):
            raise Refusal(
                f"{self.arrays.version} has no {KERNELS[self.kernel]}: `pip install --upgrade torch`"
            )
        # For the life of the process, since entering it takes longer than a small kernel runs.
        self.pin.enter_context(attention.sdpa_kernel(getattr(attention.SDPBackend, KERNELS[self.kernel])))
        # For ragged batches the reasons are logged.
        logger = logging.getLogger("torch.nested._internal.sdpa")
        logger.addHandler(WarningHandler())
        logger.propagate = False
        # PyTorch's own use of a deprecated function there would end up in the row.
        logging.getLogger("torch.fx._symbolic_trace").setLevel(logging.ERROR)
        return f"{self.arrays.version}, {KERNELS[self.kernel]}"

    def refusals(self, case: Case) -> list[str]:
        if case.is_ragged:
            return self.ragged_refusals(case)
        # Asked before any memory is spent, so that `explain` has the answer too. It raises a refusal.
        if choose := getattr(self.torch, "_fused_sdp_choice", None):
            q, k, v = (self.stand_in(case.views[name]).requires_grad_(case.has_backward) for name in "qkv")
            mask = self.stand_in(case.views["mask"]) if "mask" in case.views else None
            with self.torch.set_grad_enabled(case.has_backward):
                choose(q, k, v, attn_mask=mask, is_causal=case.is_plain_causal, **self.options(case))
        return []

    def ragged_refusals(self, case: Case) -> list[str]:
        reasons = []
        if "mask" in case.views:
            reasons.append("there is a mask; PyTorch's jagged tensors take none")
        if case.causal_hides_keys and not case.is_square:
            reasons.append(
                "causal is set and the lengths differ; PyTorch's jagged tensors have no corner for that"
            )
        if case.kv_heads != case.heads:
            reasons.append(f"kv_heads is {case.kv_heads}; PyTorch's jagged tensors have no grouped heads")
        if 0 in (case.seq_lens or ()) + (case.kv_lens or ()):
            reasons.append("a sequence is empty; PyTorch's attention needs lengths of 1 or more")
        return reasons

    def stand_in(self, view: View) -> Any:
        row = self.torch.empty(
            view.shape[-1], dtype=getattr(self.torch, view.dtype), device=self.arrays.device
        )
        return row.expand(view.shape)

    def expected_bytes(self, case: Case) -> int:
        # A boolean mask is converted to an additive one in each call.
        masked = "mask" in case.views or (case.causal_hides_keys and not case.is_plain_causal)
        mask_bytes = case.score_count // case.heads * (case.views["q"].item_size + 1) if masked else 0
        return mask_bytes + (case.score_bytes(copies=3) if self.kernel == "math" else 0)

    @staticmethod
    def options(case: Case) -> dict[str, Any]:
        # Left out unless needed: versions before 2.5 do not have the keyword.
        grouped = {"enable_gqa": True} if case.kv_heads != case.heads else {}
        return {"dropout_p": case.dropout, "scale": case.scale, **grouped}

    def mask_for(self, case: Case, mask: Any) -> Any:
        """What is_causal cannot say goes into the mask, which is made once, as a model would make it."""
        if not case.causal_hides_keys or case.is_plain_causal:
            return mask
        torch, lengths = self.torch, (case.seq_len, case.kv_len)
        if mask is None and self.arrays.on_cuda and self.kernel in ("flash", "efficient"):
            # These two fuse it. Its route to `efficient` knows nothing of grouped heads.
            fused = self.kernel == "flash" or case.kv_heads == case.heads
            if fused and case.seq_len < case.kv_len:
                return require("torch.nn.attention.bias", "--upgrade torch").causal_lower_right(*lengths)
        diagonal = 0 if case.causal == "top_left" else case.kv_len - case.seq_len
        visible = torch.ones(lengths, dtype=torch.bool, device=self.arrays.device).tril(diagonal)
        if mask is not None and mask.dtype == torch.bool:
            visible, mask = visible & mask, None
        if mask is None:
            mask = torch.zeros((), dtype=getattr(torch, case.dtype), device=self.arrays.device)
        return torch.where(visible, mask, -torch.inf)

    def bind(self, case: Case, inputs: dict[str, Any]) -> Forward:
        attend = functools.partial(
            self.torch.nn.functional.scaled_dot_product_attention,
            attn_mask=self.mask_for(case, inputs.get("mask")),
            is_causal=case.is_plain_causal,
            **self.options(case),
        )
        return self.on_jagged(attend, case, inputs) if case.seq_lens and case.kv_lens else attend

    def on_jagged(self, attend: Forward, case: Case, inputs: dict[str, Any]) -> Forward:
        q_offsets = inputs["q_offsets"].long()
        kv_offsets = q_offsets if case.is_square else inputs["kv_offsets"].long()

        def jagged(packed: Any, offsets: Any, lengths: Any) -> Any:
            # With the bounds given, PyTorch need not read the offsets back from the device.
            return self.torch.nested.nested_tensor_from_jagged(
                packed.squeeze(0).transpose(0, 1), offsets, min_seqlen=min(lengths), max_seqlen=max(lengths)
            ).transpose(1, 2)

        def forward(q: Any, k: Any, v: Any) -> Any:
            keys, values = (jagged(packed, kv_offsets, case.kv_lens) for packed in (k, v))
            out = attend(jagged(q, q_offsets, case.seq_lens), keys, values)
            return out.transpose(1, 2).values().transpose(0, 1).unsqueeze(0)

        return forward

    def refusal_in(self, error: BaseException, notes: list[str]) -> list[str]:
        if isinstance(error, TypeError) and "enable_gqa" in str(error):
            return [f"kv_heads differs from heads; {self.arrays.version} has no enable_gqa"]
        if not isinstance(error, RuntimeError) or not NO_KERNEL.search(str(error)):
            return []
        fallback = f"PyTorch has no {self.kernel} kernel for this case on {self.arrays.device}"
        return reasons_about(self.kernel, notes) or [f"{fallback}: {first_line(error).split('. ')[0]}"]
