"""Finds the values of a graph's symbols in its arguments."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .attention_gradient import ATTENTION
from .nodes import is_integer, traced
from .rules import aten
from .sizes import Expression, Size, Symbol, Unsupported, as_function, read_size


def settle_attention_sizes(graph: Graph) -> None:
    """A cache's keys and values are traced with a symbol each. Comparing the two makes them one.

    Grouped heads are fixed, since nothing else says that one symbol divides the other.
    """
    for node in graph.find_nodes(op="call_function", target=ATTENTION):
        keys, values = (traced(arg).shape[2] for arg in node.args[1:3])
        if not free_unbacked_symbols((keys, values)):
            bool(keys == values)
        heads = [traced(arg).shape[1] for arg in node.args[:3]]
        if not free_unbacked_symbols(heads) and heads[0] != heads[1]:
            for count in heads:
                int(count)


class SymbolSources:
    def __init__(self, graph: Graph) -> None:
        # The argument, and unless it is the symbol itself, the op and the dimension that read it there.
        self._sources: dict[str, tuple[Node, Any, int]] = {}
        arguments = graph.find_nodes(op="placeholder")
        for node in filter(is_integer, arguments):
            self._offer(traced(node), node, None, 0)
        for node in arguments:
            value = traced(node)
            if isinstance(value, torch.Tensor) and value.layout == torch.strided:
                for dim in range(value.dim()):
                    self._offer(value.shape[dim], node, aten.sym_size.int, dim)
                    self._offer(value.stride(dim), node, aten.sym_stride.int, dim)

    def _offer(self, size: Any, node: Node, reader: Any, dim: int) -> None:
        if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
            self._sources.setdefault(size.node.expr.name, (node, reader, dim))

    def require(self, symbols: Iterable[Symbol]) -> None:
        if any(symbol.name not in self._sources for symbol in symbols):
            raise Unsupported("a size does not follow from the graph's arguments")

    def source(self, symbol: Symbol) -> tuple[Node, Any, int]:
        return self._sources[symbol.name]

    def derived(self, node: Node) -> Size | None:
        """An integer that follows from the symbols, so that no tensor need be written for its sake."""
        if node.op == "call_function" and is_integer(node):
            with suppress(Unsupported):
                size = read_size(traced(node))
                self.require(size.symbols if isinstance(size, Expression) else ())
                return size
        return None


def compute_size(graph: Graph, size: Size, value_of: Any) -> Any:
    """Adds the size to a graph, in which `value_of(symbol)` is a node."""
    if isinstance(size, int):
        return size
    symbols = sorted(size.symbols, key=lambda symbol: symbol.name)
    if [symbol.name for symbol in symbols] == [size.text]:
        return value_of(symbols[0])
    function = as_function(size.text, tuple(symbol.name for symbol in symbols))
    return graph.call_function(function, tuple(map(value_of, symbols)))
