"""Cuts an FX graph into fused ops and PyTorch's own nodes. The rules for what may fuse are in C++."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Graph, Node

from .. import _front_end
from .._front_end import Role
from .attention_gradient import ATTENTION
from .nodes import is_item, memory_of, mutates, op_name, operands, result_layouts, traced, write_node
from .rules import RULES
from .sizes import Unsupported, holds_tensor, product, typical_value
from .symbols import SymbolSources
from .writer import Writer, layout_of


@dataclass(eq=False)
class Piece:
    nodes: list[Node]
    inputs: list[Node]
    outputs: list[Node]
    #: Arguments of the graph that it overwrites, each with one of its nodes.
    into: dict[Node, Node] = field(default_factory=dict)


@dataclass
class Cut:
    #: In order. Views are no steps: a piece holds those that it reads, and others are taken where needed.
    steps: list[Piece | Node]
    roles: dict[Node, Role]
    #: Why each node that does any work was left to PyTorch.
    reasons: dict[Node, str]


def _check(node: Node, symbols: SymbolSources) -> None:
    """Writes the node as an op of its own, so that one which cannot fuse costs no other its place."""
    if node.target not in RULES:
        raise Unsupported("autotune has no such op")
    writer = Writer()
    values = {arg: writer.input(layout_of(traced(arg))) for arg in operands(node)}
    written = write_node(writer, node, values)
    results = [one for one in written if one] if isinstance(written, list) else [written]
    if not results:
        raise Unsupported("it has no results")
    if any(value.device != results[0].device for value in values.values()):
        raise Unsupported("its tensors are on several devices")
    for result in results:
        writer.output(result, strided=RULES[node.target].role != Role.VIEW)
    writer.identify(result.dtype for result in results)
    symbols.require(writer.symbols)


def _read_as_storage(graph: Graph) -> set[Node]:
    """PyTorch's copies and scatters keep the storage around a view, and `as_strided` may read that."""
    memory: set[Any] = set()
    found = set()
    for node in reversed(graph.nodes):
        name = op_name(node)
        if (name == "aten.copy" or name.endswith("_scatter")) and memory & memory_of(node):
            found.add(node)
        if (node in found or name.startswith("aten.as_strided")) and node.all_input_nodes:
            memory |= memory_of(node.all_input_nodes[0])
    return found


def _feeds_its_backward_kernel(node: Node) -> bool:
    """Attention's computes the scores again, and subtracts the log of their sum, which this node saved."""
    is_attention = node.target == ATTENTION
    return is_attention and any(item.args[1] == 1 and item.users for item in node.users)


def _bytes(node: Node) -> float:
    layouts = result_layouts(node) if traced(node) is not None else []
    return float(sum(typical_value(product(layout.shape)) * layout.dtype.itemsize for layout in layouts))


class _Cutter:
    def __init__(self, graph: Graph, weights: set[Node], symbols: SymbolSources) -> None:
        self.roles: dict[Node, Role] = {}
        self.reasons: dict[Node, str] = {}
        self._read_as_storage = _read_as_storage(graph)
        for node in graph.nodes:
            if node.op in ("placeholder", "get_attr"):
                self.roles[node] = Role.CONSTANT if node in weights else Role.INPUT
            elif node.op != "output" and symbols.derived(node) is None:
                self.roles[node] = self._role(node, symbols)
        self._work = [node for node in self.roles if node.op not in ("placeholder", "get_attr")]

    def _role(self, node: Node, symbols: SymbolSources) -> Role:
        if is_item(node):
            role = self.roles[node.args[0]]
            return Role.FOREIGN if role in (Role.INPUT, Role.CONSTANT) else role
        try:
            _check(node, symbols)
            if node in self._read_as_storage:
                raise Unsupported("as_strided reads the storage of its result")
            if _feeds_its_backward_kernel(node):
                raise Unsupported("its backward kernel must see the very scores that it saw")
        except Unsupported as reason:
            has_tensors = any(holds_tensor(traced(one)) for one in (node, *node.all_input_nodes))
            if has_tensors and not op_name(node).startswith("aten.empty"):
                self.reasons[node] = "it updates a tensor in place" if mutates(node) else str(reason)
            return Role.FOREIGN
        return RULES[node.target].role

    def _args(self, node: Node) -> list[Node]:
        is_foreign = self.roles[node] == Role.FOREIGN
        return [arg for arg in (node.all_input_nodes if is_foreign else operands(node)) if arg in self.roles]

    def _is_part(self, node: Node) -> bool:
        """One of the results of a node that computes several at once, and so stands and falls with it."""
        return is_item(node) and self.roles[node] not in (Role.VIEW, Role.FOREIGN)

    def segments(self) -> Iterator[list[Node]]:
        """Nothing may move across a write to memory that others read."""
        segment = []
        for node in self._work:
            segment.append(node)
            if mutates(node):
                yield segment
                segment = []
        yield segment

    def _under_views(self, nodes: Iterable[Node]) -> set[Node]:
        found = set()
        for node in nodes:
            while self.roles[node] == Role.VIEW:
                node = node.args[0]
            found.add(node)
        return found

    def cut(self, segment: list[Node]) -> list[Piece | Node]:
        inside = set(segment)
        results = {
            node
            for node in segment
            if any(user.op == "output" or (user in self.roles and user not in inside) for user in node.users)
        }
        members: list[list[Node]] = []
        described: list[tuple[Role, list[int], float, bool]] = []
        index: dict[Node, int] = {}
        for node in segment:
            for arg in self._args(node):
                if arg not in index:
                    index[arg] = len(members)
                    members.append([arg])
                    is_weight = self.roles[arg] == Role.CONSTANT
                    described.append((Role.CONSTANT if is_weight else Role.INPUT, [], 0, False))
            if self._is_part(node) and node.args[0] in inside:
                index[node] = index[node.args[0]]
                members[index[node]].append(node)
                role, args, size, is_result = described[index[node]]
                described[index[node]] = (role, args, size, is_result or node in results)
                continue
            index[node] = len(members)
            members.append([node])
            role = self.roles[node]
            size = 0 if role == Role.FOREIGN else _bytes(node)
            described.append((role, [index[arg] for arg in self._args(node)], size, node in results))

        steps: list[Piece | Node] = []
        wanted = set(results)
        for ids, written in _front_end.partition(described):
            nodes = [node for one in ids for node in members[one]]
            held = set(nodes)
            inputs = list(dict.fromkeys(arg for node in nodes for arg in self._args(node) if arg not in held))
            wanted.update(inputs)
            is_foreign = self.roles[nodes[0]] == Role.FOREIGN
            steps.append(
                nodes[0] if is_foreign else Piece(nodes, inputs, [n for one in written for n in members[one]])
            )
        wanted = self._under_views(wanted)
        for piece in steps:
            if isinstance(piece, Piece):
                piece.outputs = [
                    n for n in piece.outputs if n in wanted and isinstance(traced(n), torch.Tensor)
                ]
        return steps


def cut_graph(graph: Graph, weights: set[Node], symbols: SymbolSources) -> Cut:
    cutter = _Cutter(graph, weights, symbols)
    steps = [step for segment in cutter.segments() for step in cutter.cut(segment)]
    return Cut(steps, cutter.roles, cutter.reasons)
