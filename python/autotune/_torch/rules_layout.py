"""Views, copies and indexing."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import torch

from .._front_end import Role
from .rules import aten, rule
from .sizes import Size, Unsupported, combine, product
from .writer import Tensor, Writer

_WHOLE = 2**62  # PyTorch spells an open end as the greatest integer


@rule(Role.VIEW, aten.view.default, aten._unsafe_view.default, aten.unsqueeze.default, aten.alias.default)
@rule(Role.VIEW, aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims, aten.detach.default)
@rule(Role.MOVE, aten.clone.default, aten.lift_fresh_copy.default)
def _reshape(g: Writer, x: Tensor, *_: Any, **__: Any) -> Tensor | str:
    return x if x.shape == g.result.shape else g.op("reshape", x, shape=g.result.shape)


@rule(Role.VIEW, aten.expand.default)
def _expand(g: Writer, x: Tensor, *_: Any, **__: Any) -> Tensor | str:
    return x if x.shape == g.result.shape else g.op("expand", x, shape=g.result.shape)


@rule(Role.VIEW, aten.permute.default)
def _permute(g: Writer, x: Tensor, dims: Sequence[int]) -> str:
    return g.op("permute", x, dims=dims)


@rule(Role.VIEW, aten.slice.Tensor)
def _slice(
    g: Writer, x: Tensor, dim: int = 0, start: Size | None = None, end: Size | None = None, step: int = 1
) -> Tensor | str:
    if x.shape == g.result.shape and start in (None, 0) and step == 1:
        return x
    is_open = isinstance(end, int) and end >= _WHOLE
    return g.op("slice", x, dim=dim, start=start, end=None if is_open else end, step=step)


def _from_start(x: Tensor, dim: int, index: Size) -> Size:
    return combine("{}+{}", x.shape[dim], index) if isinstance(index, int) and index < 0 else index


@rule(Role.VIEW, aten.select.int)
def _select(g: Writer, x: Tensor, dim: int, index: Size) -> str:
    start = _from_start(x, dim, index)
    return g.op(
        "reshape", g.op("slice", x, dim=dim, start=start, end=combine("{}+1", start)), shape=g.result.shape
    )


@rule(Role.VIEW, aten.split_with_sizes.default)
def _split(g: Writer, x: Tensor, _: Any, dim: int = 0) -> list[str]:
    parts = []
    start: Size = 0
    for part in g.results:
        end = combine("{}+{}", start, part.shape[dim])
        parts.append(g.op("slice", x, dim=dim, start=start, end=end))
        start = end
    return parts


@rule(Role.MOVE, aten.cat.default)
def _cat(g: Writer, tensors: Sequence[Tensor], dim: int = 0) -> str:
    # PyTorch lets an empty vector join tensors of any rank, and it still takes part in promotion.
    joined = [x for x in tensors if x.shape != (0,)] or tensors[:1]
    dtype = g.result.dtype
    return g.op("cat", *(x if x.dtype == dtype else g.op("cast", x, dtype=dtype) for x in joined), dim=dim)


@rule(Role.MOVE, aten.constant_pad_nd.default)
def _pad(g: Writer, x: Tensor, pad: Sequence[Size], value: Any = 0) -> str:
    return g.op("pad", x, pad=pad, value=value)


@rule(Role.MOVE, aten.repeat.default)
def _repeat(g: Writer, x: Tensor, repeats: Sequence[Size]) -> str:
    shape = (1,) * (len(repeats) - x.rank) + x.shape
    spaced = g.op("reshape", x, shape=[size for one in shape for size in (1, one)])
    tiled = g.op("expand", spaced, shape=[size for pair in zip(repeats, shape, strict=True) for size in pair])
    return g.op("reshape", tiled, shape=g.result.shape)


@rule(Role.MOVE, aten.slice_scatter.default)
def _slice_scatter(
    g: Writer,
    x: Tensor,
    source: Tensor,
    dim: int = 0,
    start: Size | None = None,
    _: Any = None,
    step: int = 1,
) -> str:
    if step != 1:
        raise Unsupported("it scatters with a step")
    first = _from_start(x, dim, start or 0)
    if isinstance(first, int):
        first = max(first, 0)
    after = g.op("slice", x, dim=dim, start=combine("{}+{}", first, source.shape[dim]))
    return g.op("cat", g.op("slice", x, dim=dim, end=first), source, after, dim=dim)


@rule(Role.POINTWISE, aten.flip.default)
def _flip(g: Writer, x: Tensor, dims: Sequence[int]) -> Tensor | str:
    flipped: Tensor | str = x
    for dim in dims if x.rank else ():
        backwards = g.op("sub", combine("{}-1", x.shape[dim]), g.op("arange", end=x.shape[dim]))
        flipped = g.op("index_select", flipped, backwards, dim=dim)
    return flipped


@rule(Role.POINTWISE, aten.gather.default)
def _gather(g: Writer, x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> str:
    return g.op("gather", x, index, dim=dim)


@rule(Role.POINTWISE, aten.index_select.default)
def _index_select(g: Writer, x: Tensor, dim: int, index: Tensor) -> str:
    return g.op("index_select", x, index, dim=dim)


@rule(Role.POINTWISE, aten.embedding.default)
def _embedding(g: Writer, weight: Tensor, indices: Tensor, *_: Any, **__: Any) -> str:
    rows = g.op("index_select", weight, g.op("reshape", indices, shape=[product(indices.shape)]), dim=0)
    return g.op("reshape", rows, shape=g.result.shape)


@dataclass(frozen=True)
class IndexedRows:
    """A tensor whose indexed dimensions are made one, and a flat index into that."""

    table: str
    shape: list[Size]
    dim: int
    #: The tensor's dimensions, as the table has them.
    order: list[int]
    index: str
    #: The shape that the indices broadcast to.
    picks: list[Size]


def indexed_rows(g: Writer, x: Tensor, indices: Sequence[Tensor | None]) -> IndexedRows:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if not given or any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        raise Unsupported("it indexes with a mask")
    # The indexed dimensions become one: where they were if they are neighbours, and otherwise first.
    others = [dim for dim in range(x.rank) if dim not in given]
    at = min(given) if max(given) - min(given) < len(given) else 0
    order = [*others[:at], *given, *others[at:]]
    moved = g.op("permute", x, dims=order)
    shape = [x.shape[dim] for dim in others]
    shape.insert(at, product([x.shape[dim] for dim in given]))

    position = valid = None
    for dim, index in given.items():
        size, wide = x.shape[dim], g.op("cast", index, dtype=torch.int64)
        wrapped = g.op("where", g.op("lt", wide, 0), g.op("add", wide, size), wide)
        position = wrapped if position is None else g.op("add", g.op("mul", position, size), wrapped)
        inside = g.op("logical_and", g.op("ge", wrapped, 0), g.op("lt", wrapped, size))
        valid = inside if valid is None else g.op("logical_and", valid, inside)
    if len(given) > 1:  # one bad index could otherwise land on another row
        position = g.op("where", valid, position, -1)
    columns = zip_longest(*(reversed(index.shape) for index in given.values()), fillvalue=1)
    picks = [next((size for size in sizes if size != 1), 1) for sizes in columns][::-1]
    flat = g.op("reshape", position, shape=[product(picks)])
    return IndexedRows(g.op("reshape", moved, shape=shape), shape, at, order, flat, picks)


@rule(Role.POINTWISE, aten.index.Tensor)
def _index(g: Writer, x: Tensor, indices: Sequence[Tensor | None]) -> str:
    rows = indexed_rows(g, x, indices)
    return g.op("reshape", g.op("index_select", rows.table, rows.index, dim=rows.dim), shape=g.result.shape)
