"""FlashAttention 2, 3 and 4. They are sequence-major, with causality and windows from the bottom right."""

from __future__ import annotations

import abc
import functools
import itertools
import math
import re
from typing import Any

from sdpa_worker import abi
from sdpa_worker.abi import Feature
from sdpa_worker.arrays import Forward
from sdpa_worker.backend import ANY_TENSORS, HALF_TENSORS
from sdpa_worker.case import Case
from sdpa_worker.errors import Refusal, require
from sdpa_worker.torch_arrays import TorchArrays

from .library import Library, version_of
from .sequence_major import from_rows, is_latent, to_rows

IN_EVERY_VERSION = (
    Feature.CAUSAL_BOTTOM_RIGHT
    | Feature.WINDOW
    | Feature.SOFTCAP
    | Feature.RAGGED
    | Feature.PAGED
    | Feature.BACKWARD
    | Feature.SHARED_KV
    | Feature.DOCUMENTS
    | Feature.RETURN_LSE
    | Feature.VIEW_FUSED
    | Feature.VIEW_MIXED
)


def splitting(case: Case) -> dict[str, int]:
    """Versions 3 and 4 split the keys among blocks only when asked; 0 leaves the count to them."""
    reads_a_cache = case.page_size is not None or case.seq_len < case.kv_len
    return {"num_splits": 0} if reads_a_cache and not case.has_backward else {}


class FlashAttention(Library):
    arrays: TorchArrays
    library: Any
    # How their checks of dtypes, head sizes, page sizes and devices read.
    refusing_words = re.compile(
        r"only .*support|not support|(must|should) be (divisible|a multiple|on CUDA)|headdim is different",
        re.IGNORECASE,
    )
    # A window's side that has no bound.
    unbounded: int | None = -1
    cuts_v_from_k = True

    @abc.abstractmethod
    def extras(self, case: Case, inputs: dict[str, Any]) -> dict[str, Any]:
        """This version's own keywords."""

    @abc.abstractmethod
    def paged(self, case: Case, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The function for a paged cache, and the keywords that describe the cache."""

    def lse_keyword(self, case: Case) -> str:
        """With it, the log-sum-exp is the second result."""
        return "return_softmax_lse" if case.page_size else "return_attn_probs"

    def refusals(self, case: Case) -> list[str]:
        reasons = []
        if case.page_size and case.has_backward:
            reasons.append(f"pass is {case.pass_}; with a paged cache it has no backward pass")
        if case.documents and (case.page_size or case.chunk_size):
            reasons.append("it takes documents as sequences of their own, so with neither pages nor chunks")
        return reasons

    def expected_bytes(self, case: Case) -> int:
        return case.input_bytes if case.documents and case.layout == "bhsd" else 0

    def arrange(self, case: Case, name: str, tensor: Any) -> Any:
        rows = to_rows(case, name, tensor)
        if not case.documents:
            return rows
        return (rows if case.batch == 1 else self.arrays.contiguous(rows)).flatten(0, 1)

    def restore(self, case: Case, name: str, result: Any) -> Any:
        if name != "lse":
            return from_rows(case, name, result)
        if result.dim() == 2:
            result = result.unflatten(1, (case.views["lse"].shape[0], -1)).transpose(0, 1)
        # It may mark a row that sees no key with plus infinity.
        return result.masked_fill(result == math.inf, -math.inf)

    def descales(self, case: Case, inputs: dict[str, Any]) -> list[Any]:
        """Of q, k and v: it wants one for each sequence and KV head."""
        shape = (case.batch * len(case.documents or [0]), case.kv_heads)
        q, k, v = (self.arrays.following(inputs[f"{name}_scale"].expand(shape)) for name in "qkv")
        return [q, k, k if case.shared_kv else v]

    def documents(self, lengths: tuple[int, ...]) -> dict[str, Any]:
        offsets, longest = self.arrays.integers([0, *itertools.accumulate(lengths)]), max(lengths)
        return {
            "cu_seqlens_q": offsets,
            "cu_seqlens_k": offsets,
            "max_seqlen_q": longest,
            "max_seqlen_k": longest,
        }

    def queries(self, case: Case, inputs: dict[str, Any]) -> dict[str, Any]:
        return {"cu_seqlens_q": inputs["q_offsets"], "max_seqlen_q": case.seq_len} if case.is_ragged else {}

    def ragged(self, case: Case, inputs: dict[str, Any]) -> dict[str, Any]:
        keys = {"cu_seqlens_k": inputs["kv_offsets"], "max_seqlen_k": case.kv_len}
        return {**self.queries(case, inputs), **keys}

    def bind(self, case: Case, inputs: dict[str, Any]) -> Forward:
        if case.page_size:
            function, packing = self.paged(case, inputs)
        elif case.is_ragged:
            function, packing = self.library.flash_attn_varlen_func, self.ragged(case, inputs)
        elif case.documents:
            function, packing = (
                self.library.flash_attn_varlen_func,
                self.documents(case.documents * case.batch),
            )
        else:
            function, packing = self.library.flash_attn_func, {}
        sides = (case.window_left, case.window_right)
        extras = {
            "softcap": case.softcap,
            self.lse_keyword(case): case.return_lse or None,
            **self.extras(case, inputs),
        }
        attend = functools.partial(
            function,
            softmax_scale=case.scale,
            causal=case.causal is not None,
            window_size=tuple(self.unbounded if side is None else side for side in sides),
            **packing,
            # Left out unless needed, for releases that do not have them.
            **{name: value for name, value in extras.items() if value is not None},
        )

        return_lse = case.return_lse

        def forward(q: Any, k: Any, v: Any) -> Any:
            # Version 4, and early releases of version 3, return the log-sum-exp unasked.
            result = attend(q, k, v)
            return result[:2] if return_lse else result[0] if isinstance(result, tuple) else result

        if not is_latent(case):
            return forward
        # Its scores are q k + qv v, where q and k are the columns that V lacks.
        q_rest, k_rest = (inputs[name][..., case.value_dim :] for name in "qk")
        attend = functools.partial(attend, qv=inputs["q"][..., : case.value_dim])
        return lambda _q, _k, v: forward(q_rest, k_rest, v)


class FlashAttention2(FlashAttention):
    features = ANY_TENSORS | IN_EVERY_VERSION | Feature.ALIBI | Feature.DROPOUT

    def load(self, context: abi.Context) -> str:
        self.library = require("flash_attn", "flash-attn --no-build-isolation")
        if not hasattr(self.library, "flash_attn_func"):
            raise Refusal(
                "the flash_attn package has no flash_attn_func: for FlashAttention-4 name the backend "
                "flash-attn:4, and for version 2 `pip install flash-attn --no-build-isolation`"
            )
        self.arrays = TorchArrays(context)
        return f"flash-attn {self.library.__version__}, {self.arrays.version}"

    def refusals(self, case: Case) -> list[str]:
        reasons = super().refusals(case)
        if case.value_dim != case.head_dim:
            reasons.append(f"value_dim is {case.value_dim}; accepted: head_dim, which is {case.head_dim}")
        if case.page_size and case.dropout:
            reasons.append(f"dropout is {case.dropout}; with a paged cache it has no dropout")
        if case.return_lse and "alibi_slopes" in case.views and (case.causal or case.window_right == 0):
            reasons.append("return_lse is true; under a causal mask its ALiBi shifts each row's LSE")
        return reasons

    def lse_keyword(self, case: Case) -> str:
        return "return_attn_probs" if case.is_ragged else super().lse_keyword(case)

    def extras(self, case: Case, inputs: dict[str, Any]) -> dict[str, Any]:
        return {"dropout_p": case.dropout or None, "alibi_slopes": inputs.get("alibi_slopes")}

    def paged(self, case: Case, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        table = {"block_table": inputs["block_table"]}
        if case.is_ragged:
            return self.library.flash_attn_varlen_func, {**table, **self.ragged(case, inputs)}
        lengths = self.arrays.integers(case.key_counts)
        return self.library.flash_attn_with_kvcache, {**table, "cache_seqlens": lengths}


class FlashAttention3(FlashAttention):
    features = HALF_TENSORS | IN_EVERY_VERSION | Feature.FLOAT8_E4M3 | Feature.CHUNK_SIZE
    refusing_errors = (AssertionError, ValueError)

    def load(self, context: abi.Context) -> str:
        install = "--no-build-isolation ./hopper in a clone of flash-attention"
        self.require_cuda(context, "flash_attn_interface", install, "FlashAttention-3 needs CUDA")
        # There it has no machine code, and would exit the process in every case.
        if context.compute_capability >= 100:
            raise Refusal(f"the GPU is sm_{context.compute_capability}; accepted: sm_80 to sm_90")
        self.arrays = TorchArrays(context)
        self.library = require("flash_attn_interface", install)
        return f"FlashAttention-3 {version_of(self.library, 'flash_attn_3')}, {self.arrays.version}"

    def refusals(self, case: Case) -> list[str]:
        reasons = super().refusals(case)
        if case.chunk_size and case.has_backward:
            reasons.append(f"pass is {case.pass_}; with chunks it has no backward pass")
        return reasons

    def extras(self, case: Case, inputs: dict[str, Any]) -> dict[str, Any]:
        descales = self.descales(case, inputs) if "q_scale" in inputs else []
        named = dict(zip(("q_descale", "k_descale", "v_descale"), descales))
        return {"attention_chunk": case.chunk_size, **named, **splitting(case)}

    def paged(self, case: Case, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        cache = {"page_table": inputs["block_table"], "cache_seqlens": self.arrays.integers(case.key_counts)}
        return self.library.flash_attn_with_kvcache, {**cache, **self.queries(case, inputs)}


class FlashAttention4(FlashAttention):
    features = HALF_TENSORS | IN_EVERY_VERSION | Feature.SINKS | Feature.FLOAT8_E4M3 | Feature.TOP_K
    refusing_errors = (AssertionError, ValueError)
    unbounded = None

    def load(self, context: abi.Context) -> str:
        install = "--pre flash-attn-4"
        self.require_cuda(context, "flash_attn", install, "FlashAttention-4 needs CUDA")
        self.arrays = TorchArrays(context)
        self.library = require("flash_attn.cute", install)
        # Its kernels are compiled in the first call, so the compiler's version is theirs too.
        compiler = require("cutlass", "nvidia-cutlass-dsl").__version__
        version = version_of(self.library, "flash-attn-4")
        return f"FlashAttention-4 {version}, CuTe DSL {compiler}, {self.arrays.version}"

    def refusals(self, case: Case) -> list[str]:
        reasons = super().refusals(case)
        if case.top_k and (not is_latent(case) or case.page_size or case.documents or case.top_k % 128):
            reasons.append(
                f"top_k is {case.top_k}; accepted: multiples of 128, in latent attention"
                " without pages or documents"
            )
        return reasons

    def extras(self, case: Case, inputs: dict[str, Any]) -> dict[str, Any]:
        indices = to_rows(case, "q", inputs["key_indices"]).squeeze(-2) if case.top_k else None
        scales = self.library.TensorwiseScales(*self.descales(case, inputs)) if "q_scale" in inputs else None
        return {
            "learnable_sink": inputs.get("sinks"),
            "scales": scales,
            "gather_kv_indices": indices,
            **splitting(case),
        }

    def lse_keyword(self, case: Case) -> str:
        return "return_lse"

    def restore(self, case: Case, name: str, result: Any) -> Any:
        # Its latent kernels put the heads last.
        return super().restore(case, name, result.mT if name == "lse" and is_latent(case) else result)

    def paged(self, case: Case, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        cache = {
            "page_table": inputs["block_table"],
            "seqused_k": self.arrays.integers(case.key_counts),
            "max_seqlen_k": case.kv_len,
        }
        return self.library.flash_attn_varlen_func, {**cache, **self.queries(case, inputs)}
