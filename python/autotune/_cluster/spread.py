"""Sends ops to a Ray cluster, and merges what it finds into the caller's store."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

from .. import _command
from .._errors import BadInputError, Error, UnavailableError, WorkFailedError
from . import Result, ray_tasks
from .jobs import Job, Jobs, Packed

_USUAL_FOLDER = "configs/ops"


def _pack(operands: Sequence[tuple[str, bytes]], options: Mapping[str, Any], folder: str) -> Sequence[Packed]:
    """Reads every op, so that a mistake in the last is found before any work."""
    words = _command.words("pack", {**options, "to": folder})
    if not operands:
        if pending := _command.objects_of(words):
            return pending
        if not os.path.isdir(_USUAL_FOLDER):
            raise BadInputError(
                f"nothing to tune: no op is pending or named, and there is no {_USUAL_FOLDER}/"
            )
        operands = [(_USUAL_FOLDER, b"")]
    ops = [line for word, text in operands for line in _command.objects_of([*words, word], text)]
    for symbol in ops[0]["other_dims"]:
        if all(symbol in op["other_dims"] for op in ops):
            raise BadInputError(f"no op has a symbol {symbol!r}")
    return ops


def _require_writable(store: str) -> None:
    """Before the cluster has spent its time."""
    if os.path.exists(os.path.join(store, "bundle.json")):
        raise UnavailableError(f"{store} is a bundle, which is read-only")
    try:
        os.makedirs(store, mode=0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=store).close()
    except OSError as error:
        raise UnavailableError(f"cannot write to the store {store}: {error.strerror}") from error


def _as_one(failures: Sequence[Error]) -> Error:
    kinds = {type(failure) for failure in failures}
    return (kinds.pop() if len(kinds) == 1 else WorkFailedError)("\n".join(map(str, failures)))


def spread(
    operands: Sequence[tuple[str, bytes]],
    options: Mapping[str, Any],
    address: str | None,
    retries: int,
    on_result: Callable[[Result], None],
    note: Callable[[str], None],
) -> list[Result]:
    """`options` are the command's, by name. With no operands it takes what `tune` would."""
    reading = {name: options.get(name) for name in ("dim", "input", "store")}
    tuning = {name: value for name, value in options.items() if name not in reading}
    with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
        ops = _pack(operands, reading | {"compile-options": options.get("compile-options")}, folder)
        _require_writable(ops[0]["store"])
        for op in ops:
            for name in ("target", "threads"):
                if options.get(name):
                    op["options"].pop(name, None)  # what a pending op was served with
        with ray_tasks.connected(address):
            # With no target, a CUDA kernel is for a GPU and any other op for a CPU.
            targets = [
                options.get("target") or op["options"].get("target") or op["device"] or "cpu" for op in ops
            ]
            kinds = {target: ray_tasks.survey(target, note) for target in sorted(set(targets))}
            with closing(ray_tasks.Tasks[Job](tuning, retries)) as tasks:
                jobs = Jobs(ops, folder, tasks, on_result)
                jobs.start([kinds[target] for target in targets])
                for job, outcome in tasks.outcomes():
                    jobs.finish(job, outcome)
    if jobs.failures:
        raise _as_one(jobs.failures)
    return [result for *_, result in sorted(jobs.results, key=lambda one: (one[0], one[1].hardware))]
