"""What the tests of the torch.compile backend share."""

import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_leaves

from autotune import info


def compiled(function, dynamic=False, **options):
    return torch.compile(function, backend="autotune", fullgraph=True, dynamic=dynamic, options=options)


def fallbacks():
    return {group["op"]: group["reason"] for group in info.report("fallback_reason").data["reasons"]}


def fused_ops():
    return info.report("subgraph_info", details=True).data["subgraphs"]


def relative_error(got, wanted):
    return ((got.double() - wanted.double()).norm() / wanted.double().norm()).item()


def ramp(*shape):
    return torch.arange(1.0, math.prod(shape) + 1).reshape(shape)


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def observe(function, args):
    """The results, the arguments afterwards, and their gradients under the sum of the results."""
    results = function(*args)
    tracked = [one.sum() for one in tree_leaves(results) if one.requires_grad]
    if tracked:
        sum(tracked).backward()
    return results, args, [one.grad for one in args]


def assert_matches_eager(function, make_args, ours=None, **tolerance):
    got, wanted = observe(ours or compiled(function), make_args()), observe(function, make_args())
    torch.testing.assert_close(got, wanted, equal_nan=True, **tolerance)
    return got


class Block(nn.Module):
    def __init__(self, width=32, heads=2):
        super().__init__()
        self.heads = heads
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.RMSNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 2 * width, bias=False), nn.Linear(2 * width, width)

    def forward(self, x):
        batch, length, width = x.shape
        parts = self.qkv(self.before_attention(x)).split(width, -1)
        q, k, v = (part.view(batch, length, self.heads, -1).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(mixed.transpose(1, 2).reshape(batch, length, width))
        return x + self.down(F.gelu(self.up(self.before_mlp(x))))


def transformer(layers=3):
    return nn.Sequential(nn.Embedding(50, 32), *(Block() for _ in range(layers)))
