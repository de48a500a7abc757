"""A graph as the PyTorch source that a person would write."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .graph import DTYPES, REDUCTIONS, Array, Graph, Node, Operand

_FUNCTIONAL = {"relu", "silu", "softplus", "gelu"}
_VIEWS = {"reshape", "expand", "permute", "slice", "cast"}
_IN_PLACE = {
    "add",
    "sub",
    "mul",
    "div",
    "neg",
    "abs",
    "sqrt",
    "rsqrt",
    "exp",
    "erf",
    "tanh",
    "round",
    "clamp",
}


def to_torch(array: Array) -> Any:
    if array.dtype == DTYPES["bf16"]:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_numpy(tensor: Any) -> Array:
    array: Array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    return array


def _text(operand: Operand) -> str:
    return (
        f"float('{operand}')" if isinstance(operand, float) and not math.isfinite(operand) else str(operand)
    )


def _dtype(name: str) -> str:
    return f"torch.{DTYPES[name].name}"


def _reduction(graph: Graph, node: Node, x: str) -> str:
    dims, keep = graph.dims(node), bool(node.keys.get("keepdim"))
    if node.op == "prod":  # takes one dimension at a time
        return x + "".join(f".prod({dim}, {keep})" for dim in sorted(dims, reverse=True))
    if node.op in ("argmax", "argmin"):
        return f"{x}.{node.op}({node.keys.get('dim')!r}, {keep})"
    if node.op == "sum_of_squares":
        if len(dims) == len(graph.nodes[x].shape) and not keep:
            return f"torch.dot({x}.reshape(-1), {x}.reshape(-1))"
        return f"torch.linalg.vector_norm({x}, 2, {dims}, {keep}).square_()"
    correction = f", correction={node.keys.get('correction', 1)!r}" if node.op == "var" else ""
    return f"{x}.{node.op}({dims}, keepdim={keep}{correction})"


def expression(graph: Graph, node: Node) -> str:
    """It needs the shapes of the node's operands, and not its own."""
    args, keys = [_text(arg) for arg in node.args], node.keys
    x, listed = args[0] if args else "", ", ".join(args)
    numbers = [not isinstance(arg, str) for arg in node.args]
    match node.op:
        case "cast":
            return f"{x}.to({_dtype(keys['dtype'])})"
        case "arange":
            return f"torch.arange({int(keys['end'])})"
        case "full":
            dtype = f", dtype={_dtype(keys['dtype'])}" if "dtype" in keys else ""
            return f"torch.full({keys['shape']!r}, {_text(keys['value'])}{dtype})"
        case "reshape" | "expand":
            return f"{x}.{node.op}({keys['shape']!r})"
        case "permute":
            return f"{x}.permute({keys['dims']!r})"
        case "slice":
            bounds = f"{keys.get('start')!r}:{keys.get('end')!r}:{keys.get('step')!r}"
            return f"{x}[{':, ' * graph.dims(node)[0]}{bounds}]"
        case "cat":
            return f"torch.cat([{listed}], {graph.dims(node)[0]})"
        case "pad":
            return f"F.pad({x}, {keys['pad']!r}, value={_text(keys.get('value', 0))})"
        case "gather" | "index_select":
            return f"{x}.{node.op}({graph.dims(node)[0]}, {args[1]})"
        case "softmax" | "log_softmax":
            return f"{x}.{node.op}({graph.dims(node)[0]})"
        case "logsumexp":
            return f"{x}.logsumexp({keys['dim']}, True)"
        case "layer_norm" | "rms_norm":
            eps = f", eps={keys['eps']!r}" if "eps" in keys else ""
            # The functions take no mix of dtypes.
            same = [graph.nodes[name].dtype == graph.nodes[x].dtype for name in node.operands]
            rest = "".join(
                f", {a}" if s else f", {a}.to({x}.dtype)" for a, s in zip(args[1:], same[1:], strict=True)
            )
            return f"F.{node.op}({x}, {graph.nodes[x].shape[-1:]}{rest}{eps})"
        case "batch_norm":
            weight, bias, mean, var = (f"{arg}.view(-1)" for arg in args[1:])
            return f"F.batch_norm({x}, {mean}, {var}, {weight}, {bias}, eps={keys['eps']!r})"
        case "group_norm":
            weight, bias = (f"{arg}.view(-1)" for arg in args[1:])
            return f"F.group_norm({x}, {keys['groups']}, {weight}, {bias}, {keys['eps']!r})"
        case "maximum" | "minimum" if any(numbers):
            tensor, number = args[::-1] if numbers[0] else args
            return f"{tensor}.clamp_{'min' if node.op == 'maximum' else 'max'}({number})"
        case op if op in REDUCTIONS or op == "sum_of_squares":
            return _reduction(graph, node, x)
        case op if op in _FUNCTIONAL:
            return f"F.{op}({x}{''.join(f', {key}={value!r}' for key, value in keys.items())})"
        case op if op.startswith("logical_") or numbers[0]:
            listed = ", ".join(f"torch.tensor({a})" if n else a for a, n in zip(args, numbers, strict=True))
    return f"torch.{node.op}({listed}{''.join(f', {key}={value!r}' for key, value in keys.items())})"


def evaluate(source: str, values: dict[str, Any]) -> Any:
    return eval(source, {"torch": torch, "F": torch.nn.functional}, values)


def _in_place_expression(graph: Graph, node: Node, uses: Counter[str]) -> str | None:
    """Overwrites a temporary that nothing else reads, which spares the cache a buffer."""
    first = graph.nodes.get(node.args[0]) if node.args and isinstance(node.args[0], str) else None
    if first is None or first.op in _VIEWS or first.op == "input" or uses[first.name] > 1:
        return None
    if (
        (first.shape, first.dtype) != (node.shape, node.dtype)
        or first.name not in graph.varying()
        or node.keys
    ):
        return None
    if node.op in ("relu", "silu"):
        return f"F.{node.op}({first.name}, inplace=True)"
    return (
        f"{first.name}.{node.op}_({', '.join(map(_text, node.args[1:]))})" if node.op in _IN_PLACE else None
    )


def build_function(
    graph: Graph, constants: dict[str, Any], *, in_place: bool = False, hoist: bool = True
) -> Callable[..., tuple[Any, ...]]:
    """A function of the varying inputs. With `hoist`, what does not depend on them is computed now."""
    scope = {"torch": torch, "F": torch.nn.functional, **constants}
    uses = Counter([*graph.outputs, *(name for node in graph.operations for name in node.operands)])
    varying, unread = graph.varying(), uses.copy()
    lines = [f"def op({', '.join(node.name for node in graph.varying_inputs)}):"]
    for node in graph.operations:
        source = (in_place and _in_place_expression(graph, node, uses)) or expression(graph, node)
        if hoist and node.name not in varying:
            scope[node.name] = evaluate(source, scope)
            continue
        if in_place and node.op == "permute" and node.shape[-1:] != (1,) and node.name not in graph.outputs:
            # Pointwise ops would keep the permuted layout, and leave a slower copy for the end.
            readers = [other.op for other in graph.operations if node.name in other.operands]
            source += "" if "matmul" in readers else ".contiguous()"
        lines.append(f"{node.name} = {source}")
        unread.subtract(node.operands)
        dead = {name for name in node.operands if not unread[name] and name in varying}
        lines += [f"del {name}" for name in sorted(dead) if graph.nodes[name].op != "input"]
    lines.append(f"return ({''.join(f'{name}.contiguous(), ' for name in graph.outputs)})")
    exec("\n    ".join(lines), scope)
    function: Callable[..., tuple[Any, ...]] = scope["op"]
    return function
