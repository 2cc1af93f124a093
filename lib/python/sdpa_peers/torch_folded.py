"""PyTorch's flash kernel with each group of heads folded into the query length."""

from __future__ import annotations

import functools
from typing import Any

from sdpa_worker.abi import Feature
from sdpa_worker.arrays import Forward
from sdpa_worker.backend import ANY_TENSORS, CAUSAL
from sdpa_worker.case import Case

from .torch_sdpa import TorchSdpa


class TorchFolded(TorchSdpa):
    features = ANY_TENSORS | CAUSAL | Feature.MASK

    def __init__(self, _kernel: str) -> None:
        super().__init__("flash")

    def refusals(self, case: Case) -> list[str]:
        if case.kv_heads == case.heads:
            return ["kv_heads equals heads, so there is nothing to fold; torch:flash is the same call"]
        if case.is_plain_causal:
            return ["causal is set; folded heads would lose is_causal, so torch:flash is the better call"]
        return super().refusals(case)

    def expected_bytes(self, case: Case) -> int:
        return super().expected_bytes(case) * (case.heads // case.kv_heads)

    def arrange(self, case: Case, name: str, tensor: Any) -> Any:
        if name in ("k", "v"):
            return tensor
        return self.arrays.contiguous(tensor, "bhsd").view(case.batch, case.kv_heads, -1, tensor.shape[-1])

    def restore(self, case: Case, name: str, result: Any) -> Any:
        return result.reshape(case.views[name].shape)

    @staticmethod
    def folded_mask(case: Case, mask: Any) -> Any:
        if mask is None:
            return None
        mask = mask[(None,) * (4 - mask.dim())]
        batch, heads, queries, keys = mask.shape
        if heads == queries == 1:
            return mask
        heads = case.heads if heads > 1 else case.heads // case.kv_heads
        rows = case.heads // case.kv_heads * case.seq_len
        return mask.expand(batch, heads, case.seq_len, keys).reshape(batch, -1, rows, keys)

    def bind(self, case: Case, inputs: dict[str, Any]) -> Forward:
        mask = self.mask_for(case, self.in_dtype_of(inputs["q"], inputs.get("mask")))
        return functools.partial(
            self.torch.nn.functional.scaled_dot_product_attention,
            attn_mask=self.folded_mask(case, mask),
            scale=case.scale,
        )

    def mask_for(self, case: Case, mask: Any) -> Any:
        # Never PyTorch's fused corner, which knows nothing of the folding.
        return self.arrays.with_causal_mask(case, mask) if case.needs_a_made_mask else mask
