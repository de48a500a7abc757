"""What a kernel's pickle holds: its code and shipped values, so that it opens in any process."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from . import _folders, _native
from ._errors import NotFoundError, UnavailableError


class Committed:
    """A kernel of a store, with a bundle of its op for a process that cannot see that store."""

    _withdrawals: Sequence[str] = ()

    def __init__(self, handle: _native.Handle) -> None:
        self._store, self._rank, self._build_id = handle.origin
        self._op_id = json.loads(handle.manifest)["manifest"]["op"]["id"]
        self._signature, self._threads, self._gpu = handle.signature, handle.threads, handle.gpu
        self._bundle, self._withdrawals = handle.files()
        self._bundle["bundle.json"] = b'{"format": 1}'

    def _open_in(self, store: bytes, build_id: str) -> _native.Handle:
        return _native.open_kernel(
            store, self._op_id, self._signature, self._threads, self._rank, build_id, self._gpu, False
        )

    def open(self) -> _native.Handle:
        """The handle needs this object to live as long as it does."""
        with suppress(NotFoundError, UnavailableError):
            return self._open_in(self._store, self._build_id)
        store = os.fsdecode(self._store)
        if any(os.path.exists(os.path.join(store, path)) for path in self._withdrawals):
            raise NotFoundError(f"the kernel was withdrawn from {store} as wrong: tune it again")
        folder = tempfile.mkdtemp(prefix="autotune-")
        weakref.finalize(self, _remove_if_ours, folder, os.getpid())
        _folders.write(folder, self._bundle)
        with suppress(NotFoundError):
            return self._open_in(os.fsencode(folder), self._build_id)
        return self._open_in(os.fsencode(folder), "")  # a model's pieces may be of other builds


def _remove_if_ours(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a child of a fork
        shutil.rmtree(folder, ignore_errors=True)


class Compiled:
    """A library that is in no store, with what `identify` and `compile` printed of it."""

    def __init__(
        self,
        library: bytes,
        values: list[bytes],
        identity: Mapping[str, Any],
        compiled: dict[str, Any],
        gpu: int,
    ) -> None:
        self._library, self._values, self._identity, self._compiled = library, values, identity, compiled
        self._gpu = gpu
        self._features = _native.target_features(compiled["target"])

    def open(self) -> _native.Handle:
        if missing := sorted(set(self._features) - set(_native.target_features("cpu"))):
            raise UnavailableError(f"this machine cannot run the kernel: it lacks {', '.join(missing)}")
        with tempfile.NamedTemporaryFile(prefix="autotune-", suffix=".so") as file:
            file.write(self._library)
            file.flush()
            return _native.open_library(
                os.fsencode(file.name),
                self._identity["name"],
                json.dumps(self._identity["signature"]),
                self._compiled,
                json.dumps(self._compiled["config"]),
                self._values,
                self._gpu,
            )
