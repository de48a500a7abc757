"""TVM, tuned by MetaSchedule. It gets our budget, and then finishes the batch of trials that it has begun."""

import logging
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tvm
import tvm.s_tir.tensor_intrin  # it takes half a minute, which should be no part of a search
from tvm import te
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule
from tvm.s_tir.meta_schedule import builder, runner
from tvm.s_tir.meta_schedule import measure_callback as callbacks

from .definitions import Definitions, Element, Index, Shape
from .graph import DTYPES, Node
from .side import Call, Case, Inputs, Spellings, aligned_empty

VERSION = tvm.__version__

_TRIALS_IN_BATCH = 8
_FUNCTIONS = {"where": tvm.tirx.Select, "maximum": te.max, "minimum": te.min, "pow": te.power}

os.environ["TVM_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
logging.disable(logging.INFO)


class _Tvm:
    def __init__(self) -> None:
        self.parameters: list[Any] = []
        self.stages = 0

    def input(self, node: Node) -> Element:
        tensor = te.placeholder(node.shape, DTYPES[node.dtype].name, node.name)
        self.parameters.append(tensor)
        return lambda index: tensor(*index)

    def tensor(self, shape: Shape, element: Element) -> Any:
        self.stages += 1
        return te.compute(shape, lambda *index: element(index), f"stage{self.stages}")

    def define(self, shape: Shape, element: Element) -> Element:
        tensor = self.tensor(shape, element)
        return lambda index: tensor(*index)

    def reduce(self, kind: str, shape: Shape, extents: Shape, term: Callable[[Index, Index], Any]) -> Element:
        axes = [te.reduce_axis((0, size), f"k{dim}") for dim, size in enumerate(extents)]
        return self.define(
            shape, lambda i: getattr(te, kind)(term(i, [axis.var for axis in axes]), axis=axes)
        )

    def call(self, function: str, *args: Any) -> Any:
        if function == "clamp":
            return te.min(te.max(args[0], args[1]), args[2])
        return (_FUNCTIONS.get(function) or getattr(te, function))(*args)

    def cast(self, value: Any, dtype: str) -> Any:
        name = DTYPES[dtype].name
        return te.const(value, name) if isinstance(value, int | float) else value.astype(name)


# TVM's own builder and runner start processes, whose imports would use up a short budget.
_BUILT: dict[str, Any] = {}


@derived_object
class _Builder(builder.PyBuilder):  # type: ignore[misc]
    def build(self, inputs: list[Any]) -> list[Any]:
        _BUILT.clear()
        for number, one in enumerate(inputs):
            _BUILT[str(number)] = tvm.compile(one.mod, one.target).jit()
        return [builder.BuilderResult(name, None) for name in _BUILT]


@derived_object
class _Runner(runner.PyRunner):  # type: ignore[misc]
    def run(self, inputs: list[Any]) -> list[Any]:
        futures = []
        for one in inputs:
            arrays = [
                tvm.runtime.tensor(np.ones(list(map(int, a.shape)), str(a.dtype))) for a in one.args_info
            ]
            timer = _BUILT[str(one.artifact_path)].time_evaluator("main", tvm.cpu(), 1, 3, min_repeat_ms=2)
            futures.append(runner.LocalRunnerFuture(list(timer(*arrays).results)))
        return futures


def _tune(function: Any, target: Any, case: Case) -> Any:
    deadline, rounds = time.monotonic() + case.budget, 0
    with tempfile.TemporaryDirectory() as folder:
        parts = {
            "database": meta_schedule.database.MemoryDatabase(),
            "cost_model": meta_schedule.cost_model.XGBModel(num_tuning_cores=case.threads),
            "builder": _Builder(),
            "runner": _Runner(),
            "measure_callbacks": [callbacks.AddToDatabase(), callbacks.UpdateCostModel()],
        }
        while rounds == 0 or time.monotonic() < deadline:
            rounds += 1
            meta_schedule.tune_tir(
                function,
                target,
                folder,
                _TRIALS_IN_BATCH,
                num_trials_per_iter=_TRIALS_IN_BATCH,
                num_tuning_cores=case.threads,
                seed=rounds,
                **parts,
            )
    return meta_schedule.tir_integration.compile_tir(parts["database"], function, target).mod


def _build(case: Case, _first: Inputs) -> Callable[[Inputs], Call]:
    graph, language = case.graph, _Tvm()
    definitions, results = Definitions(graph, language), [graph.nodes[name] for name in graph.outputs]
    tensors = [language.tensor(node.shape, definitions.output(node.name)) for node in results]
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": case.threads})
    module = _tune(te.create_prim_func([*language.parameters, *tensors]), target, case)
    compiled = tvm.compile(module, target).jit()["main"]

    def bind(inputs: Inputs) -> Call:
        outputs = [aligned_empty(node.shape, DTYPES[node.dtype]) for node in results]
        arrays = [*(inputs[node.name] for node in graph.inputs), *outputs]
        return Call(compiled, [tvm.runtime.from_dlpack(array) for array in arrays], lambda _: outputs)

    return bind


def spellings(case: Case) -> Spellings:
    yield "tvm", "MetaSchedule", partial(_build, case)
