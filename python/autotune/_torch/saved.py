"""Splits a training graph into its forward and backward passes."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from .nodes import traced
from .rules import aten


def _sources(nodes: Iterable[Any], *, ends: set[Node]) -> Iterator[Node]:
    """The nodes and all that they are computed from, but not what `ends` are."""
    waiting = [node for node in nodes if isinstance(node, Node)]
    seen = set(waiting)
    while waiting:
        yield (node := waiting.pop())
        if node not in ends:
            waiting += (new := set(node.all_input_nodes) - seen)
            seen |= new


def _is_float(node: Node) -> bool:
    return isinstance(traced(node), torch.Tensor) and bool(traced(node).is_floating_point())


def split_passes(joint: GraphModule, inputs: Any, *, num_fwd_outputs: int, **keys: Any) -> Any:
    """Saves what the backward pass tests for equality, as that of `amax` does to find the maximum.

    Computed again in another fused op, it could differ in its last bit, equal nothing, and give NaN.
    """
    results = tree_leaves(joint.graph.output_node().args)[:num_fwd_outputs]
    forward = set(_sources(results, ends=set()))
    for test in joint.graph.find_nodes(op="call_function", target=aten.eq.Tensor):
        if test not in forward:
            for node in _sources(filter(_is_float, test.all_input_nodes), ends=forward):
                if node in forward and node.op == "call_function" and _is_float(node):
                    node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return min_cut_rematerialization_partition(joint, inputs, num_fwd_outputs=num_fwd_outputs, **keys)
