"""What test_cuda_calls.py runs with the double of the driver, whose GPU reads host memory.

This module also stands for an array library: it has arrays that say they are on the GPU, and `from_dlpack`.
"""

import ctypes
import pickle
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import autotune

PICK = {
    "name": "pick",
    "inputs": [{"name": "x", "dtype": "f32", "shape": [64]}, {"name": "i", "dtype": "i64", "shape": [8]}],
    "nodes": [{"name": "y", "op": "index_select", "args": ["x", "i"], "dim": 0}],
    "outputs": ["y"],
}
CUDA = 2


class Head(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (("data", ctypes.c_void_p), ("device_type", ctypes.c_int), ("device_id", ctypes.c_int))


def head_of(capsule, name=b"dltensor", offset=0):
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return Head.from_address(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name) + offset)


class GpuArray:
    def __init__(self, values, owner=None):
        self.values, self.owner, self.streams = values, owner, []

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.values.__dlpack__()
        head_of(capsule).device_type = CUDA
        return capsule

    def __dlpack_device__(self):
        return CUDA, 0


class WritableGpuArray(GpuArray):
    def __dlpack__(self, stream=None, max_version=None):
        capsule = self.values.__dlpack__(max_version=(1, 0))
        head_of(capsule, b"dltensor_versioned", 32).device_type = CUDA
        return capsule


def from_dlpack(exporter):
    assert exporter.__dlpack_device__() == (CUDA, 0)
    capsule = exporter.__dlpack__(stream=0x52 if from_dlpack.on_0x52 else 1)
    assert head_of(capsule).device_type == CUDA
    return GpuArray(np.ctypeslib.as_array((ctypes.c_float * 8).from_address(head_of(capsule).data)), capsule)


from_dlpack.on_0x52 = False


class Tensor(GpuArray):
    def detach(self):
        return self


def pretend_pytorch():
    """As much of PyTorch as a call uses. New tensors remember the stream that was current."""
    streams = [SimpleNamespace(cuda_stream=0x77)]

    @contextmanager
    def on(stream):
        streams.append(stream)
        yield
        streams.pop()

    def empty_strided(shape, strides, dtype, device):
        assert (strides, device) == ([1], ("cuda", 0))
        return Tensor(np.zeros(shape, dtype), streams[-1].cuda_stream)

    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        current_device=lambda: 0,
        current_stream=lambda device: streams[-1],
        stream=on,
        ExternalStream=lambda address, device: SimpleNamespace(cuda_stream=address),
    )
    sys.modules["torch"] = SimpleNamespace(
        Tensor=Tensor, float32=np.float32, device=lambda *both: both, cuda=cuda, empty_strided=empty_strided
    )


def operands(kind=GpuArray):
    return kind(np.arange(64, dtype=np.float32)), kind(np.arange(8) * 3)


def tune():
    kernel = autotune.tune(PICK, target="cuda", trials=1, topn=1)
    assert (kernel.device, kernel.target) == ("cuda:0", "cuda:sm_90")


def any_library():
    kernel = autotune.load("pick", target="cuda")
    x, i = operands()
    (y,) = kernel(x, i)
    assert isinstance(y, GpuArray)
    assert (y.values == i.values).all()
    from_dlpack.on_0x52 = True
    kernel(x, i, stream=0x51)
    kernel(x, i, stream=SimpleNamespace(ptr=0x52))
    assert x.streams == [1, 0x51, 0x52]

    with pytest.raises(autotune.BadInputError, match="'x' is on the CPU"):
        kernel(x.values, i)
    with pytest.raises(autotune.BadInputError, match="stream takes"):
        kernel(x, i, stream="fast")
    i.values[0] = 64
    from_dlpack.on_0x52 = False
    kernel(x, i)
    with pytest.raises(autotune.WorkFailedError, match="out of range"):
        kernel.synchronize()
    kernel.check_finished_runs()


def prepared():
    (x,) = autotune.compile(PICK, target="cuda")(*operands())  # the driver copies only memory of its own
    constant = {"inputs": [PICK["inputs"][0] | {"constant": True, "shape": [8]}, PICK["inputs"][1]]}
    bound = autotune.compile(PICK | constant, target="cuda").prepare(x)
    x.values[:] = -1
    for kernel in (bound, pickle.loads(pickle.dumps(bound))):
        (y,) = kernel(GpuArray(np.arange(8)))
        assert (y.values == np.arange(8) * 3).all()


def by_value():
    source = (
        "__global__ void scale(float a, const float* x, float* y) { y[threadIdx.x] = a * x[threadIdx.x]; }"
    )
    args = [{"value": 2, "runtime": True}, {"shape": [8]}, {"shape": [8], "write_only": True}]
    kernel = autotune.tune_source(
        source, "scale", args, {}, spec={"grid": [1], "block": [8]}, trials=1
    ).kernel
    x = GpuArray(np.arange(8, dtype=np.float32))
    for a in (0.5, np.float32(3), np.array(-1, np.float32)):
        (y,) = kernel(a, x)
        assert (y.values == a * x.values).all()
    with pytest.raises(autotune.BadInputError, match="passed by value"):
        kernel(GpuArray(np.array(1, np.float32)), x)


def pytorch():
    pretend_pytorch()
    kernel = autotune.load("pick", target="cuda")
    x, i = operands(Tensor)
    for stream, expected in ((None, 0x77), (SimpleNamespace(cuda_stream=0x51), 0x51)):
        (y,) = kernel(x, i, stream=stream)
        assert y.owner == expected
        assert (y.values == i.values).all()


def torch_compile():
    """PyTorch traces tensors that only claim to be on a GPU. The compiled graph then runs on stand-ins."""
    import torch
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx

    from autotune._torch.backend import _compile
    from autotune._torch.options import read_options

    def function(x, i):
        return (torch.ops.aten.index_select(x, 0, i) * 2,)

    with FakeTensorMode():
        traced = torch.empty(64, device="cuda:0"), torch.empty(8, dtype=torch.int64, device="cuda:0")
        graph = make_fx(function)(*traced)
    run = _compile(graph, traced, kind="inference", options=read_options({}, None))

    torch.cuda.is_initialized = lambda: True
    torch.cuda.current_stream = lambda device: SimpleNamespace(cuda_stream=0x77)
    torch.empty_strided = lambda shape, strides, dtype, device: WritableGpuArray(
        np.zeros(shape, np.float32), device
    )
    x, i = operands()
    (y,) = run([x, i])
    assert y.owner == torch.device("cuda:0")
    assert (y.values == 2 * i.values).all()
    i.values[0] = 64
    run([x, i])
    with pytest.raises(autotune.WorkFailedError, match="out of range"):
        run([x, i])


def streams():
    pretend_pytorch()
    kernel = autotune.load("pick", target="cuda")
    being_captured = 0xCA
    for stream in (0x51, 0x52, 0x51, being_captured):
        kernel(*operands(Tensor), stream=stream)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
