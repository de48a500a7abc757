"""The entry point of `torch.compile(model, backend="autotune")`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.utils import flatten_graph_inputs
from torch.fx import GraphModule, Node

from .._kernel import Kernel
from .assemble import PieceCall, assemble
from .channels_last import channels_last_values
from .contest import Verdicts
from .cut import Cut, Piece, cut_graph
from .decompositions import decompositions
from .fused_op import EagerPiece, FusedOp
from .in_place import fuse_updates, scatter_in_place, written_arguments
from .kernels import Found, find_kernels
from .options import Options, read_options
from .record import GraphRecorder
from .rounding import tested_values
from .rules import aten
from .runs import join_runs
from .saved import split_passes
from .sharing import (
    AsWritten,
    OrderMatters,
    require_no_update_of_a_broadcast,
    unless_memory_is_shared,
    written_positions,
)
from .sizes import Unsupported
from .symbols import SymbolSources, settle_attention_sizes
from .tracing import note_tracing
from .translate import Translation, eager_graph, symbols_in, translate
from .weights import PackedWeights


def _weights(module: GraphModule, options: Options) -> set[Node]:
    """The parameters and buffers that the graph only reads."""
    metadata = getattr(torch._guards.TracingContext.try_get(), "fw_metadata", None)
    if metadata is None or not options.pack_weights:
        return set()
    arguments = module.graph.find_nodes(op="placeholder")
    static = {arguments[index] for index in metadata.static_input_indices if index < len(arguments)}
    return static - written_arguments(module.graph)


def _packer(op: Translation, kernel: Kernel, options: Options) -> PackedWeights | None:
    packs = op.packed and op.device.type == "cpu" and not op.is_thin
    return PackedWeights(kernel, are_frozen=options.frozen_weights) if packs else None


def _piece_calls(
    cut: Cut, tested: set[Node], channels_last: set[Node], options: Options, recorder: GraphRecorder
) -> dict[Piece, PieceCall]:
    pieces = [step for step in cut.steps if isinstance(step, Piece)]
    ops: dict[Piece, Translation] = {}
    refused: dict[Piece, Found] = {}
    for piece in pieces:
        try:
            ops[piece] = translate(piece, cut.roles, tested, channels_last)
        except Unsupported as reason:
            refused[piece] = Found(None, reason=f"its fused op is not valid: {reason}")
    kernels = find_kernels(list(ops.values()), options)
    verdicts = {
        op_id: Verdicts(found.kernel, options, is_new=found.origin == "tuned")
        for op_id, found in kernels.items()
        if found.kernel
    }

    calls: dict[Piece, PieceCall] = {}
    for piece in pieces:
        op = ops.get(piece)
        found = kernels[op.identity.op_id] if op else refused[piece]
        symbols = symbols_in(piece, op)
        eager = EagerPiece("in_pytorch", eager_graph(piece, symbols, channels_last))
        on_fallback = recorder.add_piece(piece, op, found)
        if op is None or found.kernel is None:
            calls[piece] = (eager, symbols)
        else:
            verdict = verdicts[op.identity.op_id]
            packer = _packer(op, found.kernel, options)
            fused = FusedOp(op, symbols, found.kernel, verdict, packer, eager, on_fallback)
            calls[piece] = (fused, symbols)
    return calls


def _compile(
    module: GraphModule, _: Sequence[Any], *, kind: str, options: Options
) -> Callable[[list[Any]], Any]:
    graph = torch.fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    module = GraphModule(module, graph)  # AOTAutograd may keep the original, and compile it again
    for check in graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
        graph.erase_node(check)  # tracing proved it, and it would force its tensor to be written

    weights: set[Node] = set()
    if kind != "backward":  # which has no weights of its own, and can add no guard
        weights = _weights(module, options)
        settle_attention_sizes(graph)
    tested = tested_values(graph)
    scatter_in_place(graph)
    symbols = SymbolSources(graph)
    cut = cut_graph(graph, weights, symbols)
    fuse_updates(graph, cut)
    recorder = GraphRecorder(kind, graph, cut)
    calls = _piece_calls(cut, tested, channels_last_values(graph, cut), options, recorder)
    record = recorder.finish()
    if kind == "inference":  # in training each saved tensor must go as soon as it has been read
        join_runs(graph, cut, calls, options)
    return assemble(module, cut, calls, symbols, record)


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    # As compiled autograd passes them.
    if any(isinstance(one, list | tuple | dict) for one in example_inputs):
        return flatten_graph_inputs(module, example_inputs, partial(backend, options=options, mode=mode))
    note_tracing()
    compile_graph = partial(_compile, options=read_options(options, mode))
    written: set[int] = set()

    def compile_first(graph: GraphModule, inputs: Sequence[Any], *, kind: str) -> Callable[[list[Any]], Any]:
        written.update(written_positions(graph.graph))
        return compile_graph(graph, inputs, kind=kind)

    try:
        require_no_update_of_a_broadcast(module.graph)
        compiled = aot_autograd(
            inference_compiler=partial(compile_first, kind="inference"),
            fw_compiler=partial(compile_first, kind="forward"),
            bw_compiler=partial(compile_graph, kind="backward"),
            partition_fn=split_passes,
            decompositions=decompositions(),
            keep_inference_input_mutations=True,
        )(module, example_inputs)
    except OrderMatters as reason:
        return AsWritten(module, str(reason))
    return unless_memory_is_shared(compiled, module, example_inputs, written) if written else compiled
