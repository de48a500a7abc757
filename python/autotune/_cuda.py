"""The streams and the new arrays of a call on a GPU."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from ._arrays import is_torch
from ._errors import BadInputError

_CUDA = 2
# DLPack's numbers for a stream.
_NO_STREAM = -1
_LEGACY_STREAM = 1

_TORCH_DTYPES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "i64": "int64",
    "i32": "int32",
    "i16": "int16",
    "i8": "int8",
    "u8": "uint8",
    "u16": "uint16",
    "u32": "uint32",
    "u64": "uint64",
    "bool": "bool",
}


def _torch_on_gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch is not None and torch.cuda.is_initialized() else None


def current_device() -> int:
    torch = _torch_on_gpu()
    return int(torch.cuda.current_device()) if torch else 0


def stream_address(stream: Any, device: int) -> int:
    """The CUstream of a `stream` argument. Without one it is PyTorch's current stream, or the default."""
    if stream is None:
        torch = _torch_on_gpu()
        return int(torch.cuda.current_stream(device).cuda_stream) if torch else 0
    if hasattr(stream, "cuda_stream"):
        address = stream.cuda_stream
    elif hasattr(stream, "__cuda_stream__"):
        address = stream.__cuda_stream__()[1]
    else:
        address = getattr(stream, "ptr", stream)
    if (
        isinstance(address, bool)
        or not hasattr(address, "__index__")
        or not 0 <= operator.index(address) < 2**64
    ):
        raise BadInputError(f"stream takes a CUDA stream or its address, not {stream!r}")
    return operator.index(address)


def _library_of(array: Any) -> Any:
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    return sys.modules.get(type(array).__module__.partition(".")[0])


def new_output(like: Any, dtype: str, shape: list[int], strides: list[int], device: int, stream: int) -> Any:
    """A tensor from PyTorch's allocator, which must know the stream; None if `like` is another library's."""
    if not (is_torch(like) or (like is None and "torch" in sys.modules)):
        if not hasattr(_library_of(like), "from_dlpack"):
            raise BadInputError("give `out`: the inputs' library has no from_dlpack to make an output with")
        return None
    torch = sys.modules["torch"]
    options = {"dtype": getattr(torch, _TORCH_DTYPES[dtype]), "device": torch.device("cuda", device)}
    if stream == torch.cuda.current_stream(device).cuda_stream:
        return torch.empty_strided(shape, strides, **options)
    is_default = stream in (0, _LEGACY_STREAM)
    with torch.cuda.stream(
        torch.cuda.default_stream(device) if is_default else torch.cuda.ExternalStream(stream, device)
    ):
        return torch.empty_strided(shape, strides, **options)


class _Exporter:
    def __init__(self, capsule: Any, device: int, stream: int, wait: Callable[[int], None]) -> None:
        self._capsule, self._device, self._stream, self._wait = capsule, device, stream, wait

    def __dlpack__(self, *, stream: int | None = None, **_: Any) -> Any:
        if stream != _NO_STREAM and (stream or _LEGACY_STREAM) != (self._stream or _LEGACY_STREAM):
            self._wait(self._stream)
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._device


def adopt(like: Any, capsule: Any, device: int, stream: int, wait: Callable[[int], None]) -> Any:
    """An array of the library of `like`, for memory that work on `stream` is filling."""
    return _library_of(like).from_dlpack(_Exporter(capsule, device, stream, wait))
