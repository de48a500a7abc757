"""Tuning on many machines, as callers see it."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from .. import _api, _command
from .._command import Op, Path
from .._errors import BadInputError
from . import Result

DEFAULT_RETRIES = 3


def tune_many(
    ops: Iterable[Op] | Op | None = None,
    address: str | None = None,
    *,
    topn: int | None = None,
    threads: int | None = None,
    budget: float | str | None = None,
    trials: int | None = None,
    store: Path | None = None,
    dims: _api.Dims | None = None,
    inputs: _api.Inputs | None = None,
    target: str | None = None,
    cache: Literal["hot", "cold"] = "hot",
    strategy: str | None = None,
    seed: int | None = None,
    timeout: float | str | None = None,
    force: bool = False,
    force_unknown: bool = False,
    same_bits: bool = False,
    compile_options: Sequence[str] = (),
    retries: int = DEFAULT_RETRIES,
    on_result: Callable[[Result], None] | None = None,
) -> list[Result]:
    """Tunes each op once for each kind of hardware in a running Ray cluster, and commits to `store`.

    An op is a path, a folder of ops or a dict; without `ops`, they are the store's pending ones. The other
    options are those of `tune`. Returns what `autotune tune --json` prints for each op, kind and bucket, in
    that order, with `hardware` and `node` added. If an op fails, the others are finished and committed before
    the error is raised.
    """
    from .spread import spread  # slow to import, and serving never needs it

    if not isinstance(retries, int) or retries < 0:
        raise BadInputError(f"retries takes a whole number of 0 or more, not {retries!r}")
    listed = [ops] if isinstance(ops, str | os.PathLike | Mapping) else ops
    operands = [_command.operand_of(op) for op in listed or ()]
    if ops is not None and not operands:
        return []
    options = {
        "topn": topn,
        "threads": threads,
        "budget": budget,
        "trials": trials,
        "store": store,
        "target": target,
        "cache": cache,
        "strategy": strategy,
        "seed": seed,
        "timeout": timeout,
        "force": bool(force),
        "force-unknown": bool(force_unknown),
        "same-bits": bool(same_bits),
        "compile-options": compile_options if isinstance(compile_options, str) else list(compile_options),
    }

    def note(text: str) -> None:
        warnings.warn(text, RuntimeWarning, stacklevel=2)

    with _api.reading_options(dims, inputs) as reading:
        return spread(operands, options | reading, address, retries, on_result or (lambda _: None), note)
