import jax


def with_jax(q, k, v, causal=None):
    if causal == "bottom_right":
        raise NotImplementedError("only the top left corner")
    q, k, v = (array.swapaxes(1, 2) for array in (q, k, v))
    return jax.nn.dot_product_attention(q, k, v, is_causal=causal is not None).swapaxes(1, 2)


with_jax.arrays = "jax"
