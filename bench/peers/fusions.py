"""Finds the idioms that a peer has a quicker spelling for. Each peer names the rules that it wants."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from .graph import Graph, Node, Operand

# A name captures any operand. A tuple is an op and its operands; "op:name" also captures the node.
Pattern = str | tuple[Any, ...]
Captures = dict[str, Any]
Rule = Callable[[Graph, Node], list[Node] | None]


def _matches(graph: Graph, pattern: Pattern, operand: Operand, seen: Captures) -> Iterator[Captures]:
    if isinstance(pattern, str):
        value = graph.nodes[operand] if isinstance(operand, str) else operand
        if not pattern or seen.get(pattern, value) == value:
            yield {**seen, pattern: value}
        return
    op, _, capture = pattern[0].partition(":")
    node = graph.nodes.get(operand) if isinstance(operand, str) else None
    if node is None or node.op != op or len(node.args) != len(pattern) - 1:
        return
    for args in (node.args, node.args[::-1]) if op in ("add", "mul") else (node.args,):
        found = list(_matches(graph, capture, operand, seen))
        for part, arg in zip(pattern[1:], args, strict=True):
            found = [more for so_far in found for more in _matches(graph, part, arg, so_far)]
        yield from found


def _find(graph: Graph, node: Node, pattern: Pattern, numbers: Iterable[str] = ()) -> Iterator[Captures]:
    """The matches in which exactly the captures named in `numbers` are not tensors."""
    for found in _matches(graph, pattern, node.name, {}):
        if {name for name, value in found.items() if not isinstance(value, Node)} == set(numbers):
            yield found


def _fused(node: Node, op: str, operands: Iterable[Node], **keys: Any) -> Node:
    return replace(node, op=op, args=[operand.name for operand in operands], keys=keys)


def _is_per_channel(x: Node, *parameters: Node) -> bool:
    wanted = (*x.shape[1:2], *[1] * (len(x.shape) - 2))
    return len(x.shape) > 2 and all(p.shape in (wanted, (1, *wanted)) for p in parameters)


def additive_mask(graph: Graph, node: Node) -> list[Node] | None:
    for m in _find(graph, node, ("where", "keep", "x", "fill"), ["fill"]):
        if m["fill"] == -math.inf and m["keep"].name not in graph.varying():
            mask = replace(node, name=f"{node.name}_mask", args=[m["keep"].name, 0.0, -math.inf])
            mask.shape = m["keep"].shape
            return [mask, _fused(node, "add", [m["x"], mask])] if node.dtype == "f32" else None
    return None


def log_sum_exp(graph: Graph, node: Node) -> list[Node] | None:
    """Picks a log-probability without writing all the others."""
    for m in _find(graph, node, ("gather", ("log_softmax:all", "x"), "index")):
        (dim,) = graph.dims(node)
        if graph.dims(m["all"]) == (dim,) and node.shape == (
            *m["x"].shape[:dim],
            1,
            *m["x"].shape[dim + 1 :],
        ):
            total = replace(_fused(node, "logsumexp", [m["x"]], dim=dim), name=f"{node.name}_total")
            picked = replace(node, name=f"{node.name}_picked", args=[m["x"].name, m["index"].name])
            return [total, picked, _fused(node, "sub", [picked, total])]
    return None


def sum_of_squares(graph: Graph, node: Node) -> list[Node] | None:
    for m in _find(graph, node, ("sum", ("mul", "x", "x"))):
        if node.dtype == "f32":
            return [_fused(node, "sum_of_squares", [m["x"]], **{**node.keys, "dim": list(graph.dims(node))})]
    return None


def linear(graph: Graph, node: Node) -> list[Node] | None:
    for m in _find(graph, node, ("add", ("matmul", "x", "weight"), "bias")):
        if len(m["x"].shape) == len(m["weight"].shape) == 2 and m["bias"].shape == m["weight"].shape[1:]:
            return [_fused(node, "addmm", [m["bias"], m["x"], m["weight"]])]
    return None


def bias_gelu(graph: Graph, node: Node) -> list[Node] | None:
    for m in _find(graph, node, ("gelu", ("add", "x", "bias"))):
        if m["x"].shape == node.shape and m["bias"].shape == node.shape[-1:]:
            return [_fused(node, "bias_gelu", [m["x"], m["bias"]], **node.keys)]
    return None


def skip_norm(graph: Graph, node: Node) -> list[Node] | None:
    """A norm of a sum. The sum becomes the fused node's second result."""
    total = ("add:sum", "x", "skip")
    for pattern in (("rms_norm", total, "weight"), ("layer_norm", total, "weight", "bias")):
        for m in _find(graph, node, pattern):
            if m["x"].shape == m["skip"].shape and len(node.shape) in (2, 3):
                operands = [m[name] for name in ("x", "skip", "weight", "bias") if name in m]
                fused = _fused(node, f"skip_{node.op}", operands, **node.keys)
                return [fused, _fused(m["sum"], "skip_sum", [fused])]
    return None


def batch_norm(graph: Graph, node: Node) -> list[Node] | None:
    unit = ("mul", ("sub", "x", "mean"), ("rsqrt", ("add", "var", "eps")))
    for m in _find(graph, node, ("add", ("mul", unit, "weight"), "bias"), ["eps"]):
        operands = [m[name] for name in ("x", "weight", "bias", "mean", "var")]
        if _is_per_channel(*operands):
            return [_fused(node, "batch_norm", operands, eps=m["eps"])]
    return None


def group_norm(graph: Graph, node: Node) -> list[Node] | None:
    unit = ("reshape", ("layer_norm:norm", ("reshape:groups", "x")))
    for m in _find(graph, node, ("add", ("mul", unit, "weight"), "bias")):
        operands, groups = [m["x"], m["weight"], m["bias"]], m["groups"].shape
        if _is_per_channel(*operands) and m["x"].shape == node.shape and groups[:-2] == node.shape[:1]:
            return [
                _fused(node, "group_norm", operands, groups=groups[1], eps=m["norm"].keys.get("eps", 1e-5))
            ]
    return None


def rotary(graph: Graph, node: Node) -> list[Node] | None:
    """Either form of rotary embedding, of [..., position, channel] by tables that are inputs."""
    turned = ("cat", ("neg", ("slice:second", "x")), ("slice:first", "x"))
    by_halves = ("add", ("mul", "x", "cos"), ("mul", turned, "sin"))
    first, second = ("slice:first", ("reshape", "x")), ("slice:second", ("reshape", "x"))
    real = ("sub", ("mul", first, "cos"), ("mul", second, "sin"))
    by_pairs = ("reshape", ("cat", real, ("add", ("mul", first, "sin"), ("mul", second, "cos"))))
    if len(node.shape) not in (3, 4):
        return None
    positions, channels = node.shape[-2:]
    for interleaved, pattern in enumerate((by_halves, by_pairs)):
        table = (positions, channels // 2, 1) if interleaved else (positions, channels)
        for m in _find(graph, node, pattern):
            starts = [m[half].keys.get("start", 0) for half in ("first", "second")]
            tables_fit = all(m[name].op == "input" and m[name].shape == table for name in ("cos", "sin"))
            if (
                tables_fit
                and m["x"].shape == node.shape
                and starts == [0, 1 if interleaved else channels // 2]
            ):
                return [_fused(node, "rotary", [m["x"], m["cos"], m["sin"]], interleaved=interleaved)]
    return None


def apply(graph: Graph, rules: Iterable[Rule]) -> Graph:
    for rule in rules:
        for name in reversed(list(graph.nodes)):
            if name in graph.nodes and (nodes := rule(graph, graph.nodes[name])):
                graph = graph.with_nodes({node.name: node for node in nodes})
    return graph


def spellings(graph: Graph, rules: Iterable[Rule]) -> dict[str, Graph]:
    """The graph as written, and fused if any rule applies. A fused op is not always the quicker."""
    fused = apply(graph, rules)
    return {"plain": graph} if fused is graph else {"plain": graph, "fused": fused}
