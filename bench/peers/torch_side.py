"""PyTorch, eager and through torch.compile."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch._inductor.config
import torch._inductor.cpu_vec_isa

from . import fusions
from .graph import Graph
from .side import Call, Case, Inputs, Spellings, in_layout
from .torch_source import build_function, to_numpy, to_torch

VERSION = torch.__version__

_EAGER_RULES = [
    fusions.additive_mask,
    fusions.sum_of_squares,
    fusions.linear,
    fusions.batch_norm,
    fusions.group_norm,
]
# Inductor would take the others apart again.
_INDUCTOR_RULES = [fusions.additive_mask, fusions.log_sum_exp]


def _build(graph: Graph, mode: str, first: Inputs) -> Callable[[Inputs], Call]:
    constants = {
        node.name: torch.nn.Parameter(to_torch(in_layout(graph, first, node.name)), requires_grad=False)
        for node in graph.inputs
        if node.keys.get("constant")
    }
    # As written, Inductor computes a mask from the indices, which can beat reading one.
    function: Any = build_function(
        graph, constants, in_place=mode == "in place", hoist=mode != "compiled plain"
    )
    if mode.startswith("compiled"):
        assert torch._inductor.cpu_vec_isa.pick_vec_isa(), "Inductor would emit scalar code"
        torch._inductor.config.freezing = bool(constants)  # lets it repack them
        function = torch.compile(function, dynamic=False, fullgraph=True)

    def bind(inputs: Inputs) -> Call:
        args = [to_torch(in_layout(graph, inputs, node.name)) for node in graph.varying_inputs]
        return Call(function, args, lambda results: [to_numpy(tensor) for tensor in results])

    return bind


def spellings(case: Case) -> Spellings:
    torch.set_num_threads(case.threads)
    torch.set_grad_enabled(False)
    torch.compiler.reset()
    for name, graph in fusions.spellings(case.graph, _EAGER_RULES).items():
        yield "eager", name, partial(_build, graph, "eager")
        if len(graph.operations) > 1:
            yield "eager", f"{name}, in place", partial(_build, graph, "in place")
    for name, graph in fusions.spellings(case.graph, _INDUCTOR_RULES).items():
        yield "inductor", name, partial(_build, graph, f"compiled {name}")
