"""What is left to do on a cluster, and what each finished task means for the caller's store.

An op is one task for each kind of hardware. A model is three steps: a task that shares its budget among its
pieces, a task for each of those, and one that commits the plan.
"""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from .. import _api, _command, _folders
from .._errors import Error
from . import Result
from .node import Outcome, Request
from .ray_tasks import Kind, Tasks

#: A line of `autotune pack --json`.
Packed = Mapping[str, Any]
Step = Literal["op", "share", "piece", "plan"]


class Job(NamedTuple):
    step: Step
    kind: Kind
    parcel: str  # its folder
    places: list[int]  # of the caller's ops that it is for: one for each request
    name: str


class Jobs:
    def __init__(
        self, ops: Sequence[Packed], folder: str, tasks: Tasks[Job], on_result: Callable[[Result], None]
    ) -> None:
        self._ops, self._folder, self._tasks, self._on_result = ops, folder, tasks, on_result
        self._store: str = ops[0]["store"]
        self._pieces_left: Counter[tuple[int, Kind]] = Counter()
        self._spoilt: set[tuple[int, Kind]] = set()  # models with a piece that failed
        self.results: list[tuple[int, Kind, Result]] = []
        self.failures: list[Error] = []

    def start(self, kinds: Sequence[Sequence[Kind]]) -> None:
        """`kinds` has, for each op, those to tune it on."""
        alike: dict[tuple[str, str | None], list[int]] = {}
        for place, op in enumerate(self._ops):
            if "pieces" in op:
                for kind in kinds[place]:
                    self._submit("share", kind, self._folder, [place], [op], pieces="list")
            else:
                alike.setdefault((op["op_id"], op["options"].get("target")), []).append(place)
        for places in alike.values():
            for kind in kinds[places[0]]:
                self._submit("op", kind, self._folder, places, [self._ops[place] for place in places])

    def _submit(
        self, step: Step, kind: Kind, folder: str, places: list[int], ops: Sequence[Packed], **options: Any
    ) -> None:
        job = Job(step, kind, os.path.join(folder, ops[0]["op_id"]), places, ops[0]["name"])
        requests = [
            Request(op["file"], {"dim": _api.dim_flags(op["dims"]), **self._ops[place]["options"], **options})
            for place, op in zip(places, ops, strict=True)
        ]
        self._tasks.submit(job, job.name, kind, job.parcel, requests)

    def finish(self, job: Job, outcome: Outcome) -> None:
        if outcome.error:
            self.failures.append(type(outcome.error)(f"{job.name} on {job.kind.hardware}: {outcome.error}"))
        searches = [line for lines in outcome.lines for line in lines if "search" in line]
        if not searches:
            self._merge(job, outcome.changed)
            self._report(job, outcome)
        elif not outcome.error:
            self._start_pieces(job, searches)
        if job.step == "piece":
            self._count_piece(job, failed=outcome.error is not None)

    def _start_pieces(self, model: Job, searches: Sequence[Result]) -> None:
        (place,) = model.places
        pieces = {piece["op_id"]: piece for piece in self._ops[place]["pieces"]}
        self._pieces_left[place, model.kind] = len(searches)
        for search in searches:
            piece = pieces[search["search"]] | {"dims": search["dims"]}
            self._submit("piece", model.kind, self._folder, [place], [piece], budget=search["budget"])

    def _count_piece(self, job: Job, failed: bool) -> None:
        (place,) = job.places
        model = (place, job.kind)
        self._pieces_left[model] -= 1
        if failed:
            self._spoilt.add(model)
        if self._pieces_left[model] > 0 or model in self._spoilt:
            return
        # Its first parcel lacks what the pieces have found since.
        op, folder = self._ops[place], tempfile.mkdtemp(dir=self._folder)
        packed = os.path.join(self._folder, op["op_id"], op["file"])
        (again,) = _command.run("pack", packed, {"store": self._store, "to": folder})
        self._submit("plan", job.kind, folder, [place], [again | {"dims": op["dims"]}], pieces="done")

    def _merge(self, job: Job, changed: _folders.Files) -> None:
        if not changed:
            return
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            _folders.write(folder, _folders.read(job.parcel) | changed)
            _command.objects_of([*_command.words("import", {"store": self._store}), f"{folder}/store"])

    def _report(self, job: Job, outcome: Outcome) -> None:
        for place, lines in zip(job.places, outcome.lines, strict=False):
            for result in lines:
                if job.step == "plan" and result["op_id"] != self._ops[place]["op_id"]:
                    continue  # a piece, whose own task has reported it
                result |= {"hardware": str(job.kind.hardware), "node": outcome.node}
                for ranked in result["top"]:
                    # The store may have kept a better result of its own.
                    path = os.path.join(self._store, ranked["library"])
                    ranked["library"] = path if os.path.exists(path) else None
                self.results.append((place, job.kind, result))
                self._on_result(result)
