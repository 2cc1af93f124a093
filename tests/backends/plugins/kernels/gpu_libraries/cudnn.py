"""cuDNN's frontend as far as attention needs it, computed on the CPU. As cuDNN does, it takes from a tensor
only the address, and reads that memory by the extents, strides and offsets that the graph was given."""

from types import SimpleNamespace

import torch
from everything import one_sequence

__version__ = "1.stand-in"
data_type = SimpleNamespace(
    HALF=torch.float16,
    BFLOAT16=torch.bfloat16,
    FLOAT=torch.float32,
    INT32=torch.int32,
    INT64=torch.int64,
    FP8_E4M3=torch.float8_e4m3fn,
)
diagonal_alignment = SimpleNamespace(TOP_LEFT="top_left", BOTTOM_RIGHT=None)
heur_mode = SimpleNamespace(A=0, FALLBACK=1)


class cudnnGraphNotSupportedError(Exception):
    pass


def backend_version_string():
    return "9.8.7"


def create_handle():
    return SimpleNamespace(stream=None)


def set_stream(handle, stream):
    handle.stream = stream


class Node:
    ragged_offset = None

    def __getattr__(self, setter):
        if not setter.startswith("set_"):
            raise AttributeError(setter)
        return lambda value: setattr(self, setter.removeprefix("set_"), value) or self

    def entry(self, memory, index, length=None):
        """(heads, length, dim) of one entry of the batch."""
        tensor = memory[self]
        assert tensor.dtype == self.data_type
        start = index % self.dim[0] * self.stride[0]
        if self.ragged_offset:
            start = int(self.ragged_offset.entry(memory, index))
        shape = (self.dim[1], self.dim[2] if length is None else length, self.dim[3])
        assert shape[1] <= self.dim[2]
        return tensor.as_strided(shape, self.stride[1:], tensor.storage_offset() + start)


class pygraph:
    def __init__(self, io_data_type, intermediate_data_type, compute_data_type, handle):
        self.handle, self.built, self.gradients = handle, False, None

    def tensor(self, dim, stride, data_type):
        return Node().set_dim(dim).set_stride(stride).set_data_type(data_type)

    def sdpa(self, q, k, v, *, generate_stats, **options):
        self.qkv, self.options, self.out = (q, k, v), options, Node()
        self.stats = Node() if generate_stats else None
        return self.out, self.stats

    def sdpa_fp8(self, q, k, v, *scales, left_bound=None, right_bound=None, **options):
        assert not any(name.startswith("diagonal_band") for name in options)
        bounds = {"diagonal_band_left_bound": left_bound, "diagonal_band_right_bound": right_bound}
        return *self.sdpa(q, k, v, scales=scales, **bounds, **options), Node(), Node()

    def sdpa_backward(self, q, k, v, o, dO, stats, **options):
        self.qkv, self.options, self.out, self.grad_out, self.stats = (q, k, v), options, o, dO, stats
        self.gradients = Node(), Node(), Node()
        return self.gradients

    def build(self, heuristics):
        if self.qkv[0].dim[3] % 8:
            raise cudnnGraphNotSupportedError("hidden_dim should be multiple of 8")
        self.built = True
        # As in 1.35: None where libcudnn runs the plan. Here the frontend takes forward passes with sinks.
        is_own = "sink_token" in self.options and self.gradients is None
        self.selected_engine = SimpleNamespace(name="sdpa_fwd_prefill_sm100") if is_own else None

    def get_workspace_size(self):
        return 0

    def execute(self, tensor_dict, workspace, handle):
        assert self.built and handle is self.handle and handle.stream is not None
        for index in range(self.qkv[0].dim[0]):
            with torch.enable_grad():
                self.execute_entry(tensor_dict, index, **self.options)

    def execute_entry(
        self,
        memory,
        index,
        attn_scale=1.0,
        bias=None,
        use_padding_mask=False,
        seq_len_q=None,
        seq_len_kv=None,
        diagonal_alignment="top_left",
        diagonal_band_left_bound=None,
        diagonal_band_right_bound=None,
        dropout=(0,),
        paged_attention_k_table=None,
        paged_attention_v_table=None,
        paged_attention_max_seq_len_kv=None,
        sink_token=None,
        scales=None,
    ):
        rows, keys = (
            int(n.entry(memory, index)) if use_padding_mask else None for n in (seq_len_q, seq_len_kv)
        )

        def read(node, length, table=None):
            if table is None:
                return node.entry(memory, index, length).double().requires_grad_()
            assert length <= paged_attention_max_seq_len_kv
            pages = table.entry(memory, index).flatten().tolist()
            return torch.cat([node.entry(memory, page) for page in pages], 1)[:, :length]

        tables = (None, paged_attention_k_table, paged_attention_v_table)
        q, k, v = map(read, self.qkv, (rows, keys, keys), tables)
        shift = 0 if diagonal_alignment == "top_left" else k.shape[1] - q.shape[1]
        ahead = torch.arange(k.shape[1]) - torch.arange(q.shape[1])[:, None] - shift
        mask = torch.zeros(ahead.shape) + (bias.entry(memory, index) if bias else 0)
        if diagonal_band_right_bound is not None:
            mask = mask.masked_fill(ahead > diagonal_band_right_bound, -torch.inf)
        if diagonal_band_left_bound is not None:
            mask = mask.masked_fill(ahead <= -diagonal_band_left_bound, -torch.inf)
        sinks = sink_token and sink_token.entry(memory, index).flatten()
        log_sums = []
        options = {"scale": attn_scale, "sinks": sinks, "dropout": dropout[0], "log_sums": log_sums}
        if scales is None:
            out = one_sequence(q, k, v, mask, **options)
        else:
            *descales, descale_s, scale_s, scale_o = (float(node.entry(memory, index)) for node in scales)
            options["rounding"] = lambda weights: (
                (weights * scale_s).to(torch.float8_e4m3fn).double() * descale_s
            )
            out = scale_o * one_sequence(
                *(t.double() * s for t, s in zip((q, k, v), descales, strict=True)), mask, **options
            )
        stats = log_sums[0].unsqueeze(-1)
        if self.gradients is None:
            self.out.entry(memory, index, rows).copy_(out.detach())
            if self.stats:
                self.stats.entry(memory, index, rows).copy_(stats)
            return
        # The backward pass must get the statistics of these inputs.
        if not torch.equal(self.stats.entry(memory, index, rows), stats):
            out = out * torch.nan
        gradients = torch.autograd.grad(out, (q, k, v), read(self.grad_out, rows))
        for node, gradient in zip(self.gradients, gradients, strict=True):
            node.entry(memory, index, gradient.shape[1]).copy_(gradient)
