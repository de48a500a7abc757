"""Puts what is left to PyTorch in the profile, so that the shares of a compiled graph add up."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch.fx import Graph, GraphModule
from torch.utils._pytree import tree_leaves

from .. import _native
from .._native import profile_is_on

Boxed = Callable[[list[Any]], Any]


def in_span(name: str, function: Callable[..., Any], *args: Any, **named: Any) -> Any:
    shapes = " ".join(
        f"{str(one.dtype).removeprefix('torch.')}[{','.join(map(str, one.shape))}]"
        for one in tree_leaves((args, named))
        if isinstance(one, torch.Tensor)
    )
    _native.profile_begin_pytorch(name.encode(), shapes.encode())
    failed = True
    try:
        result = function(*args, **named)
        failed = False
        return result
    finally:
        _native.profile_end_scope(failed)


def _spanned(op: Any) -> Callable[..., Any]:
    def spanned(*args: Any, **named: Any) -> Any:
        return in_span(str(op), op, *args, **named)

    return spanned


def with_profile(module: GraphModule) -> Boxed:
    """Runs the module, or while the profiler is on a copy of it that records its ops."""
    forward = module.forward

    @cache
    def profiled() -> Any:
        graph = Graph()
        graph.output(graph.graph_copy(module.graph, {}))
        graph.set_codegen(torch.fx.graph._BoxedCodeGen())
        for node in graph.nodes:
            if isinstance(node.target, torch._ops.OpOverload):
                node.target = _spanned(node.target)
        return GraphModule(module, graph).forward

    def run(args: list[Any]) -> Any:
        return in_span("graph", lambda: profiled()(args)) if profile_is_on() else forward(args)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run
