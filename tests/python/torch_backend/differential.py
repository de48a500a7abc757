"""Holds torch.compile against eager on random programs: `python differential.py FIRST_SEED COUNT`."""

import re
import sys
import warnings
from collections import Counter, defaultdict
from dataclasses import replace

import torch
from random_programs import data, namespace, random_program

from autotune import _history

# Tracing and starting the compiler cost the same for a graph of several programs as for one.
PROGRAMS_IN_GRAPH = 16


def observe(programs, backend=None, wide=False):
    """For each program, by name: what each call gave, left in its arguments, and gave as their gradients."""
    scope = namespace(wide)
    exec("\n".join(program.text() for program in programs), scope)
    each = ", ".join(f"program_{program.seed}(*args[{index}])" for index, program in enumerate(programs))
    exec(f"def together(*args): return [{each}]", scope)
    function = scope["together"]
    if backend:
        torch.compiler.reset()
        _history.graphs.clear()
        function = torch.compile(function, backend=backend, fullgraph=True, dynamic=programs[0].is_dynamic)

    seen = [{} for _ in programs]
    for call, args in enumerate(zip(*(scope[f"calls_{one.seed}"]() for one in programs), strict=True)):
        results = function(*args)
        tracked = [one for own in results for one in own if one.requires_grad]
        torch.autograd.backward(tracked, [data(call, one.shape, one.dtype) for one in tracked])
        for program, own, given, returned in zip(programs, seen, args, results, strict=True):
            tensors = dict(zip([*program.arguments, *program.weights], given, strict=True))
            for name, tensor in list(tensors.items()):
                if tensor.is_leaf and tensor.requires_grad:
                    tensors[f"{name}.grad"] = torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
            tensors |= zip(program.results, returned, strict=True)
            own |= {f"{name} of call {call}": tensor.detach().clone() for name, tensor in tensors.items()}
    return seen


def _are_same(a, b):
    return (a == b) | (a.isnan() & b.isnan())


def _wrong_elements(got, eager, wide, epsilon):
    """A float may be as far from eager's as rounding takes eager's from the same program in f64."""
    if not eager.is_floating_point():
        return got != eager
    got, eager, wide = got.double(), eager.double(), wide.double()
    gaps = (eager - wide).abs().nan_to_num(0, 0, 0)
    allowed = 16 * epsilon * (eager.abs() + 1) + 8 * (gaps.max() if gaps.numel() else 0)
    is_near = eager.isfinite() & ((got - eager).abs() <= allowed)
    # Where eager overflows or underflows on the way, a kernel that keeps more bits need not.
    is_open = ~(eager.isfinite() & wide.isfinite()) & ~_are_same(eager, wide)
    return ~(_are_same(got, eager) | is_near | is_open)


def _difference(program, got, eager, wide):
    used = [name for name in ("bf16", "f16") if re.search(rf"\b{name}\b", program.text())]
    epsilon = torch.finfo(namespace()[[*used, "f32"][0]]).eps
    for name, wanted in eager.items():
        if (got[name].dtype, got[name].shape) != (wanted.dtype, wanted.shape):
            return f"{name} is {got[name].dtype} {got[name].shape}, not {wanted.dtype} {wanted.shape}"
        wrong = _wrong_elements(got[name], wanted, wide[name], epsilon)
        if wrong.any():
            ours, theirs, exact = (one[wrong][:4].tolist() for one in (got[name], wanted, wide[name]))
            return f"{name} has {ours} for {theirs} (in f64 {exact}); {wrong.sum()} of {wrong.numel()} differ"
    return None


def differences(programs, backend):
    """For each, how the backend departs from eager, or None."""
    try:
        got = observe(programs, backend)
    except Exception as error:
        if len(programs) > 1:
            return [differences([one], backend)[0] for one in programs]
        return [f"{type(error).__name__}: {str(error)[:400]}"]
    return list(map(_difference, programs, got, observe(programs), observe(programs, wide=True)))


def runs_in_eager(program):
    try:
        observe([program])
        observe([program], wide=True)
    except (RuntimeError, NameError):
        return False
    return True


def shrunk(program, difference):
    """Leaves out each result and statement that the failure does not need."""
    for part in ("results", "statements"):
        for index in reversed(range(len(getattr(program, part)))):
            lines = getattr(program, part)
            smaller = replace(program, **{part: lines[:index] + lines[index + 1 :]})
            if runs_in_eager(smaller) and (found := differences([smaller], "autotune")[0]):
                program, difference = smaller, found
    return program, difference


def _graphs(first_seed, count):
    alike, seed = defaultdict(list), first_seed
    while count > 0:
        if runs_in_eager(program := random_program(seed)):
            alike[program.trains, program.is_dynamic, program.shares_memory and seed].append(program)
            count -= 1
        seed += 1
    for programs in alike.values():
        for start in range(0, len(programs), PROGRAMS_IN_GRAPH):
            yield programs[start : start + PROGRAMS_IN_GRAPH]


def run(first_seed, count):
    """Prints each failure, and returns the count of each outcome."""
    outcomes = Counter()
    for programs in _graphs(first_seed, count):
        for program, difference in zip(programs, differences(programs, "autotune"), strict=True):
            if difference is None:
                outcomes["right"] += 1
                continue
            if differences([program], "aot_eager")[0]:
                outcome = "PyTorch's own"
            else:
                outcome = "wrong"
                program, difference = shrunk(program, difference)
            outcomes[outcome] += 1
            print(
                f"# {outcome}, with dynamic={program.is_dynamic}: {difference}\n{program.text()}\n",
                flush=True,
            )
    return outcomes


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # of a variance over one element
    found = run(*map(int, sys.argv[1:]))
    print(dict(found))
    sys.exit(found["wrong"] > 0)
