"""Steps and scopes for the profiler, which AUTOTUNE_PROFILE_DIR or `start` turns on.

While it is off, they do nothing.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager

from . import _native
from ._native import profile_is_on as is_on

__all__ = ["flush", "is_on", "profile", "scope", "start", "step", "stop"]


def step() -> None:
    """Ends a step. The last of AUTOTUNE_PROFILE_ACTIVE_STEPS writes the files and turns the profiler off."""
    _native.profile_step()
    history = sys.modules.get("autotune._history")  # slow to import, and idle unless something has
    if history is not None and history.on_step is not None:
        history.on_step()


class scope(ContextDecorator):  # it is used as a function is
    """A named span of this thread's time, for `with` or as a decorator. Scopes nest."""

    def __init__(self, name: str) -> None:
        self._name = str(name).encode(errors="replace")

    def __enter__(self) -> None:
        _native.profile_begin_scope(self._name)

    def __exit__(self, kind: object, *_: object) -> None:
        _native.profile_end_scope(kind is not None)


def start(folder: str | os.PathLike[str]) -> None:
    """Begins a profile, after stopping one in progress. Its other settings come from the environment."""
    _native.profile_start(os.fsencode(folder))


def flush() -> str | None:
    """Writes the files and goes on. Returns the path that they start with, or None if the profiler is off.

    Raises UnavailableError if they cannot be written.
    """
    return os.fsdecode(_native.profile_flush()) or None


def stop() -> str | None:
    """As `flush`, but turns the profiler off."""
    return os.fsdecode(_native.profile_stop()) or None


@contextmanager
def profile(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Profiles a `with` block. A failed export leaves an error file, and raises nothing."""
    start(folder)
    try:
        yield
    finally:
        _native.profile_stop_quietly()
