"""Puts what was done with one graph in the history that the reports read."""

from collections.abc import Callable

import torch
from torch.fx import Graph, Node

from .. import _history
from .._front_end import Role
from .._history import GraphRecord, Operand, StepRecord
from .cut import Cut, Piece
from .kernels import Found
from .nodes import is_item, module_path, op_name, source_line, traced
from .sizes import holds_tensor
from .translate import Translation


def _describe(node: Node) -> str:
    value = traced(node)
    if not isinstance(value, torch.Tensor):
        return "scalar"
    return f"{str(value.dtype).removeprefix('torch.')}[{', '.join(map(str, value.shape))}]"


class GraphRecorder:
    def __init__(self, kind: str, graph: Graph, cut: Cut) -> None:
        self._kind = kind
        self._results = graph.output_node().all_input_nodes
        self._cut = cut
        self._steps: dict[Piece | Node, StepRecord] = {}
        self._seen: set[str] = set()

    def add_piece(self, piece: Piece, op: Translation | None, found: Found) -> Callable[[str], None]:
        """Returns what to call, with the reason, when PyTorch runs the piece after all."""
        nodes = [node for node in piece.nodes if not is_item(node)]
        working = [node for node in nodes if self._cut.roles[node] not in (Role.VIEW, Role.SOURCE)] or nodes
        step = StepRecord(
            op.name if op else op_name(working[0]), source_line(working[0]), module_path(working[0])
        )
        step.ops = [op_name(node) for node in nodes]
        if op is not None:
            step.op_id, step.graph = op.identity.op_id, op.identity.graph
            step.origin = (
                "shared" if step.op_id in self._seen else found.origin if found.kernel else "missing"
            )
            self._seen.add(step.op_id)
        self._steps[piece] = step

        def on_fallback(reason: str) -> None:
            if step.fallback is None:
                step.fallback = reason

        if found.kernel is None:
            on_fallback(found.reason)
        return on_fallback

    def finish(self) -> GraphRecord:
        steps: list[StepRecord] = []
        producers: dict[Node, int] = {}

        def operand(node: Node) -> Operand:
            under = node
            while under not in producers and (self._cut.roles.get(under) == Role.VIEW or is_item(under)):
                under = under.args[0]
            return Operand(_describe(node), producers.get(under), self._cut.roles.get(under) == Role.CONSTANT)

        for step in self._cut.steps:
            if isinstance(step, Piece):
                record, reads, writes = self._steps[step], step.inputs, step.outputs
            elif step in self._cut.reasons:
                record = StepRecord(
                    op_name(step), source_line(step), module_path(step), fallback=self._cut.reasons[step]
                )
                record.ops, reads, writes = [op_name(step)], step.all_input_nodes, [step]
            else:
                continue
            record.inputs = [operand(node) for node in reads if holds_tensor(traced(node))]
            producers |= dict.fromkeys(writes, len(steps))
            steps.append(record)
        results = [operand(node) for node in self._results if holds_tensor(traced(node))]
        return _history.add_graph(self._kind, steps, results)
