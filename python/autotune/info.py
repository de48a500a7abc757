"""Reports on what the torch.compile backend did. AUTOTUNE_COLLECT_INFO prints them by itself."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ._errors import BadInputError
from ._reports import REPORTS, Window

__all__ = ["NAMES", "TAG", "Report", "report", "restore"]

NAMES = tuple(REPORTS)
TAG = "[autotune-info]"


@dataclass(frozen=True)
class Report:
    """`step` counts from 0, and is None for a report on the whole process."""

    name: str
    step: int | None
    data: dict[str, Any]

    def __str__(self) -> str:
        when = "" if self.step is None else f", step {self.step}"
        return f"autotune {self.name}{when}: " + "\n".join(REPORTS[self.name][1](self.data))

    def serialize(self) -> str:
        """One line of ASCII, which `restore` finds in a log."""
        return f"{TAG} {json.dumps({'name': self.name, 'step': self.step, 'data': self.data})}"


def report(name: str, *, details: bool = False) -> Report:
    """On everything that this process has compiled and run so far."""
    if name not in REPORTS:
        raise BadInputError(f"there is no report {name!r}; the reports are: {', '.join(NAMES)}")
    return Report(name, None, REPORTS[name][0](Window.whole(details)))


def _lines(log: str | bytes | os.PathLike[str] | Iterable[str | bytes]) -> Iterable[str | bytes]:
    if isinstance(log, os.PathLike):
        with open(log, "rb") as file:
            log = file.read()
    if isinstance(log, bytes):
        log = log.decode("utf-16" if log[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", errors="replace")
    return log.split("\n") if isinstance(log, str) else log


def restore(log: str | bytes | os.PathLike[str] | Iterable[str | bytes]) -> list[Report]:
    """The reports in a log: its text, its lines, or its `Path`.

    Anything may stand before and after a report on its line. One that was cut short is passed over.
    """
    reports = []
    for line in _lines(log):
        text = line.decode(errors="replace") if isinstance(line, bytes) else line
        start = 0
        while (start := text.find(TAG + " ", start)) >= 0:
            start += len(TAG) + 1
            try:
                fields, end = json.JSONDecoder().raw_decode(text, start)
                found = Report(fields["name"], fields["step"], fields["data"])
                str(found)  # it has the fields of its kind
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                continue
            reports.append(found)
            start = end
    return reports
