"""Reductions, and the norms and softmaxes made of them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._front_end import Role
from .rules import aten, rule
from .sizes import Size, product
from .writer import Layout, Tensor, Writer

Dims = Sequence[int] | int | None


def _dims(dim: Dims) -> Dims:
    """ATen also spells "all" as an empty list."""
    return dim if isinstance(dim, int) else dim or None


def _reduction(op: str) -> Callable[..., str]:
    def write(g: Writer, x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> str:
        return g.op(op, x, dim=_dims(dim), keepdim=keepdim, dtype=dtype)

    return write


def _with_position(extreme: str) -> Callable[..., list[str]]:
    def write(g: Writer, x: Tensor, dim: int, keepdim: bool = False) -> list[str]:
        return [g.op(op, x, dim=dim, keepdim=keepdim) for op in (f"a{extreme}", f"arg{extreme}")]

    return write


rule(Role.REDUCTION, aten.sum.default, aten.sum.dim_IntList)(_reduction("sum"))
rule(Role.REDUCTION, aten.mean.default, aten.mean.dim)(_reduction("mean"))
rule(Role.REDUCTION, aten.prod.default, aten.prod.dim_int)(_reduction("prod"))
for _name in ("max", "min"):
    rule(Role.REDUCTION, getattr(aten, f"a{_name}").default, getattr(aten, _name).default)(
        _reduction(f"a{_name}")
    )
    rule(Role.REDUCTION, getattr(aten, f"arg{_name}").default)(_reduction(f"arg{_name}"))
    rule(Role.REDUCTION, getattr(aten, _name).dim)(_with_position(_name))


@rule(Role.REDUCTION, aten.any.default, aten.any.dim, aten.any.dims)
def _any(g: Writer, x: Tensor, dim: Dims = None, keepdim: bool = False) -> str:
    # Here, and only here, an empty list reduces nothing.
    truth = g.op("ne", x, 0) if dim in ([], ()) else g.op("any", x, dim=dim, keepdim=keepdim)
    return g.op("cast", truth, dtype=g.result.dtype)


@rule(Role.REDUCTION, aten.var.correction)
def _var(g: Writer, x: Tensor, dim: Dims = None, *, correction: Any = None, keepdim: bool = False) -> str:
    return g.op("var", x, dim=_dims(dim), correction=correction, keepdim=keepdim)


@rule(Role.REDUCTION, aten.var_mean.correction)
def _var_mean(g: Writer, x: Tensor, dim: Dims = None, **keys: Any) -> list[str]:
    return [_var(g, x, dim, **keys), g.op("mean", x, dim=_dims(dim), keepdim=keys.get("keepdim"))]


@rule(Role.REDUCTION, aten._softmax.default)
def _softmax(g: Writer, x: Tensor, dim: int, half_to_float: bool) -> str:
    return g.op("softmax", x, dim=dim, dtype=torch.float32 if half_to_float else None)


@rule(Role.REDUCTION, aten._log_softmax.default)
def _log_softmax(g: Writer, x: Tensor, dim: int, half_to_float: bool) -> str:
    return g.op("log_softmax", x, dim=dim, dtype=torch.float32 if half_to_float else None)


@rule(Role.REDUCTION, aten.native_layer_norm.default)
def _layer_norm(
    g: Writer, x: Tensor, shape: Sequence[Size], weight: Tensor | None, bias: Tensor | None, eps: Any
) -> list[str]:
    def flat(tensor: Tensor) -> Tensor | str:
        leading = tensor.shape[: tensor.rank - len(shape)]
        return tensor if len(shape) == 1 else g.op("reshape", tensor, shape=[*leading, product(shape)])

    def as_traced(value: str, layout: Layout) -> str:
        return g.op("reshape", g.op("cast", value, dtype=layout.dtype), shape=layout.shape)

    rows = flat(x)
    normed = g.op("layer_norm", rows, weight and flat(weight), bias and flat(bias), eps=eps)
    # The composite expands into these very values, so they are computed once.
    mean = g.op("mean", rows, dim=-1, keepdim=True)
    rstd = g.op("rsqrt", g.op("add", g.op("var", rows, dim=-1, correction=0, keepdim=True), eps))
    return [
        g.op("reshape", normed, shape=x.shape),
        as_traced(mean, g.results[1]),
        as_traced(rstd, g.results[2]),
    ]
