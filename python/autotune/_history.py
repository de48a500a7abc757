"""What the torch.compile backend has done in this process."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Operand:
    text: str
    #: The index of the step that computes it, or None for an argument of the graph.
    producer: int | None
    is_weight: bool


@dataclass
class StepRecord:
    """A fused op, or a node that PyTorch runs."""

    name: str
    source: str
    #: The path of the innermost module that it came from; empty if there is none.
    module: str
    ops: list[str] = field(default_factory=list)
    inputs: list[Operand] = field(default_factory=list)
    op_id: str | None = None
    graph: dict[str, Any] | None = None
    #: Of its kernel: "store", "compiled", "tuned", "missing", or "shared" with an earlier step of its graph.
    origin: str | None = None
    #: Why PyTorch runs it.
    fallback: str | None = None


@dataclass(eq=False)
class GraphRecord:
    number: int
    kind: str
    steps: list[StepRecord]
    results: list[Operand]
    runs: int = 0

    def note_run(self) -> None:
        if on_run is not None:
            on_run(self)
        self.runs += 1


@dataclass(frozen=True)
class TracerEvent:
    #: "graph_break" or "recompile".
    kind: str
    reason: str
    source: str


graphs: list[GraphRecord] = []
events: list[TracerEvent] = []
#: Adds those that have come about since the last graph.
update_events: Callable[[], None] | None = None
#: Called before each run of a graph.
on_run: Callable[[GraphRecord], None] | None = None
#: Called where the program marks the end of a step.
on_step: Callable[[], None] | None = None


def events_so_far() -> list[TracerEvent]:
    if update_events is not None:
        update_events()
    return list(events)


def add_graph(kind: str, steps: list[StepRecord], results: list[Operand]) -> GraphRecord:
    graphs.append(GraphRecord(len(graphs), kind, steps, results))
    return graphs[-1]
