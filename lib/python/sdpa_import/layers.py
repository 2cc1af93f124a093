"""Stands in for the attention and the masks of transformers, and records what each layer asks for."""

from __future__ import annotations

import functools
import json
import traceback
from typing import Any, Callable

import torch

from sdpa_capture.arguments import Arguments, Refusal
from sdpa_capture.recording.call import Call
from sdpa_capture.recording.masks import band_at, spans_of
from sdpa_capture.recording.recorder import Recorder

from .weightless import Weightless, storage_of

# A short input shows no long window, so a mask's function is asked about these rows of a long one.
FAR = 1 << 16
ROWS = (0, 1, 2, 100, 1000, 5000, 20_000, FAR // 2 - 1, FAR // 2, 50_000, FAR - 2, FAR - 1)
# Arguments that say what the mask says, or nothing of the result.
IDLE_ARGUMENTS = (
    *("sliding_window", "position_ids", "position_embeddings", "cache_position", "input_ids"),
    *("use_cache", "deterministic"),
    *("output_attentions", "output_hidden_states", "output_router_logits", "return_dict", "logits_to_keep"),
)
GROUP_SIZES = ("block_size", "compress_ratio", "index_kpool")


class LikeTheLastToken(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """A mask's function may look tokens up, as to tell text from images, and the input has few."""

    def __torch_function__(
        self, function: Any, _types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if function is torch.Tensor.__getitem__ and isinstance(arguments[1], tuple):
            table, indices = arguments
            if all(isinstance(index, torch.Tensor) for index in indices):
                arguments = (
                    table,
                    tuple(index.clamp(max=size - 1) for index, size in zip(indices, table.shape)),
                )
        return function(*arguments, **(keywords or {}))


def is_in_attention() -> bool:
    modules = (frame.f_locals.get("self") for frame, _line in traceback.walk_stack(None))
    return any("Attention" in type(module).__name__ for module in modules)


def compressed_fields(compressor: Any, queries: int, keys: int, window: int) -> dict[str, Any]:
    """The layer sees a window, and after those keys one more for each `compress_rate` tokens."""
    rate = compressor.compress_rate
    if keys - queries not in (queries // rate, -(-queries // rate)):  # A last, partial group is masked.
        raise Refusal(f"its compressed keys are not one for each {rate} tokens")
    picked = getattr(getattr(compressor, "indexer", None), "index_topk", None)
    fields = {"kv_len": queries, "causal": True, "window_left": window - 1, "compression": rate}
    return {**fields, **({"top_k": picked} if picked else {})}


def selection_fields(indexer: Any, indices: Any, are_blocks: bool, kv_heads: int) -> dict[str, Any]:
    """Some indexers pick groups of keys, and give each key's index."""
    block = next((getattr(indexer, name) for name in GROUP_SIZES if hasattr(indexer, name)), 1)
    index_heads = indices.shape[1] if indices.dim() == 4 else 1
    if index_heads not in (1, kv_heads):
        raise Refusal(f"it picks keys for {index_heads} heads, and has {kv_heads} KV heads")
    return {
        "causal": True,
        "top_k": indices.shape[-1] if are_blocks else max(indices.shape[-1] // block, 1),
        **({"top_k_block": block} if block > 1 else {}),
        **({"top_k_per_head": True} if index_heads > 1 else {}),
    }


class LayerRecorder(Recorder):
    def __init__(self, values: Weightless) -> None:
        super().__init__(sees_meta_tensors=True)
        self.values = values
        self.indexer: Any = None
        self.mask_fields: dict[int, tuple[Any, Callable[[], dict[str, Any]]]] = {}

    def saw_written_out(self, _found: Any) -> None:
        super().missed("it writes its attention out, and without weights that shows no scale or mask")

    def missed(self, reason: str) -> None:
        """Routers, and mixers of residual streams, have a softmax too."""
        if "follows no product" not in reason or is_in_attention():
            super().missed(reason)

    def read_far(self, function: Any, chunk: int | None) -> dict[str, Any]:
        rows, zero = torch.tensor(ROWS), torch.zeros((1, 1), dtype=torch.long)
        rows_and_keys = rows[:, None], torch.arange(FAR)[None]
        with LikeTheLastToken():
            visible = function(zero, zero, *rows_and_keys)
        if not self.values.is_known(visible):
            raise Refusal("its mask depends on the weights")
        spans = spans_of(visible.cpu().expand(len(rows), FAR))
        spans = spans._replace(row=rows[spans.row], queries=FAR)
        fields, is_exact = band_at("bottom_right", [spans])
        if is_exact:
            return {**fields, **({"causal": True} if "causal" in fields else {})}
        is_causal = not spans.has_holes and torch.equal(spans.last, rows)
        if is_causal and chunk and torch.equal(spans.first, rows // chunk * chunk):
            return {"causal": True, "chunk_size": chunk}
        raise Refusal("its mask is neither a band nor chunks")

    def make_mask(self, batch_size: int, kv_length: int, mask_function: Any, **given: Any) -> Any:
        queries = given.get("q_length") or len(given["cache_position"])
        mask = torch.empty(batch_size, 1, queries, kv_length, dtype=torch.bool, device="meta")
        # Not at once, since some models make masks that no layer uses.
        read = functools.partial(self.read_far, mask_function, given.get("local_size"))
        self.mask_fields[storage_of(mask)] = mask, functools.cache(read)
        return mask

    def visibility(self, mask: Any, is_causal: bool) -> dict[str, Any]:
        if mask is None:
            return {"causal": True} if is_causal else {}
        if storage_of(mask) in self.mask_fields:
            return self.mask_fields[storage_of(mask)][1]()
        return {"own_mask": "bool" if mask.dtype == torch.bool or self.values.is_known(mask) else "additive"}

    def attend_for(
        self,
        module: Any,
        query: Any,
        key: Any,
        value: Any,
        attention_mask: Any = None,
        dropout: float = 0.0,
        scaling: float | None = None,
        is_causal: bool | None = None,
        softcap: float | None = None,
        s_aux: Any = None,
        position_bias: Any = None,
        indices: Any = None,
        block_indices: Any = None,
        **others: Any,
    ) -> tuple[Any, None]:
        unknown = [name for name, one in others.items() if one is not None and name not in IDLE_ARGUMENTS]
        if unknown:
            raise Refusal(f"its attention takes {', '.join(unknown)}, which no case field stands for")
        arguments = Arguments(query, key, value, None, dropout, False, scaling, enable_gqa=True)
        fields = Call(arguments, self.masks, False, softcap, s_aux).fields
        fields.pop("layout", None)
        if is_causal is None:
            is_causal = getattr(module, "is_causal", True)
        fields.update(self.visibility(attention_mask, bool(is_causal) and query.shape[2] > 1))
        if is_causal and (indices is not None or block_indices is not None):
            fields.pop("own_mask", None)  # It spells the indices out.
            # A layer without an indexer takes the indices of an earlier one.
            self.indexer = getattr(module, "indexer", None) or self.indexer
            picked = indices if block_indices is None else block_indices
            fields.update(selection_fields(self.indexer, picked, picked is block_indices, fields["kv_heads"]))
        elif indices is not None or block_indices is not None:
            raise Refusal("it picks keys without being causal")
        if key is value:
            fields["shared_kv"] = True
        if is_causal and "own_mask" in fields and (compressor := getattr(module, "compressor", None)):
            del fields["own_mask"]
            fields.update(
                compressed_fields(compressor, query.shape[2], key.shape[2], others["sliding_window"])
            )
        # T5's cross-attention adds zeros.
        if position_bias is not None and (not self.values.is_known(position_bias) or position_bias.any()):
            fields["mask"] = "additive"
        if getattr(module, "kv_lora_rank", None) and hasattr(module, "qk_rope_head_dim"):
            fields["latent"] = [module.kv_lora_rank, module.qk_rope_head_dim]
        self.calls[json.dumps(fields)] += 1
        return query.new_empty(fields["batch"], query.shape[2], query.shape[1], value.shape[3]), None
