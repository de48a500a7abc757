"""Keeps a kernel's packed weights in step with the model's. They are used only while provably unchanged."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._front_end import WriteWatch
from .._kernel import Kernel
from .sizes import bytes_spanned

_LONGEST_PAUSE = 64  # calls

_Key = tuple[tuple[int, int], ...]
_Places = list[tuple[int, Any]]


@dataclass
class _Pack:
    #: Each weight's address and shape. The watches and the kernel point there, and own nothing.
    places: _Places
    #: None if a change could go unseen.
    watches: list[WriteWatch] | None
    kernel: Kernel | None = None
    was_reused: bool = False
    finalizers: list[Any] = field(default_factory=list)

    def holds(self, places: _Places) -> bool:
        return self.places == places and all(map(WriteWatch.is_unchanged, self.watches or ()))


def _watch(weights: Sequence[Any]) -> list[WriteWatch] | None:
    watches = []
    for weight in weights:
        # A GPU writes pinned memory without the system's knowing.
        watch = None if weight.is_pinned() else WriteWatch.start(weight.data_ptr(), bytes_spanned(weight))
        if watch is None:
            return None
        watches.append(watch)
    return watches


class PackedWeights:
    """One compiled graph may serve many modules, so there is a pack for each set of weights."""

    def __init__(self, kernel: Kernel, *, are_frozen: bool, waits: bool = False) -> None:
        """With `waits`, the first call packs nothing."""
        self._kernel = kernel
        self._are_frozen = are_frozen
        self._packs: dict[_Key, _Pack] = {}
        # In training the weights change before every call. A pack would never be used twice, and even a watch
        # slows the next write, so each that is wasted doubles the pause before another.
        self._pause = 0
        self._calls_to_skip = int(waits)

    def kernel_for(self, weights: Sequence[Any], sizes: Mapping[str, int] | None) -> Kernel | None:
        """A kernel that is bound to them, for this call alone; or None to read them as they are."""
        storages = [weight.untyped_storage() for weight in weights]
        key = tuple(
            [(id(one), weight.storage_offset()) for one, weight in zip(storages, weights, strict=True)]
        )
        places = [(weight.data_ptr(), weight.shape) for weight in weights]
        pack = self._packs.get(key)
        if pack is not None and pack.holds(places):
            if not pack.was_reused:
                pack.was_reused, self._pause = True, 0
        else:
            self._drop(key)
            if self._calls_to_skip > 0:
                self._calls_to_skip -= 1
                return None
            pack = self._packs[key] = _Pack(places, [] if self._are_frozen else _watch(weights))
            pack.finalizers = [weakref.ref(one, self._dropper(key)) for one in storages]
            if self._pause > 0:
                return None  # until they are seen to last
        if pack.kernel is None and pack.watches is not None:
            pack.kernel = self._kernel.prepare(*weights, sizes=sizes)
        return pack.kernel

    def _drop(self, key: _Key) -> None:
        pack = self._packs.pop(key, None)
        if pack is not None and not pack.was_reused:
            self._calls_to_skip = self._pause
            self._pause = min(2 * self._pause or 1, _LONGEST_PAUSE)

    def _dropper(self, key: _Key) -> Any:
        owner = weakref.ref(self)

        def drop(_: object) -> None:
            if (alive := owner()) is not None:
                alive._drop(key)

        return drop
