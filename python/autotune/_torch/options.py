"""What `torch.compile(..., options=...)` may ask for."""

import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import torch

from .._errors import BadInputError

_BUDGET_OF_MODE = {"default": 0, "reduce-overhead": 0, "max-autotune": 10, "max-autotune-no-cudagraphs": 10}
_MOST_THREADS = 1024


@dataclass(frozen=True)
class Options:
    budget: float = 0
    store: str | None = None
    threads: int = 1
    topn: int | None = None
    target: str | None = None
    pack_weights: bool = True
    frozen_weights: bool = False
    verbose: bool = False

    @property
    def store_bytes(self) -> bytes:
        return os.fsencode(self.store or "")


def _refuse(name: str, wanted: str, value: Any) -> BadInputError:
    return BadInputError(f"the option {name} takes {wanted}, not {value!r}")


def _whole(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise _refuse(name, f"a whole number from {least} to {most}", value)
    return int(value)


def read_options(given: Mapping[str, Any] | None, mode: str | None) -> Options:
    if mode is not None and mode not in _BUDGET_OF_MODE:
        raise BadInputError(f"autotune has no mode {mode!r}; its modes are: {', '.join(_BUDGET_OF_MODE)}")
    known = [field.name for field in fields(Options)]
    values = {name: value for name, value in (given or {}).items() if value is not None}
    for name in values:
        if name not in known:
            raise BadInputError(f"autotune has no option {name!r}; its options are: {', '.join(known)}")

    budget = values.setdefault("budget", _BUDGET_OF_MODE[mode or "default"])
    if isinstance(budget, bool) or not isinstance(budget, numbers.Real) or not 0 <= float(budget) < math.inf:
        raise _refuse("budget", "seconds for each op, 0 or more", budget)
    values["budget"] = float(budget)
    values["threads"] = _whole("threads", values.get("threads", torch.get_num_threads()), 1, _MOST_THREADS)
    if "topn" in values:
        values["topn"] = _whole("topn", values["topn"], 0, 2**31 - 1)
    if "store" in values:
        if not isinstance(values["store"], str | os.PathLike):
            raise _refuse("store", "a path", values["store"])
        # A backward graph is compiled later, perhaps in another working folder.
        values["store"] = os.path.abspath(os.fsdecode(values["store"]))
    target = values.get("target", "cpu")
    if not isinstance(target, str) or target.lower().partition(":")[0] not in ("cpu", "cuda"):
        raise _refuse("target", 'text such as "cpu:x86-64-v3"', target)
    for name in ("pack_weights", "frozen_weights", "verbose"):
        if not isinstance(values.get(name, True), bool):
            raise _refuse(name, "True or False", values[name])
    return Options(**values)
