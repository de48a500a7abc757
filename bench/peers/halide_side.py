"""Halide, scheduled by each of its autoschedulers for CPUs. They use cost models, and time nothing."""

import os
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import halide

from .definitions import Definitions, Element, Index, Shape
from .graph import DTYPES, Node
from .side import Call, Case, Inputs, Spellings, aligned_empty

VERSION = version("halide")

_SCHEDULERS = ("Adams2019", "Mullapudi2016", "Li2018")
_TYPES = {"f32": halide.Float(32), "i64": halide.Int(64), "i32": halide.Int(32), "bool": halide.Bool()}
_FUNCTIONS = {"where": halide.select, "maximum": halide.max, "minimum": halide.min}

os.environ["HL_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
for _name in _SCHEDULERS:
    halide.load_plugin(str(next(Path(halide.install_dir()).rglob(f"libautoschedule_{_name.lower()}.so"))))


def _expression(value: Any) -> Any:
    return value if isinstance(value, halide.Expr) else halide.Expr(value)


def _at(function: Any, index: Index) -> Any:
    """Halide's first dimension is the innermost."""
    return function[[_expression(at) for at in reversed(index)]]


def _variables(shape: Shape) -> list[Any]:
    return [halide.Var(f"i{dim}") for dim in range(len(shape))]


def _fix_layout(buffer: Any, shape: Shape) -> None:
    stride = 1
    for dim, size in enumerate(reversed(shape)):
        buffer.dim(dim).set_bounds(0, size).set_stride(stride).set_estimate(0, size)
        stride *= size


class _Halide:
    def __init__(self) -> None:
        self.parameters: list[Any] = []

    def input(self, node: Node) -> Element:
        parameter = halide.ImageParam(_TYPES[node.dtype], len(node.shape), node.name)
        _fix_layout(parameter, node.shape)
        self.parameters.append(parameter)
        return partial(_at, parameter)

    def function(self, shape: Shape, element: Element) -> Any:
        function, index = halide.Func(), _variables(shape)
        function[index[::-1]] = _expression(element(index))
        return function

    def define(self, shape: Shape, element: Element) -> Element:
        function = self.function(shape, element)
        return lambda index: _expression(_at(function, index))

    def reduce(self, kind: str, shape: Shape, extents: Shape, term: Callable[[Index, Index], Any]) -> Element:
        domain, index = halide.RDom([(0, size) for size in reversed(extents)]), _variables(shape)
        value = _expression(term(index, [domain[dim] for dim in reversed(range(len(extents)))]))
        start = {"sum": halide.cast(value.type(), 0), "max": value.type().min(), "min": value.type().max()}
        function = self.function(shape, lambda _: start[kind])
        before = function[index[::-1]]
        function[index[::-1]] = before + value if kind == "sum" else getattr(halide, kind)(before, value)
        return lambda at: _expression(_at(function, at))

    def call(self, function: str, *args: Any) -> Any:
        return (_FUNCTIONS.get(function) or getattr(halide, function))(*args)

    def cast(self, value: Any, dtype: str) -> Any:
        return halide.f32(value) if dtype == "f32" else halide.cast(_TYPES[dtype], value)


def _build(case: Case, scheduler: str, _first: Inputs) -> Callable[[Inputs], Call]:
    graph, language = case.graph, _Halide()
    definitions, results = Definitions(graph, language), [graph.nodes[name] for name in graph.outputs]
    functions = [language.function(node.shape, definitions.output(node.name)) for node in results]
    for function, node in zip(functions, results, strict=True):
        function.set_estimates([(0, size) for size in reversed(node.shape)])
        _fix_layout(function.output_buffer(), node.shape)
    pipeline, target = halide.Pipeline(functions), halide.get_jit_target_from_environment()
    pipeline.apply_autoscheduler(target, halide.AutoschedulerParams(scheduler, {"parallelism": case.threads}))
    compiled = pipeline.compile_to_callable(language.parameters, target)

    def bind(inputs: Inputs) -> Call:
        outputs = [aligned_empty(node.shape, DTYPES[node.dtype]) for node in results]
        arrays = [*(inputs[node.name] for node in graph.inputs), *outputs]
        return Call(compiled, [halide.Buffer(array) for array in arrays], lambda _: outputs)

    return bind


def spellings(case: Case) -> Spellings:
    for scheduler in _SCHEDULERS:
        yield "halide", scheduler, partial(_build, case, scheduler)
