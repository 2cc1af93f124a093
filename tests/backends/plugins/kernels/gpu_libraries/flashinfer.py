"""FlashInfer's batch wrappers, with its order of arguments and its conventions, computed on the CPU."""

import math
from types import SimpleNamespace

import torch
from sequences import attend

__version__ = "0.stand-in"


class Wrapper:
    _backend = "auto"

    def __init__(self, float_workspace_buffer, kv_layout="NHD"):
        assert float_workspace_buffer.dtype == torch.uint8 and not float_workspace_buffer.any()
        self.layout = kv_layout

    def keep(
        self,
        sizes,
        packing,
        *,
        q_data_type,
        kv_data_type,
        head_dim_vo=None,
        causal=False,
        sm_scale=None,
        window_left=-1,
        logits_soft_cap=None,
        custom_mask=None,
    ):
        assert self._backend == "auto", "it was planned twice"
        if sizes[2] % 8:
            raise ValueError("head_dim_qk and head_dim_vo must be positive multiples of 8")
        self._backend = "fa2"
        self.expected = (*sizes, head_dim_vo or sizes[2], q_data_type, kv_data_type)
        window = (None if window_left < 0 else window_left, None)
        self.options = {
            "causal": causal,
            "window": window,
            "scale": sm_scale,
            "softcap": logits_soft_cap,
            **packing,
        }
        if custom_mask is not None:
            assert custom_mask.dtype == torch.bool
            keys = packing["key_counts"] if "table" in packing else packing["kv_offsets"].diff()
            masks = custom_mask.split((packing["q_offsets"].diff() * keys).tolist())
            self.options |= {"causal": False, "masks": masks}

    def compute(self, q, k, v, k_scale=1.0, v_scale=1.0, return_lse=False):
        assert (q.shape[1], k.shape[-2], q.shape[2], v.shape[-1], q.dtype, k.dtype) == self.expected
        assert q.is_contiguous() and isinstance(k_scale, float) and isinstance(v_scale, float)
        out, lse = attend(q, k.double() * k_scale, v.double(), **self.options)
        # As it does: after the output has been rounded.
        out *= v_scale
        return (out, lse.T / math.log(2)) if return_lse else out


class BatchPrefillWithRaggedKVCacheWrapper(Wrapper):
    def plan(self, qo_indptr, kv_indptr, num_qo_heads, num_kv_heads, head_dim_qk, **options):
        packing = {"q_offsets": qo_indptr, "kv_offsets": kv_indptr}
        self.keep((num_qo_heads, num_kv_heads, head_dim_qk), packing, **options)

    def run(self, q, k, v, **options):
        assert self.layout == "NHD"
        return self.compute(q, k, v, **options)


class BatchPrefillWithPagedKVCacheWrapper(Wrapper):
    def plan(
        self,
        qo_indptr,
        indptr,
        indices,
        last_page_len,
        num_qo_heads,
        num_kv_heads,
        head_dim_qk,
        page_size,
        **options,
    ):
        assert indptr[-1] == len(indices) and (last_page_len <= page_size).all()
        self.page_size = page_size
        rows = indices.tensor_split(indptr[1:-1].tolist())
        packing = {
            "q_offsets": qo_indptr,
            "table": torch.nn.utils.rnn.pad_sequence(rows, batch_first=True),
            "key_counts": (indptr.diff() - 1).clamp_min(0) * page_size + last_page_len,
        }
        self.keep((num_qo_heads, num_kv_heads, head_dim_qk), packing, **options)

    def run(self, q, paged_kv_cache, **options):
        k, v = (pages.transpose(1, 2) if self.layout == "HND" else pages for pages in paged_kv_cache)
        assert k.shape[1] == self.page_size
        return self.compute(q, k, v, **options)


class BatchDecodeWithPagedKVCacheWrapper(BatchPrefillWithPagedKVCacheWrapper):
    def __init__(self, float_workspace_buffer, kv_layout="NHD", *, use_tensor_cores=False):
        super().__init__(float_workspace_buffer, kv_layout)

    def plan(self, indptr, *others, **options):
        assert not options.keys() & {"causal", "head_dim_vo", "custom_mask"}
        super().plan(torch.arange(len(indptr), dtype=torch.int32), indptr, *others, **options)


class BatchMLAPagedAttentionWrapper(BatchPrefillWithPagedKVCacheWrapper):
    def plan(
        self,
        *,
        metadata,
        num_heads,
        head_dim_ckv,
        head_dim_kpe,
        page_size,
        causal,
        sm_scale,
        lse_mode,
        scale_mode,
        **types,
    ):
        qo_indptr, kv_indptr, kv_indices, kv_len_arr = metadata
        last_page_len = kv_len_arr - (kv_indptr.diff() - 1).clamp_min(0) * page_size
        sizes = (num_heads, 1, head_dim_ckv + head_dim_kpe, page_size)
        options = {"head_dim_vo": head_dim_ckv, "causal": causal, "sm_scale": float(sm_scale), **types}
        super().plan(qo_indptr, kv_indptr, kv_indices, last_page_len, *sizes, **options)
        self.latent, self.modes = head_dim_ckv, (lse_mode, scale_mode)

    def run(self, *, query, kv_cache, return_lse=False, ckv_scale=None, kpe_scale=None):
        assert self.modes == ("base2" if return_lse else "none", "kv-per-tensor" if ckv_scale else "default")
        assert kv_cache.dim() == 3 and ckv_scale == kpe_scale
        k, scales = kv_cache.unsqueeze(2), dict.fromkeys(["k_scale", "v_scale"], ckv_scale or 1.0)
        return super().run(query, (k, k[..., : self.latent]), return_lse=return_lse, **scales)


mla = SimpleNamespace(
    BatchMLAPagedAttentionWrapper=BatchMLAPagedAttentionWrapper,
    MLAPlanMetadata=SimpleNamespace(csr=lambda *tensors: tensors),
)
