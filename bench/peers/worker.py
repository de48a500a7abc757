"""One library in a process of its own, which builds, checks and times its spellings on request."""

import ctypes
import gc
import importlib
import os
import pickle
import signal
import statistics
import sys
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from .graph import Array
from .side import Call, Case, Inputs, aligned_copy

Key = tuple[str, str]  # a side and its spelling

_WARM_SECONDS, _TIMED_SECONDS, _BATCH_SECONDS = 0.004, 0.012, 0.0005
# Wide enough for any order of summation. It is there to catch a wrong translation.
_TOLERANCE = {"f64": 1e-8, "f32": 1e-3, "f16": 1e-2, "bf16": 4e-2}


def _mismatch(actual: Array, expected: Array, dtype: str) -> str | None:
    if actual.size != expected.size:
        return f"has shape {actual.shape}, not {expected.shape}"
    actual = actual.reshape(expected.shape).astype(expected.dtype, copy=False)
    if dtype not in _TOLERANCE:
        # A value on the edge of a step may fall either way.
        wrong = np.count_nonzero(actual != expected)
        return f"differs in {wrong} elements" if wrong > expected.size // 1000 else None
    sample = expected.reshape(-1)[:: max(1, expected.size // 4099)]
    typical = float(np.abs(sample[np.isfinite(sample)]).sum()) / max(sample.size, 1)
    with np.errstate(invalid="ignore"):
        doubtful = ~(np.abs(actual - expected) <= _TOLERANCE[dtype] * (np.abs(expected) + typical))
    actual, expected = actual[doubtful], expected[doubtful]
    wrong = np.count_nonzero((actual != expected) & ~(np.isnan(actual) & np.isnan(expected)))
    return f"is wrong in {wrong} elements" if wrong else None


class Timer:
    """Calls each set of buffers in turn. A set's last results stay alive, so that outputs rotate too."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.turns = cycle([(call.function, tuple(call.args), call.keywords, [None]) for call in calls])
        self.calls = calls  # they own buffers that are bound by address
        self.rotates = len(calls) > 1
        self.run(len(calls) if self.rotates else 1)

    def run(self, count: int) -> float:
        turns, rotates = list(islice(self.turns, count)), self.rotates
        start = time.perf_counter()
        for function, args, keywords, kept in turns:
            if rotates:
                kept[0] = None
            results = function(*args, **keywords) if keywords else function(*args)
            if rotates:
                kept[0] = results
            del results
        return (time.perf_counter() - start) / count

    def seconds(self) -> float:
        """The median time of a call, after enough calls to wake the threads and refill the caches."""
        start, calls, last = time.perf_counter(), 0, 0.0
        while calls < 2 or time.perf_counter() - start < _WARM_SECONDS:
            last = self.run(1)
            calls += 1
        batch, start = max(1, int(_BATCH_SECONDS / last)), time.perf_counter()
        times: list[float] = []
        while (
            len(times) < (3 if last < _TIMED_SECONDS else 1) or time.perf_counter() - start < _TIMED_SECONDS
        ):
            times.append(self.run(batch))
        return statistics.median(times)


class Library:
    def __init__(self, module: str) -> None:
        self.module = importlib.import_module(f"{__package__}.{module}")
        self.binders: dict[Key, Any] = {}
        self.timers: dict[Key, Timer] = {}
        self.sets: list[Inputs] = []

    def version(self) -> str:
        return str(self.module.VERSION)

    def build(self, case: Case, data: Path) -> dict[Key, str | None]:
        """For each spelling, why it cannot be timed, or None."""
        self.binders, self.timers, self.sets, self.case = {}, {}, [], case
        gc.collect()
        inputs, expected = pickle.loads(data.read_bytes())
        self.sets = [{name: aligned_copy(array) for name, array in inputs.items()}]
        problems: dict[Key, str | None] = {}
        for side, spelling, build in self.module.spellings(case):
            key = side, spelling
            try:
                bind = build(self.sets[0])
                call = bind(self.sets[0])
                outputs = call.outputs(call.function(*call.args, **(call.keywords or {})))
            except AssertionError:
                raise
            except Exception as error:
                problems[key] = f"{type(error).__name__}: {str(error).strip().splitlines()[0][:300]}"
                continue
            dtypes = [case.graph.nodes[name].dtype for name in case.graph.outputs]
            found = map(_mismatch, outputs, expected, dtypes)
            problems[key] = next((f"output {i} {text}" for i, text in enumerate(found) if text), None)
            self.binders[key] = bind
        return problems

    def rotate(self, sets: int) -> None:
        """Times calls over this many sets of buffers. Constant inputs, which may be packed, are shared."""
        first, varying = self.sets[0], self.case.graph.varying_inputs
        self.sets = [
            first,
            *({**first, **{n.name: aligned_copy(first[n.name]) for n in varying}} for _ in range(sets - 1)),
        ]

    def time(self, key: Key) -> float:
        if key not in self.timers:
            self.timers[key] = Timer([self.binders[key](inputs) for inputs in self.sets])
        return self.timers[key].seconds()


def main() -> None:
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)  # a stopped worker would never end
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.sched_setaffinity(0, map(int, sys.argv[2:]))  # before a library counts the cores
    library = Library(sys.argv[1])
    gc.freeze()  # what the imports made, so that collecting between ops is quick
    gc.disable()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        method, args = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(library, method)(*args), replies)
        replies.flush()


if __name__ == "__main__":
    main()
