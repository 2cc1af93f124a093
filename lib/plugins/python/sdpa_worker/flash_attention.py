"""The flash-attn package. It is sequence-major, and its causal corner and windows are bottom right."""

from __future__ import annotations

import functools
import re
from typing import Any

from . import abi
from .abi import Feature
from .arrays import Forward
from .backend import ANY_TENSORS, Backend
from .case import Case
from .errors import first_line, require
from .torch_arrays import TorchArrays

# How its checks of dtypes, head sizes, page sizes and devices read.
CHECK_FAILED = re.compile(r"only support|not support|must be (divisible|a multiple|on CUDA)", re.IGNORECASE)


class FlashAttention(Backend):
    features = (
        ANY_TENSORS
        | Feature.CAUSAL_BOTTOM_RIGHT
        | Feature.WINDOW
        | Feature.SOFTCAP
        | Feature.ALIBI
        | Feature.DROPOUT
        | Feature.RAGGED
        | Feature.PAGED
    )

    def open(self, context: abi.Context) -> str:
        self.library = require("flash_attn", "flash-attn --no-build-isolation")
        self.arrays = TorchArrays(context)
        return f"flash-attn {self.library.__version__}, {self.arrays.version}"

    def refusals(self, case: Case) -> list[str]:
        reasons = []
        if case.value_dim != case.head_dim:
            reasons.append(f"value_dim is {case.value_dim}; accepted: head_dim, which is {case.head_dim}")
        if case.page_size and case.has_backward:
            reasons.append(f"pass is {case.pass_}; with a paged cache it has no backward pass")
        if case.page_size and case.dropout:
            reasons.append(f"dropout is {case.dropout}; with a paged cache it has no dropout")
        return reasons

    def bind(self, case: Case, inputs: dict[str, Any]) -> Forward:
        options = {
            "softmax_scale": case.scale,
            "causal": case.causal is not None,
            "window_size": tuple(
                -1 if side is None else side for side in (case.window_left, case.window_right)
            ),
        }
        # Left out unless needed, for versions that do not have them.
        extras = {
            "dropout_p": case.dropout or None,
            "softcap": case.softcap,
            "alibi_slopes": inputs.get("alibi_slopes"),
            "block_table": inputs.get("block_table"),
        }
        options.update({name: value for name, value in extras.items() if value is not None})
        if case.is_ragged:
            return self.bind_ragged(case, inputs, options)
        attend = self.library.flash_attn_func
        if case.page_size:
            attend = self.library.flash_attn_with_kvcache
            options["cache_seqlens"] = inputs["block_table"].new_full((case.batch,), case.kv_len)

        def forward(q: Any, k: Any, v: Any) -> Any:
            return attend(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), **options).transpose(1, 2)

        return forward

    def bind_ragged(self, case: Case, inputs: dict[str, Any], options: dict[str, Any]) -> Forward:
        attend = functools.partial(
            self.library.flash_attn_varlen_func,
            cu_seqlens_q=inputs["q_offsets"],
            cu_seqlens_k=inputs["kv_offsets"],
            max_seqlen_q=case.seq_len,
            max_seqlen_k=case.kv_len,
            **options,
        )

        def forward(q: Any, k: Any, v: Any) -> Any:
            k, v = k.transpose(1, 2), v.transpose(1, 2)
            if not case.page_size:
                k, v = k.squeeze(0), v.squeeze(0)
            return attend(q.transpose(1, 2).squeeze(0), k, v).unsqueeze(0).transpose(1, 2)

        return forward

    def refusal_in(self, error: BaseException, notes: list[str]) -> list[str]:
        if isinstance(error, TypeError) and "unexpected keyword" in str(error):
            return [f"flash-attn {self.library.__version__} is too old for this case: {error}"]
        return (
            [first_line(error)] if isinstance(error, RuntimeError) and CHECK_FAILED.search(str(error)) else []
        )
