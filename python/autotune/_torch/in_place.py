"""AOTAutograd turns `x.add_(y)` into a new tensor and a copy to `x`. These passes write `x` directly."""

from collections.abc import Iterable

from torch.fx import Graph, Node

from .cut import Cut, Piece
from .nodes import memory_of, mutates, traced
from .rules import aten
from .sizes import Unsupported
from .writer import layout_of

_IN_PLACE = {
    aten.index_put.default: aten.index_put_.default,
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_add.default: aten.index_add_.default,
    aten.scatter.src: aten.scatter_.src,
    aten.scatter.value: aten.scatter_.value,
    aten.scatter_add.default: aten.scatter_add_.default,
}


def _updates(graph: Graph) -> list[Node]:
    """The copies to arguments that are laid out like their new values, or could be."""
    found = []
    for copy in graph.find_nodes(op="call_function", target=aten.copy_.default):
        try:
            target, value = (layout_of(traced(arg)) for arg in copy.args[:2])
        except (Unsupported, AttributeError):
            continue
        is_alike = (target.dtype, target.shape, target.device) == (value.dtype, value.shape, value.device)
        if is_alike and copy.args[0].op == "placeholder":
            found.append(copy)
    return found


def _any_shares(nodes: Iterable[Node], other: Node) -> bool:
    memory = memory_of(other)
    return any(memory & memory_of(node) for node in nodes)


def scatter_in_place(graph: Graph) -> None:
    """Without this, one new row of a key-value cache would copy the whole cache twice."""
    for copy in _updates(graph):
        target, scatter = copy.args[:2]
        is_slice = scatter.target == aten.slice_scatter.default
        if not (is_slice or scatter.target in _IN_PLACE) or scatter.args[0] is not target:
            continue
        later = [node for node in graph.nodes if node > scatter and node is not copy]
        reads = [arg for node in later for arg in node.all_input_nodes if arg is not copy]
        if (
            layout_of(traced(scatter)) != layout_of(traced(target))
            or _any_shares([*reads, *scatter.all_input_nodes[1:]], target)
            or any(arg is target for arg in scatter.args[1:])
            or _any_shares(graph.output_node().all_input_nodes, scatter)
        ):
            continue
        if is_slice:
            with graph.inserting_before(scatter):
                window = graph.call_function(aten.slice.Tensor, (target, *scatter.args[2:]), scatter.kwargs)
            window.meta = scatter.args[1].meta  # only PyTorch reads it, so its strides do not matter
            scatter.target, scatter.args, scatter.kwargs = aten.copy_.default, (window, scatter.args[1]), {}
        else:
            scatter.target = _IN_PLACE[scatter.target]
        copy.replace_all_uses_with(target)
        graph.erase_node(copy)
        scatter.replace_all_uses_with(target)


def _reads(step: Piece | Node) -> list[Node]:
    return step.inputs if isinstance(step, Piece) else step.all_input_nodes


def fuse_updates(graph: Graph, cut: Cut) -> None:
    """Has the piece that computes an argument's new value write it there."""
    for copy in _updates(graph):
        target, value = copy.args[:2]
        piece = next((step for step in cut.steps if isinstance(step, Piece) and value in step.outputs), None)
        if piece is None or target in piece.into or 0 in layout_of(traced(target)).strides:
            continue
        between = cut.steps[cut.steps.index(piece) + 1 : cut.steps.index(copy)]
        others = [arg for arg in piece.inputs if arg is not target]
        if _any_shares([*others, *(arg for step in between for arg in _reads(step))], target):
            continue
        if target not in piece.inputs:
            piece.inputs.append(target)
        piece.into[target] = value
        cut.steps.remove(copy)
        del cut.reasons[copy]
        copy.replace_all_uses_with(target)
        graph.erase_node(copy)

        readers = [arg for step in cut.steps for arg in _reads(step)] + graph.output_node().all_input_nodes
        if not _any_shares(readers, value):
            piece.outputs.remove(value)


def written_arguments(graph: Graph) -> set[Node]:
    written = set().union(
        *(memory_of(node.args[0]) for node in graph.nodes if mutates(node) and _has_self(node))
    )
    return {node for node in graph.find_nodes(op="placeholder") if memory_of(node) & written}


def _has_self(node: Node) -> bool:
    return bool(node.args) and isinstance(node.args[0], Node)
