"""PyTorch's side of a GPU, and its stand-in for the emulator, which reads the host's memory."""

import contextlib
import ctypes
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch


class Gpu:
    name = "cuda"
    rounds = 40
    compiler = "inductor"

    def __init__(self) -> None:
        self.filler = torch.empty(512 << 20, dtype=torch.uint8, device=self.name)

    def give(self, tensor: Any) -> Any:
        """The tensor as a kernel takes it."""
        return tensor

    def wait(self) -> None:
        torch.cuda.synchronize()

    @contextlib.contextmanager
    def on_new_stream(self) -> Iterator[Any]:
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            yield stream
        torch.cuda.current_stream().wait_stream(stream)

    def captured(self, call: Callable[[], object]) -> Callable[[], object]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            call()
        replay: Callable[[], object] = graph.replay
        return replay

    def time(self, call: Callable[[], object]) -> Callable[[], float]:
        """Gives what reads the nanoseconds, once the GPU has been waited for. While the L2 is being flushed,
        the host queues the call, so nobody pays for Python."""
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for _ in range(4):
            self.filler.zero_()
        start.record()
        call()
        stop.record()
        return lambda: 1e6 * float(start.elapsed_time(stop))


class OnEmulatedGpu:
    """A tensor of the CPU's, whose DLPack capsule says that it is on a GPU."""

    CUDA = 2
    DEVICE_OFFSET = 40  # in a DLManagedTensorVersioned

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.CUDA, 0

    def __dlpack__(self, **_: object) -> object:
        capsule = self.tensor.__dlpack__(max_version=(1, 0))
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
        ctypes.c_int.from_address(address + self.DEVICE_OFFSET).value = self.CUDA
        return capsule


class EmulatedGpu(Gpu):
    name = "cpu"
    rounds = 2
    compiler = "aot_eager"

    def __init__(self) -> None:
        pass

    def give(self, tensor: Any) -> Any:
        return OnEmulatedGpu(tensor)

    def wait(self) -> None:
        pass

    @contextlib.contextmanager
    def on_new_stream(self) -> Iterator[Any]:
        yield 0x51

    def captured(self, call: Callable[[], object]) -> Callable[[], object]:
        return call

    def time(self, call: Callable[[], object]) -> Callable[[], float]:
        start = time.perf_counter_ns()
        call()
        span = time.perf_counter_ns() - start
        return lambda: span
