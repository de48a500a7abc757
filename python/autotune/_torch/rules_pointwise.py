"""Pointwise ops, and those that make a tensor from numbers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._front_end import Role
from .rules import aten, prims, rule
from .sizes import Expression, Unsupported
from .writer import Tensor, Writer

_UNARY = """neg abs sign sqrt rsqrt reciprocal exp expm1 log log1p sin cos tanh erf sigmoid floor ceil round
    trunc isnan logical_not relu silu asin acos atan"""
_BINARY = "mul remainder fmod"
_COMPARISONS = "eq ne lt le gt ge"


def _same_name(op: str) -> Callable[..., str]:
    return lambda g, *operands, **keys: g.op(op, *operands, **keys)


def _float_type_of_comparison(operands: Sequence[Any]) -> Any:
    """The type in which PyTorch compares them, if the graph format would take another."""
    floats = [one for one in operands if isinstance(one, Tensor) and one.dtype.is_floating_point]
    dtypes = {one.dtype for one in floats if one.rank} or {one.dtype for one in floats}
    if not floats and any(isinstance(one, float) for one in operands):
        return None if torch.get_default_dtype() == torch.float32 else torch.get_default_dtype()
    # In 16 bits, unlike in f32, a value can equal 0.1.
    return dtypes.pop() if dtypes in ({torch.float16}, {torch.bfloat16}) else None


def _comparison(op: str) -> Callable[..., str]:
    def write(g: Writer, *operands: Any) -> str:
        dtype = _float_type_of_comparison(operands)
        return g.op(op, *(g.op("cast", one, dtype=dtype) if dtype else one for one in operands))

    return write


for _name in [*_UNARY.split(), "maximum", "minimum", "floor_divide", "gelu"]:
    rule(Role.POINTWISE, getattr(aten, _name).default)(_same_name(_name))
for _name in _BINARY.split():
    rule(Role.POINTWISE, getattr(aten, _name).Tensor, getattr(aten, _name).Scalar)(_same_name(_name))
for _name in _COMPARISONS.split():
    rule(Role.POINTWISE, getattr(aten, _name).Tensor, getattr(aten, _name).Scalar)(_comparison(_name))
for _name in ("and", "or", "xor"):
    _bitwise = getattr(aten, f"bitwise_{_name}")
    rule(Role.POINTWISE, getattr(aten, f"logical_{_name}").default)(_same_name(f"logical_{_name}"))
    rule(Role.POINTWISE, _bitwise.Tensor, _bitwise.Scalar)(_same_name(f"bitwise_{_name}"))
rule(Role.POINTWISE, aten.bitwise_not.default)(_same_name("bitwise_not"))
rule(Role.POINTWISE, aten.where.self)(_same_name("where"))
rule(Role.POINTWISE, aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar)(_same_name("pow"))
rule(Role.POINTWISE, aten.div.Tensor, aten.div.Scalar, aten.div.Tensor_mode, aten.div.Scalar_mode)(
    _same_name("div")
)


rule(Role.POINTWISE, aten.true_divide.Tensor, aten.true_divide.Scalar)(_same_name("div"))
if hasattr(prims, "fma"):
    rule(Role.POINTWISE, prims.fma.default)(lambda g, a, b, c: g.op("add", g.op("mul", a, b), c))


def scaled(g: Writer, x: Any, factor: Any) -> Any:
    return x if factor == 1 else g.op("mul", x, factor)


@rule(Role.POINTWISE, aten.add.Tensor, aten.add.Scalar)
def _add(g: Writer, a: Any, b: Any, alpha: Any = 1) -> str:
    return g.op("add", a, b, alpha=None if alpha == 1 else alpha)


@rule(Role.POINTWISE, aten.sub.Tensor, aten.sub.Scalar)
def _sub(g: Writer, a: Any, b: Any, alpha: Any = 1) -> str:
    return g.op("sub", a, b, alpha=None if alpha == 1 else alpha)


@rule(Role.POINTWISE, aten.clamp.default, aten.clamp.Tensor)
def _clamp(g: Writer, x: Tensor, min: Any = None, max: Any = None) -> str:
    return g.op("clamp", x, min, max)


@rule(Role.POINTWISE, aten.hardtanh.default)
def _hardtanh(g: Writer, x: Tensor, min_val: Any = -1, max_val: Any = 1) -> str:
    return g.op("clamp", x, min_val, max_val)


@rule(Role.POINTWISE, aten.leaky_relu.default)
def _leaky_relu(g: Writer, x: Tensor, negative_slope: Any = 0.01) -> str:
    return g.op("where", g.op("gt", x, 0), x, g.op("mul", x, negative_slope))


@rule(Role.POINTWISE, aten.elu.default)
def _elu(g: Writer, x: Tensor, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Any:
    below = scaled(g, g.op("expm1", scaled(g, x, input_scale)), alpha)
    return scaled(g, g.op("where", g.op("gt", x, 0), x, below), scale)


@rule(Role.POINTWISE, aten.softplus.default)
def _softplus(g: Writer, x: Tensor, beta: Any = 1, threshold: Any = 20) -> str:
    return g.op("softplus", x, beta=beta, threshold=threshold)


@rule(Role.POINTWISE, aten.isinf.default)
def _isinf(g: Writer, x: Tensor) -> str:
    return g.op("eq", g.op("abs", x), math.inf)


@rule(Role.POINTWISE, aten.log2.default)
def _log2(g: Writer, x: Tensor) -> str:
    # In f64, so that a power of two gives a whole number, as a `floor` after it would need.
    if x.dtype == torch.float64:
        raise Unsupported("it would not be exact at powers of two")
    wide = g.op("log", g.op("cast", x, dtype=torch.float64))
    return g.op("cast", g.op("div", wide, math.log(2)), dtype=g.result.dtype)


@rule(Role.POINTWISE, aten.exp2.default)
def _exp2(g: Writer, x: Tensor) -> str:
    return g.op("pow", 2.0, x)


@rule(Role.MOVE, aten._to_copy.default, prims.convert_element_type.default)
def _cast(g: Writer, x: Tensor, *_: Any, pin_memory: bool = False, **__: Any) -> Tensor | str:
    if pin_memory or x.device != g.result.device:
        raise Unsupported("it moves a tensor to other memory")
    return x if x.dtype == g.result.dtype else g.op("cast", x, dtype=g.result.dtype)


@rule(Role.MOVE, aten.copy.default)
def _copy(g: Writer, _: Tensor, source: Tensor, non_blocking: bool = False) -> str:
    return g.op("expand", _cast(g, source), shape=g.result.shape)


def _filled(g: Writer, value: Any, pin_memory: bool | None) -> str:
    if pin_memory:
        raise Unsupported("it makes pinned memory")
    if isinstance(value, Tensor | Expression):
        return g.op("expand", g.op("cast", value, dtype=g.result.dtype), shape=g.result.shape)
    return g.op("full", shape=g.result.shape, value=value, dtype=g.result.dtype)


@rule(Role.SOURCE, aten.full.default)
@rule(Role.POINTWISE, aten.full_like.default)
def _full(g: Writer, _: Any, fill_value: Any, pin_memory: bool | None = None, **__: Any) -> str:
    return _filled(g, fill_value, pin_memory)


@rule(Role.SOURCE, aten.scalar_tensor.default)
def _scalar_tensor(g: Writer, value: Any, pin_memory: bool | None = None, **_: Any) -> str:
    return _filled(g, value, pin_memory)


def _truncated(g: Writer, number: Any) -> Any:
    if isinstance(number, Tensor):
        return g.op("cast", number, dtype=torch.int64)
    return int(number) if isinstance(number, float) else number


def _progression(g: Writer, start: Any, step: Any) -> str:
    positions = g.op("arange", end=g.result.shape[0])
    if not g.result.dtype.is_floating_point:  # PyTorch truncates these first
        start, step = (_truncated(g, number) for number in (start, step))
    elif any(isinstance(number, float | Tensor) for number in (start, step)):
        positions = g.op("cast", positions, dtype=torch.float64)
    positions = scaled(g, positions, step)
    return g.op("cast", positions if start == 0 else g.op("add", positions, start), dtype=g.result.dtype)


@rule(Role.SOURCE, aten.arange.start_step)
def _arange(g: Writer, start: Any, _: Any, step: Any = 1, **__: Any) -> str:
    return _progression(g, start, step)


@rule(Role.SOURCE, prims.iota.default)
def _iota(g: Writer, _: Any, *, start: Any, step: Any, **__: Any) -> str:
    return _progression(g, start, step)
