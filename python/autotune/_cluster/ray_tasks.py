"""All that is asked of Ray: the cluster's kinds of hardware, and tasks that each hold one's node or GPU."""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlsplit

from .. import _folders, _native
from .._errors import BadInputError, Error, UnavailableError
from .node import Outcome, Request, SearchKilledError, describe, search

try:
    import ray
except ImportError as missing:
    raise UnavailableError(
        f"a cluster needs Ray: pip install 'autotune-kernels[ray]' ({missing})"
    ) from missing

_NODE_LABEL = "ray.io/node-id"
_CONNECT_SECONDS = 10
_ALL_LOST = "every node that could run it was lost"

Job = TypeVar("Job")


class Hardware(NamedTuple):
    """Nodes that are equal in all this would commit the same build, so one of them tunes for all."""

    cpu: str
    features: tuple[str, ...]
    cores: int  # those that the node gives to Ray, and that its processes may use
    gpu: str | None

    def __str__(self) -> str:
        return self.gpu or f"{self.cpu}, {self.cores} core{'s' * (self.cores != 1)}"


class Kind(NamedTuple):
    hardware: Hardware
    nodes: frozenset[str]
    cpus: float  # what a task must ask for to have a node to itself


def _require_listener(address: str) -> None:
    """Ray would try a wrong address for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname is None or parts.port is None:
            raise ValueError
    except ValueError:
        raise BadInputError(f"an address is HOST:PORT, ray://HOST:PORT or auto, not {address!r}") from None
    socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Joins a cluster that is running, unless the caller has joined one. It never starts one."""
    if ray.is_initialized():
        yield
        return
    address = address if address not in (None, "auto") else os.environ.get("RAY_ADDRESS")
    try:
        if address and address != "auto":
            _require_listener(address)
        ray.init(address or "auto", log_to_driver=False, logging_level=logging.ERROR)
    except BadInputError:
        raise
    except (OSError, RuntimeError, ValueError, ImportError) as error:
        raise UnavailableError(f"cannot join the Ray cluster at {address or 'auto'}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _living_nodes() -> dict[str, Any]:
    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}


def _cause_of(error: Exception) -> str:
    if isinstance(error, ray.exceptions.TaskUnschedulableError):
        return _ALL_LOST
    cause = getattr(error, "cause", None) or error
    lines = str(cause).strip().splitlines() or [type(cause).__name__]
    # Ray wraps what a worker cannot import in a traceback.
    return next((line for line in reversed(lines) if line.startswith("ModuleNotFoundError")), lines[0])


def _finish(tasks: dict[Any, tuple[Job, frozenset[str]]]) -> Iterator[tuple[Job, Any]]:
    """Takes out each task as it ends, and gives its job with its value or an UnavailableError."""
    while tasks:
        ready, _ = ray.wait(list(tasks), timeout=1)
        for task in ready:
            try:
                value = ray.get(task)
            except ray.exceptions.RayError as error:
                if isinstance(cause := getattr(error, "cause", None), BadInputError):
                    raise cause from None  # the caller's mistake, and not the node's
                value = UnavailableError(_cause_of(error))
            yield tasks.pop(task)[0], value
        if ready:
            continue
        # Ray may wait for ever for these nodes to return.
        living = _living_nodes()
        for task in [task for task, (_, nodes) in tasks.items() if nodes.isdisjoint(living)]:
            ray.cancel(task, force=True)
            yield tasks.pop(task)[0], UnavailableError(_ALL_LOST)


def _on_any_of(nodes: frozenset[str]) -> dict[str, str]:
    return {_NODE_LABEL: f"in({','.join(sorted(nodes))})"}


def survey(target: str, note: Callable[[str], None]) -> list[Kind]:
    """The kinds of node that can tune for the target. The others are noted, with the reason."""
    on_gpu = target.lower().startswith("cuda")
    resource = "GPU" if on_gpu else "CPU"
    remote = ray.remote(describe)
    tasks = {}
    for node_id, node in _living_nodes().items():
        if node["Resources"].get(resource, 0) >= 1:
            only = frozenset([node_id])
            placed = remote.options(num_cpus=0, num_gpus=int(on_gpu), label_selector=_on_any_of(only))
            tasks[placed.remote(target, _native.version)] = (node, only)

    groups: dict[tuple[Hardware, float], set[str]] = {}
    refusals = []
    for node, found in _finish(tasks):
        if isinstance(found, Error):
            refusals.append(f"the node {node['NodeManagerAddress']} cannot tune: {found}")
            continue
        cpus = 0 if on_gpu else node["Resources"]["CPU"]
        cores = 1 if on_gpu else min(int(cpus), found["cores"])
        hardware = Hardware(found["cpu"], tuple(found["features"]), cores, found["gpu"] if on_gpu else None)
        groups.setdefault((hardware, cpus), set()).add(node["NodeID"])
    if not groups:
        raise UnavailableError("\n".join(refusals) or f"no node of the cluster has a {resource}")
    for refusal in refusals:
        note(refusal)
    return [Kind(hardware, frozenset(nodes), cpus) for (hardware, cpus), nodes in sorted(groups.items())]


class Tasks(Generic[Job]):
    """Ray places the searches, and runs again any whose process, worker or node is lost."""

    def __init__(self, options: Mapping[str, Any], retries: int) -> None:
        self._options = options
        retried = [SearchKilledError]
        self._search = ray.remote(max_retries=retries, retry_exceptions=retried)(search)
        self._parcels: dict[str, Any] = {}  # each is sent once, however many tasks take it
        self._running: dict[Any, tuple[Job, frozenset[str]]] = {}

    def submit(self, job: Job, name: str, kind: Kind, parcel: str, requests: Sequence[Request]) -> None:
        if parcel not in self._parcels:
            self._parcels[parcel] = ray.put(_folders.read(parcel))
        on_gpu = kind.hardware.gpu is not None
        placed = self._search.options(
            name=f"autotune {name}",
            num_cpus=kind.cpus,
            num_gpus=int(on_gpu),
            label_selector=_on_any_of(kind.nodes),
        )
        options = dict(self._options)
        if options.get("threads") is None:
            options["threads"] = kind.hardware.cores
        self._running[placed.remote(self._parcels[parcel], requests, options, on_gpu)] = (job, kind.nodes)

    def outcomes(self) -> Iterator[tuple[Job, Outcome]]:
        """Also those of tasks that are submitted meanwhile."""
        for job, value in _finish(self._running):
            yield job, Outcome("", [], {}, value) if isinstance(value, Error) else value

    def close(self) -> None:
        for task in self._running:
            ray.cancel(task, force=True)
