"""What a node of a Ray cluster runs. Nothing here needs Ray, or a folder that the caller can see."""

import json
import os
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .. import _command, _folders, _native
from .._errors import Error, UnavailableError

_KEEPER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "keeper.py")
_LAST_OWN_EXIT_CODE = 3  # any other comes of a signal


class SearchKilledError(Exception):
    """Something on the node ended the search. Ray runs it again."""


class Request(NamedTuple):
    file: str  # a packed op, within its parcel
    options: dict[str, Any]  # in place of those that all requests share


class Outcome(NamedTuple):
    node: str
    lines: list[list[dict[str, Any]]]  # what `tune` printed, for each request that was reached
    changed: _folders.Files  # the files of the parcel that are new
    error: Error | None


def describe(target: str, version: str) -> dict[str, Any]:
    """This node's hardware, once it has built and run a kernel for the target."""
    if version != _native.version:
        raise UnavailableError(f"it has autotune {_native.version}, and the caller has {version}")
    with tempfile.TemporaryDirectory(prefix="autotune-") as store:
        code, printed, log = _command.execute(_command.words("doctor", {"target": target, "store": store}))
    if not printed:
        raise _command.error_of(code, log)
    report = json.loads(printed)
    if not report["workers"]["ok"]:
        raise UnavailableError(report["workers"]["detail"])
    return dict(report["hardware"])


def _environment(parcel: str, on_gpu: bool) -> dict[str, str]:
    environment = os.environ | {"AUTOTUNE_DATA_DIR": os.path.join(parcel, "data")}
    if not on_gpu:
        return environment
    # Each GPU has a search of its own, so they need not take turns.
    lock = os.environ.get("AUTOTUNE_TIMING_LOCK") or "/tmp/autotune-timing.lock"
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace("/", "-")
    return environment | {"AUTOTUNE_TIMING_LOCK": f"{lock}.gpu-{gpu}"}


def search(
    parcel: _folders.Files, requests: Sequence[Request], options: Mapping[str, Any], on_gpu: bool
) -> Outcome:
    """Tunes ops that share an id, in a store that starts with what the caller's knew of them."""
    node, error = socket.gethostname(), None
    lines: list[list[dict[str, Any]]] = []
    with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
        _folders.write(folder, parcel)
        store = os.path.join(folder, "store")
        keeper = [sys.executable, "-I", "-S", _KEEPER, str(os.getpid()), folder]
        for request in requests:
            words = _command.words("tune", {**options, **request.options, "store": store})
            command = [*keeper, *words, os.path.join(folder, request.file)]
            code, printed, log = _command.execute(command, environment=_environment(folder, on_gpu))
            if not 0 <= code <= _LAST_OWN_EXIT_CODE:
                raise SearchKilledError(f"the search on {node} ended with status {code}")
            lines.append([json.loads(line) for line in printed.splitlines()])
            for ranked in (ranked for line in lines[-1] for ranked in line.get("top", [])):
                ranked["library"] = os.path.relpath(ranked["library"], store)
            if code != 0:
                error = _command.error_of(code, log)
                break
        return Outcome(node, lines, _folders.read(folder, known=parcel), error)
