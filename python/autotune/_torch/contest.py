"""Times a fused op against PyTorch's own kernels, once, and keeps the verdict in the store."""

import json
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch

from .. import _front_end
from .._kernel import Kernel
from .options import Options

_ROUND_SECONDS = 0.001
_LEAST_ROUNDS = 5
_MOST_ROUNDS = 15
_SECONDS = 0.3
# A tie goes to the fused op, whose later tuning may still improve it.
_CLEAR_LOSS = 1.03


def size_class(sizes: Sequence[int]) -> str:
    return ",".join(str(size.bit_length()) for size in sizes)


def time_ratio(ours: Callable[[], Any], theirs: Callable[[], Any], device: Any) -> float:
    """The median, over interleaved rounds, of our time over theirs."""

    def seconds(call: Callable[[], Any], repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter() - start

    for call in (ours, theirs):
        seconds(call, 1)  # first calls pack weights and fill caches
    repeats = max(1, int(_ROUND_SECONDS / seconds(theirs, 1)))
    deadline = time.perf_counter() + _SECONDS
    ratios: list[float] = []
    while len(ratios) < _LEAST_ROUNDS or (len(ratios) < _MOST_ROUNDS and time.perf_counter() < deadline):
        order = (ours, theirs) if len(ratios) % 2 else (theirs, ours)
        times = {call: seconds(call, repeats) for call in order}
        ratios.append(times[ours] / times[theirs])
    return statistics.median(ratios)


class Verdicts:
    """Our time over PyTorch's, for each class of sizes at which one build of an op was timed."""

    def __init__(self, kernel: Kernel, options: Options, *, is_new: bool) -> None:
        self._key = (options.store_bytes, kernel.op_id, f"pytorch-{kernel._manifest['build']['id']}")
        # A new search may have overturned what was found before.
        self._ratios: dict[str, float] = {} if is_new else json.loads(_front_end.remark(*self._key) or "{}")
        #: Whether the next call should be timed.
        self.is_open = (
            options.budget > 0 and not self._ratios and not _front_end.is_bundle(options.store_bytes)
        )
        self.lost = {sizes for sizes, ratio in self._ratios.items() if ratio > _CLEAR_LOSS}

    def record(self, sizes: Sequence[int], ratio: float) -> None:
        self.is_open = False
        self._ratios[size_class(sizes)] = ratio
        if ratio > _CLEAR_LOSS:
            self.lost.add(size_class(sizes))
        with suppress(OSError):  # a read-only store still serves
            _front_end.put_remark(*self._key, json.dumps(self._ratios))
