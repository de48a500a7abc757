"""From a piece of an FX graph to an op, and to the same piece for PyTorch to run."""

from dataclasses import dataclass
from typing import Any

from torch.fx import Graph, Node

from .._front_end import Role
from .channels_last import to_channels_last, with_channels_last
from .cut import Piece
from .nodes import is_integer, is_item, op_name, operands, traced, write_node
from .rounding import write_rounded
from .rules import RULES, aten
from .sizes import Symbol, read_size, symbols_of
from .symbols import compute_size
from .writer import Identity, Layout, Writer, layout_of

_LONGEST_NAME = 48
_MOST_THIN_ROWS = 2


@dataclass(frozen=True)
class Translation:
    name: str
    identity: Identity
    inputs: list[Layout]
    #: How many of the last inputs are weights to pack.
    packed: int
    #: Those that it returns. The outputs that go into inputs follow them.
    outputs: list[Layout]
    into: list[int]
    #: Its products have so few rows that they read their weights as fast where they lie.
    is_thin: bool

    @property
    def device(self) -> Any:
        return (self.outputs or [self.inputs[self.into[0]]])[0].device


def _packed_weights(piece: Piece, roles: dict[Node, Role]) -> set[Node]:
    """Only a matrix gains from packing. Other weights are read at each call, so they need no watch."""
    sources: dict[Node, set[Node]] = {node: {node} for node in piece.inputs}
    packed: set[Node] = set()
    for node in piece.nodes:
        sources[node] = set().union(*(sources[arg] for arg in operands(node)))
        for position in RULES[node.target].factors if not is_item(node) else ():
            matrix = sources[node.args[position]]
            if all(roles[source] == Role.CONSTANT for source in matrix):
                packed |= matrix
    return packed


def _is_thin(product: Node) -> bool:
    rows = traced(product).shape[0] if product.target in (aten.mm.default, aten.addmm.default) else None
    return isinstance(rows, int) and rows <= _MOST_THIN_ROWS


def _name(piece: Piece, roles: dict[Node, Role], op_id: str) -> str:
    nodes = [node for node in piece.nodes if not is_item(node)]
    working = [node for node in nodes if roles[node] not in (Role.VIEW, Role.SOURCE, Role.MOVE)]
    named = working or [node for node in nodes if roles[node] != Role.VIEW]
    words = dict.fromkeys(op_name(node).rpartition(".")[2].strip("_") for node in named)
    text = "_".join(words).replace("scaled_dot_product_flash_attention_for_cpu", "attention")
    if len(text) > _LONGEST_NAME:
        text = text[: _LONGEST_NAME + 1].rpartition("_")[0]
    return f"{text.replace('native_', '')}_{op_id[:6]}"


def translate(
    piece: Piece, roles: dict[Node, Role], tested: set[Node], channels_last: set[Node]
) -> Translation:
    """Moves the piece's packed inputs last. Raises Unsupported."""

    def placed(node: Node) -> Layout:
        layout = layout_of(traced(node))
        return with_channels_last(layout) if node in channels_last else layout

    packed = _packed_weights(piece, roles)
    piece.inputs.sort(key=lambda node: node in packed)
    writer = Writer()
    inputs = [placed(node) for node in piece.inputs]
    values: dict[Node, Any] = {
        node: writer.input(layout, constant=node in packed)
        for node, layout in zip(piece.inputs, inputs, strict=True)
    }
    read = {arg for node in piece.nodes for arg in operands(node)}
    # A value that is stored is the same to its readers here as to those elsewhere.
    stored = read.intersection([*piece.outputs, *piece.into.values()])
    for node in piece.nodes:
        write = write_rounded if node in tested or node in stored else write_node
        values[node] = write(writer, node, values)
    for node in piece.outputs:
        writer.output(writer.tensor(values[node].name, placed(node)))
    for target, node in piece.into.items():
        writer.output(values[node], into=values[target])
    identity = writer.identify(values[node].dtype for node in [*piece.outputs, *piece.into.values()])
    return Translation(
        _name(piece, roles, identity.op_id),
        identity,
        inputs,
        len(packed),
        [placed(node) for node in piece.outputs],
        [piece.inputs.index(target) for target in piece.into],
        all(_is_thin(node) for node in piece.nodes if not is_item(node) and RULES[node.target].factors),
    )


def symbols_in(piece: Piece, translation: Translation | None) -> list[Symbol]:
    """What a call passes after its tensors: the op's own symbols, then any that PyTorch needs."""
    sizes = [
        read_size(traced(arg)) for node in piece.nodes for arg in node.all_input_nodes if is_integer(arg)
    ]
    own = translation.identity.symbols if translation else ()
    sizes += [limit.size for limit in translation.identity.limits] if translation else []
    others = symbols_of(sizes).union(
        *(layout.symbols for layout in (translation.outputs if translation else ()))
    )
    return [*own, *sorted(others.difference(own), key=lambda symbol: symbol.name)]


def eager_graph(piece: Piece, symbols: list[Symbol], channels_last: set[Node]) -> Graph:
    graph = Graph()
    values = {node: graph.placeholder(f"x{index}") for index, node in enumerate(piece.inputs)}
    sizes = {symbol.name: graph.placeholder(symbol.name) for symbol in symbols}
    for node in piece.inputs:
        if node in channels_last:  # its views were traced on a row-major tensor
            values[node] = graph.call_method("contiguous", (values[node],))

    def value_of(node: Node) -> Any:
        if not is_integer(node):
            return values[node]
        return compute_size(graph, read_size(traced(node)), lambda symbol: sizes[symbol.name])

    for node in piece.nodes:
        values[node] = graph.node_copy(node, value_of)
        values[node].meta = {}  # traced values keep the whole trace alive
    for target, node in piece.into.items():
        graph.call_function(aten.copy_.default, (values[target], values[node]))
    for node in piece.outputs:
        if node in channels_last:
            values[node] = graph.call_function(to_channels_last, (values[node],))
    graph.output(tuple(values[node] for node in piece.outputs))
    return graph
