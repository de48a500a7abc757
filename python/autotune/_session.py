"""An ONNX model behind the interface of ONNX Runtime's InferenceSession."""

import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _command
from ._api import open_handle, reading_options
from ._command import Path
from ._errors import BadInputError, UnavailableError
from ._kernel import Kernel

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Arrays = dict[str, NDArray[Any]]

_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_MOST_VARIANTS = 64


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


class _Variant:
    """The model as one op: for some ranges of its sizes, and for the inputs whose values shaped it."""

    def __init__(self, kernel: Kernel, arrays: "Arrays") -> None:
        self.kernel = kernel
        self.names = frozenset(arrays)
        self.passed = [tensor.name for tensor in kernel.inputs]
        self.fixed = {name: arrays[name].copy() for name in self.names.difference(self.passed)}
        self.places = {tensor.name: place for place, tensor in enumerate(kernel.outputs)}

    def is_for(self, arrays: "Arrays") -> bool:
        return arrays.keys() == self.names and all(
            (given.dtype, given.shape, given.tobytes()) == (value.dtype, value.shape, value.tobytes())
            for name, value in self.fixed.items()
            for given in [arrays[name]]
        )

    def run(self, wanted: Sequence[str], arrays: "Arrays") -> list[Any]:
        results = self.kernel(*[arrays[name] for name in self.passed])
        return [results[self.places[name]] for name in wanted]


def _stamp(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _node_args(declared: Sequence[Mapping[str, Any]]) -> list[NodeArg]:
    return [NodeArg(one["name"], f"tensor({one['type']})", list(one["shape"] or [])) for one in declared]


class InferenceSession:
    """Runs a model on the CPU, with the store's tuned kernels where it has them, and else with verified defaults.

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
            self._path = self._keep_as_file(path_or_bytes)
        else:
            self._path = os.path.abspath(os.fsdecode(_command.operand_of(path_or_bytes)[0]))
        (self._declared,) = _command.run("identify", self._path, {"declared": True})
        self._stamp = _stamp(self._path)
        self._inputs = {one["name"]: one for one in self._declared["inputs"] + self._declared["defaults"]}
        self._outputs = [one["name"] for one in self._declared["outputs"]]
        self._known_outputs = frozenset(self._outputs)
        self._threads = getattr(sess_options, "intra_op_num_threads", 0) or None
        self._store = None if store is None else os.path.abspath(os.path.expanduser(store))
        self._variants: list[_Variant] = []  # the newest first
        self._adding = threading.Lock()

    def _keep_as_file(self, model: bytes | bytearray | memoryview) -> str:
        import shutil  # these are slow to import
        import tempfile

        folder, owner = tempfile.mkdtemp(prefix="autotune-"), os.getpid()
        weakref.finalize(self, lambda: os.getpid() == owner and shutil.rmtree(folder, ignore_errors=True))
        path = os.path.join(folder, "model.onnx")
        with open(path, "wb") as file:
            file.write(model)
        return path

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(self._declared["inputs"])

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _node_args(self._declared["defaults"])

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self._declared["outputs"])

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._declared["name"], dict(self._declared["metadata"]))

    def get_providers(self) -> list[str]:
        return ["CPUExecutionProvider"]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        """The outputs of these names, or all of them, as NumPy arrays."""
        wanted = output_names or self._outputs
        if not self._known_outputs.issuperset(wanted):
            unknown = next(name for name in wanted if name not in self._known_outputs)
            raise BadInputError(f"the model has no output {unknown!r}; it has: {', '.join(self._outputs)}")
        arrays = self._as_arrays(input_feed)
        tried = self._variants
        for variant in tried:
            if variant.is_for(arrays):
                try:
                    return variant.run(wanted, arrays)
                except BadInputError:
                    continue  # its sizes do not fit, and nothing has run
        self._check(arrays)
        with self._adding:
            # What another thread has just added may fit.
            added = self._add_variant(arrays) if self._variants is tried else None
        return added.run(wanted, arrays) if added else self.run(wanted, arrays)

    def _as_arrays(self, feed: Mapping[str, Any]) -> "Arrays":
        import numpy as np

        arrays = {}
        for name, value in feed.items():
            if name not in self._inputs:
                raise BadInputError(f"the model has no input {name!r}; it has: {', '.join(self._inputs)}")
            if type(value) is np.ndarray and value.flags.c_contiguous and value.flags.aligned:
                arrays[name] = value
                continue
            try:
                dtype = self._dtype_of(name) if isinstance(value, list | tuple | int | float) else None
                arrays[name] = np.array(np.asarray(value, dtype), order="C")
            except (TypeError, ValueError, OverflowError) as error:
                raise BadInputError(f"input {name!r} is not an array: {error}") from error
        return arrays

    def _dtype_of(self, name: str) -> str:
        declared: str = self._inputs[name]["type"]
        return _NUMPY_NAMES.get(declared, declared)

    def _check(self, arrays: "Arrays") -> None:
        if missing := [one["name"] for one in self._declared["inputs"] if one["name"] not in arrays]:
            raise BadInputError(f"these inputs are missing: {', '.join(missing)}")
        for name, array in arrays.items():
            shape = self._inputs[name]["shape"]
            if str(array.dtype) != self._dtype_of(name):
                raise BadInputError(
                    f"input {name!r} is {array.dtype}, but the model takes {self._dtype_of(name)}"
                )
            if shape is not None and len(shape) != array.ndim:
                raise BadInputError(
                    f"input {name!r} has rank {array.ndim}, but the model takes rank {len(shape)}"
                )
            if any(
                isinstance(size, int) and size != given
                for size, given in zip(shape or (), array.shape, strict=False)
            ):
                raise BadInputError(
                    f"input {name!r} has the shape {list(array.shape)}, but the model takes {shape}"
                )

    def _add_variant(self, arrays: "Arrays") -> _Variant:
        with reading_options(None, arrays) as reading:
            if not os.path.exists(self._path) or _stamp(self._path) != self._stamp:
                raise UnavailableError(
                    f"these inputs need {self._path} again, and it has changed: open a new session"
                )
            options = {"store": self._store, "threads": self._threads}
            (built,) = _command.run("defer", self._path, options | reading)
            known = (one for one in self._variants if one.kernel.op_id == built["op_id"])
            kernel = next((one.kernel for one in known), None) or Kernel(
                open_handle(built["op_id"], built["signature"], self._store, self._threads), (), built["name"]
            )
            variant = _Variant(kernel, arrays)
            others = [one for one in self._variants if one.kernel is not kernel or not one.is_for(arrays)]
            self._variants = [variant, *others[: _MOST_VARIANTS - 1]]
            return variant
