"""The types of a graph's values, its sample inputs and its expected outputs, all from PyTorch."""

import numpy as np
import torch

from . import fusions
from .graph import COMPARISONS, DTYPES, SHORT_NAMES, Array, Graph, Node
from .torch_source import evaluate, expression, to_numpy, to_torch


def _short_name(dtype: object) -> str:
    return SHORT_NAMES[str(dtype).removeprefix("torch.")]


def _index_limit(graph: Graph, name: str) -> int | None:
    """The size that a value indexes, directly or through layout ops and casts."""
    limits = []
    for node in graph.operations:
        if node.op in ("gather", "index_select") and node.args[1] == name:
            table = graph.nodes[node.operands[0]]
            limits.append(table.shape[graph.dims(node)[0]] if table.op == "input" else 1)
        elif node.op in ("reshape", "expand", "permute", "slice", "cast") and name in node.operands:
            limits += filter(None, [_index_limit(graph, node.name)])
    return min(limits, default=None)


def _sample(graph: Graph, node: Node, random: np.random.Generator) -> Array:
    dtype, limits = DTYPES[node.dtype], node.keys.get("range")
    if node.dtype == "bool":
        values: Array = random.integers(0, 2, node.shape)
    elif dtype.kind in "iu":
        low, high = limits or (0, (_index_limit(graph, node.name) or 100) - 1)
        values = random.integers(low, high, node.shape, endpoint=True)
    else:
        values = (
            random.uniform(limits[0], limits[1], node.shape)
            if limits
            else random.standard_normal(node.shape, np.float32)
        )
    # Elements that share memory must be equal.
    shared = tuple(slice(1 if stride == 0 else None) for stride in node.keys.get("strides", []))
    return np.array(np.broadcast_to(np.asarray(values)[shared], node.shape), dtype, order="C")


def annotate(graph: Graph, inputs: dict[str, Array]) -> None:
    """Fills in each operation's shape and dtype."""
    values = {name: to_torch(array) for name, array in inputs.items()}
    for node in graph.operations:
        value = values[node.name] = evaluate(expression(graph, node), values)
        node.shape, node.dtype = tuple(value.shape), _short_name(value.dtype)
        if node.op in COMPARISONS:
            operands = [values[arg] if isinstance(arg, str) else arg for arg in node.args]
            node.operand_dtype = _short_name(torch.result_type(*operands))


def sample_inputs(graph: Graph) -> dict[str, Array]:
    """Also annotates the graph."""
    random = np.random.default_rng(0)
    inputs = {node.name: _sample(graph, node, random) for node in graph.inputs}
    annotate(graph, inputs)
    # A real rotary table repeats its first half, and ONNX Runtime's op reads only that.
    for node in fusions.apply(graph, [fusions.rotary]).operations:
        if node.op == "rotary" and not node.keys["interleaved"]:
            for name in node.operands[1:]:
                inputs[name] = np.tile(inputs[name][:, : node.shape[-1] // 2], 2)
    return inputs


def expected_outputs(graph: Graph, inputs: dict[str, Array]) -> list[Array]:
    """Computed in f64, and kept as f32 unless the output is f64 or not a float."""

    def widened(tensor: "torch.Tensor") -> "torch.Tensor":
        return tensor.double() if tensor.is_floating_point() else tensor

    values = {name: widened(to_torch(array)) for name, array in inputs.items()}
    for node in graph.operations:
        values[node.name] = widened(evaluate(expression(graph, node), values))
    narrow = {"f32", "f16", "bf16"}
    return [
        to_numpy(values[n].float() if graph.nodes[n].dtype in narrow else values[n]) for n in graph.outputs
    ]
