"""What a node of a Ray cluster runs. Nothing here needs Ray, or a folder that the caller can see."""

import json
import os
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import _command, _folders, _native
from ._errors import Error, UnavailableError

# Ray does not end the children of a worker that is killed, and a stray search would hold the node's cores.
_END_WITH_PARENT = """
import ctypes, os, signal, sys
PR_SET_PDEATHSIG = 1
ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""


class SearchKilledError(Exception):
    """Something on the node ended the search. Ray runs it again."""


class PackedOp(NamedTuple):
    file: str  # within its parcel
    name: str
    dims: list[str]  # as --dim takes them


class Outcome(NamedTuple):
    results: list[list[dict[str, Any]]]  # for each op that was reached
    changed: _folders.Files  # the files of the parcel that are new
    error: Error | None


def describe(target: str | None, version: str) -> dict[str, Any]:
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


def _environment(on_gpu: bool) -> dict[str, str]:
    if not on_gpu:
        return dict(os.environ)
    # Each GPU has a search of its own, so they need not take turns.
    lock = os.environ.get("AUTOTUNE_TIMING_LOCK") or "/tmp/autotune-timing.lock"
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace("/", "-")
    return os.environ | {"AUTOTUNE_TIMING_LOCK": f"{lock}.gpu-{gpu}"}


def search(
    parcel: _folders.Files, ops: Sequence[PackedOp], options: Mapping[str, Any], on_gpu: bool
) -> Outcome:
    """Tunes ops that share an id, in a store that starts with what the caller's knew of them."""
    launcher = [sys.executable, "-I", "-S", "-c", _END_WITH_PARENT, str(os.getpid())]
    results: list[list[dict[str, Any]]] = []
    error = None
    with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
        _folders.write(folder, parcel)
        store = os.path.join(folder, "store")
        for op in ops:
            words = _command.words("tune", {**options, "dim": op.dims, "store": store})
            command = [*launcher, *words, os.path.join(folder, op.file)]
            code, printed, log = _command.execute(command, environment=_environment(on_gpu))
            if code < 0 or code == _command.INTERRUPTED:
                raise SearchKilledError(f"the search on {socket.gethostname()} ended with status {code}")
            results.append([json.loads(line) for line in printed.splitlines()])
            for result in results[-1]:
                result["node"] = socket.gethostname()
                for ranked in result["top"]:
                    ranked["library"] = os.path.relpath(ranked["library"], store)
            if code != 0:
                error = _command.error_of(code, log)
                break
        return Outcome(results, _folders.read(folder, known=parcel), error)
