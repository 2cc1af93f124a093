"""paddle.nn.functional.scaled_dot_product_attention, pinned to one kernel. Paddle is sequence-major."""

from __future__ import annotations

import contextlib
import functools
import logging
import re
import warnings
from typing import Any

from sdpa_worker import abi, masks
from sdpa_worker.abi import Feature
from sdpa_worker.arrays import Forward
from sdpa_worker.backend import ANY_TENSORS, CAUSAL
from sdpa_worker.case import Case
from sdpa_worker.errors import first_line, require
from sdpa_worker.paddle_arrays import SWAP, PaddleArrays

from .library import Library

KERNELS = {"flash": "FLASH_ATTENTION", "efficient": "EFFICIENT_ATTENTION", "math": "MATH"}
NO_KERNEL = re.compile(r"The kernel .*is not registered|kernel .* not been registered")


class PaddleSdpa(Library):
    features = ANY_TENSORS | CAUSAL | Feature.MASK | Feature.DROPOUT
    arrays: PaddleArrays

    def __init__(self, kernel: str) -> None:
        super().__init__(kernel)
        self.pin = contextlib.ExitStack()
        self.last_call: Any = None
        if kernel == "flash":
            self.features |= Feature.RAGGED

    def load(self, context: abi.Context) -> str:
        self.arrays = PaddleArrays(context)
        self.paddle = self.arrays.paddle
        attention = require("paddle.nn.attention", "'paddlepaddle>=3.3'")
        self.pin.enter_context(attention.sdpa_kernel(getattr(attention.SDPBackend, KERNELS[self.kernel])))
        return f"{self.arrays.version}, {KERNELS[self.kernel]}"

    def refusals(self, case: Case) -> list[str]:
        reasons = []
        if case.is_ragged and "mask" in case.views:
            reasons.append("there is a mask; flash_attn_unpadded takes none")
        if case.is_ragged and case.causal == "top_left" and not case.is_square:
            reasons.append("causal is top_left; accepted for a ragged batch of unequal lengths: bottom_right")
        return reasons

    def expected_bytes(self, case: Case) -> int:
        return case.score_bytes(copies=4) if self.kernel == "math" else 0

    def mask_for(self, case: Case, mask: Any) -> Any:
        """Made once, as a model would make it. Under is_causal Paddle ignores a mask, so they are joined."""
        paddle = self.paddle
        if not case.causal_hides_keys or case.is_plain_causal:
            return mask
        visible = masks.visible_keys(
            case, case.seq_len, case.kv_len, lambda values: paddle.to_tensor(list(values))
        )

        def where(condition: Any, shown: Any, hidden: float) -> Any:
            shown = shown.astype("float64")  # Paddle's has no half types on the CPU.
            return paddle.where(condition, shown, paddle.full_like(shown, hidden))

        return masks.additive_mask(visible[None, None], mask, paddle.zeros([1]), where).astype(case.dtype)

    def bind(self, case: Case, inputs: dict[str, Any]) -> Forward:
        if case.layout == "bhsd":
            warnings.warn(
                'Paddle is sequence-major and gets transposed views; try "layout": "bshd"', stacklevel=1
            )
        attend = self.unpadded(case, inputs) if case.is_ragged else self.padded(case, inputs)

        def forward(q: Any, k: Any, v: Any) -> Any:
            if case.layout == "bshd":
                return attend(q, k, v)
            return attend(q.transpose(SWAP), k.transpose(SWAP), v.transpose(SWAP)).transpose(SWAP)

        self.last_call = functools.partial(forward, inputs["q"], inputs["k"], inputs["v"])
        return forward

    def padded(self, case: Case, inputs: dict[str, Any]) -> Forward:
        return functools.partial(
            self.paddle.nn.functional.scaled_dot_product_attention,
            attn_mask=self.mask_for(case, inputs.get("mask")),
            dropout_p=case.dropout,
            is_causal=case.is_plain_causal,
            scale=case.scale,
        )

    def unpadded(self, case: Case, inputs: dict[str, Any]) -> Forward:
        attend = functools.partial(
            require("paddle.nn.functional.flash_attention", "paddlepaddle").flash_attn_unpadded,
            cu_seqlens_q=inputs["q_offsets"],
            cu_seqlens_k=inputs["kv_offsets"],
            max_seqlen_q=case.seq_len,
            max_seqlen_k=case.kv_len,
            scale=case.head_dim**-0.5 if case.scale is None else case.scale,
            dropout=case.dropout,
            causal=case.causal is not None,
        )
        return lambda q, k, v: attend(q.squeeze(0), k.squeeze(0), v.squeeze(0))[0].unsqueeze(0)

    def logged_reasons(self) -> list[str]:
        """Calls again with the debug log on: it alone has the reasons, but would slow the timed calls."""
        records: list[logging.LogRecord] = []
        logger = logging.getLogger("paddle.nn.functional.sdpa")
        level = logger.level
        logger.setLevel(logging.DEBUG)
        keep: Any = records.append  # As a filter its None keeps the record from being printed.
        logger.addFilter(keep)
        with contextlib.suppress(RuntimeError):
            self.last_call()
        logger.removeFilter(keep)
        logger.setLevel(level)
        return [record.getMessage() for record in records]

    def refusal_in(self, error: BaseException, notes: list[str]) -> list[str]:
        if missing := NO_KERNEL.search(str(error)):
            return [missing.group()]
        if isinstance(error, RuntimeError) and "No available backend" in str(error):
            return self.logged_reasons() or [first_line(error)]
        return super().refusal_in(error, notes)

    def end_case(self) -> None:
        self.last_call = None
        super().end_case()
