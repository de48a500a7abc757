"""Sends ops to a Ray cluster, and merges what it finds into the caller's store."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from . import _api, _command, _folders
from ._cluster_api import Result
from ._cluster_node import Outcome, PackedOp
from ._errors import BadInputError, Error, UnavailableError, WorkFailedError


class Parcels(NamedTuple):
    """What `autotune pack` wrote: under `folder`, a parcel for each op id."""

    folder: str
    store: str  # the caller's
    ops: dict[str, list[tuple[int, PackedOp]]]  # by op id, each with its place in the caller's order


def _pack(operands: Iterable[tuple[str, bytes]], options: Mapping[str, Any], folder: str) -> Parcels:
    """Reads every op, so that a mistake in the last is found before any work."""
    words = _command.words("pack", {**options, "to": folder})
    lines = [line for word, text in operands for line in _command.objects_of([*words, word], text)]
    for symbol in lines[0]["other_dims"]:
        if all(symbol in line["other_dims"] for line in lines):
            raise BadInputError(f"no op has a symbol {symbol!r}")
    ops = defaultdict(list)
    for place, line in enumerate(lines):
        ops[line["op_id"]].append((place, PackedOp(line["file"], line["name"], _api.dim_flags(line["dims"]))))
    return Parcels(folder, lines[0]["store"], ops)


def _merge(parcels: Parcels, op_id: str, outcome: Outcome) -> None:
    if not outcome.changed:
        return
    with tempfile.TemporaryDirectory(dir=parcels.folder) as folder:
        _folders.write(folder, _folders.read(os.path.join(parcels.folder, op_id)) | outcome.changed)
        _command.objects_of([*_command.words("import", {"store": parcels.store}), f"{folder}/store"])


def _point_into(store: str, result: Result) -> None:
    """The store may have kept a result of its own that is better, and then it lacks these libraries."""
    for ranked in result["top"]:
        path = os.path.join(store, ranked["library"])
        ranked["library"] = path if os.path.exists(path) else None


def _require_writable(store: str) -> None:
    """Before the cluster has spent its time."""
    if os.path.exists(os.path.join(store, "bundle.json")):
        raise UnavailableError(f"{store} is a bundle, which is read-only")
    try:
        os.makedirs(store, mode=0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=store).close()
    except OSError as error:
        raise UnavailableError(f"cannot write to the store {store}: {error.strerror}") from error


def spread(
    operands: Sequence[tuple[str, bytes]],
    options: Mapping[str, Any],
    address: str | None,
    retries: int,
    on_result: Callable[[Result], None],
    note: Callable[[str], None],
) -> list[Result]:
    """`options` are the command's, by name."""
    from . import _cluster_ray  # Ray is optional, and slow to import

    reading = {name: options.get(name) for name in ("dim", "input", "store")}
    tuning = {name: value for name, value in options.items() if name not in reading}
    placed: list[tuple[tuple[int, int], Result]] = []
    failures = []
    with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
        parcels = _pack(operands, reading, folder)
        _require_writable(parcels.store)
        with _cluster_ray.connected(address):
            kinds = _cluster_ray.survey(options.get("target"), note)
            searches = []
            for op_id, ops in parcels.ops.items():
                parcel = _cluster_ray.share(_folders.read(os.path.join(folder, op_id)))
                searches += [((op_id, kind), kind, parcel, [op for _, op in ops]) for kind in kinds]
            with closing(_cluster_ray.search_all(searches, tuning, retries)) as outcomes:
                for (op_id, kind), outcome in outcomes:
                    _merge(parcels, op_id, outcome)
                    for (place, _), results in zip(parcels.ops[op_id], outcome.results, strict=False):
                        for result in results:
                            result["hardware"] = str(kind.hardware)
                            _point_into(parcels.store, result)
                            placed.append(((place, kinds.index(kind)), result))
                            on_result(result)
                    if isinstance(outcome.error, BadInputError):
                        raise outcome.error  # the ops were read, so it is an option, and wrong for all
                    if outcome.error:
                        subject = f"{parcels.ops[op_id][0][1].name} on {kind.hardware}"
                        failures.append(type(outcome.error)(f"{subject}: {outcome.error}"))
    if failures:
        raise _as_one(failures)
    return [result for _, result in sorted(placed, key=lambda entry: entry[0])]


def _as_one(failures: Sequence[Error]) -> Error:
    kinds = {type(failure) for failure in failures}
    return (kinds.pop() if len(kinds) == 1 else WorkFailedError)("\n".join(map(str, failures)))
