"""Matrix products and attention."""

import math
from typing import Any

import torch

from .._front_end import Role
from .rules import aten, rule
from .rules_pointwise import scaled
from .sizes import Unsupported, combine, product
from .writer import Tensor, Writer

# Our attention stores scores: one head's for each thread, or with too few heads to share out, all of them.
# Past these counts, PyTorch's blocked kernel needs far less memory.
_MOST_SCORES_IN_HEAD = 2**22
_MOST_SCORES = 2**28


@rule(Role.PRODUCT, aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default, factors=(0, 1))
def _matmul(g: Writer, a: Tensor, b: Tensor) -> str:
    return g.op("matmul", a, b)


@rule(Role.PRODUCT, aten.addmm.default, aten.baddbmm.default, aten.addmv.default, factors=(1, 2))
def _addmm(g: Writer, bias: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
    term = scaled(g, g.op("matmul", a, b), alpha)
    # With a beta of 0, a NaN in the bias is ignored.
    return term if beta == 0 else g.op("add", term, scaled(g, bias, beta))


def _by_heads(g: Writer, rows: str | Tensor, query: Tensor, shared: Tensor, matrix: str | Tensor) -> str:
    """The product for each query head, where several may share one head of `shared`."""
    batch, heads, length, _ = query.shape
    if shared.shape[1] == heads:
        return g.op("matmul", rows, matrix)
    stacked = combine("{}//{}*{}", heads, shared.shape[1], length)
    grouped = g.op("reshape", rows, shape=[batch, shared.shape[1], stacked, -1])
    return g.op("reshape", g.op("matmul", grouped, matrix), shape=[batch, heads, length, -1])


@rule(Role.PRODUCT, aten._scaled_dot_product_flash_attention_for_cpu.default)
def _attention(
    g: Writer,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: Any = None,
) -> list[str]:
    if dropout_p != 0:
        raise Unsupported("it has dropout")
    for rows_of_scores, most in ((query.shape[2:3], _MOST_SCORES_IN_HEAD), (query.shape[:3], _MOST_SCORES)):
        g.limit(product([*rows_of_scores, key.shape[2]]), most, "its scores are too large to store")
    if scale is None:
        depth = query.shape[3]
        scale = (
            depth**-0.5 if isinstance(depth, int) else g.op("rsqrt", g.op("cast", depth, dtype=torch.float64))
        )

    scores = scaled(g, _by_heads(g, query, query, key, g.op("permute", key, dims=[0, 1, 3, 2])), scale)
    if attn_mask is not None:
        scores = g.op("add", scores, attn_mask)
    if is_causal:
        rows = g.op("reshape", g.op("arange", end=query.shape[2]), shape=[query.shape[2], 1])
        scores = g.op("where", g.op("le", g.op("arange", end=key.shape[2]), rows), scores, -math.inf)

    peak = g.op("amax", scores, dim=-1, keepdim=True)
    total = g.op("sum", g.op("exp", g.op("sub", scores, peak)), dim=-1, keepdim=True)
    weights = g.op("softmax", scores, dim=-1)
    statistic = g.results[1]
    peak, total = (g.op("cast", one, dtype=statistic.dtype) for one in (peak, total))
    log_total = g.op("add", peak, g.op("log", total))
    # A row whose scores are all -inf gives zeros, as PyTorch's does, and not NaN.
    is_masked = g.op("eq", peak, -math.inf)
    weights, log_total = (g.op("where", is_masked, 0.0, one) for one in (weights, log_total))
    return [_by_heads(g, weights, query, value, value), g.op("reshape", log_total, shape=statistic.shape)]
