"""Writes the profile of a `multiprocessing` child, which ends in `_exit` and so runs no exit handler."""

import os
import sys

from . import _native

_LAST = -1000  # the lowest priority runs last


def _finish_profile_at_exit(_: object = None) -> None:
    sys.modules["multiprocessing.util"].Finalize(None, _native.profile_stop_quietly, exitpriority=_LAST)


def _follow_start() -> None:
    # A child drops its finalizers as it starts, and then calls these.
    if util := sys.modules.get("multiprocessing.util"):
        util.register_after_fork(_native, _finish_profile_at_exit)


def watch() -> None:
    """Covers this process and its forks. It imports nothing: a child has `multiprocessing` already."""
    os.register_at_fork(after_in_child=_follow_start)
    _follow_start()
    if "multiprocessing.util" in sys.modules and sys.modules["multiprocessing"].parent_process() is not None:
        _finish_profile_at_exit()
