"""Gets the kernels of a graph's ops from the store, and has the command make those that are missing."""

import json
import os
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .. import _command, _front_end
from .._api import _gpu_for, _note_miss, open_handle
from .._errors import NotFoundError, UnavailableError, WorkFailedError
from .._kernel import Kernel
from .options import Options
from .translate import Translation

Origin = Literal["store", "compiled", "tuned"]


@dataclass
class Found:
    kernel: Kernel | None
    origin: Origin = "store"
    #: Why there is no kernel.
    reason: str = ""


def _target(op: Translation, options: Options) -> str | None:
    """A graph may have tensors on both kinds of device, and the option speaks for one."""
    if (options.target or "").lower().startswith(op.device.type):
        return options.target
    return "cuda" if op.device.type == "cuda" else None


def _gpu(op: Translation) -> int:
    return _gpu_for("cuda", op.device.index) if op.device.type == "cuda" else -1


def _load(op: Translation, options: Options, build_id: str = "") -> Kernel | None:
    try:
        identity = op.identity
        handle = open_handle(
            identity.op_id,
            identity.signature,
            options.store,
            options.threads,
            1,
            build_id,
            _gpu(op),
            in_graph=True,
        )
    except NotFoundError:
        return None
    return Kernel(handle, (), op.name)


def _answers(kernel: Kernel, op: Translation, options: Options) -> bool:
    """Whether the command would have nothing to add. Asking it costs a process for each graph."""
    build = kernel._manifest["build"]
    if build["device"] == "cpu" and build["threads"] != options.threads:
        return False
    if _target(op, options) not in (None, "cuda", build["target"]):
        return False
    sizes = [symbol.hint for symbol in op.identity.symbols]
    return options.budget == 0 or any(
        not bucket["provisional"]
        and bucket["details"].get("effort", {}).get("budget", 0) >= options.budget
        and all(
            low <= size <= high for low, size, high in zip(bucket["low"], sizes, bucket["high"], strict=True)
        )
        for bucket in kernel._manifest["buckets"]
    )


def _make(
    ops: Sequence[Translation], options: Options, target: str | None
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """What the command printed, or else the message for each op that failed, by name."""
    _gpu_for(target, None)  # raises if this machine cannot run the target
    symbols = {symbol.name: symbol.hint for op in ops for symbol in op.identity.symbols}
    flags = {
        "store": options.store,
        "threads": options.threads,
        "target": target,
        "dim": [f"{name}={size}" for name, size in symbols.items()],
    }
    with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
        paths = [os.path.join(folder, f"{op.name}.json") for op in ops]
        for path, op in dict(zip(paths, ops, strict=True)).items():
            with open(path, "w") as file:
                json.dump({"name": op.name} | op.identity.graph, file)
        if options.budget == 0:
            command = [*_command.words("defer", flags), *paths]
        else:
            searching = {"budget": options.budget, "topn": options.topn, "read-next": True}
            command = [*_command.words("tune", flags | searching), *dict.fromkeys(paths)]
        try:
            return _command.objects_of(command, verbose=options.verbose), {}
        except WorkFailedError as error:
            text = f"autotune: error: {error}"
            found = {op.name: text.partition(f"autotune: error: {op.name}: ")[2] for op in ops}
            return [], {name: message.splitlines()[0] for name, message in found.items() if message}


def find_kernels(ops: Sequence[Translation], options: Options) -> dict[str, Found]:
    """By op id."""
    distinct = {op.identity.op_id: op for op in ops}
    found = {op_id: Found(_load(op, options)) for op_id, op in distinct.items()}
    try:
        is_bundle = _front_end.is_bundle(options.store_bytes)
    except OSError as error:
        raise UnavailableError(str(error)) from None
    if is_bundle:
        for op_id, op in distinct.items():
            if found[op_id].kernel is None:
                found[op_id].reason = "the bundle lacks its fused op"
                if os.environ.get("AUTOTUNE_PROFILE_DIR"):  # a bundle's misses have nowhere else to go
                    _note_miss(
                        {"name": op.name} | op.identity.graph, {}, options.store, options.threads, _gpu(op)
                    )
        return found

    def is_wanted(op: Translation) -> bool:
        kernel = found[op.identity.op_id].kernel
        return kernel is None or not _answers(kernel, op, options)

    wanted = [distinct[op.identity.op_id] for op in ops if is_wanted(distinct[op.identity.op_id])]
    for target in dict.fromkeys(_target(op, options) for op in wanted):
        batch = [op for op in wanted if _target(op, options) == target]
        try:
            results, failures = _make(batch, options, target)
        except UnavailableError as error:
            if any(found[op.identity.op_id].kernel is None for op in batch):
                raise
            warnings.warn(f"autotune serves the kernels that it has: {error}", RuntimeWarning, stacklevel=2)
            continue
        printed = {result["op_id"]: result for result in results}
        for op_id, op in {op.identity.op_id: op for op in batch}.items():
            result = printed.get(op_id, {})
            # The very build that was asked for, which need not be the one that the runtime prefers.
            kernel = None if op.name in failures else _load(op, options, result.get("build_id", ""))
            reason = (
                "" if kernel else f"its fused op failed: {failures.get(op.name, 'nothing was committed')}"
            )
            origin: Origin = "store" if result.get("cached") else "tuned" if options.budget else "compiled"
            found[op_id] = Found(kernel, origin, reason)
    return found
