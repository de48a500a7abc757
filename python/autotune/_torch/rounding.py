"""A fused op computes f16 and bf16 in f32. These are the values that it must round as eager does."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Graph, Node

from .._front_end import Role
from .nodes import is_float, is_item, op_name, operands, sources, traced, write_node
from .rules import RULES
from .writer import Tensor, Writer

_SHORT_FLOATS = (torch.float16, torch.bfloat16)
_STEPS = {f"aten.{name}" for name in "ceil floor floor_divide fmod remainder round sign trunc".split()}  # noqa: SIM905


def _is_test(node: Node) -> bool:
    """Whether the least change to a float that it reads can make its result jump."""
    if op_name(node) in _STEPS or node.kwargs.get("rounding_mode"):
        return True
    gives_integers = isinstance(traced(node), torch.Tensor) and not is_float(node)
    return gives_integers and (is_item(node) or any(map(is_float, node.all_input_nodes)))


def tested_values(graph: Graph) -> set[Node]:
    """All that a test depends on. Unrounded, 300 * 300 would pass an f16 model's check for overflow."""
    return set(sources(filter(_is_test, graph.nodes)))


def write_rounded(writer: Writer, node: Node, values: Mapping[Node, Any]) -> Any:
    dtype = getattr(traced(node), "dtype", None)
    if dtype not in _SHORT_FLOATS:
        return write_node(writer, node, values)

    def rounded(value: Tensor) -> Tensor:
        return replace(value, dtype=dtype, name=writer.op("cast", value, dtype=dtype))

    if not is_item(node) and torch.Tag.pointwise in node.target.tags and RULES[node.target].role != Role.MOVE:
        # PyTorch promotes the operands first.
        values = {
            arg: rounded(values[arg]) if values[arg].rank and values[arg].dtype != torch.bool else values[arg]
            for arg in operands(node)
        }
    written = write_node(writer, node, values)
    assert isinstance(written, Tensor)
    return rounded(written)
