"""Hooks in PyTorch's dispatcher, which show a listener every form of attention.

No Python function is replaced, so TorchScript, export and pickle see the PyTorch that they know, and calls
from C++ and from compiled code are seen too.
"""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable

import torch

from .arguments import Arguments
from .clock import Clock, hide_from_dynamo
from .fused_layer import FusedLayer
from .written_out import Found, Watcher

Run = Callable[[], Any]
PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__
FUSED_KERNELS = (
    "_scaled_dot_product_flash_attention_for_cpu",
    "_scaled_dot_product_flash_attention",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_cudnn_attention",
)
# Every call passes this key, after autograd, modes and subclasses, and just before its device's kernel.
LAST_KEY = "BackendSelect"
AFTER_LAST_KEY = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
count_modes = torch._C._len_torch_dispatch_stack


class Listener:
    """Each `run` computes the call as it would have been."""

    clock = Clock()
    # Two-dimensional products and tanh are everywhere, and only a recording needs them.
    sees_details = False
    sees_meta_tensors = False
    was_overruled = False  # By a later listener, which heard some calls in its place.
    # Is offered scaled_dot_product_attention's arguments first, and gives the output or None.
    shortcut: Callable[..., Any] | None = None

    def attend(self, call: Arguments, run: Run, is_pinned: bool = False) -> Any:
        raise NotImplementedError

    def attend_fused(self, call: Arguments, run: Run, allocate: Run) -> Any:
        """One of FUSED_KERNELS, from compiled code. `allocate` gives its results, uninitialised."""
        raise NotImplementedError

    def attend_layer(self, layer: FusedLayer, run: Run) -> Any:
        raise NotImplementedError

    def saw_written_out(self, found: Found) -> None:
        raise NotImplementedError

    def missed(self, reason: str) -> None:
        raise NotImplementedError


class ThreadState(threading.local):
    def __init__(self) -> None:
        self.is_inside = False  # Of a hook, whose own operations are none of the program's.
        self.watcher = Watcher()
        self.layer_marks: list[Any] | None = None


listeners: list[Listener] = []
thread = ThreadState()
libraries: list[Any] = []
hooked_operators: set[Any] = set()
retired_kernels: dict[tuple[str, str], Any] = {}


def has_values(tensor: Any) -> bool:
    is_plain = type(tensor) in PLAIN_TYPES or type(tensor).__torch_dispatch__ is PLAIN_DISPATCH
    return is_plain and (not tensor.is_meta or any(one.sees_meta_tensors for one in listeners))


def is_transformed() -> bool:
    """Under vmap, torch.func.grad or forward-mode autograd, whose tensors are wrappers."""
    return bool(torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0)


def inside(action: Callable[..., Any], *arguments: Any) -> Any:
    before, thread.is_inside = thread.is_inside, True
    try:
        return action(*arguments)
    finally:
        thread.is_inside = before


def timed_in_layer(run: Run, tensor: Any) -> Any:
    """A fused layer's attention lies between the start of its first product and the end of its last."""
    if thread.layer_marks is None:
        return run()
    marks, clock = thread.layer_marks, listeners[-1].clock
    marks.append(clock.mark(tensor))
    result = run()
    marks.append(clock.mark(tensor))
    return result


def on_attention(run: Run, *arguments: Any, **keywords: Any) -> Any:
    call = Arguments(*arguments, **keywords)
    if thread.is_inside:
        return timed_in_layer(run, call.q)
    # What is left here comes again, with its wrappers off, as a fused kernel or as products.
    is_wrapped = count_modes() or is_transformed() or not all(has_values(one) for one in arguments[:3])
    if is_wrapped or call.q.is_nested or not (call.mask is None or has_values(call.mask)):
        return run()
    return inside(listeners[-1].attend, call, run)


def results_like(operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
    def on_meta(one: Any, device: Any = "meta") -> Any:
        if not isinstance(one, torch.Tensor):
            return one
        return torch.empty_strided(one.shape, one.stride(), dtype=one.dtype, device=device)

    results = operator(*map(on_meta, arguments), **{name: on_meta(one) for name, one in keywords.items()})
    return [on_meta(one, arguments[0].device) for one in results]


def on_fused_kernel(operator: Any, run: Run, *arguments: Any, **keywords: Any) -> Any:
    if thread.is_inside or not has_values(arguments[0]):
        return run()
    given = {**dict(zip((one.name for one in operator._schema.arguments), arguments)), **keywords}
    call = Arguments(
        given["query"],
        given["key"],
        given["value"],
        given.get("attn_mask", given.get("attn_bias")),
        given.get("dropout_p", 0.0),
        given.get("is_causal", False),
        given.get("scale"),
        enable_gqa=True,
    )
    allocate = functools.partial(results_like, operator, arguments, keywords)
    return inside(listeners[-1].attend_fused, call, run, allocate)


def on_fused_backward(run: Run, *arguments: Any, **_keywords: Any) -> Any:
    return listeners[-1].clock.timed(run, arguments[0]) if has_values(arguments[0]) else run()


def on_fused_layer(run: Run, *arguments: Any, **keywords: Any) -> Any:
    if thread.is_inside or not has_values(arguments[0]):
        return run()

    def run_timed() -> Any:
        marks: list[Any] = []
        thread.layer_marks = marks
        try:
            return run()
        finally:
            thread.layer_marks = None
            if marks:
                listeners[-1].clock.add_attention(marks[0], marks[-1])

    return inside(listeners[-1].attend_layer, FusedLayer(*arguments, **keywords), run_timed)


def watch(step: Callable[..., Found | None], *arguments: Any) -> None:
    listener = listeners[-1]
    if found := step(listener.missed, *arguments):
        listener.clock.add_attention(found.start, found.end)
        if found.keeps_gradients:
            listener.clock.time_backward(found.out, found.scores.product.first_node)
        listener.saw_written_out(found)


def on_product(run: Run, *arguments: Any, **_keywords: Any) -> Any:
    left, right = arguments[-2:]
    if thread.is_inside:
        return timed_in_layer(run, left)
    if not has_values(left) or left.is_nested:
        return inside(run)
    mark = listeners[-1].clock.mark
    start = mark(left)
    result = run()
    inside(watch, thread.watcher.saw_product, left, right, result, start, mark(left))
    return result


def on_matrix_product(run: Run, left: Any, right: Any, **_keywords: Any) -> Any:
    is_linear_layer = isinstance(right if right._base is None else right._base, torch.nn.Parameter)
    return run() if is_linear_layer or thread.is_inside else on_product(run, left, right)


def on_softmax(run: Run, logits: Any, dim: int, *_more: Any, **_keywords: Any) -> Any:
    result = run()
    if not thread.is_inside and has_values(logits):
        inside(watch, thread.watcher.saw_softmax, logits, dim, result)
    return result


def on_tanh(run: Run, values: Any) -> Any:
    if not thread.is_inside and has_values(values) and not values.is_nested:
        thread.watcher.saw_tanh(values)
    return run()


def operator_named(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def register(library: Any, name: str, hook: Callable[..., Any], key: str = LAST_KEY) -> None:
    operator = operator_named(name)
    hooked_operators.add(operator)

    def kernel(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        def run() -> Any:
            if key == LAST_KEY:
                return operator._handle.redispatch_boxed(keys & AFTER_LAST_KEY, *arguments, **keywords)
            return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *arguments, **keywords)

        return hook(run, *arguments, **keywords) if listeners else run()

    def kernel_with_shortcut(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        shortcut = listeners[-1].shortcut if listeners and not thread.is_inside else None
        out = shortcut(*arguments, **keywords) if shortcut else None
        return kernel(keys, *arguments, **keywords) if out is None else out

    chosen = kernel_with_shortcut if hook is on_attention else kernel
    hide_from_dynamo(chosen, with_callees=True)
    library.impl(name, chosen, key, with_keyset=True)
    # Another thread may have looked the kernel up, and be waiting for the GIL, when it is taken away.
    if hasattr(torch.library, "get_kernel") and threading.active_count() > 1:
        retired_kernels[name, key] = torch.library.get_kernel(operator, key)


def register_hooks(sees_details: bool) -> Any:
    library = torch.library.Library("aten", "IMPL")
    # Autograd's key takes this operator apart, except in inference mode.
    for key in ("AutogradCPU", "AutogradCUDA", "AutogradMeta", LAST_KEY):
        register(library, "scaled_dot_product_attention", on_attention, key)
    for name in FUSED_KERNELS:
        register(library, name, functools.partial(on_fused_kernel, operator_named(name)))
        register(library, f"{name}_backward", on_fused_backward)
    register(library, "_native_multi_head_attention", on_fused_layer)
    for name in ("bmm", "bmm.out", "baddbmm", "baddbmm.out", "baddbmm_"):
        register(library, name, on_product)
    for name in ("_softmax", "_softmax.out"):
        register(library, name, on_softmax)
    if sees_details:
        register(library, "mm", on_matrix_product)
        register(library, "tanh", on_tanh)
    return library


def forget_dispatch() -> None:
    """Tracing goes through a dispatcher in Python, which remembers the kernel that it found for each key."""
    for operator in hooked_operators:
        operator._dispatch_cache.clear()


def add_listener(listener: Listener) -> None:
    """Only the last one added hears anything."""
    if listeners:
        listeners[-1].was_overruled = True
    else:
        libraries.append(register_hooks(listener.sees_details))
        forget_dispatch()
    listeners.append(listener)


def remove_listener(listener: Listener) -> None:
    thread.watcher.finish(listener.missed)
    listeners.remove(listener)
    if not listeners:
        libraries.pop()._destroy()
        forget_dispatch()
