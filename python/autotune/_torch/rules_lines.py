"""Scans, scatters and sorts."""

from collections.abc import Callable, Sequence
from typing import Any

from .._front_end import Role
from .rules import aten, rule
from .rules_layout import indexed_rows
from .rules_pointwise import scaled
from .sizes import Size, product
from .writer import Tensor, Writer


def _scan(op: str) -> Callable[..., str]:
    def write(g: Writer, x: Tensor, dim: int, dtype: Any = None) -> str:
        return g.op(op, x, dim=dim, dtype=dtype)

    return write


def _scatter(op: str) -> Callable[..., str]:
    def write(
        g: Writer, x: Tensor, dim: int, index: Tensor, source: Any, reduce: str | None = None, **keys: Any
    ) -> str:
        return g.op(op, x, index, scaled(g, source, keys.pop("alpha", 1)), dim=dim, reduce=reduce, **keys)

    return write


@rule(Role.REDUCTION, aten.logcumsumexp.default)
def _logcumsumexp(g: Writer, x: Tensor, dim: int) -> str:
    """Its gradient subtracts large values, so 16-bit ones must be rounded as in eager."""
    return g.op("cast", g.op("logcumsumexp", g.op("cast", x, dtype=x.dtype), dim=dim), dtype=x.dtype)


for _name in ("cumsum", "cumprod"):
    rule(Role.REDUCTION, getattr(aten, _name).default)(_scan(_name))
for _name in ("scatter_add", "index_add", "index_copy", "index_reduce"):
    rule(Role.REDUCTION, getattr(aten, _name).default)(_scatter(_name))
rule(Role.REDUCTION, aten.scatter.src, aten.scatter.value)(_scatter("scatter"))
rule(Role.REDUCTION, aten.scatter_reduce.two)(_scatter("scatter_reduce"))


@rule(Role.REDUCTION, aten.index_put.default)
def _index_put(
    g: Writer, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> str:
    rows = indexed_rows(g, x, indices)
    before, after = rows.shape[: rows.dim], rows.shape[rows.dim + 1 :]
    spread = g.op("expand", values, shape=[*before, *rows.picks, *after])
    updates = g.op("reshape", spread, shape=[*before, product(rows.picks), *after])
    updated = g.op("index_add" if accumulate else "index_copy", rows.table, rows.index, updates, dim=rows.dim)
    moved = g.op("reshape", updated, shape=[x.shape[dim] for dim in rows.order])
    return g.op("permute", moved, dims=[rows.order.index(dim) for dim in range(x.rank)])


@rule(Role.REDUCTION, aten.sort.default, aten.sort.stable)
def _sort(g: Writer, x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> list[str]:
    return [g.op(op, x, dim=dim, descending=descending) for op in ("sort", "argsort")]


@rule(Role.REDUCTION, aten.topk.default)
def _topk(g: Writer, x: Tensor, k: Size, dim: int = -1, largest: bool = True, *_: Any) -> list[str]:
    return [g.op(op, x, k=k, dim=dim, largest=largest) for op in ("topk", "topk_indices")]
