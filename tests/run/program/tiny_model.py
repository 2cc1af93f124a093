"""A small language model that generates text. Its attention is whatever `attend` is."""

import torch
from torch import nn

WORDS, LAYERS, PROMPT, STEPS = 50, 3, 20, 6


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(128, 256), nn.Linear(128, 128)

    def forward(self, x, cache, attend):
        q, k, v = self.qkv(x).unflatten(-1, (8, 32)).transpose(1, 2).split([4, 2, 2], 1)
        cache[self] = k, v = (
            [torch.cat(pair, 2) for pair in zip(cache[self], (k, v), strict=True)]
            if self in cache
            else (k, v)
        )
        out = attend(3 * q, k, v, is_causal=x.shape[1] > 1, enable_gqa=True)
        return x + 3 * self.out(out.transpose(1, 2).flatten(2))


class Model(nn.Module):
    def __init__(self, attend=nn.functional.scaled_dot_product_attention):
        torch.manual_seed(0)
        super().__init__()
        self.attend = attend
        self.words, self.predict = nn.Embedding(WORDS, 128), nn.Linear(128, WORDS)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))

    def forward(self, tokens, cache):
        x = self.words(tokens)
        for layer in self.layers:
            x = layer(x, cache, self.attend)
        return self.predict(x)


@torch.no_grad()
def generate(model):
    """The logits of each call, and the token that each chose."""
    tokens, cache, steps = torch.arange(PROMPT)[None], {}, []
    for _ in range(STEPS):
        logits = model(tokens, cache)
        tokens = logits[:, -1:].argmax(-1)
        steps.append((logits[0], int(tokens)))
    return steps


def through_rotated_gguf(tensor, kv_dtype):
    """For a head size that is a power of two, up to 64."""
    from scipy.linalg import hadamard

    matrix = torch.tensor(hadamard(tensor.shape[-1]) / tensor.shape[-1] ** 0.5)
    return (through_gguf((tensor.double() @ matrix).float(), kv_dtype).double() @ matrix).float()


def through_gguf(tensor, kv_dtype):
    from gguf import GGMLQuantizationType, quants

    kind = GGMLQuantizationType[kv_dtype.upper()]
    return torch.from_numpy(quants.dequantize(quants.quantize(tensor.contiguous().numpy(), kind), kind))


if __name__ == "__main__":
    torch.set_num_threads(1)
    print([token for _, token in generate(Model())])
