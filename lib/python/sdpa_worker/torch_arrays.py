"""PyTorch's tensors and autograd."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from . import abi, masks
from .arrays import Arrays, Forward, Operands, Step
from .case import BYTES, Case, View
from .errors import Refusal, require


class TorchArrays(Arrays):
    array_name = "torch.Tensor"
    # Otherwise its generator refuses, and its allocator hands the graph's memory out again.
    captures = True

    def __init__(self, context: abi.Context) -> None:
        super().__init__(context)
        self.torch = torch = require("torch", "torch")
        self.array_type = torch.Tensor
        self.device = f"cuda:{self.device_index}" if self.on_cuda else "cpu"
        self.held_bytes = 0
        self.peak_is_fresh = False
        self.copies: list[tuple[Any, Any]] = []
        self.storages: dict[int, Any] = {}
        self.biases: list[Any] = []
        self.keeps_graphs = False
        torch.set_num_threads(context.threads)
        if not self.on_cuda:
            self.version = f"PyTorch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}"
            return
        if not torch.cuda.is_available():
            raise Refusal(
                f"PyTorch {torch.__version__} cannot use CUDA: install a CUDA build, or use --device cpu"
            )
        self.version = f"PyTorch {torch.__version__}, CUDA {torch.version.cuda}"
        torch.cuda.set_device(self.device)
        torch.cuda.set_stream(torch.cuda.ExternalStream(self.stream, self.device))

    def part(self, module: str) -> Any:
        """A module that older versions lack."""
        try:
            return require(f"torch.{module}", "--upgrade torch")
        except Refusal as refusal:
            raise Refusal(f"{self.version} is too old: {refusal}") from refusal

    def refusals(self, case: Case) -> list[str]:
        return []

    def begin_case(self, case: Case) -> None:
        self.torch.manual_seed(case.seed)
        self.torch.set_grad_enabled(case.has_backward)
        if self.on_cuda:
            self.peak_is_fresh = False
            self.held_bytes = self.torch.cuda.memory_allocated()

    def integers(self, values: Sequence[int], dtype: str = "int32") -> Any:
        return self.torch.tensor(values, dtype=getattr(self.torch, dtype), device=self.device)

    def visible_keys(self, case: Case, queries: int, keys: int) -> Any:
        return masks.visible_keys(case, queries, keys, lambda values: self.integers(values, "int64"))

    def named_blocks(self, case: Case, key_indices: Any) -> Any:
        """Bool, shaped as `key_indices` but with a column for each possible index, and one for padding."""
        count = -(-case.kv_len // case.top_k_block) + 1
        named = self.torch.zeros((*key_indices.shape[:3], count), dtype=self.torch.bool, device=self.device)
        return named.scatter_(3, key_indices.long() % count, True)

    def with_causal_mask(self, case: Case, mask: Any, block_mask: Any = None, key_indices: Any = None) -> Any:
        """An additive mask that has `visible_keys`, and each of the three tensors that is given."""
        torch, visible = self.torch, self.visible_keys(case, case.seq_len, case.kv_len)
        if block_mask is not None:
            rows, columns = (torch.arange(n, device=self.device) // case.block_size for n in visible.shape)
            visible = visible & block_mask[:, :, rows][..., columns]
        if key_indices is not None:
            named = self.named_blocks(case, key_indices)
            if named.shape[1] > 1:
                named = named.repeat_interleave(case.heads // case.kv_heads, 1)
            visible = visible & named[..., torch.arange(case.kv_len, device=self.device) // case.top_k_block]
        if mask is not None and mask.dtype == torch.bool:
            visible, mask = visible & mask, None
        if mask is None:
            mask = torch.zeros((), dtype=getattr(torch, case.views["out"].dtype), device=self.device)
        return torch.where(visible, mask, -torch.inf)

    def contiguous(self, tensor: Any, layout: str = "bshd") -> Any:
        """The tensor itself, or a copy that follows it outside the timer."""
        if tensor.is_contiguous():
            return tensor
        warnings.warn(f'it gets copies in its own layout, "{layout}"; making them is not timed', stacklevel=1)
        return self.following(tensor)

    def following(self, tensor: Any) -> Any:
        """A contiguous copy that is brought up to date, outside the timer, whenever the inputs change."""
        self.copies.append((tensor.clone(memory_format=self.torch.contiguous_format), tensor))
        return self.copies[-1][0]

    def refresh_inputs(self) -> None:
        for copy, source in self.copies:
            # Unseen by autograd: before a backward pass alone, only grad_out has changed.
            copy.data.copy_(source.data)

    def release_cache(self) -> None:
        if self.on_cuda:
            # cuBLAS's workspace would otherwise count in a process's first case alone.
            self.torch._C._cuda_clearCublasWorkspaces()
            self.torch.cuda.empty_cache()
            self.torch.cuda.reset_peak_memory_stats()
            self.peak_is_fresh = True

    def end_case(self) -> None:
        self.copies.clear()
        self.storages.clear()
        self.biases = []
        self.keeps_graphs = False
        super().end_case()

    def peak_bytes(self) -> int | None:
        if not self.peak_is_fresh:
            return None
        # The copies stand for the inputs.
        copied: int = sum(copy.nbytes for copy, _ in self.copies)
        return int(self.torch.cuda.max_memory_allocated()) - self.held_bytes - copied

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        cuda = self.torch.cuda
        graph = cuda.CUDAGraph()
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "The CUDA Graph is empty")
            # Only this thread is barred from unsafe calls: others may belong to a library.
            with cuda.graph(graph, stream=cuda.current_stream(), capture_error_mode="thread_local"):
                work()
        replay: Callable[[], None] = graph.replay
        return replay

    def wrap(self, view: View) -> Any:
        if view.storage_size:
            whole = view.storage
            if whole.address not in self.storages:
                self.storages[whole.address] = self.wrap(whole)
            offset = view.offset // view.item_size
            # Detached, so that autograd does not take the whole storage for the input.
            return self.storages[whole.address].as_strided(view.shape, view.strides, offset).detach()
        if view.dtype.startswith("float8"):  # Older versions have the type, but not its DLPack code.
            return self.wrap(dataclasses.replace(view, data_type=BYTES)).view(getattr(self.torch, view.dtype))
        return self.torch.from_dlpack(view.__dlpack__())

    def write(self, view: View, result: Any) -> None:
        self.wrap(view).copy_(self.torch.Tensor.detach(result))

    def differentiate_too(self, biases: list[Any]) -> None:
        self.biases = [bias.requires_grad_() for bias in biases]
        self.keep_graphs()

    def keep_graphs(self) -> None:
        """What was derived from a bias or a weight before the first call is part of every call's graph."""
        self.keeps_graphs = True
        self.keep_saved_tensors()

    def keep_saved_tensors(self) -> None:
        """A compiled backward pass would otherwise overwrite what the forward pass saved."""
        config = require("torch._functorch.config", "torch")
        if hasattr(config, "donated_buffer"):
            config.donated_buffer = False

    def gradients(self, out: Any, qkv: Operands, grad_out: Any, again: bool) -> Any:
        if not getattr(out, "requires_grad", False):
            raise Refusal("the case has a backward pass, and its result has no autograd graph")
        again = again or self.keeps_graphs
        inputs = (*qkv, *self.biases)
        return self.torch.autograd.grad(out, inputs, grad_out, retain_graph=again, allow_unused=True)

    def backward_step(self, forward: Forward, qkv: Operands, grad_out: Any) -> tuple[Any, Step]:
        self.keep_saved_tensors()
        out = forward(*(tensor.requires_grad_() for tensor in qkv))
        return out, lambda: self.gradients(out, qkv, grad_out, again=True)

    def training_step(self, forward: Forward, qkv: Operands, grad_out: Any) -> Step:
        for tensor in qkv:
            tensor.requires_grad_()

        def step() -> Any:
            out = forward(*qkv)
            return (out, *self.gradients(out, qkv, grad_out, again=False))

        return step
