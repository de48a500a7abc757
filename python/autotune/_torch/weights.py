"""Keeps a kernel's packed weights in step with the model's."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .._front_end import fingerprint
from .._kernel import Kernel


def _state(weight: Any) -> tuple[int, int, int]:
    # A write through `.data` or a NumPy view leaves the version as it was, hence the sample of the values.
    address = weight.data_ptr()
    sample = fingerprint(address, weight.nbytes) if weight.is_cpu else 0
    return address, weight._version, sample


def _can_watch(weight: Any) -> bool:
    """Whether it counts its writes, and owns as many bytes as the sample ranges over."""
    room = weight.untyped_storage().nbytes() - weight.storage_offset() * weight.element_size()
    return not weight.is_inference() and weight.nbytes <= room


@dataclass
class _Pack:
    states: list[tuple[int, int, int]]
    kernel: Kernel | None
    calls: int = 0
    watchers: Sequence[Any] = ()


class PackedWeights:
    """One compiled graph may serve many modules, so there is a pack for each set of weights."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._packs: dict[tuple[int, ...], _Pack] = {}
        _everyone.add(weakref.ref(self, _everyone.discard))

    def mark_changed(self, weight_ids: set[int]) -> None:
        for key, pack in self._packs.copy().items():
            if not weight_ids.isdisjoint(key):
                pack.states = []

    def kernel_for(self, weights: Sequence[Any], sizes: Mapping[str, int] | None) -> Kernel | None:
        """A kernel that is bound to them, or None where they should be read as they are."""
        key = tuple(map(id, weights))
        pack = self._packs.get(key)
        if pack is not None and pack.kernel is not None and pack.states == [*map(_state, weights)]:
            pack.calls += 1
            return pack.kernel
        return self._repack(key, weights, sizes) if all(map(_can_watch, weights)) else None

    def _repack(
        self, key: tuple[int, ...], weights: Sequence[Any], sizes: Mapping[str, int] | None
    ) -> Kernel | None:
        old = self._packs.get(key)
        pack = _Pack([_state(one) for one in weights], None)
        # In training they change before every call, and a pack would never be used twice.
        if old is None or old.calls > 0 or old.states == pack.states:
            pack.kernel = self._kernel.prepare(*(one.detach() for one in weights), sizes=sizes)
        owner = weakref.ref(self)

        def forget(_: object) -> None:
            if (alive := owner()) is not None:
                alive._packs.pop(key, None)

        pack.watchers = [weakref.ref(one, forget) for one in weights]
        self._packs[key] = pack
        return pack.kernel


_everyone: set[weakref.ref[PackedWeights]] = set()


def _mark_stepped(optimizer: Any) -> None:
    stepped = {id(one) for group in optimizer.param_groups for one in group["params"] if one.grad is not None}
    for reference in _everyone.copy():
        if (weights := reference()) is not None:
            weights.mark_changed(stepped)


_mark_stepped_untraced = torch.compiler.disable(_mark_stepped)


def _after_step(optimizer: Any, *_: Any) -> None:
    """Fused optimisers, and those that write through `.data`, leave the version counters as they were."""
    # A compiled step counts its writes, and must stay one graph. PyTorch never traces a fused one.
    if not torch.compiler.is_compiling() or any(group.get("fused") for group in optimizer.param_groups):
        _mark_stepped_untraced(optimizer)


register_optimizer_step_post_hook(_after_step)
