"""Puts the tracer's graph breaks and recompilations in the history that the reports read."""

import torch
from torch._dynamo import utils
from torch._dynamo.symbolic_convert import InstructionTranslator

from .. import _history
from .._history import TracerEvent


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def _note_graph_breaks() -> None:
    """The tracer meets a break more than once, and one that leaves no graph never reaches a backend."""
    for found in utils.graph_break_reasons:
        own = [frame for frame in found.user_stack if not frame.filename.startswith(torch.__path__[0])]
        frame = (own or found.user_stack or [None])[-1]
        source = f"{frame.filename}:{frame.lineno}" if frame else "unknown"
        if (event := TracerEvent("graph_break", _first_line(found.reason), source)) not in _history.events:
            _history.events.append(event)


def note_tracing() -> None:
    """For a backend to call when it is handed a graph."""
    _history.update_events = _note_graph_breaks
    _note_graph_breaks()
    compile_id = torch._guards.CompileContext.current_compile_id()
    if compile_id is None or not compile_id.frame_compile_id:
        return
    code = InstructionTranslator.current_tx().f_code
    # Each earlier graph of the function has just failed a guard, the latest first.
    for failure in utils.guard_failures.get(code, [])[-compile_id.frame_compile_id :][:1]:
        reason = _first_line(failure).partition(": ")[2]
        _history.events.append(TracerEvent("recompile", reason, f"{code.co_filename}:{code.co_firstlineno}"))
