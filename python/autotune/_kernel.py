"""A loaded kernel, and what it says about itself. The call is the extension's."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._errors import BadInputError

if TYPE_CHECKING:
    from ._origins import Committed, Compiled

_Constants = tuple[tuple[Any, ...], dict[str, int] | None]


class TensorInfo(NamedTuple):
    """An input or an output. A size that depends on symbols is text, such as "B*T"."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]
    strides: tuple[int | str, ...]
    constant: bool
    into: str | None


class BucketInfo(NamedTuple):
    """The config that serves a range of sizes. `time_ns` is None if it was never timed."""

    sizes: dict[str, tuple[int, int]]
    rank: int
    config: dict[str, Any]
    time_ns: float | None
    provisional: bool = False


@_native.with_vectorcall
class Kernel(_native.Callable):
    """`kernel(*inputs, out=None, sizes=None, stream=None)` runs the op, and returns a tuple of its outputs.

    Inputs go by position or by name, and are never copied. `out` has an array, or None, for each output.
    `sizes` gives the symbols that the arrays' shapes leave open. Any number of threads may call at once.
    A CUDA kernel only queues its work, on `stream` or else on PyTorch's current stream.
    """

    def __init__(
        self,
        handle: _native.Handle,
        results: Sequence[dict[str, Any]] = (),
        name: str = "",
        origin: "Committed | Compiled | None" = None,
        sizes: dict[str, int] | None = None,
    ) -> None:
        self._handle = handle
        self._origin = origin  # without one, the handle's store has the kernel
        self._sizes = sizes  # those that it was prepared with
        self._name = name  # the store may know the same op by another
        #: What `autotune tune --json` printed for each bucket, if the kernel came from `tune`.
        self.results = list(results)

    def prepare(self, /, *constants: Any, sizes: Mapping[str, int] | None = None, **named: Any) -> "Kernel":
        """Copies and packs all the constant inputs, and returns a kernel that takes the others.

        What becomes of the arrays afterwards has no effect on it.
        """
        wanted = [tensor.name for tensor in self.inputs if tensor.constant]
        given = dict(zip(wanted, constants, strict=False))
        listed = ", ".join(wanted) or "none"
        if len(constants) > len(wanted):
            raise BadInputError(f"prepare got {len(constants)} arrays; the constant inputs are: {listed}")
        for name, array in named.items():
            if name not in wanted:
                raise BadInputError(f"'{name}' is not an input marked constant; those are: {listed}")
            if name in given:
                raise BadInputError(f"input '{name}' is given twice")
            given[name] = array
        if missing := [name for name in wanted if name not in given]:
            raise BadInputError(f"prepare needs every constant input, and lacks: {', '.join(missing)}")
        handle = self._handle.prepare(tuple(given[name] for name in wanted), sizes)
        return Kernel(handle, self.results, self._name, self._origin, dict(sizes) if sizes else self._sizes)

    def refresh(self) -> bool:
        """Takes up a better kernel from the store now, as calls do by themselves. True if there was one."""
        return self._handle.refresh()

    def check_finished_runs(self) -> None:
        """Raises WorkFailedError if a call that has finished on the GPU met an error. Waits for nothing."""
        self._handle.check_finished_runs()

    def synchronize(self, stream: Any = None) -> None:
        """Waits for the stream that a call would use, then checks the finished runs."""
        self._handle.synchronize(stream)

    @cached_property
    def _opened(self) -> Any:
        return json.loads(self._handle.manifest)["manifest"]

    @property
    def _manifest(self) -> Any:
        return json.loads(self._handle.serving[0])["manifest"] if self.updates else self._opened

    @cached_property
    def _signature(self) -> Any:
        return json.loads(self._handle.signature)

    def _describe(self, tensor: Any) -> TensorInfo:
        into = self._signature["inputs"][tensor["into"]]["name"] if "into" in tensor else None
        shape, strides = tuple(tensor["shape"]), tuple(tensor["strides"])
        return TensorInfo(tensor["name"], tensor["dtype"], shape, strides, "constant" in tensor, into)

    @property
    def name(self) -> str:
        return self._name or str(self._opened["op"]["name"])

    @property
    def op_id(self) -> str:
        return str(self._opened["op"]["id"])

    @property
    def target(self) -> str:
        return str(self._manifest["build"]["target"])

    @property
    def device(self) -> str:
        """Where its tensors must be: "cpu", or such as "cuda:0"."""
        return "cpu" if self._handle.gpu < 0 else f"cuda:{self._handle.gpu}"

    @property
    def provisional(self) -> bool:
        """Whether a bucket is a default, or the best so far of a search that has not finished."""
        return self._handle.provisional

    @property
    def updates(self) -> int:
        """How often it has taken up a better kernel from the store."""
        return self._handle.updates

    @property
    def threads(self) -> int:
        """The most threads that a call uses."""
        return self._handle.threads

    @property
    def tuned_threads(self) -> int:
        return int(self._manifest["build"]["threads"])

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """Those that a call takes, in order."""
        return tuple(self._describe(self._signature["inputs"][i]) for i in self._handle.passed_inputs)

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return tuple(self._describe(tensor) for tensor in self._signature["outputs"])

    @property
    def symbols(self) -> dict[str, tuple[int, int]]:
        """Each symbol's least and greatest value."""
        return {symbol["name"]: (symbol["min"], symbol["max"]) for symbol in self._signature["symbols"]}

    @property
    def buckets(self) -> tuple[BucketInfo, ...]:
        """One for each size that was tuned; an op with no symbols has one."""
        buckets = []
        manifest, ranks = self._handle.serving
        for bucket, rank in zip(json.loads(manifest)["manifest"]["buckets"], ranks, strict=True):
            sizes = dict(zip(self.symbols, zip(bucket["low"], bucket["high"], strict=True), strict=True))
            entry = bucket["ranking"][rank - 1]
            buckets.append(
                BucketInfo(sizes, rank, entry["config"], entry["time_ns"] or None, bucket["provisional"])
            )
        return tuple(buckets)

    @property
    def notes(self) -> list[str]:
        """Why any build or library in the store was passed over."""
        return self._handle.notes

    def __repr__(self) -> str:
        def listed(tensors: Sequence[TensorInfo]) -> str:
            return ", ".join(f"{t.name}: {t.dtype}[{', '.join(map(str, t.shape))}]" for t in tensors)

        call = f"{self.name}({listed(self.inputs)}) -> ({listed(self.outputs)})"
        return f"<autotune.Kernel {_native.printable(call)}>"

    # What a kernel computes never changes, so a copy of a model that holds one can share it.
    def __copy__(self) -> "Kernel":
        return self

    def __deepcopy__(self, memo: object) -> "Kernel":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        from ._origins import Committed  # slow to import, and serving never needs it

        saved = self._handle.save_constants()
        constants = (saved, self._sizes) if saved else None
        return _unpickle, (self._origin or Committed(self._handle), constants, self.results, self._name)


def _unpickle(
    origin: "Committed | Compiled", constants: _Constants | None, results: list[dict[str, Any]], name: str
) -> Kernel:
    handle = origin.open()
    if constants is None:
        return Kernel(handle, results, name, origin)
    return Kernel(handle.prepare(*constants), results, name, origin, constants[1])
