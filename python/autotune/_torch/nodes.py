"""What one FX node is: its traced value, its operands, its place in the source, and how it is written."""

import operator
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch.fx import Node
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves

from . import (  # noqa: F401 (they fill RULES)
    rules_attention,
    rules_layout,
    rules_lines,
    rules_pointwise,
    rules_product,
    rules_quantised,
    rules_reduction,
    rules_windows,
)
from .rules import RULES
from .sizes import read_size
from .writer import Layout, Tensor, Writer, layout_of

_PATH_PART = re.compile(r"\b(?!getattr\b|_modules\b)\w+")  # of "L['self'].layers[0].mlp"
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')


def traced(node: Node) -> Any:
    return node.meta.get("val")


def is_item(node: Node) -> bool:
    return node.target is operator.getitem


def is_integer(node: Node) -> bool:
    return isinstance(traced(node), torch.SymInt | int) and not isinstance(traced(node), bool)


def is_float(node: Node) -> bool:
    return isinstance(traced(node), torch.Tensor) and bool(traced(node).is_floating_point())


def sources(nodes: Iterable[Any], *, ends: Container[Node] = ()) -> Iterator[Node]:
    """The nodes and all that they are computed from, but not what `ends` are."""
    waiting = [node for node in nodes if isinstance(node, Node)]
    seen = set(waiting)
    while waiting:
        yield (node := waiting.pop())
        if node not in ends:
            waiting += (new := set(node.all_input_nodes) - seen)
            seen |= new


def operands(node: Node) -> list[Node]:
    """Of a node that fuses. Integers are sizes, and no operands."""
    return [arg for arg in node.all_input_nodes if not is_integer(arg)]


def mutates(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return isinstance(node.target, torch._ops.OpOverload) and schema is not None and schema.is_mutable


def memory_of(node: Node) -> set[Any]:
    """Views of one tensor have equal entries."""
    tensors = [leaf for leaf in tree_leaves(traced(node)) if isinstance(leaf, torch.Tensor)]
    return {StorageWeakRef(tensor.untyped_storage()) for tensor in tensors if tensor.layout == torch.strided}


def op_name(node: Node) -> str:
    """Such as "aten.convolution"."""
    packet = getattr(node.target, "overloadpacket", None)
    return str(packet) if packet is not None else str(getattr(node.target, "__name__", node.target))


def source_line(node: Node) -> str:
    """The innermost frame outside PyTorch itself."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(torch.__path__[0])] or frames
    return ":".join(own[-1]) if own else "unknown"


def module_path(node: Node) -> str:
    """As `named_modules` spells it, such as "layers.0.mlp". A backward node has its forward node's."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    paths = [path for path, _ in stack.values()]
    return ".".join(_PATH_PART.findall(paths[-1].partition(".")[2])) if paths else ""


def result_layouts(node: Node) -> list[Layout]:
    """A backward op gives None for a gradient that is not wanted."""
    value = traced(node)
    return (
        [layout_of(one) for one in value if one is not None]
        if isinstance(value, list | tuple)
        else [layout_of(value)]
    )


def write_node(writer: Writer, node: Node, values: Mapping[Node, Any]) -> Any:
    """`values` holds its operands. Gives a Tensor, or a list of what the node gives."""
    if is_item(node):
        item: Tensor = values[node.args[0]][node.args[1]]
        return item

    def read(arg: Node) -> Any:
        return read_size(traced(arg)) if is_integer(arg) else values[arg]

    args, keys = torch.fx.node.map_arg((node.args, node.kwargs), read)
    is_list = isinstance(traced(node), list | tuple)
    writer.results = result_layouts(node)
    written = RULES[node.target].write(writer, *args, **keys)
    layouts = iter(writer.results)
    results = [
        one if one is None else writer.tensor(one.name if isinstance(one, Tensor) else one, next(layouts))
        for one in (written if is_list else [written])
    ]
    return results if is_list else results[0]
