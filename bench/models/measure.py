"""The measurements, each of which wants a process of its own."""

import argparse
import copy
import dataclasses
import random
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

from . import zoo
from .sides import make_side

Json = dict[str, Any]

_SLOT_SECONDS = 0.1
_SETTLING_SECONDS = 0.02  # for the last side's threads to stop spinning


def _load(name: str, dtype: str, arguments: argparse.Namespace) -> tuple[Any, tuple[Any, ...], str]:
    spec = zoo.MODELS[name]
    length = spec.length and (arguments.length or spec.length)
    spec = dataclasses.replace(spec, batch=arguments.batch or spec.batch, length=length)
    return *zoo.load(spec, dtype), f"{name}-{spec.batch}x{spec.length}"


def _error(got: Any, wanted: Any) -> float:
    return float((got.double() - wanted.double()).norm() / wanted.double().norm())


def _slot(call: Callable[[], Any]) -> float:
    """Seconds for a call, after one that is not timed."""
    time.sleep(_SETTLING_SECONDS)
    call()
    times: list[float] = []
    while sum(times) < _SLOT_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _share_in_kernels(call: Callable[[], Any]) -> float:
    """Of a call's wall time, the part inside our kernels' own calls."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for _ in range(3):
            with torch.profiler.record_function("call"):
                call()
    totals = {event.key: event.cpu_time_total for event in profile.key_averages()}
    return float(sum(total for key, total in totals.items() if key.startswith("autotune::")) / totals["call"])


def speed(name: str, dtype: str, threads: int, arguments: argparse.Namespace) -> Json:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    model, inputs, label = _load(name, dtype, arguments)
    # ONNX Runtime has no bf16 products on a CPU.
    names = [side for side in arguments.sides if side != "onnxruntime" or dtype == "f32"]
    sides = {side: make_side(side, model, inputs, label, arguments) for side in names}
    exact = copy.deepcopy(model).float()(*(one.float() if one.is_floating_point() else one for one in inputs))
    errors = {side: _error(call(), exact) for side, call in sides.items()}
    del exact

    times: dict[str, list[float]] = {side: [] for side in sides}
    order = random.Random(0)
    for _ in range(arguments.rounds):
        for side in order.sample(names, len(names)):
            times[side].append(_slot(sides[side]))
    ours = times["autotune"]
    return {
        "seconds": statistics.median(ours),
        "ratios": {
            side: statistics.median(theirs / mine for theirs, mine in zip(rounds, ours, strict=True))
            for side, rounds in times.items()
        },
        "errors": errors,
        "share": _share_in_kernels(sides["autotune"]),
    }


def first_result(name: str, side: str, arguments: argparse.Namespace) -> Json:
    """From `torch.compile` to the first output. The caller gives it empty caches."""
    torch.set_grad_enabled(False)
    model, inputs, label = _load(name, "f32", arguments)
    start = time.perf_counter()
    make_side(side, model, inputs, label, arguments)
    return {"seconds": time.perf_counter() - start}


def gradients(name: str, arguments: argparse.Namespace) -> Json:
    """Of one step with dropout off: the error of all the gradients as one vector, and of the output."""
    model, inputs, _ = _load(name, "f32", arguments)
    options = {"store": arguments.caches / "store"}
    found = []
    for function in (model, torch.compile(model, backend="autotune", options=options)):
        model.zero_grad()
        output = function(*inputs)
        rows = output.flatten(0, -2)
        torch.nn.functional.cross_entropy(rows, torch.arange(len(rows)) % rows.shape[1]).backward()
        flat = [weight.grad.flatten() for weight in model.parameters() if weight.grad is not None]
        found.append((output.detach(), torch.cat(flat)))
    return {"output": _error(found[1][0], found[0][0]), "gradients": _error(found[1][1], found[0][1])}
