"""Rebuilds an FX graph with a call for each piece."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.autograd import profiler
from torch.fx import Graph, GraphModule, Node

from .. import _history
from .._errors import BadInputError, WorkFailedError
from .cut import Cut, Piece
from .fused_op import FusedOp
from .profiled import Boxed, with_profile
from .sizes import Symbol
from .symbols import SymbolSources, compute_size

PieceCall = tuple[Callable[..., Any], Sequence[Symbol]]


def _shortened(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same, with less Python before the kernel where that can be."""
    direct = isinstance(function, FusedOp) and function.direct_call()
    if not direct:
        return function
    kernel, allocate = direct

    def call(*args: Any) -> Any:
        if not profiler._is_profiler_enabled:
            try:
                return kernel(*args, out=allocate())
            except (BadInputError, WorkFailedError):
                pass  # it has written no argument
        return function(*args)

    call.__name__ = function.__name__
    return call


def _shortened_graph(
    forward: Boxed, graph: Graph, calls: Mapping[Piece, PieceCall], record: _history.GraphRecord
) -> Boxed:
    """Most of a tiny function's time is Python's, so a graph that is one kernel runs in a single frame."""
    if len(calls) != 1 or len(record.steps) != 1:
        return forward
    ((piece, (function, _)),) = calls.items()
    direct = isinstance(function, FusedOp) and function.direct_call()
    ends = (graph.find_nodes(op="placeholder"), list(graph.output_node().args[0]))
    if not direct or ends != (list(piece.inputs), list(piece.outputs)):
        return forward
    kernel, allocate = direct

    def run(args: list[Any]) -> Any:
        if _history.on_run is None and not profiler._is_profiler_enabled:
            try:
                results = kernel(*args, out=allocate())
            except (BadInputError, WorkFailedError):
                pass
            else:
                record.runs += 1
                return results
        return forward(args)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


class _Assembler:
    def __init__(self, symbols: SymbolSources) -> None:
        self.graph = Graph()
        self._symbols = symbols
        self._values: dict[Node, Any] = {}
        self._sizes: dict[str, Any] = {}

    def symbol(self, symbol: Symbol) -> Any:
        if symbol.name not in self._sizes:
            node, reader, dim = self._symbols.source(symbol)
            value = self._values[node]
            self._sizes[symbol.name] = self.graph.call_function(reader, (value, dim)) if reader else value
        return self._sizes[symbol.name]

    def value(self, node: Node) -> Any:
        """What is no step's result, such as a view, is made when it is first needed."""
        waiting = [node]  # no recursion, since a chain of views may be long
        while waiting:
            if (last := waiting[-1]) in self._values:
                waiting.pop()
            elif (size := self._symbols.derived(last)) is not None:
                self._values[last] = compute_size(self.graph, size, self.symbol)
            elif missing := [arg for arg in last.all_input_nodes if arg not in self._values]:
                waiting += missing
            else:
                self.copy(last)
        return self._values[node]

    def copy(self, node: Node) -> None:
        self._values[node] = self.graph.node_copy(node, self.value)
        self._values[node].meta = {}  # traced values keep the whole trace alive

    def call(self, piece: Piece, function: Callable[..., Any], symbols: Sequence[Symbol]) -> None:
        results = self.graph.call_function(
            _shortened(function), (*map(self.value, piece.inputs), *map(self.symbol, symbols))
        )
        for index, node in enumerate(piece.outputs):
            self._values[node] = self.graph.call_function(operator.getitem, (results, index))


def assemble(
    module: GraphModule,
    cut: Cut,
    calls: Mapping[Piece, PieceCall],
    symbols: SymbolSources,
    record: _history.GraphRecord,
) -> Boxed:
    """The result takes a list of the arguments, and empties it so that each is freed after its last use."""
    assembler = _Assembler(symbols)
    for node in module.graph.find_nodes(op="placeholder"):
        assembler.copy(node)
    assembler.graph.call_function(record.note_run)
    for step in cut.steps:
        if isinstance(step, Piece):
            assembler.call(step, *calls[step])
        else:
            assembler.copy(step)
    assembler.copy(module.graph.output_node())
    assembler.graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    return _shortened_graph(with_profile(GraphModule(module, assembler.graph)), module.graph, calls, record)
