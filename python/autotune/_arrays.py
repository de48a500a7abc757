"""DLPack's Python protocol, for the array libraries that the extension has no quicker way to read."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

_CPU = 1
_LEGACY_STREAM = 1


class SavedConstant(NamedTuple):
    """A prepared kernel's copy of a constant, as a pickle holds it. Strides are in elements."""

    shape: list[int]
    strides: list[int]
    contents: bytes


def is_torch(array: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def export(array: Any, stream: int | None) -> tuple[Any, bool]:
    """A capsule of the array's memory, and whether it may be written unless the capsule says otherwise.

    `stream` is the CUDA stream that will use it, if one will.
    """
    if is_torch(array):
        return array.detach().__dlpack__(), True
    ordered = {}
    if stream is not None and array.__dlpack_device__()[0] != _CPU:
        ordered["stream"] = stream or _LEGACY_STREAM
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **ordered)
    except TypeError:
        capsule = array.__dlpack__(**ordered)
    # The first form of capsule cannot say that memory is read-only, as JAX's is.
    return capsule, "versioned" in repr(capsule)


class _Exporter:
    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU, 0


def importer_for(array: Any) -> Callable[[Any], Any] | None:
    """What turns a capsule into an array of the same library, if the library has that."""
    if is_torch(array):
        library = sys.modules["torch"]
    elif hasattr(array, "__array_namespace__"):
        library = array.__array_namespace__()
    else:
        return None
    if library is sys.modules.get("numpy") or not hasattr(library, "from_dlpack"):
        return None
    return lambda capsule: library.from_dlpack(_Exporter(capsule))
