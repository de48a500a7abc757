"""Gives attention a backward pass that needs nothing of the forward pass's scores.

PyTorch's subtracts the saved log of each row's sum from scores that it computes again. With large scores,
that is right only if both passes round them alike. Ours computes the log itself.
"""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from .rules import aten

ATTENTION = aten._scaled_dot_product_flash_attention_for_cpu.default
_SAVING_GRADIENT = aten._scaled_dot_product_flash_attention_for_cpu_backward.default


def _in_pytorch(gradient: Any, query: Any, key: Any, value: Any, result: Any, *rest: Any) -> Any:
    is_causal, mask, scale = rest
    _, log_total = ATTENTION(query, key, value, 0.0, is_causal, attn_mask=mask, scale=scale)
    return _SAVING_GRADIENT(
        gradient, query, key, value, result, log_total, 0.0, is_causal, attn_mask=mask, scale=scale
    )


_library = torch.library.Library("autotune", "FRAGMENT")
_library.define(
    "attention_backward(Tensor gradient, Tensor query, Tensor key, Tensor value, Tensor result, "
    "bool is_causal, Tensor? mask, float? scale) -> (Tensor, Tensor, Tensor)"
)
_library.impl("attention_backward", _in_pytorch, "CompositeExplicitAutograd")
GRADIENT = torch.ops.autotune.attention_backward.default


def _original(value: Any) -> Any:
    while isinstance(value, Node) and value.target in (aten.alias.default, aten.detach.default):
        value = value.args[0]
    return value


def _arguments(node: Node) -> dict[str, Any]:
    schema = node.target._schema
    given = dict(zip((one.name for one in schema.arguments), node.args, strict=False)) | dict(node.kwargs)
    return {one.name: given.get(one.name, one.default_value) for one in schema.arguments}


def recompute_attention_statistics(joint: Graph) -> None:
    """A log that some other attention gave, as in ring attention, is left to PyTorch's kernel."""
    for node in joint.find_nodes(op="call_function", target=_SAVING_GRADIENT):
        own = _arguments(node)
        saved = _original(own["logsumexp"])
        is_own = saved.target is operator.getitem and saved.args[0].target == ATTENTION and saved.args[1] == 1
        if not is_own or own["dropout_p"]:
            continue
        if all(_original(one) == _original(own[name]) for name, one in _arguments(saved.args[0]).items()):
            names = ("grad_out", "query", "key", "value", "out", "is_causal", "attn_mask", "scale")
            node.target, node.args, node.kwargs = GRADIENT, tuple(own[name] for name in names), {}
