"""JAX, which compiles through XLA."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np

from . import fusions
from .graph import COMPARISONS, DTYPES, REDUCTIONS, Graph, Node
from .side import Call, Case, Inputs, Spellings

VERSION = jax.__version__

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # or each call pays for a change of thread
jax.config.update("jax_compilation_cache_dir", os.environ.get("PEERS_JAX_CACHE"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "neg": jnp.negative,
    "rsqrt": jax.lax.rsqrt,
    "erf": jax.lax.erf,
    "sigmoid": jax.nn.sigmoid,
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "softplus": jax.nn.softplus,
    "sub": jnp.subtract,
    "mul": jnp.multiply,
    "div": jnp.true_divide,
    "eq": jnp.equal,
    "ne": jnp.not_equal,
    "lt": jnp.less,
    "le": jnp.less_equal,
    "gt": jnp.greater,
    "ge": jnp.greater_equal,
    "clamp": jnp.clip,
}


def _compute_type(dtype: str) -> Any:
    return DTYPES["f32" if dtype in ("f16", "bf16") else dtype]


def _normalize(node: Node, x: Any, *affine: Any) -> Any:
    if node.op == "layer_norm":
        x = x - x.mean(-1, keepdims=True)
    eps = node.keys.get("eps", 1e-5 if node.op == "layer_norm" else float(np.finfo(x.dtype).eps))
    x = x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + eps)
    return x if not affine else x * affine[0] if len(affine) == 1 else x * affine[0] + affine[1]


def _apply(graph: Graph, node: Node, args: list[Any]) -> Any:
    keys, x = node.keys, args[0] if args else jnp.zeros(())
    match node.op:
        case "cast":
            return x.astype(DTYPES[node.dtype])
        case "arange":
            return jnp.arange(keys["end"])
        case "full":
            return jnp.full(node.shape, keys["value"], DTYPES[node.dtype])
        case "reshape":
            return x.reshape(node.shape)
        case "expand":
            return jnp.broadcast_to(x, node.shape)
        case "permute":
            return x.transpose(keys["dims"])
        case "slice":
            part = slice(keys.get("start"), keys.get("end"), keys.get("step"))
            return x[(slice(None),) * graph.dims(node)[0] + (part,)]
        case "cat":
            return jnp.concatenate(args, graph.dims(node)[0])
        case "pad":
            pairs = list(zip(keys["pad"][::2], keys["pad"][1::2], strict=True))
            widths = [(0, 0, 0)] * (x.ndim - len(pairs)) + [(*pair, 0) for pair in reversed(pairs)]
            return jax.lax.pad(x, jnp.asarray(keys.get("value", 0), x.dtype), widths)
        case "gather":
            (dim,) = graph.dims(node)
            x = x[tuple(slice(None if axis == dim else size) for axis, size in enumerate(node.shape))]
            return jnp.take_along_axis(x, args[1], dim, mode="clip")
        case "index_select":
            return jnp.take(x, args[1], graph.dims(node)[0], mode="clip")
        case "softmax" | "log_softmax":
            return getattr(jax.nn, node.op)(x, graph.dims(node)[0])
        case "logsumexp":
            return jax.scipy.special.logsumexp(x, keys["dim"], keepdims=True)
        case "layer_norm" | "rms_norm":
            return _normalize(node, *args)
        case "gelu":
            if keys.get("approximate") == "tanh":
                return jax.nn.gelu(x, approximate=True)
            return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))  # quicker than jax.nn.gelu's erfc
        case "matmul":
            operands = [arg.astype(DTYPES[node.dtype]) for arg in args]
            return jnp.matmul(*operands, preferred_element_type=_compute_type(node.dtype))
        case "argmax" | "argmin":
            return getattr(jnp, node.op)(x, keys.get("dim")).reshape(node.shape)
        case "var":
            return x.var(graph.dims(node), ddof=keys.get("correction", 1)).reshape(node.shape)
        case op if op in REDUCTIONS:
            return getattr(jnp, op)(x, graph.dims(node)).reshape(node.shape)
    # JAX promotes by other rules than PyTorch's.
    if node.op != "isnan" and not node.op.startswith("logical_"):
        dtype = _compute_type(node.operand_dtype if node.op in COMPARISONS else node.dtype)
        first = 1 if node.op == "where" else 0
        args[first:] = [arg.astype(dtype) if hasattr(arg, "astype") else arg for arg in args[first:]]
    return (_FUNCTIONS.get(node.op) or getattr(jnp, node.op))(*args)


def _build(graph: Graph, first: Inputs) -> Callable[[Inputs], Call]:
    def op(*arrays: Any) -> tuple[Any, ...]:
        values = {n.name: a.astype(_compute_type(n.dtype)) for n, a in zip(graph.inputs, arrays, strict=True)}
        for node in graph.operations:
            args = [values[arg] if isinstance(arg, str) else arg for arg in node.args]
            values[node.name] = _apply(graph, node, args).astype(_compute_type(node.dtype))
        return tuple(values[name].astype(DTYPES[graph.nodes[name].dtype]) for name in graph.outputs)

    compiled = jax.jit(op)

    def finish(*arrays: Any) -> Any:
        results = compiled(*arrays)
        results[-1].block_until_ready()
        return results

    constants = {
        node.name: jax.device_put(first[node.name]) for node in graph.inputs if node.keys.get("constant")
    }

    def bind(inputs: Inputs) -> Call:
        args = [
            constants[n.name] if n.name in constants else jax.device_put(inputs[n.name]) for n in graph.inputs
        ]
        return Call(finish, args, lambda results: [np.asarray(array) for array in results])

    return bind


def spellings(case: Case) -> Spellings:
    for name, graph in fusions.spellings(case.graph, [fusions.additive_mask, fusions.log_sum_exp]).items():
        yield "jax", name, partial(_build, graph)
