"""A graph as definitions of elements, which is how both Halide and TVM take an algorithm."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from .graph import Graph, Node

Index = Sequence[Any]
Element = Callable[[Index], Any]  # a tensor, as the expression for its element at an index
Shape = tuple[int, ...]


class Language(Protocol):
    def input(self, node: Node) -> Element: ...
    def define(self, shape: Shape, element: Element) -> Element: ...
    def reduce(self, kind: str, shape: Shape, extents: Shape, term: Callable[[Index, Index], Any]) -> Element:
        """`kind` is sum, max or min. The term is of an index into the result, and one into the extents."""

    def call(self, function: str, *args: Any) -> Any: ...
    def cast(self, value: Any, dtype: str) -> Any: ...


def _broadcast(index: Index, shape: Shape) -> Index:
    return [0 if size == 1 else at for at, size in zip(index[len(index) - len(shape) :], shape, strict=True)]


def _reshaped(index: Index, shape: Shape, source: Shape) -> Index:
    flat = sum(at * math.prod(shape[dim + 1 :]) for dim, at in enumerate(index))
    return [flat // math.prod(source[dim + 1 :]) % size for dim, size in enumerate(source)]


def _replaced(index: Index, dims: Sequence[int], values: Index) -> Index:
    return [values[dims.index(dim)] if dim in dims else at for dim, at in enumerate(index)]


class Definitions:
    """Layout ops only change an index. Each other op is a stage, which the scheduler may inline."""

    def __init__(self, graph: Graph, language: Language) -> None:
        self.graph, self.language = graph, language
        self.tensors = {node.name: language.input(node) for node in graph.inputs}
        for node in graph.operations:
            self.tensors[node.name] = self._view(node) or language.define(node.shape, self._element(node))

    def _view(self, node: Node) -> Element | None:
        if node.op not in ("reshape", "expand", "permute", "slice"):
            return None
        x, source = self.tensors[node.operands[0]], self.graph.nodes[node.operands[0]].shape
        if node.op == "reshape":
            return lambda i: x(_reshaped(i, node.shape, source))
        if node.op == "expand":
            return lambda i: x(_broadcast(i, source))
        if node.op == "permute":
            return lambda i: x([i[node.keys["dims"].index(dim)] for dim in range(len(source))])
        (dim,) = self.graph.dims(node)
        start, _, step = slice(*map(node.keys.get, ("start", "end", "step"))).indices(source[dim])
        return lambda i: x(_replaced(i, [dim], [start + step * i[dim]]))

    def _fold(self, kind: str, x: Element, shape: Shape, dims: Shape) -> Element:
        """Its index has the rank of `shape`, and the reduced dimensions are ignored."""
        kept = [dim for dim in range(len(shape)) if dim not in dims]
        folded = self.language.reduce(
            kind,
            tuple(shape[dim] for dim in kept),
            tuple(shape[dim] for dim in dims),
            lambda i, r: x(_replaced(_replaced([0] * len(shape), kept, i), dims, r)),
        )
        return lambda i: folded([i[dim] for dim in kept])

    def _mean(self, x: Element, shape: Shape, dims: Shape, correction: int = 0) -> Element:
        total, count = self._fold("sum", x, shape, dims), math.prod(shape[dim] for dim in dims) - correction
        return lambda i: total(i) * (1 / count)

    def _reduction(self, node: Node, x: Element, shape: Shape) -> Element:
        dims, language = self.graph.dims(node), self.language
        if node.op == "mean":
            return self._mean(x, shape, dims)
        if node.op == "var":
            mean = self._mean(x, shape, dims)
            return self._mean(
                lambda i: (x(i) - mean(i)) * (x(i) - mean(i)), shape, dims, node.keys.get("correction", 1)
            )
        if node.op != "argmax":
            return self._fold(node.op.removeprefix("a"), x, shape, dims)
        peak, (dim,) = self._fold("max", x, shape, dims), dims
        return self._fold(
            "min", lambda i: language.call("where", x(i) >= peak(i), i[dim], shape[dim]), shape, dims
        )

    def _softmax(self, node: Node, x: Element) -> Element:
        call, dims = self.language.call, self.graph.dims(node)
        peak = self._fold("max", x, node.shape, dims)
        powers = self.language.define(node.shape, lambda i: call("exp", x(i) - peak(i)))
        total = self._fold("sum", powers, node.shape, dims)
        if node.op == "softmax":
            return lambda i: powers(i) / total(i)
        return lambda i: x(i) - peak(i) - call("log", total(i))

    def _norm(self, node: Node, x: Element, *affine: Element) -> Element:
        last = (len(node.shape) - 1,)
        mean = self._mean(x, node.shape, last) if node.op == "layer_norm" else lambda _: 0.0
        variance = self._mean(lambda i: (x(i) - mean(i)) * (x(i) - mean(i)), node.shape, last)
        scale = self.language.define(
            node.shape[:-1],
            lambda i: self._pointwise("rsqrt", variance([*i, 0]) + node.keys.get("eps", 1e-5)),
        )

        def element(i: Index) -> Any:
            value = (x(i) - mean(i)) * scale(i[:-1])
            value = value * affine[0](i) if affine else value
            return value + affine[1](i) if len(affine) > 1 else value

        return element

    def _product(self, node: Node) -> Element:
        (a, b), (left, right) = zip(
            *((self.tensors[name], self.graph.nodes[name].shape) for name in node.operands), strict=True
        )
        if min(len(left), len(right)) < 2:
            raise NotImplementedError("a product with a vector")
        return self.language.reduce(
            "sum",
            node.shape,
            left[-1:],
            lambda i, k: a(_broadcast([*i[:-1], *k], left)) * b(_broadcast([*i[:-2], *k, i[-1]], right)),
        )

    def _cat(self, node: Node, i: Index) -> Any:
        (dim,), call = self.graph.dims(node), self.language.call
        value, start = None, 0
        for name in node.operands:
            size = self.graph.nodes[name].shape[dim]
            part = self.tensors[name](_replaced(i, [dim], [call("clamp", i[dim] - start, 0, size - 1)]))
            value = part if value is None else call("where", i[dim] >= start, part, value)
            start += size
        return value

    def _pointwise(self, op: str, x: Any, *rest: Any) -> Any:
        call = self.language.call
        forms: dict[str, Callable[..., Any]] = {
            "add": lambda y: x + y,
            "sub": lambda y: x - y,
            "mul": lambda y: x * y,
            "div": lambda y: x / y,
            "le": lambda y: x <= y,
            "neg": lambda: -x,
            "reciprocal": lambda: 1.0 / x,
            "rsqrt": lambda: 1.0 / call("sqrt", x),
            "relu": lambda: call("maximum", x, 0.0),
            "sigmoid": lambda: 1.0 / (1.0 + call("exp", -x)),
            "silu": lambda: x / (1.0 + call("exp", -x)),
            "gelu": lambda: 0.5 * x * (1.0 + call("erf", x * 0.5**0.5)),
        }
        return forms[op](*rest) if op in forms else call(op, x, *rest)

    def _operand(self, arg: Any, dtype: str) -> Element:
        if not isinstance(arg, str):
            return lambda _: self.language.cast(arg, dtype)
        return lambda i: self.tensors[arg](_broadcast(i, self.graph.nodes[arg].shape))

    def _element(self, node: Node) -> Element:
        args = [self._operand(arg, node.dtype) for arg in node.args]
        match node.op:
            case "arange":
                return lambda i: i[0]
            case "cast":
                return lambda i: self.language.cast(args[0](i), node.dtype)
            case "cat":
                return lambda i: self._cat(node, i)
            case "matmul":
                return self._product(node)
            case "softmax" | "log_softmax":
                return self._softmax(node, args[0])
            case "layer_norm" | "rms_norm":
                return self._norm(node, *args)
            case "sum" | "mean" | "var" | "amax" | "argmax":
                source = self.graph.nodes[node.operands[0]].shape
                folded = self._reduction(node, args[0], source)
                kept = [dim for dim in range(len(source)) if dim not in self.graph.dims(node)]
                if len(node.shape) == len(source):
                    return folded
                return lambda i: folded(_replaced([0] * len(source), kept, i))
        return lambda i: self._pointwise(node.op, *(arg(i) for arg in args))

    def output(self, name: str) -> Element:
        dtype = self.graph.nodes[name].dtype
        return lambda i: self.language.cast(self.tensors[name](i), dtype)
