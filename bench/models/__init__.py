"""Times whole models under torch.compile's backends. docs/figures.md gives the method."""

from typing import Any


def run_measurement(function: str, *args: Any) -> Any:
    from . import measure  # only the child process pays for importing PyTorch

    return getattr(measure, function)(*args)
