"""Keeps what passes between our convolutions with its channels last. What PyTorch sees keeps its strides."""

from dataclasses import replace
from typing import Any

from torch.fx import Graph, Node

from .._front_end import Role
from .cut import Cut, Piece
from .nodes import is_item, memory_of, operands, traced
from .rules import RULES
from .sizes import Size, product
from .writer import Layout


def channels_last_values(graph: Graph, cut: Cut) -> set[Node]:
    pieces = [step for step in cut.steps if isinstance(step, Piece)]
    made: set[Node] = set()
    for node in (node for piece in pieces for node in piece.nodes if cut.roles[node] != Role.VIEW):
        inherits = any(arg in made for arg in operands(node))
        if inherits or (not is_item(node) and RULES[node.target].has_windows):
            made.add(node)
    seen_by_pytorch = [graph.output_node(), *(step for step in cut.steps if isinstance(step, Node))]
    shared = set().union(*(memory_of(arg) for node in seen_by_pytorch for arg in node.all_input_nodes))
    shared.update(*(memory_of(node) for piece in pieces for node in piece.into.values()))
    return {
        node
        for piece in pieces
        for node in piece.outputs
        if node in made
        and traced(node).dim() >= 3
        and _is_row_major(traced(node))
        and not memory_of(node) & shared
    }


def _is_row_major(tensor: Any) -> bool:
    return tuple(tensor.dim_order()) == tuple(range(tensor.dim()))


def with_channels_last(layout: Layout) -> Layout:
    channels, places = layout.shape[1], layout.shape[2:]
    strides: list[Size] = [product([channels, *places[dim:]]) for dim in range(len(places) + 1)]
    return replace(layout, strides=(strides[0], 1, *strides[1:]))


def to_channels_last(tensor: Any) -> Any:
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)
