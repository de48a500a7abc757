"""The three ways to get a kernel."""

import json
import operator
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

from . import _command, _cuda, _native
from ._command import Op as Op
from ._command import Path
from ._errors import BadInputError, Error, NotFoundError, UnavailableError
from ._kernel import Kernel

Dims = Mapping[str, int | Iterable[int]]
Inputs = Mapping[str, Any]

_MOST_THREADS = 1024


def _count(name: str, value: int, most: int) -> int:
    if not hasattr(value, "__index__") or not 1 <= operator.index(value) <= most:
        raise BadInputError(f"{name} takes a whole number from 1 to {most}, not {value!r}")
    return operator.index(value)


def thread_count(threads: int | None) -> int:
    """0 stands for every core."""
    return 0 if threads is None else _count("threads", threads, _MOST_THREADS)


def dim_flags(dims: Dims | None) -> list[str]:
    if dims and not isinstance(dims, Mapping):
        raise BadInputError(f'dims takes sizes by their symbols, as in {{"T": 512}}, not {dims!r}')
    return [
        f"{name}={size}"
        for name, sizes in (dims or {}).items()
        for size in (sizes if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes])
    ]


def _gpu_for(target: str | None, device: int | None) -> int:
    """The GPU that a kernel for the target runs on, or -1 for the CPU, which must have its features."""
    if target is not None and target.lower().startswith("cuda"):
        if device is not None and (not isinstance(device, int) or not 0 <= device < 2**31):
            raise BadInputError(f"device takes a GPU's number, not {device!r}")
        return _cuda.current_device() if device is None else device
    if device is not None:
        raise BadInputError('device is the number of a GPU, and needs target="cuda"')
    if missing := _native.missing_features(target or ""):
        raise UnavailableError(f"this machine cannot run {target}: it lacks {', '.join(missing)}")
    return -1


def _read_files(folder: str, names: Iterable[str]) -> list[bytes]:
    contents = []
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            contents.append(file.read())
    return contents


def store_bytes(store: Path | None) -> bytes:
    return os.fsencode(store) if store is not None else b""


def _note_miss(op: Op, reading: Mapping[str, Any], store: Path | None, threads: int | None, gpu: int) -> None:
    """Makes the op pending, with all that a tuner needs of it."""
    import tempfile  # slow to import, and serving seldom needs it

    with suppress(Error, OSError), tempfile.TemporaryDirectory(prefix="autotune-") as folder:
        outputs = {"values-to": folder, "source-to": os.path.join(folder, "source")}
        (identity,) = _command.run("identify", op, outputs | dict(reading))
        source, *values = _read_files(folder, ["source", *(f"{i}.bin" for i in range(identity["values"]))])
        parts = [source, json.dumps(identity["signature"]).encode(), *values]
        _native.note_miss(store_bytes(store), identity["name"], identity["op_id"], threads or 0, gpu, parts)


@contextmanager
def reading_options(dims: Dims | None, inputs: Inputs | None) -> Iterator[dict[str, Any]]:
    """The options that decide which op an ONNX model is, and so must go to every command alike."""
    if inputs is not None and not hasattr(inputs, "items"):
        raise BadInputError(f'inputs takes arrays by name, as in {{"x": x}}, not a {type(inputs).__name__}')
    if not inputs:
        yield {"dim": dim_flags(dims)}
        return
    import tempfile  # slow to import, and serving seldom needs it

    import numpy as np

    with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
        flags = []
        for index, (name, values) in enumerate(inputs.items()):
            path = os.path.join(folder, f"{index}.npy")
            np.save(path, np.asarray(values))
            flags.append(f"{name}={path}")
        yield {"dim": dim_flags(dims), "input": flags}


def _spec_options(store: Path | None, compile_options: Sequence[str] = ()) -> dict[str, Any]:
    """A kernel spec's macros and headers are a part of its id, and a store that has it spares a parse."""
    return {
        "store": store,
        "compile-options": compile_options if isinstance(compile_options, str) else list(compile_options),
    }


def open_handle(
    op: str,
    signature: Any,
    store: Path | None,
    threads: int | None,
    rank: int = 1,
    build_id: str = "",
    gpu: int = -1,
    in_graph: bool = False,
) -> _native.Handle:
    handle = _native.open_kernel(
        store_bytes(store),
        op,
        json.dumps(signature) if signature is not None else "",
        thread_count(threads),
        _count("rank", rank, 2**31 - 1),
        build_id,
        gpu,
        in_graph,
    )
    if any(used != rank for used in handle.ranks):
        reasons = "; ".join(handle.notes)
        warnings.warn(f"a slower kernel stands in for rank {rank}: {reasons}", RuntimeWarning, stacklevel=3)
    return handle


def tune(
    op: Op,
    *,
    topn: int | None = None,
    threads: int | None = None,
    budget: float | str | None = None,
    trials: int | None = None,
    store: Path | None = None,
    dims: Dims | None = None,
    inputs: Inputs | None = None,
    target: str | None = None,
    device: int | None = None,
    cache: Literal["hot", "cold"] = "hot",
    strategy: str | None = None,
    seed: int | None = None,
    timeout: float | str | None = None,
    force: bool = False,
    force_unknown: bool = False,
    same_bits: bool = False,
    compile_options: Sequence[str] = (),
    verbose: bool = False,
) -> Kernel:
    """Searches for the op's fastest kernels, commits them, and returns the best.

    `op` is a path, or a graph or a kernel spec as a dict. The options are those of `autotune tune`; times
    are seconds. A committed result answers at once, unless the options ask for more than it was made with.
    """
    _gpu_for(target, device)  # before the search, which this machine may be unable to serve
    options = {
        "topn": topn,
        "threads": threads,
        "budget": budget,
        "trials": trials,
        "store": store,
        "target": target,
        "cache": cache,
        "strategy": strategy,
        "seed": seed,
        "timeout": timeout,
        "force": bool(force),
        "force-unknown": bool(force_unknown),
        "same-bits": bool(same_bits),
    } | _spec_options(store, compile_options)
    with reading_options(dims, inputs) as reading:
        (identity,) = _command.run("identify", op, reading | _spec_options(store, compile_options))
        results = _command.run("tune", op, options | reading, verbose=verbose)
    # The very build that was asked for, which need not be the one that `load` would prefer. A model's own
    # results follow those of its pieces.
    build_id = results[-1]["build_id"]
    gpu = _gpu_for(results[0]["target"], device)  # a CUDA spec names no target
    handle = open_handle(identity["op_id"], identity["signature"], store, threads, 1, build_id, gpu)
    return Kernel(handle, results, identity["name"])


def load(
    op: Op,
    *,
    threads: int | None = None,
    store: Path | None = None,
    rank: int = 1,
    dims: Dims | None = None,
    inputs: Inputs | None = None,
    target: Literal["cpu", "cuda"] = "cpu",
    device: int | None = None,
) -> Kernel:
    """The committed kernel that suits this machine best. It never compiles or times.

    `op` is a path, an op as a dict, or the name or id of an op in the store. An ONNX model takes the
    `dims` and `inputs` that it was tuned with. Raises NotFoundError, and makes the op pending.
    """
    if target not in ("cpu", "cuda"):
        raise BadInputError(f'load picks the build itself, so target is "cpu" or "cuda", not {target!r}')
    gpu = _gpu_for(target, device)
    if isinstance(op, str) and not os.path.isfile(op):
        try:
            return Kernel(open_handle(op, None, store, threads, rank, gpu=gpu))
        except NotFoundError as error:
            if not op.rstrip().endswith((".json", ".onnx", "}")) or not os.path.exists(_command.PROGRAM):
                _native.note_miss(store_bytes(store), op, "", threads or 0, gpu, [])
                advice = "`autotune show` lists a store's ops, and store=DIR names another store or a bundle"
                raise NotFoundError(f"{error}\n{advice}") from None
            # It was meant as a file or as JSON, and the command will say what is wrong with that.
    if not os.path.exists(_command.PROGRAM):
        raise UnavailableError(f"{_command.NOT_INSTALLED}, or load the op by its name or id")
    with reading_options(dims, inputs) as reading:
        (identity,) = _command.run("identify", op, reading | _spec_options(store))
        try:
            handle = open_handle(identity["op_id"], identity["signature"], store, threads, rank, gpu=gpu)
        except NotFoundError as error:
            _note_miss(op, reading, store, threads, gpu)
            # If a mend has changed its id, what the first release committed serves until the next tune.
            (former,) = _command.run("identify", op, reading | _spec_options(store) | {"release": "0.1.0"})
            try:
                handle = open_handle(former["op_id"], former["signature"], store, threads, rank, gpu=gpu)
            except NotFoundError:
                raise NotFoundError(f"{identity['name']}: {error}") from None
    return Kernel(handle, (), identity["name"])


def compile(
    op: Op,
    *,
    config: str | Mapping[str, Any] = "best",
    threads: int | None = None,
    store: Path | None = None,
    dims: Dims | None = None,
    inputs: Inputs | None = None,
    target: str | None = None,
    device: int | None = None,
    compile_options: Sequence[str] = (),
) -> Kernel:
    """Builds one config, with no search and no timing, and commits nothing.

    `config` is "best" (the committed winner, or else the default), "default", "rank:N" or "random:SEED"; or a
    dict of knobs to change in the best. `dims` picks the sizes that the config should suit.
    """
    import tempfile  # these are slow to import, and serving never needs them

    from ._origins import Compiled

    _gpu_for(target, device)
    if isinstance(config, Mapping):
        config = ",".join(f"{knob}={value}" for knob, value in config.items()) or "best"
    with tempfile.TemporaryDirectory(prefix="autotune-") as folder, reading_options(dims, inputs) as reading:
        (identity,) = _command.run(
            "identify", op, {"values-to": folder} | reading | _spec_options(store, compile_options)
        )
        library = os.path.join(folder, "kernel.so")
        options = {
            "output-file": library,
            "config": config,
            "threads": threads,
            "store": store,
            "target": target,
        } | _spec_options(store, compile_options)
        (compiled,) = _command.run("compile", op, options | reading)
        values = _read_files(folder, (f"{index}.bin" for index in range(identity["values"])))
        (code,) = _read_files(folder, ["kernel.so"])
    origin = Compiled(code, values, identity, compiled, _gpu_for(compiled["target"], device))
    return Kernel(origin.open(), origin=origin)
