"""Functions under torch.compile, with a back end that needs no C++ compiler."""

import torch
from torch.nn.functional import scaled_dot_product_attention as attend


def compiler(graph, _inputs):
    return graph


def broken_compiler(graph, _inputs):
    raise RuntimeError("no code for that")


@torch.compile(backend=compiler, dynamic=False)
def static(q, k, v):
    return attend(q, k, v) * (1 if torch.compiler.is_compiling() else 2)


@torch.compile(backend=compiler, dynamic=False)
def one_head(q, k, v, head):
    return attend(q[:, head], k[:, head], v[:, head])


def past_the_limit(q, k, v):
    return torch.stack([one_head(q, k, v, head) for head in range(q.shape[1])], dim=1)


@torch.compile(backend=broken_compiler)
def given_up(q, k, v):
    return attend(q, k, v)


def suppressed(q, k, v):
    with torch._dynamo.config.patch(suppress_errors=True):
        return given_up(q, k, v)


@torch.compile(backend=compiler)
def with_a_break(q, k, v):
    q = q * 2
    torch._dynamo.graph_break()
    return attend(q / 2, k, v)
