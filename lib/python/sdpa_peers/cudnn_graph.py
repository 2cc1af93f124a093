"""cuDNN's attention through its Python frontend. PyTorch only holds the memory."""

from __future__ import annotations

import itertools
import re
from typing import Any

from sdpa_worker import abi
from sdpa_worker.abi import Feature
from sdpa_worker.arrays import Forward, Operands, Step
from sdpa_worker.backend import CAUSAL, HALF_TENSORS
from sdpa_worker.case import Case
from sdpa_worker.errors import require
from sdpa_worker.torch_arrays import TorchArrays

from .library import Library
from .sequence_major import from_rows, is_pages, to_rows

DATA_TYPES = {
    "float16": "HALF",
    "bfloat16": "BFLOAT16",
    "float8_e4m3fn": "FP8_E4M3",
    "float32": "FLOAT",
    "float64": "DOUBLE",
    "int32": "INT32",
    "int64": "INT64",
}
KEY_SIDE = ("k", "v", "dk", "dv")
# The weights are at most 1, so this scale fills the range of the FP8 that they are rounded to.
LARGEST_FLOAT8 = 448.0


class Graph:
    """One of cuDNN's graphs, and the memory behind each of its tensors."""

    def __init__(self, adapter: CudnnGraph, case: Case) -> None:
        self.cudnn = cudnn = adapter.cudnn
        self.handle, self.arrays, self.case = adapter.handle, adapter.arrays, case
        self.memory: dict[Any, Any] = {}
        self.engine = ""  # Once it is built.
        self.graph = cudnn.pygraph(
            io_data_type=self.data_type(case.views["q"].dtype),
            intermediate_data_type=cudnn.data_type.FLOAT,
            compute_data_type=cudnn.data_type.FLOAT,
            handle=self.handle,
        )

    def data_type(self, dtype: Any) -> Any:
        return getattr(self.cudnn.data_type, DATA_TYPES[str(dtype).rpartition(".")[2]])

    def extents(self, tensor: Any, name: str) -> tuple[list[int], list[int], Any]:
        """A ragged tensor is described as if padded, with the element at which each sequence starts."""
        if tensor.dim() == 4:
            return list(tensor.shape), list(tensor.stride()), None
        _, heads, dim = tensor.shape
        counts = self.case.key_counts if name in KEY_SIDE else self.case.query_counts
        width = self.case.head_dim if name == "v" and self.case.shared_kv else dim
        row = heads * width
        starts = [0, *itertools.accumulate(count * row for count in counts)]
        offsets = self.column(self.arrays.integers(starts, "int64"))
        longest = max(counts)
        return [len(counts), heads, longest, dim], [longest * row, width, row, 1], offsets

    def input(self, tensor: Any, name: str = "") -> Any:
        dims, strides, offsets = self.extents(tensor, name)
        node = self.graph.tensor(dim=dims, stride=strides, data_type=self.data_type(tensor.dtype))
        if offsets is not None:
            node.set_ragged_offset(offsets)
        self.memory[node] = tensor
        return node

    def column(self, numbers: Any) -> Any:
        return self.input(numbers.view(-1, 1, 1, 1))

    def output(self, node: Any, tensor: Any, name: str) -> None:
        dims, strides, offsets = self.extents(tensor, name)
        node.set_output(True).set_dim(dims).set_stride(strides).set_data_type(self.data_type(tensor.dtype))
        if offsets is not None:
            node.set_ragged_offset(offsets)
        self.memory[node] = tensor

    def options(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Those of both passes. Each is left out unless needed, for releases that do not have it."""
        case, integers = self.case, self.arrays.integers
        options: dict[str, Any] = {"attn_scale": case.effective_scale}
        right = 0 if case.causal_hides_keys else None if case.causal else case.window_right
        if right is not None:
            options["diagonal_band_right_bound"] = right
        if case.window_left is not None:
            # Its left bound counts the key on the diagonal.
            options["diagonal_band_left_bound"] = case.window_left + 1
        # The top left corner goes with more options, so it serves wherever the two are the same.
        is_banded = right is not None or case.window_left is not None
        if is_banded and case.causal != "top_left" and not case.is_square:
            options["diagonal_alignment"] = self.cudnn.diagonal_alignment.BOTTOM_RIGHT
        if case.is_ragged or case.page_size:
            options["use_padding_mask"] = True
            options["seq_len_q"] = self.column(integers(case.query_counts))
            options["seq_len_kv"] = self.column(integers(case.key_counts))
        if case.page_size:
            for side in "kv":
                table = inputs["block_table"].view(case.batch, 1, -1, 1)
                options[f"paged_attention_{side}_table"] = self.input(table)
            options["paged_attention_max_seq_len_kv"] = case.kv_len
        if "mask" in inputs:
            options["bias"] = self.input(inputs["mask"])
        if "sinks" in inputs:
            options["sink_token"] = self.input(inputs["sinks"].view(1, -1, 1, 1))
        if case.dropout:
            seed, offset = (self.column(integers([value], "int64")) for value in (case.seed % 2**63, 0))
            options["dropout"] = (case.dropout, seed, offset)
        return options

    def forward(self, inputs: dict[str, Any], generate_stats: bool) -> Any:
        """The nodes of the output and of the statistics."""
        qkv, options = [self.input(inputs[name], name) for name in "qkv"], self.options(inputs)
        if "q_scale" not in inputs:
            return self.graph.sdpa(*qkv, generate_stats=generate_stats, **options)
        like = inputs["q_scale"]
        # After the inputs' own: those that undo and apply the scale of the weights, and that of the output.
        scales = [inputs[f"{name}_scale"] for name in "qkv"]
        scales += [like.new_tensor(value) for value in (1 / LARGEST_FLOAT8, LARGEST_FLOAT8, 1)]
        options = {name.removeprefix("diagonal_band_"): value for name, value in options.items()}
        out, stats, _, largest_out = self.graph.sdpa_fp8(
            *qkv, *map(self.column, scales), generate_stats=generate_stats, **options
        )
        self.output(largest_out, like.new_zeros((1, 1, 1, 1)), "largest")
        return out, stats

    def build(self) -> Step:
        graph, memory, handle, torch = self.graph, self.memory, self.handle, self.arrays.torch
        graph.build([self.cudnn.heur_mode.A, self.cudnn.heur_mode.FALLBACK])
        # Newer frontends have kernels of their own, which they may rank above the library's.
        own = getattr(graph, "selected_engine", None)
        self.engine = "libcudnn" if own is None else f"the frontend's {own.name}"
        size = max(1, graph.get_workspace_size())
        workspace = torch.empty(size, dtype=torch.uint8, device=self.arrays.device)
        return lambda: graph.execute(memory, workspace, handle=handle)


class Attention:
    """A case's graphs. They are bound to its tensors, so a call ignores its arguments."""

    def __init__(self, adapter: CudnnGraph, case: Case, inputs: dict[str, Any]) -> None:
        torch, q = adapter.arrays.torch, inputs["q"]
        self.out = adapter.new_result(case, "out")
        # Each row's log-sum-exp, which the forward pass leaves for the backward pass.
        stats = q.new_zeros((case.batch, case.heads, case.seq_len, 1), dtype=torch.float32)
        self.results = (self.out, stats) if case.return_lse else self.out

        graph = Graph(adapter, case)
        out, saved = graph.forward(inputs, generate_stats=case.has_backward or case.return_lse)
        graph.output(out, self.out, "out")
        if case.has_backward or case.return_lse:
            graph.output(saved, stats, "stats")
        self.run_forward = graph.build()
        self.engines = graph.engine
        if not case.has_backward:
            return

        graph = Graph(adapter, case)
        tensors = {**inputs, "out": self.out, "stats": stats}
        nodes = [graph.input(tensors[name], name) for name in ("q", "k", "v", "out", "grad_out", "stats")]
        self.gradients = []
        for name, node in zip(("dq", "dk", "dv"), graph.graph.sdpa_backward(*nodes, **graph.options(inputs))):
            self.gradients.append(adapter.new_result(case, name))
            graph.output(node, self.gradients[-1], name)
        self.run_backward = graph.build()
        if case.pass_ == "backward":
            self.engines = graph.engine
        elif graph.engine != self.engines:
            self.engines += f", and backward {graph.engine}"

    def __call__(self, *_qkv: Any) -> Any:
        self.run_forward()
        return self.results

    def backward(self) -> Any:
        self.run_backward()
        return self.gradients


class GraphArrays(TorchArrays):
    """The backward pass is a second graph, with no autograd."""

    attention: Attention

    def backward_step(self, forward: Forward, qkv: Operands, grad_out: Any) -> tuple[Any, Step]:
        return forward(*qkv), self.attention.backward

    def training_step(self, forward: Forward, qkv: Operands, grad_out: Any) -> Step:
        backward = self.attention.backward
        return lambda: (forward(*qkv), *backward())

    def end_case(self) -> None:
        vars(self).pop("attention", None)
        super().end_case()


class CudnnGraph(Library):
    is_given_dropout_seed = True
    features = (
        HALF_TENSORS
        | CAUSAL
        | Feature.MASK
        | Feature.WINDOW
        | Feature.SINKS
        | Feature.DROPOUT
        | Feature.RAGGED
        | Feature.PAGED
        | Feature.BACKWARD
        | Feature.FLOAT8_E4M3
        | Feature.SHARED_KV
        | Feature.RETURN_LSE
    )
    cuts_v_from_k = True
    arrays: GraphArrays
    # Older frontends raise a plain RuntimeError, and list their signatures for a keyword that they lack.
    refusing_words = re.compile(
        r"No (valid )?(execution plans|engine configs)|NOT_SUPPORTED|hidden_dim sh"
        r"|incompatible function arguments"
    )

    def load(self, context: abi.Context) -> str:
        self.require_cuda(context, "cudnn", "nvidia-cudnn-frontend", "cuDNN needs CUDA")
        # PyTorch first: one process can hold only one cuDNN, and PyTorch needs its own.
        self.arrays = GraphArrays(context)
        self.cudnn = cudnn = require("cudnn", "nvidia-cudnn-frontend")
        self.refusing_errors = (cudnn.cudnnGraphNotSupportedError,)
        self.handle = cudnn.create_handle()
        cudnn.set_stream(handle=self.handle, stream=self.arrays.stream)
        return f"cuDNN {cudnn.backend_version_string()}, frontend {cudnn.__version__}, {self.arrays.version}"

    def refusals(self, case: Case) -> list[str]:
        if case.page_size and case.has_backward:
            return [f"pass is {case.pass_}; with a paged cache it has no backward pass"]
        if case.dropout and "q_scale" in case.views:
            return [f"dropout is {case.dropout}; in FP8 the scale of the weights is set for none"]
        return []

    def expected_bytes(self, case: Case) -> int:
        copies = case.input_bytes if case.is_ragged and case.layout == "bhsd" else 0
        return copies + (4 * case.views["mask"].byte_size if "mask" in case.views else 0)

    def arrange(self, case: Case, name: str, tensor: Any) -> Any:
        if case.is_ragged and not is_pages(case, name):
            return self.arrays.contiguous(to_rows(case, name, tensor))
        return tensor

    def restore(self, case: Case, name: str, result: Any) -> Any:
        if name == "lse":
            # The statistics of a ragged batch are padded.
            rows = [entry[:, :count, 0] for entry, count in zip(result, case.query_counts)]
            return self.arrays.torch.cat(rows, 1)[None] if case.is_ragged else result.squeeze(-1)
        return from_rows(case, name, result) if case.is_ragged else result

    def new_result(self, case: Case, name: str) -> Any:
        """Laid out as the case says. It starts as NaN, so that what cuDNN leaves unwritten shows."""
        torch, like = self.arrays.torch, self.arrays.wrap(case.views[name])
        if case.is_ragged:
            return like.new_full(to_rows(case, name, like).shape, torch.nan)
        return torch.full_like(like, torch.nan)

    def bind(self, case: Case, inputs: dict[str, Any]) -> Attention:
        torch, mask = self.arrays.torch, inputs.get("mask")
        if mask is not None and mask.dtype == torch.bool:
            # It takes only an additive mask, which is made once, as a model would make it.
            zeros = torch.zeros_like(mask, dtype=getattr(torch, case.views["out"].dtype))
            inputs = {**inputs, "mask": zeros.masked_fill_(~mask, -torch.inf)}
        self.arrays.attention = Attention(self, case, inputs)
        self.selected = self.arrays.attention.engines
        return self.arrays.attention
