"""`autotune tune-many`, once the command has checked its options."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from .._command import INTERRUPTED
from .._errors import BadInputError, Error, UnavailableError
from . import Result
from .api import DEFAULT_RETRIES

_REPEATED = ("dim", "input", "compile-options")


def _note(text: str) -> None:
    print(f"autotune: {text}", file=sys.stderr)


def _time_text(nanoseconds: float) -> str:
    for unit, scale in (("ns", 1), ("us", 1e3), ("ms", 1e6)):
        if nanoseconds < 999.5 * scale:
            return f"{nanoseconds / scale:.3g} {unit}"
    return f"{nanoseconds / 1e9:.3g} s"


def _summary(result: Result) -> str:
    sizes = " ".join(f"{symbol}={size}" for symbol, size in result["dims"].items())
    parts = [_time_text(result["best_ns"]) if result["best_ns"] else "not timed"]
    if result["best_ns"] and result["default_ns"]:
        parts.append(f"{result['default_ns'] / result['best_ns']:.2f}x")
    parts.append(f"{result['trials']} trial{'s' * (result['trials'] != 1)}")
    if result.get("left_out"):
        parts.append("with nodes left out, which `autotune show` lists")
    origin = "cached" if result["cached"] else result["node"]
    return f"{result['name']}{sizes and ' at '}{sizes} on {result['hardware']}: {', '.join(parts)} ({origin})"


def main(words: Sequence[str]) -> int:
    """`words` are NAME=VALUE for each option, then "--", then the operands."""
    end = words.index("--")
    options: dict[str, Any] = {}
    for name, _, value in (word.partition("=") for word in words[:end]):
        options[name] = [*options.get(name, []), value] if name in _REPEATED else value
    text_of = json.dumps if options.pop("json", None) else _summary
    address, retries = options.pop("address", None), int(options.pop("retries", DEFAULT_RETRIES))

    # Ray prints remarks of its own to standard output.
    with os.fdopen(os.dup(1), "w", buffering=1) as results:
        os.dup2(2, 1)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            from .spread import spread  # it fails without Ray

            operands = [(word, sys.stdin.buffer.read() if word == "-" else b"") for word in words[end + 1 :]]
            spread(operands, options, address, retries, lambda one: print(text_of(one), file=results), _note)
        except KeyboardInterrupt:
            _note("interrupted; the ops that were finished are committed")
            return INTERRUPTED
        except Error as error:
            _note(f"error: {error}")
            return 2 if isinstance(error, BadInputError) else 3 if isinstance(error, UnavailableError) else 1
    return 0
