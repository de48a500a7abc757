"""Splits a training graph into its forward and backward passes.

The backward pass is given what eager saves. Were it to compute any of that again, it could read a buffer that
has changed since, or get other last bits and subtract a saved maximum from them.
"""

from typing import Any

from torch._functorch.partitioners import (
    default_partition,
    has_recomputable_ops,
    min_cut_rematerialization_partition,
    must_recompute,
)
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from .._front_end import Role
from .attention_gradient import recompute_attention_statistics
from .in_place import written_arguments
from .nodes import is_float, is_item, memory_of, op_name, sources
from .rules import RULES
from .sharing import OrderMatters

_DIFFERENCES = {f"aten.{name}" for name in ("sub", "eq", "ne", "lt", "le", "gt", "ge")}


def _save(node: Node) -> None:
    node.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def _under_views(node: Node) -> Node:
    while is_item(node) or (node.target in RULES and RULES[node.target].role == Role.VIEW):
        node = node.args[0]
    return node


def _recompute_only_checkpoints(graph: Graph, forward: set[Node]) -> None:
    """And of those, nothing that may be subtracted from a saved value that came of it."""
    for node in forward:
        if node.op == "call_function" and not must_recompute(node):
            _save(node)
    gradients = {node for node in graph.find_nodes(op="placeholder") if node.name.startswith("tangents")}
    for node in graph.nodes:
        if not gradients.isdisjoint(node.all_input_nodes):
            gradients.add(node)
        is_opaque = node.op == "call_function" and node.target not in RULES and not is_item(node)
        if node not in forward and (is_opaque or op_name(node) in _DIFFERENCES):
            reached = sources((arg for arg in node.all_input_nodes if arg not in gradients), ends=forward)
            read = {_under_views(one) for one in reached if one in forward and is_float(one)}
            saved = [one for one in read if not must_recompute(one)]
            for one in read:
                if must_recompute(one) and any(other > one for other in saved):
                    _save(one)


def split_passes(joint: GraphModule, inputs: Any, *, num_fwd_outputs: int, **keys: Any) -> Any:
    recompute_attention_statistics(joint.graph)
    partition = default_partition
    if has_recomputable_ops(joint):  # the default would refuse a checkpoint beside an update in place
        results = tree_leaves(joint.graph.output_node().args)[:num_fwd_outputs]
        _recompute_only_checkpoints(joint.graph, set(sources(results)))
        partition = min_cut_rematerialization_partition
    forward, backward = partition(joint, inputs, num_fwd_outputs=num_fwd_outputs, **keys)

    saved = tree_leaves(forward.graph.output_node().args)[num_fwd_outputs:]
    written = set().union(*map(memory_of, written_arguments(forward.graph)))
    if any(isinstance(node, Node) and memory_of(node) & written for node in saved):
        raise OrderMatters("it updates an argument that its backward pass reads")
    return forward, backward
