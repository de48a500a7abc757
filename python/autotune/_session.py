"""An ONNX model behind the interface of ONNX Runtime's InferenceSession."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _command, _native
from ._api import store_bytes, thread_count
from ._command import Path
from ._errors import BadInputError

_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_seed: int | None = None


def set_seed(seed: int) -> None:
    """Sessions that are opened from now on draw the same random numbers in every process."""
    global _seed
    _seed = seed % 2**64


@dataclass
class SessionOptions:
    """ONNX Runtime's other options may be set too, and mean nothing here."""

    intra_op_num_threads: int = 0


class NodeArg(NamedTuple):
    """An input or an output. An open size is a name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    graph_name: str
    custom_metadata_map: dict[str, str]


def _node_args(declared: Sequence[Mapping[str, Any]]) -> list[NodeArg]:
    return [
        NodeArg(
            one["name"],
            f"tensor({one['type']})",
            [dim["size"] if dim["size"] >= 0 else dim["name"] or None for dim in one["shape"]],
        )
        for one in declared
    ]


class InferenceSession:
    """Runs a model on the CPU, with the store's tuned kernels or else with verified defaults.

    What it serves becomes pending, and it takes up the kernels that a later `autotune` finds. Any number of
    threads may call `run` at once.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        *,
        store: Path | None = None,
    ) -> None:
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            path, model = b"", bytes(path_or_bytes)
        elif isinstance(path_or_bytes, str | os.PathLike) and os.fspath(path_or_bytes):
            path, model = os.fsencode(path_or_bytes), b""
        else:
            raise BadInputError(f"a model is a path or bytes, not {path_or_bytes!r}")
        self._native = _native.Session(
            path,
            model,
            store_bytes(store),
            thread_count(getattr(sess_options, "intra_op_num_threads", 0) or None),
            os.fsencode(_command.PROGRAM),
            int.from_bytes(os.urandom(8), "little") if _seed is None else _seed,
        )
        self._outline = json.loads(self._native.outline)
        self._types = {
            one["name"]: one["type"] for one in self._outline["inputs"] + self._outline["defaults"]
        }

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(self._outline["inputs"])

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _node_args(self._outline["defaults"])

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self._outline["outputs"])

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._outline["name"], dict(self._outline["metadata"]))

    def get_providers(self) -> list[str]:
        return ["CPUExecutionProvider"]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        """The outputs of these names, or all of them, as NumPy arrays."""
        import numpy as np  # slow to import, and kernels may be served without it

        if not hasattr(input_feed, "items"):
            raise BadInputError(f"input_feed is a dict of arrays by these names: {', '.join(self._types)}")
        arrays = {
            name: value if type(value) is np.ndarray and value.flags.aligned else self._as_array(name, value)
            for name, value in input_feed.items()
        }
        return self._native.run(list(output_names or ()), arrays)

    def _as_array(self, name: str, value: Any) -> Any:
        import numpy as np

        declared = self._types.get(name) if isinstance(value, list | tuple | int | float) else None
        try:
            return np.array(np.asarray(value, declared and _NUMPY_NAMES.get(declared, declared)))
        except (TypeError, ValueError, OverflowError) as error:
            raise BadInputError(f"input {name!r} is not an array: {error}") from error
