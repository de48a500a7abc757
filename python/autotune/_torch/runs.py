"""Hands each run of fused ops to the runtime as one plan, so that no Python comes between them."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from torch.autograd import profiler
from torch.fx import Graph, Node

from .. import _native
from .._errors import BadInputError, WorkFailedError
from .._kernel import Kernel
from .assemble import PieceCall
from .cut import Cut, Piece
from .fused_op import FusedOp, KernelCall, Tensors
from .options import Options
from .weights import PackedWeights
from .writer import Layout

Spec = dict[str, Any]


def _bytes_spanned(spec: Spec, item_bytes: int) -> str:
    pairs = zip(spec["shape"], spec["strides"], strict=True)
    return f"{item_bytes}*(1{''.join(f'+({size}-1)*({stride})' for size, stride in pairs)})"


class _Run:
    """Takes what a piece's FusedOp takes. A call that is profiled or refused goes to each op in turn."""

    __name__ = "run_of_ops"

    def __init__(self, ops: Mapping[Piece, FusedOp], needed: set[Node], options: Options) -> None:
        specs: dict[Node, Spec] = {}
        layouts: dict[Node, Layout] = {}
        for piece, fused in ops.items():
            signature = fused.op.identity.signature
            for node, spec in zip(
                piece.inputs + piece.outputs, signature["inputs"] + signature["outputs"], strict=True
            ):
                specs[node] = specs.get(node, {}) | spec | {"name": node.name}
            layouts |= dict(zip(piece.outputs, fused.op.outputs, strict=True))
        inputs = sorted(
            (node for node in specs if node not in layouts), key=lambda node: "constant" in specs[node]
        )
        self.piece = Piece([], inputs, [node for node in layouts if node in needed])
        own = dict.fromkeys(symbol for fused in ops.values() for symbol in fused.op.identity.symbols)
        self.symbols = list(own | dict.fromkeys(symbol for fused in ops.values() for symbol in fused.symbols))

        ranges = defaultdict(list)
        for fused in ops.values():
            for symbol in fused.op.identity.signature["symbols"]:
                ranges[symbol["name"]].append((symbol["min"], symbol["max"]))
        symbols = [
            {"name": name, "min": max(low for low, _ in bounds), "max": min(high for _, high in bounds)}
            for name, bounds in ranges.items()
        ]
        signature = {"symbols": symbols} | {
            key: [specs[node] for node in nodes]
            for key, nodes in (("inputs", inputs), ("outputs", self.piece.outputs))
        }
        sizes = {node: _bytes_spanned(specs[node], layout.dtype.itemsize) for node, layout in layouts.items()}
        plan = {"format": 2, "builds": [], "symbols": symbols} | self._steps(ops, list(ranges), sizes)
        handles = [fused.kernel._handle for fused in ops.values()]
        kernel = Kernel(_native.join_kernels("graph", json.dumps(signature), json.dumps(plan), handles))

        packed = sum("constant" in specs[node] for node in inputs)
        gains = any(fused.call.weights for fused in ops.values())
        # Many a graph runs once, and is then traced again for other sizes.
        weights = PackedWeights(kernel, are_frozen=options.frozen_weights, waits=True) if gains else None
        outputs = [layouts[node] for node in self.piece.outputs]
        self._call = KernelCall(kernel, len(inputs), packed, outputs, 0, self.symbols, weights)
        self._members = [
            (
                [node.name for node in piece.inputs] + list(fused.symbols),
                fused,
                [node.name for node in piece.outputs],
            )
            for piece, fused in ops.items()
        ]
        self._arguments = [node.name for node in inputs] + list(self.symbols)
        self._results = [node.name for node in self.piece.outputs]

    def _steps(
        self, ops: Mapping[Piece, FusedOp], symbols: Sequence[str], sizes: Mapping[Node, str]
    ) -> dict[str, Any]:
        """Temporaries of one size that are never alive together share a buffer."""
        places = {node: place for place, node in enumerate(self.piece.inputs + self.piece.outputs)}
        first_buffer = len(places)
        last_use = {node: piece for piece in ops for node in piece.outputs + piece.inputs}
        buffers: list[str] = []
        free: dict[str, list[int]] = defaultdict(list)
        steps = []
        for index, (piece, fused) in enumerate(ops.items()):
            for node in piece.outputs:
                if node not in places and not free[sizes[node]]:
                    free[sizes[node]].append(first_buffer + len(buffers))
                    buffers.append(sizes[node])
                if node not in places:
                    places[node] = free[sizes[node]].pop()
            steps.append(
                {
                    "op": index,
                    "symbols": [symbols.index(symbol.name) for symbol in fused.op.identity.symbols],
                    "inputs": [places[node] for node in piece.inputs],
                    "outputs": [places[node] for node in piece.outputs],
                }
            )
            for node in piece.inputs + piece.outputs:
                if places[node] >= first_buffer and last_use[node] is piece:
                    free[sizes[node]].append(places[node])
        return {"buffer_bytes": buffers, "steps": steps}

    def __call__(self, *args: Any) -> Tensors:
        if not profiler._is_profiler_enabled:
            try:
                return self._call(args)
            except (BadInputError, WorkFailedError):
                pass  # it has written no argument
        values = dict(zip(self._arguments, args, strict=True))
        for reads, fused, writes in self._members:
            values |= zip(writes, fused(*(values[key] for key in reads)), strict=True)
        return tuple(values[key] for key in self._results)


def _needed_outside(graph: Graph, run: Sequence[Piece], cut: Cut) -> set[Node]:
    """What the graph's results and its other steps read, perhaps through views."""
    inside = set(run)
    waiting = list(graph.output_node().all_input_nodes)
    for step in cut.steps:
        if step not in inside:
            waiting += step.inputs if isinstance(step, Piece) else step.all_input_nodes
    made = {node for step in cut.steps for node in (step.outputs if isinstance(step, Piece) else [step])}
    needed: set[Node] = set()
    while waiting:
        if (node := waiting.pop()) not in needed:
            needed.add(node)
            waiting += node.all_input_nodes if node not in made else ()
    return needed


def join_runs(graph: Graph, cut: Cut, calls: dict[Piece, PieceCall], options: Options) -> None:
    """Puts one step, and its call, in place of each run."""

    def joinable(step: Piece | Node) -> FusedOp | None:
        function = calls[step][0] if isinstance(step, Piece) else None
        return function if isinstance(function, FusedOp) and function.is_plain() else None

    steps: list[Piece | Node] = []
    for _, group in groupby(cut.steps, key=lambda step: joinable(step) is not None):
        members = list(group)
        ops = {step: fused for step in members if isinstance(step, Piece) and (fused := joinable(step))}
        if len(ops) < 2:
            steps += members
            continue
        run = _Run(ops, _needed_outside(graph, list(ops), cut), options)
        calls[run.piece] = (run, run.symbols)
        steps.append(run.piece)
        del run.piece  # its nodes would keep the whole trace alive
    cut.steps = steps
