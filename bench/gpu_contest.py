"""Times a tuned op beside PyTorch eager, torch.compile and a copy of as many bytes, all with one timer."""

import random
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from gpu_kernel import GpuKernel, dense_tensor
from peers.graph import Graph, Node, read_graph
from peers.torch_source import build_function, evaluate, expression

DEVICE = "cuda"
ROUNDS = 40
FLUSH_BYTES = 512 << 20
TORCH_TYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i64": torch.int64,
    "i32": torch.int32,
    "i16": torch.int16,
    "i8": torch.int8,
    "u8": torch.uint8,
    "bool": torch.bool,
}
SHORT_NAMES = {dtype: name for name, dtype in TORCH_TYPES.items()}


def sample(node: Node) -> Any:
    dtype = TORCH_TYPES[node.dtype]
    low, high = node.keys.get("range", (-1, 1) if dtype.is_floating_point else (0, 1))
    if dtype.is_floating_point:
        return torch.empty(node.shape).uniform_(low, high).to(dtype)
    return torch.randint(low, high + 1, node.shape).to(dtype)


def annotated_values(graph: Graph) -> dict[str, Any]:
    """Sample inputs and every value that follows from them, whose shapes and dtypes go into the graph."""
    values = {node.name: sample(node) for node in graph.inputs}
    for node in graph.operations:
        value = values[node.name] = evaluate(expression(graph, node), values)
        node.shape, node.dtype = tuple(value.shape), SHORT_NAMES[value.dtype]
    return values


def median_nanoseconds(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The GPU's time for one call from a cold L2, in shuffled rounds. While the cache is being flushed the
    host queues the call, so nobody pays for Python."""
    filler = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device=DEVICE)
    spans: dict[str, list[Any]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name in random.sample(list(calls), len(calls)):
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            for _ in range(4):
                filler.zero_()
            start.record()
            calls[name]()
            stop.record()
            spans[name].append((start, stop))
        torch.cuda.synchronize()
    return {
        name: 1e6 * statistics.median(a.elapsed_time(b) for a, b in pairs) for name, pairs in spans.items()
    }


def contest(path: Path, kernel: GpuKernel) -> dict[str, float]:
    graph = read_graph(path, {})
    torch.set_grad_enabled(False)
    torch.compiler.reset()
    with torch.device(DEVICE):
        values = annotated_values(graph)
        constants = {node.name: values[node.name] for node in graph.inputs if node.keys.get("constant")}
        eager = build_function(graph, constants)
    compiled = torch.compile(eager, dynamic=False, fullgraph=True)
    varying = [values[node.name] for node in graph.varying_inputs]

    given = [values[node.name] for node in graph.inputs]
    results = [
        torch.empty(values[name].shape, dtype=values[name].dtype, device=DEVICE) for name in graph.outputs
    ]
    inputs, outputs = (
        [dense_tensor(t.data_ptr(), SHORT_NAMES[t.dtype], t.shape) for t in tensors]
        for tensors in (given, results)
    )
    workspace = torch.empty(kernel.workspace_bytes(inputs), dtype=torch.uint8, device=DEVICE)
    stream = torch.cuda.current_stream().cuda_stream
    moved = sum(t.numel() * t.element_size() for t in given + results)
    source, target = (torch.empty(moved // 2, dtype=torch.uint8, device=DEVICE) for _ in range(2))
    calls: dict[str, Callable[[], object]] = {
        "autotune": lambda: kernel.run(inputs, outputs, stream, (workspace.data_ptr(), workspace.numel())),
        "eager": lambda: eager(*varying),
        "compiled": lambda: compiled(*varying),
        "copy": lambda: target.copy_(source),
    }
    for call in [*calls.values()] * 3:
        call()
    torch.cuda.synchronize()
    kernel.check_finished_runs()
    # The tuner has checked the kernel closely. This shows that the two sides compute the same thing.
    for ours, theirs in zip(results, eager(*varying), strict=True):
        share = 2e-2 if ours.element_size() == 2 else 1e-3
        torch.testing.assert_close(ours, theirs, rtol=share, atol=share * float(theirs.abs().max()))
    return median_nanoseconds(calls)
