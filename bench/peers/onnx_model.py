"""A graph as an ONNX model, with ONNX Runtime's own ops where the graph has been fused for them."""

import math
from typing import Any

import numpy as np
import onnx
import onnx.numpy_helper
from onnx import helper

from .graph import COMPARISONS, DTYPES, Array, Graph, Node, Operand
from .side import Inputs

_RUNTIME_DOMAIN = "com.microsoft"
_SIMPLE = {
    **{
        op: op.capitalize() for op in ["neg", "abs", "sign", "sqrt", "reciprocal", "exp", "log", "sin", "cos"]
    },
    **{
        op: op.capitalize() for op in ["tanh", "erf", "sigmoid", "floor", "ceil", "round", "relu", "softplus"]
    },
    **{op: op.capitalize() for op in ["add", "sub", "mul", "div", "pow", "where"]},
    "maximum": "Max",
    "minimum": "Min",
    "matmul": "MatMul",
    "isnan": "IsNaN",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
    "logical_not": "Not",
    "logical_and": "And",
    "logical_or": "Or",
    "logical_xor": "Xor",
}
_REDUCE = {
    "sum": "ReduceSum",
    "mean": "ReduceMean",
    "prod": "ReduceProd",
    "amax": "ReduceMax",
    "amin": "ReduceMin",
    "any": "ReduceMax",
    "all": "ReduceMin",
    "sum_of_squares": "ReduceSumSquare",
}


def element_type(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(DTYPES[dtype]))


def _compute_type(dtype: str) -> str:
    return "f32" if dtype in ("f16", "bf16") else dtype


class ModelWriter:
    def __init__(self, graph: Graph, inputs: Inputs) -> None:
        self.graph, self.inputs = graph, inputs
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self.values: dict[str, str] = {}  # each of the graph's, in its compute type

    def model(self) -> Any:
        graph = self.graph
        for node in graph.inputs:
            name = self.constant(self.inputs[node.name]) if node.keys.get("constant") else node.name
            self.values[node.name] = self.cast(name, node.dtype, _compute_type(node.dtype))
        for node in graph.operations:
            self.values[node.name] = self.translate(node)
        outputs = []
        for number, name in enumerate(graph.outputs):
            node = graph.nodes[name]
            result = self.cast(self.values[name], _compute_type(node.dtype), node.dtype)
            self.name_output(result, f"out{number}")
            outputs.append(
                helper.make_tensor_value_info(f"out{number}", element_type(node.dtype), node.shape)
            )
        inputs = [
            helper.make_tensor_value_info(n.name, element_type(n.dtype), n.shape)
            for n in graph.varying_inputs
        ]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
        body = helper.make_graph(self.nodes, "op", inputs, outputs, self.initializers)
        return helper.make_model(body, opset_imports=opsets, ir_version=10)

    def name_output(self, value: str, name: str) -> None:
        """Renames a node's result where it can, since an Identity might be left as a copy."""
        if not value.startswith("t"):
            self.nodes.append(helper.make_node("Identity", [value], [name]))
            return
        for node in self.nodes:
            for names in (node.input, node.output):
                names[:] = [name if other == value else other for other in names]
        self.values = {key: name if other == value else other for key, other in self.values.items()}

    def emit(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, value: Array | Any, dtype: str | None = None) -> str:
        name = f"c{len(self.initializers)}"
        array = np.asarray(value, DTYPES[dtype] if dtype else None)
        self.initializers.append(onnx.numpy_helper.from_array(array, name))
        return name

    def cast(self, value: str, source: str, target: str) -> str:
        return value if source == target else self.emit("Cast", value, to=element_type(target))

    def reshape(self, value: str, shape: tuple[int, ...]) -> str:
        return self.emit("Reshape", value, self.constant(shape, "i64"))

    def operand(self, operand: Operand, dtype: str) -> str:
        if not isinstance(operand, str):
            return self.constant(operand, dtype)
        return self.cast(self.values[operand], _compute_type(self.graph.nodes[operand].dtype), dtype)

    def operands(self, node: Node) -> list[str]:
        dtypes = [_compute_type(node.operand_dtype if node.op in COMPARISONS else node.dtype)] * len(
            node.args
        )
        if node.op in ("isnan", "argmax", "argmin", "cast"):
            dtypes[0] = _compute_type(self.graph.nodes[node.operands[0]].dtype)
        elif node.op == "where":
            dtypes[0] = "bool"
        elif node.op in ("gather", "index_select"):
            dtypes[1] = "i64"
        return [self.operand(arg, dtype) for arg, dtype in zip(node.args, dtypes, strict=True)]

    def translate(self, node: Node) -> str:
        args = self.operands(node)
        if node.op in _SIMPLE:
            return self.emit(_SIMPLE[node.op], *args)
        for family in (self.pointwise, self.layout, self.reduction, self.fused):
            if result := family(node, args):
                return result
        raise NotImplementedError(f"no ONNX spelling of {node.op}")

    def pointwise(self, node: Node, args: list[str]) -> str | None:
        dtype, x = _compute_type(node.dtype), args[0] if args else ""
        match node.op:
            case "cast":
                source = _compute_type(self.graph.nodes[node.operands[0]].dtype)
                return self.cast(self.cast(x, source, node.dtype), node.dtype, dtype)
            case "rsqrt":
                return self.emit("Reciprocal", self.emit("Sqrt", x))
            case "expm1":
                return self.emit("Sub", self.emit("Exp", x), self.constant(1, dtype))
            case "log1p":
                return self.emit("Log", self.emit("Add", x, self.constant(1, dtype)))
            case "trunc":
                return self.emit("Mul", self.emit("Sign", x), self.emit("Floor", self.emit("Abs", x)))
            case "ne":
                return self.emit("Not", self.emit("Equal", *args))
            case "fmod":
                return self.emit("Mod", *args, fmod=1)
            case "floor_divide" if dtype.startswith("f"):
                return self.emit("Floor", self.emit("Div", *args))
            case "floor_divide":
                return self.emit("Div", self.emit("Sub", x, self.emit("Mod", *args)), args[1])
            case "remainder" if dtype.startswith("f"):
                return self.emit(
                    "Sub", x, self.emit("Mul", self.emit("Floor", self.emit("Div", *args)), args[1])
                )
            case "remainder":
                return self.emit("Mod", *args)
            case "clamp" if len(node.operands) == 1:
                return self.emit("Clip", *args)
            case "clamp":
                return self.emit("Min", self.emit("Max", x, args[1]), args[2])
            case "silu":
                return self.emit("Mul", x, self.emit("Sigmoid", x))  # which the runtime fuses
            case "gelu":
                return self.emit("Gelu", x, approximate=node.keys.get("approximate", "none"))
        return None

    def layout(self, node: Node, args: list[str]) -> str | None:
        keys, dtype = node.keys, _compute_type(node.dtype)
        match node.op:
            case "arange":
                return self.constant(np.arange(keys["end"]))
            case "full":
                return self.constant(np.full(node.shape, keys["value"]), dtype)
            case "reshape":
                return self.reshape(args[0], node.shape)
            case "expand":
                return self.emit("Expand", args[0], self.constant(node.shape, "i64"))
            case "permute":
                return self.emit("Transpose", args[0], perm=[dim % len(node.shape) for dim in keys["dims"]])
            case "slice":
                (dim,) = self.graph.dims(node)
                size = self.graph.nodes[node.operands[0]].shape[dim]
                start, end, step = slice(keys.get("start"), keys.get("end"), keys.get("step")).indices(size)
                return self.emit(
                    "Slice", args[0], *(self.constant([n], "i64") for n in (start, end, dim, step))
                )
            case "cat":
                return self.emit("Concat", *args, axis=self.graph.dims(node)[0])
            case "pad":
                widths = keys["pad"] + [0] * (2 * len(node.shape) - len(keys["pad"]))
                pads = self.constant(widths[::2][::-1] + widths[1::2][::-1], "i64")
                return self.emit("Pad", args[0], pads, self.constant(keys.get("value", 0), dtype))
            case "gather" | "index_select":
                op = "GatherElements" if node.op == "gather" else "Gather"
                return self.emit(op, *args, axis=self.graph.dims(node)[0])
        return None

    def reduction(self, node: Node, args: list[str]) -> str | None:
        x, dims, keep = args[0], self.graph.dims(node), int(node.keys.get("keepdim", False))
        shape, dtype = self.graph.nodes[node.operands[0]].shape, _compute_type(node.dtype)
        match node.op:
            case op if op in _REDUCE:
                return self.emit(_REDUCE[op], x, self.constant(dims, "i64"), keepdims=keep)
            case "logsumexp":
                return self.emit("ReduceLogSumExp", x, self.constant(dims, "i64"))
            case "var":
                axes = self.constant(dims, "i64")
                centred = self.emit("Sub", x, self.emit("ReduceMean", x, axes))
                total = self.emit("ReduceSum", self.emit("Mul", centred, centred), axes, keepdims=keep)
                count = math.prod(shape[dim] for dim in dims) - node.keys.get("correction", 1)
                return self.emit("Div", total, self.constant(count, dtype))
            case "argmax" | "argmin":
                op = "ArgMax" if node.op == "argmax" else "ArgMin"
                if len(dims) == 1:
                    return self.emit(op, x, axis=dims[0], keepdims=keep)
                return self.reshape(self.emit(op, self.reshape(x, (-1,))), node.shape)
            case "softmax" | "log_softmax":
                return self.emit("Softmax" if node.op == "softmax" else "LogSoftmax", x, axis=dims[0])
            case "layer_norm" | "rms_norm":
                op = "LayerNormalization" if node.op == "layer_norm" else "SimplifiedLayerNormalization"
                affine = args[1:] or [self.constant(np.ones(shape[-1]), dtype)]
                return self.emit(op, x, *affine, axis=-1, epsilon=self.epsilon(node))
        return None

    @staticmethod
    def epsilon(node: Node) -> float:
        return float(node.keys.get("eps", 2**-23 if node.op.endswith("rms_norm") else 1e-5))

    def fused(self, node: Node, args: list[str]) -> str | None:
        match node.op:
            case "bias_gelu":
                op = "FastGelu" if node.keys.get("approximate") == "tanh" else "BiasGelu"
                return self.emit(op, *args, domain=_RUNTIME_DOMAIN)
            case "batch_norm":
                flat = [self.reshape(arg, (-1,)) for arg in args[1:]]
                return self.emit("BatchNormalization", args[0], *flat, epsilon=self.epsilon(node))
            case "skip_layer_norm" | "skip_rms_norm":
                op = f"Skip{'Simplified' if node.op == 'skip_rms_norm' else ''}LayerNormalization"
                return self.emit(op, *args, epsilon=self.epsilon(node), domain=_RUNTIME_DOMAIN)
            case "skip_sum":
                norm = next(other for other in self.nodes if args[0] in other.output)
                norm.output.extend(["", "", f"{args[0]}_sum"])
                return f"{args[0]}_sum"
            case "rotary":
                positions, channels = node.shape[-2:]
                tables = [
                    self.inputs[name].reshape(positions, -1)[:, : channels // 2] for name in node.operands[1:]
                ]
                rest = [self.constant([0], "i64"), *(self.constant(table, "f32") for table in tables)]
                keys = {"interleaved": node.keys["interleaved"], "domain": _RUNTIME_DOMAIN}
                if len(node.shape) == 4:
                    return self.emit("RotaryEmbedding", args[0], *rest, **keys)
                heads = self.reshape(args[0], (1, *node.shape))
                return self.reshape(self.emit("RotaryEmbedding", heads, *rest, **keys), node.shape)
        return None
