"""PyTorch's sizes, symbolic or not, as the graph format spells them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from .. import _front_end


class Unsupported(Exception):
    """Why a node stays in PyTorch."""


@dataclass(frozen=True)
class Symbol:
    name: str
    least: int
    most: int | None
    hint: int  # its value in the call that was traced
    #: An integer argument, whose `least` is a guess. A kernel refuses a call below it, and PyTorch runs that.
    may_be_less: bool = False


@dataclass(frozen=True)
class Expression:
    """Its text is a size in a graph, and also Python."""

    text: str
    symbols: frozenset[Symbol]

    def __str__(self) -> str:
        return self.text


Size = int | Expression

_OPERATORS = {"Add": "+", "Mul": "*", "FloorDiv": "//", "CleanDiv": "//", "Mod": "%", "PythonMod": "%"}


def _symbol(symbol: Any, shape_env: Any) -> Symbol:
    hints = getattr(
        shape_env, "backed_var_to_val" if hasattr(shape_env, "backed_var_to_val") else "var_to_val"
    )
    if symbol not in hints or not symbol.is_integer:
        raise Unsupported("a size depends on the data")
    bounds = shape_env.var_to_range[symbol]
    hint = int(hints[symbol])
    if hint < 0:
        raise Unsupported("an integer argument is negative")
    most = int(bounds.upper) if bounds.upper.is_Integer else None
    if bounds.lower.is_Integer and bounds.lower >= 0:
        return Symbol(symbol.name, int(bounds.lower), most, hint)
    return Symbol(symbol.name, min(hint, 1), most, hint, may_be_less=True)


def _text(expression: Any, shape_env: Any) -> str:
    if expression.is_Symbol:
        return str(expression.name)
    if expression.is_Integer:
        return str(expression) if expression >= 0 else f"(0-{-expression})"
    kind = type(expression).__name__
    if kind == "Max" and len(expression.args) == 2 and 1 in expression.args:
        # PyTorch guards strides against empty dimensions in this way.
        (other,) = (term for term in expression.args if term != 1)
        if shape_env.bound_sympy(other).lower >= 1:
            return _text(other, shape_env)
    terms = [_text(term, shape_env) for term in expression.args]
    if kind in ("Pow", "PowByNatural") and expression.args[1].is_Integer and 0 < expression.args[1] <= 8:
        kind, terms = "Mul", terms[:1] * int(expression.args[1])
    if kind in _OPERATORS:
        return f"({_OPERATORS[kind].join(terms)})"
    if kind in ("Max", "Min"):
        return "".join(f"{kind.lower()}({term}," for term in terms[:-1]) + terms[-1] + ")" * (len(terms) - 1)
    raise Unsupported(f"a size uses {kind}")


def read_size(size: Any) -> Size:
    """It never compares a SymInt, which would add a guard and so cause recompiles."""
    if not isinstance(size, torch.SymInt):
        return int(size)
    expression, shape_env = size.node.expr, size.node.shape_env
    if expression.is_Integer:
        return int(expression)
    symbols = frozenset(_symbol(symbol, shape_env) for symbol in expression.free_symbols)
    return Expression(_text(expression, shape_env), symbols)


def symbols_of(sizes: Iterable[Size]) -> frozenset[Symbol]:
    return frozenset().union(*(size.symbols for size in sizes if isinstance(size, Expression)))


def combine(pattern: str, *sizes: Size) -> Size:
    """Arithmetic on sizes: `combine("{}+{}", start, count)`."""
    text = pattern.format(
        *(size if isinstance(size, Expression) or size >= 0 else f"(0{size})" for size in sizes)
    )
    symbols = symbols_of(sizes)
    return Expression(f"({text})", symbols) if symbols else int(as_function(text, ())())


def product(sizes: Sequence[Size]) -> Size:
    return combine("*".join(["{}"] * len(sizes)), *sizes) if sizes else 1


@cache
def as_function(text: str, names: tuple[str, ...]) -> Callable[..., Any]:
    """The text is this module's own arithmetic over PyTorch's symbols, and never a user's."""
    function: Callable[..., Any] = eval(f"lambda {', '.join(names)}: {text}", {"__name__": __name__})
    function.__name__ = "size"  # FX refuses to call a lambda
    return function


def _evaluate(size: Size, value_of: Callable[[Symbol], int]) -> int:
    if isinstance(size, int):
        return size
    symbols = tuple(size.symbols)
    return int(as_function(size.text, tuple(symbol.name for symbol in symbols))(*map(value_of, symbols)))


def traced_value(size: Size) -> int:
    return _evaluate(size, lambda symbol: symbol.hint)


def typical_value(size: Size) -> int:
    """The same whatever sizes were traced, so that a model is always cut alike."""
    return _evaluate(size, lambda symbol: max(symbol.least, _front_end.TYPICAL_SIZE))


def holds_tensor(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(holds_tensor, value))
    return isinstance(value, torch.Tensor)


def bytes_spanned(tensor: Any) -> int:
    """From a real tensor's first element to the end of its last."""
    if tensor.is_contiguous():
        return int(tensor.nbytes)
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size())
