"""Runs the `autotune` command. Reading ops and compiling them stay out of the caller's process."""

import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from ._errors import BadInputError, Error, InternalError, UnavailableError, WorkFailedError

PROGRAM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "autotune")

Path = str | os.PathLike[str]
Op = Path | Mapping[str, Any]

_ERROR_OF_EXIT_CODE: dict[int, type[Error]] = {1: WorkFailedError, 2: BadInputError, 3: UnavailableError}
_INTERRUPTED = 130


def _plain(value: Any) -> Any:
    """The value in JSON's own types. A graph spells infinities and NaN as text."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(float(value))
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value).__name__ == "dtype" or type(value).__name__.endswith("DType"):
        return str(value).removeprefix("torch.")
    if hasattr(value, "tolist") and not isinstance(value, type):
        return _plain(value.tolist())
    raise BadInputError(f"an op cannot hold a {type(value).__name__}: {value!r}")


def _flags(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for name, value in options.items():
        for one in value if isinstance(value, list) else [value]:
            if one is not None:
                text = os.fspath(one) if isinstance(one, os.PathLike) else one
                flags.append(f"--{name}={text}")
    return flags


def _error_of(code: int, log: str) -> BaseException:
    if code in (_INTERRUPTED, -signal.SIGINT):
        return KeyboardInterrupt()
    for prefix, kind in (
        ("autotune: internal error: ", InternalError),
        ("autotune: error: ", _ERROR_OF_EXIT_CODE.get(code, InternalError)),
    ):
        _, found, message = f"\n{log}".partition(f"\n{prefix}")
        if found:
            return kind(message.rstrip())
    return InternalError(f"{PROGRAM} ended with status {code}\n{log}".rstrip())


def run(command: str, op: Op, options: Mapping[str, Any], *, verbose: bool = False) -> list[dict[str, Any]]:
    """The JSON objects that the command prints. An option that is None is left out, and a list repeats it."""
    if isinstance(op, Mapping):
        operand, text = "-", json.dumps(_plain(op)).encode()
    elif isinstance(op, str | os.PathLike):
        operand, text = os.fspath(op), b""
        if os.path.isdir(operand):
            raise BadInputError(f"{operand} is a folder, not an op")
    else:
        raise BadInputError(f"an op is a path or a dict, not a {type(op).__name__}")

    words = [PROGRAM, command, "--json", *_flags(options), "--", operand]
    try:
        process = subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
    except OSError as error:
        raise UnavailableError(f"cannot start {PROGRAM}: {error.strerror}") from error
    except ValueError as error:
        raise BadInputError(str(error)) from error
    with process:
        try:
            printed, logged = process.communicate(text)
        except BaseException:
            process.send_signal(signal.SIGINT)  # it keeps the trials so far
            process.wait()
            raise

    log = logged.decode(errors="replace")
    if verbose:
        sys.stderr.write(log)
    if process.returncode != 0:
        raise _error_of(process.returncode, log)
    return [json.loads(line) for line in printed.splitlines()]
