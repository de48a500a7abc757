"""Prints the reports that AUTOTUNE_COLLECT_INFO asks for."""

import atexit
import hashlib
import os
import re
import shutil
import subprocess
import sys
import warnings
from contextlib import suppress

from . import _history
from ._history import GraphRecord
from ._reports import REPORTS, Window
from .info import Report

_ON = ("1", "true", "yes", "y", "on")
_OFF = ("", "0", "false", "no", "n", "off")
_DRAWING_SECONDS = 60


def _draw(dot: str) -> list[str]:
    """Files are named by their content, so ranks and steps neither overwrite nor repeat one another."""
    folder = os.path.expanduser(os.environ.get("AUTOTUNE_INFO_DIR") or ".")
    stem = os.path.abspath(
        os.path.join(folder, f"autotune-subgraphs-{hashlib.sha256(dot.encode()).hexdigest()[:8]}")
    )
    try:
        os.makedirs(folder, exist_ok=True)
        with open(f"{stem}.dot", "w", encoding="utf-8") as file:
            file.write(dot)
    except OSError as error:
        print(f"autotune: cannot write {stem}.dot: {error.strerror}", file=sys.stderr)
        return []
    if not os.path.exists(f"{stem}.svg") and (program := shutil.which("dot")):
        with suppress(OSError, subprocess.SubprocessError):
            words = [program, "-Tsvg", f"{stem}.dot"]
            picture = subprocess.run(words, capture_output=True, check=True, timeout=_DRAWING_SECONDS).stdout
            with open(f"{stem}.svg", "wb") as image:
                image.write(picture)
    return [path for path in (f"{stem}.dot", f"{stem}.svg") if os.path.exists(path)]


class _Collector:
    def __init__(self, words: list[str]) -> None:
        named = [name for name in REPORTS if name in words]
        self._names = named if named and "all" not in words else list(REPORTS)
        self._details = "details" in words
        self._each_step = "step" in words
        self._at_exit = "exit" in words or not self._each_step
        self._serialize = os.environ.get("AUTOTUNE_SERIALIZE_INFO", "").strip().lower() not in _OFF
        self._step = 0
        self._steps_are_marked = False
        self._runs_before: dict[GraphRecord, int] = {}
        self._events_before = 0
        self._process = os.getpid()

    def _print(self, window: Window, step: int | None) -> None:
        for name in self._names:
            data = REPORTS[name][0](window)
            if name == "subgraph_relation" and window.runs:
                data["files"] = _draw(data["dot"])
            found = Report(name, step, data)
            # One write, so that other ranks' lines do not land inside it.
            sys.stderr.write(f"{found.serialize() if self._serialize else found}\n")
        sys.stderr.flush()

    def _this_step(self) -> Window:
        graphs, before = list(_history.graphs), self._runs_before
        runs = {one: one.runs - before.get(one, 0) for one in graphs if one.runs != before.get(one)}
        events = _history.events_so_far()[self._events_before :]
        return Window([one for one in graphs if one not in before], runs, events, self._details)

    def _end_step(self) -> None:
        window = self._this_step()
        self._runs_before |= {graph: graph.runs for graph in window.runs}
        self._events_before += len(window.events)
        self._print(window, self._step)
        self._step += 1

    def mark_step(self) -> None:
        self._steps_are_marked = True
        if self._each_step:
            self._end_step()

    def before_run(self, graph: GraphRecord) -> None:
        # In a program that marks no steps, one ends where the loop comes round.
        if self._each_step and not self._steps_are_marked and graph.runs > self._runs_before.get(graph, 0):
            self._end_step()

    def at_exit(self) -> None:
        if os.getpid() != self._process:
            return  # a forked worker's history is its parent's
        if self._each_step and (self._step == 0 or self._this_step().runs):
            self._end_step()
        if self._at_exit:
            self._print(Window.whole(self._details), None)


def start(request: str) -> None:
    words = [word for word in re.split(r"[\s,;:]+", request.lower()) if word not in _OFF]
    known = [*REPORTS, "all", "details", "step", "exit"]
    if unknown := [word for word in words if word not in known and word not in _ON]:
        message = (
            f"AUTOTUNE_COLLECT_INFO has no {', '.join(map(repr, unknown))}; it takes: {', '.join(known)}"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    if len(unknown) < len(words):
        collector = _Collector(words)
        _history.on_run, _history.on_step = collector.before_run, collector.mark_step
        atexit.register(collector.at_exit)
