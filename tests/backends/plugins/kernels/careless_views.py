"""Kernels that each misread one kind of view, and their correct twins."""

import torch


def attend(q, k, v, mask=None, sinks=None):
    k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    scores = q @ k.mT * q.shape[-1] ** -0.5 + (0 if mask is None else mask)
    if sinks is None:
        return scores.softmax(-1) @ v
    column = sinks[:, None, None].to(q.dtype).expand(*scores.shape[:3], 1)
    return torch.cat([scores, column], -1).softmax(-1)[..., :-1] @ v


def addressed(tensor, strides=None, offset=None, wrap=lambda index: index):
    """Reads each element from the storage, as a kernel with a pointer would."""
    flat = tensor.as_strided((tensor.untyped_storage().nbytes() // tensor.element_size(),), (1,), 0)
    grid = torch.meshgrid(*map(torch.arange, tensor.shape), indexing="ij")
    index = sum(along * stride for along, stride in zip(grid, strides or tensor.stride(), strict=True))
    return flat[(tensor.storage_offset() if offset is None else offset) + wrap(index)]


class ReadsGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, out, with_strides_of_out):
        context.strides = out.stride() if with_strides_of_out else None
        return out.clone()

    @staticmethod
    def backward(context, grad_out):
        return addressed(grad_out, context.strides), None


PLANS = {}
BUGS = [
    "packed_q",
    "no_offset",
    "unit_stride",
    "swapped",
    "gradient",
    "plan",
    "narrow",
    "times_zero",
    "mask",
    "sinks",
]


def kernel(q, k, v, mask=None, sinks=None, block_table=None, window_left=None, window_right=None):
    """A right window of 100 or more hides no key. It picks the bug, so that one worker serves for all."""
    bug = None if window_right is None else BUGS[window_right - 100]
    if block_table is not None:
        return paged(q, k, v, block_table, window_left, bug)
    if bug == "packed_q":
        q = addressed(q, torch.empty(q.shape).stride())
    if bug == "no_offset":
        k = addressed(k, offset=0)
    if bug == "unit_stride":
        v = addressed(v, (*v.stride()[:3], 1))
    if bug == "swapped":
        k, v = addressed(k, v.stride()), addressed(v, k.stride())
    if bug == "plan":
        k = addressed(k, PLANS.setdefault(k.shape, k.stride()))
    if bug == "narrow":
        k = addressed(k, wrap=lambda index: index.int().long())
    if bug == "mask":
        mask = mask.detach()
    if bug == "sinks":
        sinks = 1.05 * sinks - 0.05 * sinks.detach()
    if bug is None and not q.requires_grad:
        q, k, v = map(addressed, (q, k, v))
    return ReadsGradient.apply(attend(q, k, v, mask, sinks), bug == "gradient")


def paged(q, k, v, block_table, window_left, bug):
    """For one query."""
    wrap = (lambda index: index.int().long()) if bug == "narrow" else (lambda index: index)
    k, v = (addressed(t, wrap=wrap)[block_table].transpose(1, 2).flatten(2, 3) for t in (k, v))
    seen = torch.arange(k.shape[2]) >= (0 if window_left is None else k.shape[2] - 1 - window_left)
    if bug != "times_zero":
        v = v.masked_fill(~seen[:, None], 0)
    return (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(~seen, -torch.inf).softmax(-1) @ v


def fussy(q, k, v, mask=None):
    assert q.is_contiguous() and not q.storage_offset(), "q must be contiguous"
    if mask is not None and mask.requires_grad:
        raise RuntimeError("no gradient for the mask")
    if q.shape[2] == 3:
        raise RuntimeError("three queries")
    return attend(q, k, v, mask)


def describing(q, k, v):
    tensors = (q, k, v)
    raise NotImplementedError(
        repr(
            {
                "storages": len({t.untyped_storage().data_ptr() for t in tensors}),
                "offsets": [t.storage_offset() for t in tensors],
                "strides": [t.stride() for t in tensors],
            }
        )
    )


def on_numpy(q, k, v):
    import numpy as np

    weights = np.exp(q @ k.swapaxes(2, 3) * q.shape[-1] ** -0.5)
    return weights / weights.sum(-1, keepdims=True) @ v


on_numpy.arrays = "numpy"
