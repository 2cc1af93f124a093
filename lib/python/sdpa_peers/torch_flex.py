"""FlexAttention: every option becomes a mask_mod or a score_mod."""

from __future__ import annotations

import functools
import operator
from typing import Any, Callable

from sdpa_worker import abi
from sdpa_worker.abi import Feature
from sdpa_worker.arrays import Forward
from sdpa_worker.backend import ANY_TENSORS, ANY_VIEW, SCORE_OPTIONS, SELECTED_KEYS, STRUCTURED_MASKS
from sdpa_worker.case import Case
from sdpa_worker.errors import causes, first_line
from sdpa_worker.torch_arrays import TorchArrays

from .library import Library


class Positions:
    """Where flex's (batch, query, key) lie in their sequences. Packed or paged, it sees one long sequence."""

    def __init__(self, torch: Any, case: Case, inputs: dict[str, Any]) -> None:
        self.case = case
        self.torch = torch
        self.device = inputs["q"].device
        seq_lens, kv_lens = case.query_counts, case.key_counts
        if case.is_ragged:
            self.query_entry, self.query_row = self.packed(seq_lens)
            shifts = torch.tensor(kv_lens, device=self.device) - torch.tensor(seq_lens, device=self.device)
            self.query_centre = self.query_row + (
                0 if case.causal == "top_left" else shifts[self.query_entry]
            )
        if case.documents:
            self.document, _ = self.packed(case.documents)
        if case.is_ragged or case.page_size:
            self.key_entry, self.key_row = self.packed(kv_lens)
        if case.page_size:
            pages = inputs["block_table"][self.key_entry, self.key_row // case.page_size].long()
            slots = pages * case.page_size + self.key_row % case.page_size
            unused = torch.full((inputs["k"].shape[0] * case.page_size,), -1, device=self.device)
            self.key_entry = unused.scatter(0, slots, self.key_entry)
            self.key_row = torch.zeros_like(unused).scatter(0, slots, self.key_row)

    def packed(self, lengths: tuple[int, ...]) -> tuple[Any, Any]:
        counts = self.torch.tensor(lengths, device=self.device)
        entries = self.torch.repeat_interleave(counts)
        return entries, self.torch.arange(sum(lengths), device=self.device) - (counts.cumsum(0) - counts)[
            entries
        ]

    @property
    def mixes_sequences(self) -> bool:
        return self.case.is_ragged or self.case.page_size is not None

    def entry(self, batch: Any, query: Any) -> Any:
        return self.query_entry[query] if self.case.is_ragged else batch

    def row(self, query: Any) -> Any:
        return self.query_row[query] if self.case.is_ragged else query

    def column(self, key: Any) -> Any:
        return self.key_row[key] if self.mixes_sequences else key

    def centre(self, query: Any) -> Any:
        """The key on the query's diagonal."""
        if self.case.is_ragged:
            return self.query_centre[query]
        return query + (0 if self.case.causal == "top_left" else self.case.kv_len - self.case.seq_len)

    def distance(self, query: Any, key: Any) -> Any:
        """How far the key lies before the query's centre."""
        return self.centre(query) - self.column(key)

    def index(self, batch: Any, head: Any, query: Any, key: Any) -> tuple[Any, ...]:
        """Into a mask."""
        return self.entry(batch, query), head, self.row(query), self.column(key)


def mask_mod_for(case: Case, at: Positions, shows: Any, blocks: Any, named: Any) -> Callable[..., Any] | None:
    """`shows` is a function of an index into the mask, and `named` is from TorchArrays.named_blocks."""
    heads_per_index = case.heads // named.shape[1] if case.top_k else 0
    left, prefix, chunk, side = case.window_left, case.prefix_len, case.chunk_size, case.block_size
    # Causality hides all that a right side would, unless a prefix widens it.
    right = 0 if case.causal_hides_keys and not prefix else case.window_right
    if (
        left is None
        and right is None
        and shows is None
        and not (at.mixes_sequences or case.has_structured_mask)
    ):
        return None

    def mask_mod(batch: Any, head: Any, query: Any, key: Any) -> Any:
        conditions = []
        if at.mixes_sequences:
            conditions.append(at.key_entry[key] == at.entry(batch, query))
        if left is not None:
            conditions.append(at.distance(query, key) <= left)
        if right is not None:
            conditions.append(at.distance(query, key) >= -right)
        if prefix:
            conditions.append((at.distance(query, key) >= 0) | (at.column(key) < prefix))
        if chunk:
            conditions.append(at.centre(query) // chunk == at.column(key) // chunk)
        if case.documents:
            conditions.append(at.document[query] == at.document[at.column(key)])
        if side:
            conditions.append(blocks[0, head, query // side, at.column(key) // side])
        if case.top_k:
            conditions.append(
                named[batch, head // heads_per_index, query, at.column(key) // case.top_k_block]
            )
        if shows is not None:
            conditions.append(shows(*at.index(batch, head, query, key)))
        return functools.reduce(operator.and_, conditions)

    return mask_mod


def score_mod_for(case: Case, at: Positions, bias: Any, slopes: Any) -> Callable[..., Any] | None:
    cap = case.softcap
    if cap is None and bias is None and slopes is None:
        return None

    def score_mod(score: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
        if cap is not None:
            score = cap * (score / cap).tanh()
        if slopes is not None:
            score = score - slopes[head].to(score.dtype) * at.distance(query, key).abs()
        return score if bias is None else score + bias[at.index(batch, head, query, key)]

    return score_mod


def compiler_refusal(error: BaseException) -> list[str]:
    if "InvalidVecISA" in str(error):
        return ["torch.compile cannot build vector code with this C++ compiler; set CXX to another"]
    # The compiler wraps what it meets, sometimes as text only.
    for cause in causes(error):
        if isinstance(cause, NotImplementedError) or type(cause).__name__ == "InvalidCxxCompiler":
            return [first_line(cause)]
    for line in str(error).splitlines():
        if "NotImplementedError" in line:
            return [line.partition("NotImplementedError")[2].strip(":()'\" ")]
    return []


def is_flex_noise(note: str, compiled: bool) -> bool:
    return "deprecated" in note or (not compiled and "without torch.compile" in note)


class TorchFlex(Library):
    features = (
        ANY_TENSORS
        | SCORE_OPTIONS
        | STRUCTURED_MASKS
        | SELECTED_KEYS
        | Feature.RAGGED
        | Feature.PAGED
        | Feature.SHARED_KV
        | Feature.RETURN_LSE
        | Feature.BIAS_GRAD
        | ANY_VIEW
    )
    arrays: TorchArrays

    def __init__(self, kernel: str) -> None:
        super().__init__(kernel)
        self.compiled = kernel == "flex"

    def load(self, context: abi.Context) -> str:
        self.arrays = TorchArrays(context)
        self.torch = self.arrays.torch
        self.flex = self.arrays.part("nn.attention.flex_attention")
        return f"{self.arrays.version}, FlexAttention {'compiled' if self.compiled else 'not compiled'}"

    def refusals(self, case: Case) -> list[str]:
        if case.page_size and case.layout == "bhsd":
            return ["layout is bhsd; flex takes pages as one long sequence, which without a copy needs bshd"]
        if case.page_size and case.view != "packed":
            return [f"view is {case.view}; flex takes pages as one long sequence, which would need a copy"]
        return []

    def expected_bytes(self, case: Case) -> int:
        # The block mask is made from a whole matrix of int64 distances.
        block_mask = 12 * case.views["q"].shape[2] * case.kv_len * (case.batch if case.is_ragged else 1)
        block_mask *= case.heads if case.block_size or case.top_k else 1
        packing = case.batch if case.is_ragged or case.page_size else 1
        return block_mask + (0 if self.compiled else packing * case.score_bytes(copies=4))

    def options(self, case: Case, inputs: dict[str, Any]) -> dict[str, Any]:
        at = Positions(self.torch, case, inputs)
        mask: Any = inputs.get("mask")
        is_boolean = mask is not None and mask.dtype == self.torch.bool
        named = self.arrays.named_blocks(case, inputs["key_indices"]) if case.top_k else None
        by_head = case.block_size or any(
            one.shape[1] > 1 for one in (mask if is_boolean else None, named) if one is not None
        )
        if mask is not None:
            mask = mask.expand(case.batch, case.heads, case.seq_len, case.kv_len)
        options = {"scale": case.scale, "enable_gqa": case.kv_heads != case.heads}
        shows = self.mask_function() if self.mask_source else lambda *index: mask[index]
        if mask_mod := mask_mod_for(case, at, shows if is_boolean else None, inputs.get("block_mask"), named):
            batch, _, queries, _ = inputs["q"].shape
            keys = inputs["k"].shape[2] * (inputs["k"].shape[0] if case.page_size else 1)
            by_entry = is_boolean or case.top_k or case.page_size is not None
            options["block_mask"] = self.flex.create_block_mask(
                mask_mod,
                batch if by_entry else None,
                case.heads if by_head else None,
                queries,
                keys,
                at.device,
            )
        slopes = inputs.get("alibi_slopes")
        return {**options, "score_mod": score_mod_for(case, at, None if is_boolean else mask, slopes)}

    def bind(self, case: Case, inputs: dict[str, Any]) -> Forward:
        attend = functools.partial(self.flex.flex_attention, **self.options(case, inputs))
        sinks, return_lse = inputs.get("sinks"), case.return_lse

        def forward(q: Any, k: Any, v: Any) -> Any:
            if case.page_size:
                k, v = (pages.transpose(0, 1).flatten(1, 2).unsqueeze(0) for pages in (k, v))
            if sinks is None:
                return attend(q, k, v, return_lse=return_lse)
            # A sink takes its share of the weight that the keys had to themselves.
            out, log_sum = attend(q, k, v, return_lse=True)
            out = (out * (log_sum - sinks[:, None]).sigmoid().unsqueeze(-1)).to(out.dtype)
            return (out, log_sum.logaddexp(sinks[:, None])) if return_lse else out

        if not self.compiled:
            return forward
        # After a few cases the compiler would give up on new shapes, and run them eagerly without a word.
        self.torch.compiler.reset()
        compiled: Forward = self.torch.compile(forward, dynamic=False, fullgraph=True)
        return compiled

    def refusal_in(self, error: BaseException, notes: list[str]) -> list[str]:
        return compiler_refusal(error) or super().refusal_in(error, notes)

    def is_noise(self, note: str) -> bool:
        return is_flex_noise(note, self.compiled)
