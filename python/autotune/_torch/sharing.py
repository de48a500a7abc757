"""AOTAutograd moves a graph's updates to its end. Where that could show, the graph runs as written."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import SyntheticBaseAOTInput, ViewBaseAOTInput
from torch._functorch._aot_autograd.schemas import OutputType
from torch.fx import Graph, GraphModule
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from .. import _history
from .nodes import source_line
from .sizes import bytes_spanned

_SHARED = "it updates an argument that shares memory with another"


class OrderMatters(Exception):
    """Why the whole graph stays in PyTorch."""


class AsWritten:
    """Runs the graph that Dynamo traced, which still has each update in its place."""

    def __init__(self, module: GraphModule, reason: str) -> None:
        self._module = module
        self._reason = reason

    @cached_property
    def _record(self) -> _history.GraphRecord:
        first = next(node for node in self._module.graph.nodes if node.op != "placeholder")
        step = _history.StepRecord("whole graph", source_line(first), "", fallback=self._reason)
        return _history.add_graph("as written", [step], [])

    def __call__(self, *args: Any) -> Any:
        self._record.note_run()
        return self._module.forward(*args)


def require_no_update_of_a_broadcast(traced: Graph) -> None:
    """Takes Dynamo's graph. AOTAutograd would update only the first of the elements that share an address."""
    for node in traced.nodes:
        name = node.target if isinstance(node.target, str) else getattr(node.target, "__name__", "")
        if node.op.startswith("call") and node.args and (name.endswith("_") or name == "setitem"):
            tensor = getattr(node.args[0], "meta", {}).get("example_value")
            if isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided and not tensor.is_nested:
                steps = zip(tensor.shape, tensor.stride(), strict=True)
                if any(isinstance(step, int) and step == 0 and size > 1 for size, step in steps):
                    raise OrderMatters("it updates an expanded tensor")


def written_positions(graph: Graph) -> set[int]:
    """Of the arguments of Dynamo's graph that this one, which AOTAutograd made of it, updates."""
    metadata = torch._guards.TracingContext.get().fw_metadata
    arguments = graph.find_nodes(op="placeholder")[len(metadata.tokens) :]
    # With symbolic sizes, AOTAutograd may make such a view again at the wrong offset.
    for result in metadata.output_info:
        is_view = result.output_type == OutputType.alias_of_input
        if is_view and result.dynamic_dims and metadata.input_info[result.base_idx].mutates_data:
            raise OrderMatters("it returns a view of an argument that it updates")
    positions = set()
    for argument, facts in zip(arguments, metadata.input_info, strict=False):
        origin = argument.meta["desc"]
        # It stands for several that overlapped when traced, and no guard holds later calls to that.
        if isinstance(origin, SyntheticBaseAOTInput | ViewBaseAOTInput):
            raise OrderMatters(_SHARED)
        while hasattr(origin, "base"):  # a part of a subclass of Tensor
            origin = origin.base
        if facts.mutates_data and hasattr(origin, "idx"):
            positions.add(origin.idx)
    return positions


def _plain_parts(tensor: Any) -> list[Any]:
    if not is_traceable_wrapper_subclass(tensor):
        return [tensor] if isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided else []
    return [part for name in tensor.__tensor_flatten__()[0] for part in _plain_parts(getattr(tensor, name))]


def _any_overlap(spans: list[tuple[int, int, bool]]) -> bool:
    """Each is an address, a count of bytes, and whether they are written."""
    end_of_any = end_of_written = 0
    for begin, size, is_written in sorted(spans):
        if size == 0:
            continue
        if begin < (end_of_any if is_written else end_of_written):
            return True
        end_of_any = max(end_of_any, begin + size)
        if is_written:
            end_of_written = begin + size
    return False


def unless_memory_is_shared(
    compiled: Callable[..., Any], module: GraphModule, examples: Sequence[Any], written: set[int]
) -> Callable[..., Any]:
    """PyTorch's guards let a graph that was traced on separate tensors be called on views of one."""
    as_written = AsWritten(module, _SHARED)
    tensors = [(index, index in written) for index, one in enumerate(examples) if _plain_parts(one)]
    wrappers = [entry for entry in tensors if is_traceable_wrapper_subclass(examples[entry[0]])]
    plain = [entry for entry in tensors if entry not in wrappers]

    def run(*args: Any) -> Any:
        parts = [(args[index], is_written) for index, is_written in plain]
        parts += [(part, is_written) for index, is_written in wrappers for part in _plain_parts(args[index])]
        spans = [(part.data_ptr(), bytes_spanned(part), is_written) for part, is_written in parts]
        return (as_written if _any_overlap(spans) else compiled)(*args)

    return run
