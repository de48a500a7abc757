"""autotune, tuned and at its default config."""

from collections.abc import Callable
from functools import partial

import autotune

from .side import Call, Case, Inputs, Spellings, in_layout

VERSION = autotune.__version__


def tune(case: Case) -> autotune.Kernel:
    graph = case.graph
    return autotune.tune(
        graph.path,
        threads=case.threads,
        store=case.store,
        dims=graph.sizes,
        budget=case.budget,
        cache="cold" if case.cache == "cold" else "hot",
    )


def _build(case: Case, tuned: bool, first: Inputs) -> Callable[[Inputs], Call]:
    graph = case.graph
    if tuned:
        kernel = tune(case)
    else:
        kernel = autotune.compile(
            graph.path, config="default", threads=case.threads, store=case.store, dims=graph.sizes
        )
    constants = [in_layout(graph, first, node.name) for node in graph.inputs if node.keys.get("constant")]
    if constants:
        kernel = kernel.prepare(*constants)
    in_place = any(output.into for output in kernel.outputs)

    def bind(inputs: Inputs) -> Call:
        args = [in_layout(graph, inputs, node.name) for node in graph.varying_inputs]
        if not in_place:
            return Call(kernel, args, list, {"out": kernel(*args)})
        # Each call overwrites an input, so the results come from a call on fresh ones.
        args = [in_layout(graph, {n.name: inputs[n.name].copy()}, n.name) for n in graph.varying_inputs]
        out = kernel(*args)
        results = [array.copy() for array in out]
        return Call(kernel, args, lambda _: results, {"out": out})

    return bind


def spellings(case: Case) -> Spellings:
    yield "autotune", "tuned", partial(_build, case, True)
    yield "default", "default", partial(_build, case, False)
