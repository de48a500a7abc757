"""A graph file at fixed sizes, in the form that the peers' translators read."""

import ast
import graphlib
import json
import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Operand = str | float | int | bool  # a value's name, or a number

DTYPES: dict[str, np.dtype[Any]] = {
    "f64": np.dtype("float64"),
    "f32": np.dtype("float32"),
    "f16": np.dtype("float16"),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "i64": np.dtype("int64"),
    "i32": np.dtype("int32"),
    "i16": np.dtype("int16"),
    "i8": np.dtype("int8"),
    "u8": np.dtype("uint8"),
    "bool": np.dtype("bool"),
}
SHORT_NAMES = {dtype.name: name for name, dtype in DTYPES.items()}
REDUCTIONS = {"sum", "mean", "prod", "amax", "amin", "any", "all", "var", "argmax", "argmin"}
COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}


@dataclass
class Node:
    """An input (whose op is "input") or an operation. `reference.annotate` fills in operations' types."""

    name: str
    op: str
    args: list[Operand] = field(default_factory=list)
    keys: dict[str, Any] = field(default_factory=dict)
    shape: tuple[int, ...] = ()
    dtype: str = "f32"
    operand_dtype: str = "f32"  # what a comparison's operands are promoted to

    @property
    def operands(self) -> list[str]:
        return [arg for arg in self.args if isinstance(arg, str)]

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype].itemsize


@dataclass
class Graph:
    path: Path
    sizes: dict[str, int]
    nodes: dict[str, Node]  # operands first. Names are ours, and safe in source code.
    outputs: list[str]

    @property
    def inputs(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.op == "input"]

    @property
    def operations(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.op != "input"]

    @property
    def varying_inputs(self) -> list[Node]:
        return [node for node in self.inputs if not node.keys.get("constant")]

    @property
    def bytes(self) -> int:
        return sum(node.bytes for node in self.inputs) + sum(self.nodes[name].bytes for name in self.outputs)

    def varying(self) -> set[str]:
        """The values that change from call to call. A peer may compute the others once."""
        names = {node.name for node in self.varying_inputs}
        for node in self.operations:
            if names.intersection(node.operands):
                names.add(node.name)
        return names

    def dims(self, node: Node) -> tuple[int, ...]:
        """The node's `dim` as a tuple with no negatives; all of them if it has none."""
        rank = len(self.nodes[node.operands[0]].shape)
        dim = node.keys.get("dim", None if node.op in REDUCTIONS else 0 if node.op == "cat" else -1)
        listed = range(rank) if dim in (None, []) else dim if isinstance(dim, list) else [dim]
        return tuple(axis % rank for axis in listed) if rank else ()

    def with_nodes(self, nodes: Mapping[str, Node]) -> "Graph":
        """A copy with these nodes added or replaced, and without those that no output then needs."""
        every = {**self.nodes, **nodes}
        sorter = graphlib.TopologicalSorter({name: node.operands for name, node in every.items()})
        order = list(sorter.static_order())
        needed = set(self.outputs)
        for name in reversed(order):
            if name in needed:
                needed.update(every[name].operands)
        kept = {node.name: node for node in self.inputs} | {
            name: every[name] for name in order if name in needed
        }
        return Graph(self.path, self.sizes, kept, self.outputs)


_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def _size(value: Any, sizes: Mapping[str, int]) -> Any:
    match value:
        case list():
            return [_size(item, sizes) for item in value]
        case str():
            return _size(ast.parse(value.strip(), mode="eval").body, sizes)
        case ast.Constant(number):
            return number
        case ast.Name(name):
            return sizes[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_size(operand, sizes)
        case ast.BinOp(left, op, right):
            return _ARITHMETIC[type(op)](_size(left, sizes), _size(right, sizes))
        case ast.Call(ast.Name("min" | "max" as name), args):
            return (min if name == "min" else max)(_size(args, sizes))
    return value


def read_graph(path: Path, dims: Mapping[str, int]) -> Graph:
    """Reads plain JSON that autotune accepts. A symbol that `dims` lacks takes its greatest value."""
    source = json.loads(path.read_text(encoding="utf-8-sig"))
    sizes = {name: dims.get(name, limits["max"]) for name, limits in source.get("symbols", {}).items()}
    entries = [*source.get("inputs", []), *source.get("nodes", [])]
    renamed = {entry["name"]: f"v{number}" for number, entry in enumerate(entries)}

    nodes = {}
    used: set[str] = set()  # autotune drops the symbols that no size mentions
    for entry in entries:
        keys = {key: value for key, value in entry.items() if key not in ("name", "op", "args")}
        for key in keys.keys() & {"shape", "strides", "start", "end", "pad"}:
            used.update(re.findall(r"\w+", str(keys[key])))
            keys[key] = _size(keys[key], sizes)
        if "dtype" in keys:
            keys["dtype"] = SHORT_NAMES.get(keys["dtype"].lower(), keys["dtype"].lower())
        if isinstance(keys.get("value"), str):
            keys["value"] = float(keys["value"])
        args = [renamed.get(a) or float(a) if isinstance(a, str) else a for a in entry.get("args", [])]
        node = Node(renamed[entry["name"]], entry.get("op", "input").lower(), args, keys)
        if node.op == "input":
            node.shape, node.dtype = tuple(keys["shape"]), keys["dtype"]
        nodes[node.name] = node
    outputs = [renamed[output if isinstance(output, str) else output["name"]] for output in source["outputs"]]
    sizes = {name: size for name, size in sizes.items() if name in used}
    return Graph(path, sizes, nodes, outputs).with_nodes({})
