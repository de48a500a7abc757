"""The Python package as a server uses it: on streams, through DLPack, in graphs and under torch.compile."""

import os
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import autotune
import command
from command import ROOT

from .devices import Gpu

# Its sum is split, so it needs a workspace.
LOOK_UP = {
    "inputs": [{"name": "x", "dtype": "f32", "shape": [70000]}, {"name": "i", "dtype": "i64", "shape": [8]}],
    "nodes": [
        {"name": "total", "op": "sum", "args": ["x"]},
        {"name": "picked", "op": "index_select", "args": ["x", "i"], "dim": 0},
        {"name": "y", "op": "add", "args": ["picked", "total"]},
    ],
    "outputs": ["y"],
}


def look_up(gpu: Gpu, give: Callable[[Any], Any]) -> tuple[Any, Any, Any, Callable[..., object]]:
    """Whole numbers, so that the sum is exact in any order."""
    kernel = autotune.compile(LOOK_UP, target="cuda")
    with torch.device(gpu.name):
        x, i, y = torch.randint(0, 9, (70000,)).float(), torch.arange(8) * 9000, torch.zeros(8)
    return x, i, y, lambda **more: kernel(give(x), give(i), out=[give(y)], **more)


def streams(gpu: Gpu) -> None:
    x, i, y, call = look_up(gpu, gpu.give)
    for names_it in (True, False) * 2:
        with gpu.on_new_stream() as stream:
            x += 1
            call(stream=stream if names_it else None)
        assert torch.equal(y, x[i] + x.sum())


def dlpack(gpu: Gpu) -> None:
    class Foreign:
        def __init__(self, tensor: Any) -> None:
            given = gpu.give(tensor)
            self.__dlpack__, self.__dlpack_device__ = given.__dlpack__, given.__dlpack_device__

    x, i, y, call = look_up(gpu, Foreign)
    call()
    gpu.wait()
    assert torch.equal(y, x[i] + x.sum())


def callers_graph(gpu: Gpu) -> None:
    x, i, y, call = look_up(gpu, gpu.give)
    call()
    replay = gpu.captured(call)
    x += 1
    replay()
    assert torch.equal(y, x[i] + x.sum())


def model(gpu: Gpu) -> None:
    """From its second run on, the plan is one CUDA graph."""
    kernel = autotune.tune(ROOT / "cases/model.onnx", target="cuda", dims={"rows": 3}, budget=0)
    with np.load(ROOT / "cases/model.npz") as runs:
        inputs, outputs = (torch.from_numpy(runs[name]).to(gpu.name) for name in "xy")
    x, y = torch.empty_like(inputs[0]), torch.empty_like(outputs[0])
    for given, expected in zip(inputs, outputs, strict=True):
        kernel(gpu.give(x.copy_(given)), out=[gpu.give(y)])
        torch.testing.assert_close(y, expected, rtol=1e-4, atol=1e-4)


def torch_compile(gpu: Gpu) -> None:
    layers = [torch.nn.Linear(64, 96), torch.nn.GELU(), torch.nn.LayerNorm(96), torch.nn.Linear(96, 10)]
    net = torch.nn.Sequential(*layers).to(gpu.name)
    x = torch.randn(33, 64, device=gpu.name, requires_grad=True)
    if gpu.name == "cpu":
        os.environ.pop(
            "AUTOTUNE_CXX", None
        )  # PyTorch cannot be given an emulated GPU, and CPU kernels need Clang
    with tempfile.TemporaryDirectory() as store:
        compiled = torch.compile(net, backend="autotune", options={"store": store})
        losses = [one(x).square().sum() for one in (compiled, net)]
        ours, theirs = ([loss, *torch.autograd.grad(loss, [x, *net.parameters()])] for loss in losses)
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)
        builds = command.autotune("show", "--store", store)
    assert any(build["target"].startswith(gpu.name) for build in builds), "PyTorch did all of the work"


SCENES = {scene.__name__: scene for scene in (streams, dlpack, callers_graph, model, torch_compile)}
