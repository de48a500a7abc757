"""Attention and its gradient. The generator finds both in what these write, and stores no scores."""

import math
from typing import Any

import torch

from .._front_end import Role
from .attention_gradient import ATTENTION, GRADIENT
from .rules import rule
from .rules_pointwise import scaled
from .sizes import Unsupported, combine, product
from .writer import Tensor, Writer

# In f64, or for heads of one element, the scores are stored. Past this count, PyTorch needs far less memory.
_MOST_STORED_SCORES = 2**24


def _stacked(g: Writer, rows: str | Tensor, query: Tensor, shared: Tensor) -> str | Tensor:
    """The query heads that share a head of `shared`, as one matrix."""
    batch, heads, length, _ = query.shape
    if shared.shape[1] == heads:
        return rows
    stacked = combine("{}//{}*{}", heads, shared.shape[1], length)
    return g.op("reshape", rows, shape=[batch, shared.shape[1], stacked, -1])


def _by_heads(g: Writer, rows: str | Tensor, query: Tensor, shared: Tensor, matrix: str | Tensor) -> str:
    """The product for each query head."""
    grouped = g.op("matmul", _stacked(g, rows, query, shared), matrix)
    is_grouped = shared.shape[1] != query.shape[1]
    return g.op("reshape", grouped, shape=[*query.shape[:3], -1]) if is_grouped else grouped


def _turned(g: Writer, matrices: str | Tensor) -> str:
    return g.op("permute", matrices, dims=[0, 1, 3, 2])


def _scale(g: Writer, query: Tensor, scale: Any) -> Any:
    depth = query.shape[3]
    if scale is not None:
        return scale
    return depth**-0.5 if isinstance(depth, int) else g.op("rsqrt", g.op("cast", depth, dtype=torch.float64))


def _scores(g: Writer, query: Tensor, key: Tensor, is_causal: bool, mask: Tensor | None, scale: Any) -> Any:
    if query.dtype == torch.float64 or query.shape[3] == 1:
        count = product([*query.shape[:3], key.shape[2]])
        g.limit(count, _MOST_STORED_SCORES, "its scores are too large to store")
    scores = scaled(g, _by_heads(g, query, query, key, _turned(g, key)), scale)
    if mask is not None:
        scores = g.op("add", scores, mask)
    if is_causal:
        rows = g.op("reshape", g.op("arange", end=query.shape[2]), shape=[query.shape[2], 1])
        scores = g.op("where", g.op("le", g.op("arange", end=key.shape[2]), rows), scores, -math.inf)
    return scores


def _statistics(g: Writer, scores: Any, query: Tensor) -> tuple[str, str]:
    """Whether each row is all -inf, which gives zeros as in PyTorch; and else the log of its sum."""
    peak = g.op("amax", scores, dim=-1, keepdim=True)
    total = g.op("sum", g.op("exp", g.op("sub", scores, peak)), dim=-1, keepdim=True)
    wide = torch.promote_types(query.dtype, torch.float32)
    peak, total = (g.op("cast", one, dtype=wide) for one in (peak, total))
    is_masked = g.op("eq", peak, -math.inf)
    return is_masked, g.op("where", is_masked, 0.0, g.op("add", peak, g.op("log", total)))


@rule(Role.PRODUCT, ATTENTION)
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
    scores = _scores(g, query, key, is_causal, attn_mask, _scale(g, query, scale))
    is_masked, log_total = _statistics(g, scores, query)
    weights = g.op("where", is_masked, 0.0, g.op("softmax", scores, dim=-1))
    return [_by_heads(g, weights, query, value, value), g.op("reshape", log_total, shape=g.results[1].shape)]


@rule(Role.PRODUCT, GRADIENT)
def _attention_gradient(
    g: Writer,
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    result: Tensor,
    is_causal: bool,
    mask: Tensor | None,
    scale: Any,
) -> list[Any]:
    def wide(x: Any) -> str:
        return g.op("cast", x, dtype=torch.promote_types(query.dtype, torch.float32))

    def down_queries(weights: str, rows: Tensor) -> str:
        return g.op(
            "matmul", _turned(g, _stacked(g, weights, query, key)), wide(_stacked(g, rows, query, key))
        )

    scale = _scale(g, query, scale)
    scores = _scores(g, query, key, is_causal, mask, scale)
    weights = g.op("exp", g.op("sub", wide(scores), _statistics(g, scores, query)[1]))
    expected = g.op("sum", g.op("mul", wide(gradient), wide(result)), dim=-1, keepdim=True)
    by_weight = wide(_by_heads(g, gradient, query, value, _turned(g, value)))
    by_score = g.op("mul", weights, g.op("sub", by_weight, expected))
    gradients = [
        scaled(g, _by_heads(g, by_score, query, key, wide(key)), scale),
        scaled(g, down_queries(by_score, query), scale),
        down_queries(weights, gradient),
    ]
    return [g.op("cast", one, dtype=query.dtype) for one in gradients]
