"""Tunes a kernel that is given as a string, on arrays."""

import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import _command
from ._api import tune
from ._errors import BadInputError
from ._kernel import Kernel

_FILE_NAMES = {"c": "kernel.c", "c++": "kernel.cpp", "cuda": "kernel.cu", "opencl": "kernel.cl"}


class Tuning(NamedTuple):
    """`trials` has a record for each config, as `autotune log --json` prints them."""

    kernel: Kernel
    best: dict[str, Any]
    trials: list[dict[str, Any]]


def _language_of(source: str) -> str:
    return "cuda" if "__global__" in source else "opencl" if "__kernel" in source else "c"


def _as_reals(array: Any) -> Any:
    return array[..., None].copy().view(array.real.dtype) if array.dtype.kind == "c" else array


def _saved(array: Any, folder: str) -> dict[str, Any]:
    import numpy as np

    path = os.path.join(folder, f"{len(os.listdir(folder))}.npy")
    np.save(path, _as_reals(np.asarray(array)))
    return {"file": path}


def _argument(value: Any, folder: str) -> Any:
    if isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real):
        return {"runtime": True, "fill": f"{float(value.imag)!r} if i else {float(value.real)!r}"}
    if not getattr(value, "shape", ()):
        return value
    value = _as_reals(value)
    kind = "bool" if value.dtype.kind == "b" else f"{value.dtype.kind}{8 * value.dtype.itemsize}"
    return {"shape": value.shape, "dtype": kind} | _saved(value, folder)


def _by_name(answers: Sequence[Any], arguments: dict[str, Any] | list[Any]) -> dict[str, Any]:
    """Arguments in a list that have an answer get a name for it."""
    if len(answers) != len(arguments):
        raise BadInputError(f"answer has {len(answers)} items, and args has {len(arguments)}")
    named = {}
    for place, (answer, argument) in enumerate(zip(answers, arguments, strict=True)):
        if answer is None:
            continue
        if isinstance(arguments, dict):
            named[argument] = answer
        elif isinstance(entry := arguments[place], dict):
            named[entry.setdefault("name", f"arg{place}")] = answer
        else:
            raise BadInputError(f"answer[{place}] is for a number, which no kernel changes")
    return named


def tune_source(
    source: str,
    entry: str,
    args: Mapping[str, Any] | Sequence[Any],
    knobs: Mapping[str, Any],
    *,
    language: str | None = None,
    answer: Mapping[str, Any] | Sequence[Any] | None = None,
    spec: Mapping[str, Any] | None = None,
    **options: Any,
) -> Tuning:
    """Searches the knobs of the function `entry`, commits the best, and returns it with every trial.

    `args` has a NumPy array, a number or a spec's entry for each parameter, by name or in order. `answer` has
    the expected values of outputs, by name, or in the order of `args` with None for the others. `spec` has
    other keys of a spec, such as "grid", "block" and "constraints", and the rest are the options of `tune`.
    """
    import tempfile  # slow to import, and serving never needs it

    language = (language or _language_of(source)).lower()
    if language not in _FILE_NAMES:
        raise BadInputError(f"language takes {', '.join(_FILE_NAMES)}, not {language!r}")
    whole = dict(spec or {})
    whole["files"] = {**whole.get("files", {}), _FILE_NAMES[language]: source}
    whole["kernel"] = {**whole.get("kernel", {}), "source": _FILE_NAMES[language], "entry": entry}
    whole["knobs"] = {name: list(one) if isinstance(one, range) else one for name, one in knobs.items()}
    with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
        whole["args"] = (
            {name: _argument(value, folder) for name, value in args.items()}
            if isinstance(args, Mapping)
            else [_argument(value, folder) for value in args]
        )
        if isinstance(answer, Sequence):
            answer = _by_name(answer, whole["args"])
        if answer:
            outputs = {name: _saved(value, folder) for name, value in answer.items()}
            whole["reference"] = {**whole.get("reference", {}), "outputs": outputs}
        kernel = tune(whole, **options)
    log = _command.words("log", {"store": options.get("store"), "stage": "search"})
    trials = _command.objects_of([*log, *(result["key"] for result in kernel.results)])
    return Tuning(kernel, kernel.results[-1]["top"][0]["config"], trials)
