"""A committed CUDA kernel, called through the C API with raw device addresses. It needs only ctypes."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path

CUDA_DEVICE = 2
TYPE_CODES = {"i": 0, "u": 1, "f": 2, "bf": 4, "bool": 6}


class Tensor(ctypes.Structure):
    """DLPack's DLTensor."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class OpenOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("store", c_char_p),
        ("threads", c_int32),
        ("device_type", c_int32),
        ("rank", c_int32),
        ("device_id", c_int32),
    )


class RunOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("parallel_for", c_void_p),
        ("pool", c_void_p),
        ("stream", c_void_p),
        ("symbols", c_void_p),
    )


def dense_tensor(address: int, dtype: str, shape: Sequence[int]) -> Tensor:
    kind = dtype.rstrip("0123456789")
    bits = int(dtype[len(kind) :] or 8)
    sizes = (c_int64 * len(shape))(*shape)
    return Tensor(address, CUDA_DEVICE, 0, len(shape), TYPE_CODES[kind], bits, 1, sizes)


class GpuKernel:
    def __init__(self, library: Path, store: Path, name: str) -> None:
        self.api = ctypes.CDLL(str(library))
        self.api.autotune_last_error.restype = c_char_p
        self.handle = c_void_p()
        options = OpenOptions(ctypes.sizeof(OpenOptions), bytes(store), 0, CUDA_DEVICE)
        self._check(self.api.autotune_open(name.encode(), byref(options), byref(self.handle)))

    def _check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(f"status {status}: {self.api.autotune_last_error().decode()}")

    @staticmethod
    def _listed(tensors: Sequence[Tensor]) -> tuple[object, c_size_t]:
        return (Tensor * len(tensors))(*tensors), c_size_t(len(tensors))

    def workspace_bytes(self, inputs: Sequence[Tensor]) -> int:
        size = c_size_t()
        self._check(self.api.autotune_workspace_bytes(self.handle, *self._listed(inputs), None, byref(size)))
        return size.value

    def run(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        stream: int,
        workspace: tuple[int, int] = (0, 0),
    ) -> None:
        """Queues the kernel. `workspace` is an address and a size."""
        options = RunOptions(ctypes.sizeof(RunOptions), *workspace, None, None, stream)
        self._check(
            self.api.autotune_run(self.handle, *self._listed(inputs), *self._listed(outputs), byref(options))
        )

    def check_finished_runs(self) -> None:
        self._check(self.api.autotune_check_finished_runs(self.handle))

    def close(self) -> None:
        self.api.autotune_close(self.handle)
