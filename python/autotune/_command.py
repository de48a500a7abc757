"""Runs the `autotune` command. Reading ops and compiling them stay out of the caller's process."""

import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ._errors import BadInputError, Error, InternalError, UnavailableError, WorkFailedError

PROGRAM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "autotune")

NOT_INSTALLED = "this takes the autotune command, which is not installed: pip install autotune-kernels"

Path = str | os.PathLike[str]
Op = Path | Mapping[str, Any]

_ERROR_OF_EXIT_CODE: dict[int, type[Error]] = {1: WorkFailedError, 2: BadInputError, 3: UnavailableError}
INTERRUPTED = 130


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


def words(command: str, options: Mapping[str, Any]) -> list[str]:
    """A command line, up to its operands. An option that is None is left out, and a list repeats it."""
    return [PROGRAM, command, "--json", *_flags(options), "--"]


def error_of(code: int, log: str) -> Error:
    for prefix, kind in (
        ("autotune: internal error: ", InternalError),
        ("autotune: error: ", _ERROR_OF_EXIT_CODE.get(code, InternalError)),
    ):
        _, found, message = f"\n{log}".partition(f"\n{prefix}")
        if found:
            return kind(message.rstrip())
    return InternalError(f"{PROGRAM} ended with status {code}\n{log}".rstrip())


def execute(
    command: Sequence[str], text: bytes = b"", environment: Mapping[str, str] | None = None
) -> tuple[int, bytes, str]:
    """The exit code, and what went to standard output and error."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)
    except OSError as error:
        if not os.path.exists(PROGRAM):
            raise UnavailableError(NOT_INSTALLED) from None
        raise UnavailableError(f"cannot start {command[0]}: {error.strerror}") from error
    except ValueError as error:
        raise BadInputError(str(error)) from error
    with process:
        try:
            printed, logged = process.communicate(text)
        except BaseException:
            process.send_signal(signal.SIGINT)  # it keeps the trials so far
            process.wait()
            raise
    return process.returncode, printed, logged.decode(errors="replace")


def operand_of(op: Op) -> tuple[str, bytes]:
    """The word that names the op, and the standard input that goes with it."""
    if isinstance(op, Mapping):
        return "-", json.dumps(_plain(op)).encode()
    if isinstance(op, str) and op.lstrip().startswith("{") and not os.path.exists(op):
        raise BadInputError("an op is a path or a dict, not JSON text: pass json.loads(text)")
    if isinstance(op, str | os.PathLike):
        return os.fspath(op), b""
    advice = ""
    if callable(op):
        advice = ': PyTorch code goes to torch.compile(model, backend="autotune")'
    elif isinstance(op, list | tuple):
        advice = ": pass one op at a time"
    raise BadInputError(f"an op is a path or a dict, not a {type(op).__name__}{advice}")


def objects_of(command: Sequence[str], text: bytes = b"", *, verbose: bool = False) -> list[dict[str, Any]]:
    """The JSON objects that a command line prints."""
    code, printed, log = execute(command, text)
    if verbose:
        sys.stderr.write(log)
    if code in (INTERRUPTED, -signal.SIGINT):
        raise KeyboardInterrupt
    if code != 0:
        raise error_of(code, log)
    return [json.loads(line) for line in printed.splitlines()]


def run(command: str, op: Op, options: Mapping[str, Any], *, verbose: bool = False) -> list[dict[str, Any]]:
    """The JSON objects that the command prints for one op."""
    operand, text = operand_of(op)
    if not text and os.path.isdir(operand):
        raise BadInputError(f"{operand} is a folder, not an op: name one of its files")
    return objects_of([*words(command, options), operand], text, verbose=verbose)
