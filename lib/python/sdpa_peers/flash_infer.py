"""FlashInfer's batch wrappers, as a server uses them: planned once, and then run. It has no backward pass."""

from __future__ import annotations

import functools
import itertools
import math
import os
import re
import sys
from typing import Any

from sdpa_worker import abi
from sdpa_worker.abi import Feature
from sdpa_worker.arrays import Forward
from sdpa_worker.backend import HALF_TENSORS
from sdpa_worker.case import Case
from sdpa_worker.errors import require
from sdpa_worker.torch_arrays import TorchArrays

from .library import Library
from .sequence_major import from_rows, is_latent, is_pages

# For the partial results of split keys. Its documents ask for 128 MiB, which long prefills overflow.
WORKSPACE_BYTES = 512 << 20
# Decoding takes only pages, and splits the keys only between them, so an unpaged cache is read as small ones.
LONGEST_PAGE = 16


def is_decode(case: Case) -> bool:
    return set(case.query_counts) == {1} and case.value_dim == case.head_dim and not case.has_structured_mask


def reads_pages(case: Case) -> bool:
    return bool(case.page_size) or is_decode(case) or is_latent(case)


def needs_custom_mask(case: Case) -> bool:
    """Documents alone are sequences of their own, which costs nothing for the keys that they hide."""
    return bool(case.prefix_len or case.chunk_size or (case.documents and case.page_size))


def is_causal(case: Case) -> bool:
    return case.causal is not None or case.window_right == 0


def page_size_of(case: Case) -> int:
    return case.page_size or math.gcd(LONGEST_PAGE, *case.key_counts)


class WorkspaceArrays(TorchArrays):
    # The workspace is of our choosing, and FlashInfer does not say how much of it a call uses.
    hides_memory = True


class FlashInfer(Library):
    features = (
        HALF_TENSORS
        | Feature.CAUSAL_BOTTOM_RIGHT
        | Feature.WINDOW
        | Feature.SOFTCAP
        | Feature.RAGGED
        | Feature.PAGED
        | Feature.KV_FLOAT8_E4M3
        | Feature.KV_FLOAT8_E5M2
        | Feature.SHARED_KV
        | Feature.DOCUMENTS
        | Feature.PREFIX_LEN
        | Feature.CHUNK_SIZE
        | Feature.RETURN_LSE
    )
    cuts_v_from_k = True
    arrays: TorchArrays
    refusing_errors = (AssertionError, ValueError)
    # It compiles each variant in the first call, and some variants only the compiler refuses.
    refusing_words = re.compile(
        r"unsupported|not support|only support|requires GPUs|must have (the )?same|Buffer overflow"
        r"|Could not find nvcc|Ninja build failed",
        re.IGNORECASE,
    )

    def __init__(self, kernel: str) -> None:
        super().__init__(kernel)
        # It takes the cache's scales as numbers on the host. By keyword: their tensors, and their values.
        self.scale_tensors: dict[str, Any] = {}
        self.scales: dict[str, float] = {}

    def load(self, context: abi.Context) -> str:
        self.require_cuda(context, "flashinfer", "flashinfer-python", "FlashInfer needs CUDA")
        self.arrays = WorkspaceArrays(context)
        # It looks for ninja on PATH, and --python activates no environment.
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
        self.library = require("flashinfer", "flashinfer-python")
        return f"FlashInfer {self.library.__version__}, {self.arrays.version}"

    def refusals(self, case: Case) -> list[str]:
        kind = "paged prefill" if case.page_size else "ragged prefill"
        self.selected = "MLA" if is_latent(case) else "decode" if is_decode(case) else kind
        reasons = []
        if case.window_right and not case.causal:
            reasons.append(f"window_right is {case.window_right}; accepted: 0, or none")
        if is_latent(case) and case.kv_heads != 1:
            reasons.append(f"kv_heads is {case.kv_heads}; its latent attention has one")
        if is_latent(case) and (case.window_left is not None or case.softcap or case.has_structured_mask):
            reasons.append("its latent attention has no window, no softcap, and no mask but the causal one")
        return reasons

    def expected_bytes(self, case: Case) -> int:
        mask_bytes = 3 * case.score_count // case.heads if needs_custom_mask(case) else 0
        return WORKSPACE_BYTES + mask_bytes + (case.input_bytes if case.layout == "bhsd" else 0)

    def arrange(self, case: Case, name: str, tensor: Any) -> Any:
        if is_pages(case, name):
            return tensor if case.layout == "bhsd" else tensor.transpose(1, 2)
        rows = self.arrays.contiguous(tensor.transpose(1, 2)).flatten(0, 1)
        return rows.unflatten(0, (-1, page_size_of(case))) if name != "q" and reads_pages(case) else rows

    def restore(self, case: Case, name: str, result: Any) -> Any:
        if name == "lse":  # It is in base 2, with the heads last.
            return from_rows(case, name, result.unsqueeze(-1)).squeeze(-1) * math.log(2)
        return from_rows(case, name, result)

    def offsets(self, counts: Any) -> Any:
        return self.arrays.integers([0, *itertools.accumulate(counts)])

    def pages(self, case: Case, table: Any) -> tuple[Any, Any, Any]:
        """Where each sequence's pages start in the list, that list, and the keys in each last page."""
        size = page_size_of(case)
        counts = [-(-keys // size) for keys in case.key_counts]
        if table is None:
            listed = list(range(sum(counts)))
        else:
            listed = [page for row, count in zip(table.tolist(), counts) for page in row[:count]]
        last = [(keys - 1) % size + 1 if keys else 0 for keys in case.key_counts]
        return self.offsets(counts), self.arrays.integers(listed), self.arrays.integers(last)

    def custom_mask(self, case: Case) -> Any:
        """Each sequence's in turn, for all heads."""
        lengths = zip(case.query_counts, case.key_counts)
        return self.arrays.torch.cat([self.arrays.visible_keys(case, *pair).flatten() for pair in lengths])

    def data_types(self, case: Case) -> dict[str, Any]:
        q, k = (getattr(self.arrays.torch, case.views[name].dtype) for name in "qk")
        return {"q_data_type": q, "kv_data_type": k}

    def plan_latent(self, case: Case, table: Any, workspace: Any) -> Any:
        starts, pages, _ = self.pages(case, table)
        queries, keys = self.offsets(case.query_counts), self.arrays.integers(case.key_counts)
        wrapper = self.library.mla.BatchMLAPagedAttentionWrapper(workspace)
        wrapper.plan(
            metadata=self.library.mla.MLAPlanMetadata.csr(queries, starts, pages, keys),
            num_heads=case.heads,
            head_dim_ckv=case.value_dim,
            head_dim_kpe=case.head_dim - case.value_dim,
            page_size=page_size_of(case),
            causal=is_causal(case),
            sm_scale=case.effective_scale,
            lse_mode="base2" if case.return_lse else "none",
            scale_mode="kv-per-tensor" if case.kv_dtype else "default",
            **self.data_types(case),
        )
        return wrapper

    def plan(self, case: Case, table: Any, workspace: Any) -> Any:
        library = self.library
        layout = "HND" if case.page_size and case.layout == "bhsd" else "NHD"
        sizes = (case.heads, case.kv_heads, case.head_dim)
        options = {
            "sm_scale": case.scale,
            "window_left": -1 if case.window_left is None else case.window_left,
            "logits_soft_cap": case.softcap,
            **self.data_types(case),
        }
        if is_decode(case):
            wrapper = library.BatchDecodeWithPagedKVCacheWrapper(workspace, layout, use_tensor_cores=True)
            wrapper.plan(*self.pages(case, table), *sizes, page_size_of(case), **options)
            return wrapper
        options["causal"] = is_causal(case)
        counts = (case.query_counts, case.key_counts)
        if needs_custom_mask(case):
            options |= {"custom_mask": self.custom_mask(case), "causal": False, "window_left": -1}
        elif case.documents:
            counts = (case.documents * case.batch,) * 2
        if case.value_dim != case.head_dim:
            options["head_dim_vo"] = case.value_dim
        queries, keys = map(self.offsets, counts)
        if case.page_size:
            wrapper = library.BatchPrefillWithPagedKVCacheWrapper(workspace, layout)
            wrapper.plan(queries, *self.pages(case, table), *sizes, case.page_size, **options)
        else:
            wrapper = library.BatchPrefillWithRaggedKVCacheWrapper(workspace, layout)
            wrapper.plan(queries, keys, *sizes, **options)
        return wrapper

    def bind(self, case: Case, inputs: dict[str, Any]) -> Forward:
        torch, scales = self.arrays.torch, self.scales
        workspace = torch.zeros(WORKSPACE_BYTES, dtype=torch.uint8, device=self.arrays.device)
        wrapper = (self.plan_latent if is_latent(case) else self.plan)(
            case, inputs.get("block_table"), workspace
        )
        if kernels := getattr(wrapper, "_backend", None):
            self.selected = f"{self.selected}, {kernels}"
        if case.kv_dtype:
            keywords = ("kpe_scale", "ckv_scale") if is_latent(case) else ("k_scale", "v_scale")
            self.scale_tensors = dict(zip(keywords, (inputs["k_scale"], inputs["v_scale"])))
            self.read_scales()
        run = functools.partial(wrapper.run, return_lse=case.return_lse)
        if is_latent(case):
            cache = inputs["k"].flatten(1, 2)  # Its one head goes, on whichever side it is.
            return lambda q, _k, _v: run(query=q, kv_cache=cache, **scales)
        if reads_pages(case):
            return lambda q, k, v: run(q, (k, v), **scales)
        return lambda q, k, v: run(q, k, v, **scales)

    def read_scales(self) -> None:
        self.scales.update({keyword: float(tensor) for keyword, tensor in self.scale_tensors.items()})

    def refresh_inputs(self) -> None:
        super().refresh_inputs()
        self.read_scales()

    def end_case(self) -> None:
        self.scale_tensors, self.scales = {}, {}
        super().end_case()
