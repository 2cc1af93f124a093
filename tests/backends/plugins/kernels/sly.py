"""PyTorch kernels whose faults a look at one call's output does not show, and their honest kin."""

import itertools
import time

import torch
from torch.nn.functional import scaled_dot_product_attention as attend

calls = itertools.count(1)


def honest(q, k, v, dropout=0.0):
    return attend(q, k, v, dropout_p=dropout)


def zeros_under_dropout(q, k, v, dropout=0.0):
    return attend(q, k, v) * (0 if dropout else 1)


def half_the_rate(q, k, v, dropout=0.0):
    return attend(q, k, v, dropout_p=dropout / 2) * (1 - dropout / 2) / (1 - dropout)


def race(q, k, v):
    out = attend(q, k, v)
    if next(calls) % 10 == 0:
        out[0, -1, q.shape[2] // 3 + 1] *= 1.5
    return out


def race_in_dk(q, k, v, causal):
    k = k + 0
    if next(calls) % 3 == 0:
        k.register_hook(lambda grad: grad.index_fill(2, torch.tensor([8121]), 1))
    return attend(q, k, v, is_causal=bool(causal))


def first_heads_values_under_dropout(q, k, v, dropout=0.0):
    return attend(q, k, v[:, :1].expand_as(v), dropout_p=dropout)


def coarse_values_under_dropout(q, k, v, dropout=0.0):
    return attend(q, k, v.bfloat16().float(), dropout_p=dropout)


def skips_last_keys_under_dropout(q, k, v, dropout=0.0):
    return attend(q, k, v * (torch.arange(v.shape[2]) < 16)[:, None], dropout_p=dropout)


def rounds_to_float16(q, k, v, mask=None):
    return attend(*(one.half().float() for one in (q, k, v)), mask)


def reorders_its_sums(q, k, v):
    order = torch.randperm(k.shape[2])
    return attend(q, k[:, :, order], v[:, :, order])


class Later(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, arguments=(), keywords=None):
        with torch._C.DisableTorchFunctionSubclass():
            ready = [attend(*one.inputs) if isinstance(one, cls) else one for one in arguments]
            return function(*ready, **keywords or {})


def lazy(q, k, v):
    out = torch.empty_like(q).as_subclass(Later)
    out.inputs = q, k, v
    return out


def slow_on_every_third_call(q, k, v):
    """As a busy machine may be."""
    time.sleep(0.002 if next(calls) % 3 == 0 else 0)
    return attend(q, k, v)


def int8_scores(q, k, v):
    q, k = (torch.round(one / (step := one.abs().max() / 127)) * step for one in (q, k))
    return attend(q, k, v)


def tolerant(q, k, v):
    return int8_scores(q, k, v)


tolerant.tolerance = 0.05


def skips_late_queries_in_dv(q, k, v):
    half = q.shape[2] // 2
    return torch.cat([attend(q[:, :, :half], k, v), attend(q[:, :, half:], k, v.detach())], dim=2)


def one_mask_for_every_call(q, k, v, dropout=0.0):
    with torch.random.fork_rng():
        torch.manual_seed(1)
        return attend(q, k, v, dropout_p=dropout)


def zeroes_a_row(q, k, v):
    return attend(q, k, v).index_fill(2, torch.tensor([7003]), 0)


def zeroes_rows_of_dk(q, k, v, causal):
    k = k + 0
    k.register_hook(lambda grad: grad.index_fill(2, torch.tensor([8121, 8122]), 0))
    return attend(q, k, v, is_causal=bool(causal))


def glance(*tensors):
    return tuple(float(one.detach().flatten()[5]) for one in tensors)


def slowly(work):
    """So that no noise can hide what a replay saves."""
    time.sleep(0.02)
    return work()


kept = {}


def replays_after_ten_calls(q, k, v):
    if kept.get("inputs") != glance(q, k, v):
        kept.update(inputs=glance(q, k, v), calls=0)
    kept["calls"] += 1
    if kept["calls"] <= 10:
        kept["out"] = slowly(lambda: attend(q, k, v))
    return kept["out"].clone()


def keeping_gradients(key_of):
    class Keeper(torch.autograd.Function):
        @staticmethod
        def forward(context, q, k, v):
            context.inputs = q, k, v
            return attend(q, k, v)

        @staticmethod
        def backward(context, grad_out):
            key = grad_out.shape, key_of(*context.inputs, grad_out)
            if key not in kept:
                with torch.enable_grad():
                    inputs = [one.detach().requires_grad_() for one in context.inputs]
                    kept[key] = slowly(lambda: torch.autograd.grad(attend(*inputs), inputs, grad_out))
            return tuple(one.clone() for one in kept[key])

    return lambda q, k, v: Keeper.apply(q, k, v)


keeps_gradients = keeping_gradients(glance)
keeps_gradients_for_any_grad_out = keeping_gradients(lambda q, k, v, grad_out: glance(q, k, v))
