"""ONNX Runtime, with its inputs and outputs bound beforehand."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import onnxruntime

from . import fusions
from .graph import DTYPES, Graph
from .onnx_model import ModelWriter, element_type
from .side import Call, Case, Inputs, Spellings, aligned_empty

VERSION = onnxruntime.__version__

_RULES = [
    fusions.additive_mask,
    fusions.log_sum_exp,
    fusions.sum_of_squares,
    fusions.bias_gelu,
    fusions.skip_norm,
    fusions.batch_norm,
    fusions.rotary,
]


def _without_outer_reshapes(graph: Graph) -> Graph:
    """A reshape into a bound output is a copy, so a rotary op that is the whole graph takes 4-D tensors."""
    (last, *others) = graph.operations
    if others or last.op != "rotary" or len(last.shape) != 3:
        return graph
    x = graph.nodes[last.operands[0]]
    lifted = {node.name: replace(node, shape=(1, *node.shape)) for node in (x, last)}
    return replace(graph, nodes=graph.nodes | lifted)


def _build(graph: Graph, threads: int, first: Inputs) -> Callable[[Inputs], Call]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    graph = _without_outer_reshapes(graph)
    model = ModelWriter(graph, first).model().SerializeToString()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def bind(inputs: Inputs) -> Call:
        binding = session.io_binding()
        for node in graph.varying_inputs:
            address = inputs[node.name].ctypes.data
            binding.bind_input(node.name, "cpu", 0, element_type(node.dtype), node.shape, address)
        outputs = []
        for number, node in enumerate(graph.nodes[name] for name in graph.outputs):
            outputs.append(aligned_empty(node.shape, DTYPES[node.dtype]))
            address = outputs[-1].ctypes.data
            binding.bind_output(f"out{number}", "cpu", 0, element_type(node.dtype), node.shape, address)
        return Call(session.run_with_iobinding, [binding], lambda _: outputs)

    return bind


def spellings(case: Case) -> Spellings:
    for name, graph in fusions.spellings(case.graph, _RULES).items():
        yield "onnxruntime", name, partial(_build, graph, case.threads)
