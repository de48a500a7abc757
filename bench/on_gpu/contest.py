"""Tunes an op, and times it beside PyTorch eager, torch.compile and a copy of as many bytes."""

import random
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

import autotune
import command
from peers.graph import Graph, Node, read_graph
from peers.torch_source import build_function, evaluate, expression

from .devices import Gpu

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


def laid_out(tensor: Any, info: autotune.TensorInfo) -> Any:
    return tensor.new_empty_strided(info.shape, info.strides).copy_(tensor)


def attention(q: Any, k: Any, v: Any) -> Any:
    heads = functional.scaled_dot_product_attention(
        q.transpose(0, 1)[None], k[None], v[None], is_causal=True, scale=0.7, enable_gqa=True
    )
    return heads[0].transpose(0, 1).reshape(len(q), -1)


def convolution(weight: Any, bias: Any) -> Callable[[Any], Any]:
    weight = weight.contiguous(memory_format=torch.channels_last)
    return lambda x: functional.conv2d(x, weight, bias, padding=1).relu_()


def int8_linear(w: Any, scale: Any, bias: Any) -> Callable[[Any], Any]:
    """cuBLAS takes only signed bytes, so the bias makes up for x's other zero point."""
    by_columns = w.t().contiguous().t()
    scale = 0.02 * scale
    bias = bias + (128 - 120) * w.sum(0) * scale

    def function(x: Any) -> Any:
        sums = torch._int_mm((x ^ 128).view(torch.int8), by_columns)
        return (((sums * scale + bias) / 0.05).round() + 128).clamp(0, 255).to(torch.uint8)

    return function


# From the constant inputs to a function of the others, where PyTorch has a better spelling than node by node.
SPELLINGS: dict[str, Callable[..., Callable[..., Any]]] = {
    "attention_bf16": lambda: attention,
    "conv_bias_relu": convolution,
    "int8_linear": int8_linear,
}


def in_pytorch(name: str, graph: Graph, values: dict[str, Any]) -> Callable[..., tuple[Any, ...]]:
    constants = {node.name: values[node.name] for node in graph.inputs if node.keys.get("constant")}
    if name in SPELLINGS:
        function = SPELLINGS[name](*constants.values())
        return lambda *inputs: (function(*inputs),)
    values = dict(values)
    for node in graph.operations:
        value = values[node.name] = evaluate(expression(graph, node), values)
        node.shape, node.dtype = tuple(value.shape), SHORT_NAMES[value.dtype]
    return build_function(graph, constants)


def median_nanoseconds(gpu: Gpu, calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    readings: dict[str, list[Callable[[], float]]] = {name: [] for name in calls}
    for _ in range(gpu.rounds):
        for name in random.sample(list(calls), len(calls)):
            readings[name].append(gpu.time(calls[name]))
        gpu.wait()
    return {name: statistics.median(read() for read in own) for name, own in readings.items()}


def require_alike(ours: Any, theirs: Any) -> None:
    """The tuner has checked the kernel closely. This shows that the two sides compute the same thing."""
    share = {1: 1e-2, 2: 2e-2}.get(ours.element_size(), 1e-3)
    ours, theirs = ours.float(), theirs.float()
    torch.testing.assert_close(ours, theirs, rtol=share, atol=share * float(theirs.abs().max()))


def contest(gpu: Gpu, path: Path, search_options: list[str]) -> command.Json:
    [search] = command.autotune("tune", path, "--target", "cuda", "--topn", 1, *search_options)
    kernel = autotune.load(search["op_id"], target="cuda")
    graph = read_graph(path, {})
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False  # as for products, and as in our kernels
    torch.backends.cudnn.benchmark = True
    with torch.device(gpu.name):
        values = {
            node.name: laid_out(sample(node), info)
            for node, info in zip(graph.inputs, kernel.inputs, strict=True)
        }
        eager = in_pytorch(path.stem, graph, values)
    compiled = torch.compile(eager, dynamic=False, fullgraph=True, backend=gpu.compiler)
    varying = [values[node.name] for node in graph.varying_inputs]
    expected = eager(*varying)

    given = {info.name: value.clone() for info, value in zip(kernel.inputs, values.values(), strict=True)}
    results = [
        given[info.into] if info.into else laid_out(torch.zeros_like(like), info)
        for info, like in zip(kernel.outputs, expected, strict=True)
    ]
    inputs, outputs = ([gpu.give(tensor) for tensor in some] for some in (given.values(), results))
    moved = sum(tensor.nbytes for tensor in [*given.values(), *results])
    copied, copy = (torch.zeros(moved // 2, dtype=torch.uint8, device=gpu.name) for _ in range(2))
    calls: dict[str, Callable[[], object]] = {
        "autotune": lambda: kernel(*inputs, out=outputs),
        "eager": lambda: eager(*varying),
        "compiled": lambda: compiled(*varying),
        "copy": lambda: copy.copy_(copied),
    }
    calls["autotune"]()
    for ours, theirs in zip(results, expected, strict=True):
        require_alike(ours, theirs)
    for call in [*calls.values()] * 3:
        call()
    times = median_nanoseconds(gpu, calls)
    kernel.check_finished_runs()
    # A product with one row only reads its matrix.
    computes = any(node.op in ("matmul", "conv2d") for node in graph.operations) and expected[0].shape[
        :-1
    ] != (1,)
    return {"ns": times, "bytes": moved, "is_product": computes, "search": search}
