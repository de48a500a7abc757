"""Writes FX nodes as a graph in autotune's JSON format."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch

from .. import _front_end
from .sizes import Expression, Size, Symbol, Unsupported, combine, read_size, symbols_of, traced_value

DTYPE_NAMES = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int16: "i16",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.bool: "bool",
}

# A symbol with no upper bound takes the first of these at which every tensor could still be addressed.
_SYMBOL_CAPS = (2**31 - 1, 2**24, 2**20, 2**16, 2**12, 2**8)


@dataclass(frozen=True)
class Layout:
    dtype: Any
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    device: Any

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of(self.shape + self.strides)

    def __str__(self) -> str:
        return f"{DTYPE_NAMES[self.dtype]}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Tensor(Layout):
    """An operand: a value of the graph, and how PyTorch traced it."""

    name: str


def layout_of(value: Any) -> Layout:
    if isinstance(value, torch.SymFloat | float):
        return Layout(torch.float64, (), (), torch.device("cpu"))
    if not isinstance(value, torch.Tensor):
        raise Unsupported(f"it takes or gives a {type(value).__name__}")
    if value.dtype not in DTYPE_NAMES:
        raise Unsupported(f"{value.dtype} is not supported")
    if value.layout != torch.strided or value.is_nested or value.is_neg():
        raise Unsupported("a tensor is not a plain strided one")
    if value.device.type not in ("cpu", "cuda"):
        raise Unsupported(f"a tensor is on {value.device.type}")
    return Layout(
        value.dtype, tuple(map(read_size, value.shape)), tuple(map(read_size, value.stride())), value.device
    )


@dataclass(frozen=True)
class Limit:
    """PyTorch runs a call in which the size is over `most`."""

    size: Expression
    most: int
    reason: str


@dataclass(frozen=True)
class Identity:
    op_id: str
    graph: dict[str, Any]
    signature: Any
    symbols: tuple[Symbol, ...]  # those that the op keeps, in its order
    limits: tuple[Limit, ...]


@lru_cache(maxsize=4096)
def _identify(text: str) -> tuple[str, Any] | str:
    try:
        op_id, signature = _front_end.identify(text)
    except ValueError as error:
        return str(error)
    return op_id, json.loads(signature)


class Writer:
    """Values are numbered in the order written, so equal layers give equal text."""

    def __init__(self) -> None:
        self._inputs: list[dict[str, Any]] = []
        self._nodes: list[dict[str, Any]] = []
        self._outputs: list[dict[str, Any]] = []
        self._limits: list[Limit] = []
        #: In order of first use, which unlike their names is the same in every model.
        self.symbols: dict[Symbol, None] = {}
        #: What PyTorch traced for the node being written: a layout for each of its results.
        self.results: Sequence[Layout] = ()

    @property
    def result(self) -> Layout:
        return self.results[0]

    def _plain(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._plain(item) for item in value]
        if isinstance(value, Expression):
            self.symbols |= dict.fromkeys(sorted(value.symbols, key=lambda symbol: symbol.name))
            return value.text
        if isinstance(value, torch.dtype):
            if value not in DTYPE_NAMES:
                raise Unsupported(f"{value} is not supported")
            return DTYPE_NAMES[value]
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)
        if isinstance(value, complex):
            raise Unsupported("complex numbers are not supported")
        if isinstance(value, Tensor):
            raise Unsupported("an argument that must be fixed varies")
        return value

    def _operand(self, value: Any) -> Any:
        if isinstance(value, Expression):
            return self.op("reshape", self.op("arange", start=value, end=combine("{}+1", value)), shape=[])
        return value.name if isinstance(value, Tensor) else self._plain(value)

    def _strides(self, layout: Layout) -> list[Any]:
        # PyTorch leaves the stride of a dimension of size 1 to chance, and equal ops must not differ by it.
        pairs = zip(layout.shape, layout.strides, strict=True)
        return [0 if size == 1 else self._plain(stride) for size, stride in pairs]

    def input(self, layout: Layout, *, constant: bool = False) -> Tensor:
        name = f"x{len(self._inputs)}"
        self._inputs.append(
            {
                "name": name,
                "dtype": DTYPE_NAMES[layout.dtype],
                "shape": self._plain(layout.shape),
                "strides": self._strides(layout),
                "constant": constant,
            }
        )
        return self.tensor(name, layout)

    def op(self, op: str, /, *operands: Any, **keys: Any) -> str:
        """Returns the new value's name. A key that is None is left out."""
        node = {"op": op, "args": [self._operand(operand) for operand in operands]}
        node |= {key: self._plain(value) for key, value in keys.items() if value is not None}
        name = f"v{len(self._nodes)}"
        self._nodes.append({"name": name} | node)
        return name

    def limit(self, size: Size, most: int, reason: str) -> None:
        """A symbolic size is checked again at each call."""
        if traced_value(size) > most:
            raise Unsupported(reason)
        if isinstance(size, Expression):
            self._limits.append(Limit(size, most, reason))

    def tensor(self, name: str, layout: Layout) -> Tensor:
        return Tensor(layout.dtype, layout.shape, layout.strides, layout.device, name)

    def output(self, value: Tensor, *, into: Tensor | None = None, strided: bool = True) -> None:
        # The reshape gives the output a name of its own, and proves that the shape is PyTorch's.
        name = self.op("reshape", value, shape=value.shape)
        placed = {"into": into.name} if into else {"strides": self._strides(value)} if strided else {}
        self._outputs.append({"name": name} | placed)

    def identify(self, dtypes: Iterable[Any]) -> Identity:
        """Has the graph checked. `dtypes` are what PyTorch expects of the outputs."""
        symbols = {symbol.name: symbol for symbol in self.symbols}
        for cap in _SYMBOL_CAPS if symbols else _SYMBOL_CAPS[:1]:
            ranges = {
                name: {"min": symbol.least, "max": max(symbol.least, min(symbol.most or cap, cap))}
                for name, symbol in symbols.items()
            }
            graph = {
                "symbols": ranges,
                "inputs": self._inputs,
                "nodes": self._nodes,
                "outputs": self._outputs,
            }
            found = _identify(json.dumps(graph))
            if not isinstance(found, str):
                break
        if isinstance(found, str):
            raise Unsupported(found.rpartition("): ")[2])
        if any(symbol.hint > cap for symbol in self.symbols):
            raise Unsupported("a symbolic size is too large")
        op_id, signature = found
        if [output["dtype"] for output in signature["outputs"]] != [DTYPE_NAMES[dtype] for dtype in dtypes]:
            raise Unsupported("its operands' types promote in another way")
        kept = tuple(symbols[one["name"]] for one in signature["symbols"])
        if any(symbol.may_be_less and symbol not in kept for symbol in self.symbols):
            raise Unsupported("an integer argument may be negative")  # and no kernel would check it
        return Identity(op_id, graph, signature, kept, tuple(self._limits))
