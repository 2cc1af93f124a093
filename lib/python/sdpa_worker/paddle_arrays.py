"""Paddle's tensors and autograd. Unlike the other libraries' they are shaped in the order of their memory."""

from __future__ import annotations

import dataclasses
from typing import Any

from . import abi
from .arrays import Arrays, Forward, Operands, Step
from .case import Case, View
from .errors import Refusal, require

SWAP = [0, 2, 1, 3]


class PaddleArrays(Arrays):
    array_name = "paddle.Tensor"

    def __init__(self, context: abi.Context) -> None:
        super().__init__(context)
        self.paddle = paddle = require("paddle", "paddlepaddle-gpu" if self.on_cuda else "paddlepaddle")
        self.array_type = paddle.Tensor
        self.version = f"Paddle {paddle.__version__}"
        if self.on_cuda and not paddle.is_compiled_with_cuda():
            raise Refusal(f"{self.version} cannot use CUDA: install paddlepaddle-gpu, or use --device cpu")
        paddle.set_device(f"gpu:{self.device_index}" if self.on_cuda else "cpu")
        paddle.base.core.set_num_threads(context.threads)
        self.takes_our_stream = hasattr(paddle.device, "get_stream_from_external")
        if self.on_cuda and self.takes_our_stream:
            self.our_stream = paddle.device.get_stream_from_external(self.stream, f"gpu:{self.device_index}")
            paddle.device.set_stream(self.our_stream)

    def refusals(self, case: Case) -> list[str]:
        return []

    def view_of(self, case: Case, name: str) -> View:
        """Paddle may swap a strided tensor's memory for a dense copy, which would miss new inputs."""
        view = case.views[name]
        if case.layout == "bhsd" or len(view.shape) != 4 or name == "mask":
            return view
        shape, strides = (tuple(extents[axis] for axis in SWAP) for extents in (view.shape, view.strides))
        return dataclasses.replace(view, shape=shape, strides=strides)

    def begin_case(self, case: Case) -> None:
        self.paddle.seed(case.seed % 2**63)

    def release_cache(self) -> None:
        if self.on_cuda:
            self.paddle.device.cuda.empty_cache()

    def wrap(self, view: View) -> Any:
        return self.paddle.utils.dlpack.from_dlpack(view.__dlpack__())

    def finish(self, results: Any) -> Any:
        if self.on_cuda:
            self.paddle.device.synchronize()
        return results

    def write(self, view: View, result: Any) -> None:
        dense = self.finish(result.detach().astype(view.dtype).contiguous())
        self.write_dense(view, dense.data_ptr())

    def tracked(self, qkv: Operands) -> list[Any]:
        for tensor in qkv:
            tensor.stop_gradient = False
        return list(qkv)

    def backward_step(self, forward: Forward, qkv: Operands, grad_out: Any) -> tuple[Any, Step]:
        inputs = self.tracked(qkv)
        out = self.finish(forward(*inputs))
        return out, lambda: self.paddle.grad(out, inputs, grad_out, retain_graph=True)

    def training_step(self, forward: Forward, qkv: Operands, grad_out: Any) -> Step:
        inputs = self.tracked(qkv)

        def step() -> Any:
            out = forward(*inputs)
            return (out, *self.paddle.grad(out, inputs, grad_out))

        return step
