"""What every contender offers to the timer."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .graph import Array, Graph

Inputs = dict[str, Array]


@dataclass
class Case:
    graph: Graph
    threads: int
    cache: str
    store: Path
    budget: float  # seconds, for each side that searches


@dataclass
class Call:
    """`function(*args, **keywords)` is what is timed. `outputs` reads the results, given what it returned."""

    function: Callable[..., Any]
    args: Sequence[Any]
    outputs: Callable[[Any], Sequence[Array]]
    keywords: dict[str, Any] | None = None


# Compiles a spelling for the given inputs' constants. Its result binds a set of inputs.
Build = Callable[[Inputs], Callable[[Inputs], Call]]
Spellings = Iterator[tuple[str, str, Build]]  # the side, the spelling, and how to build it


def aligned_empty(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned_copy(array: Array, strides: Sequence[int] | None = None) -> Array:
    if strides is None:
        copy = aligned_empty(array.shape, array.dtype)
    else:
        span = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(array.shape, strides, strict=True))
        steps = [stride * array.itemsize for stride in strides]
        copy = np.ndarray(
            array.shape, array.dtype, aligned_empty([span], array.dtype).view(np.uint8), 0, steps
        )
    copy[...] = array
    return copy


def in_layout(graph: Graph, inputs: Inputs, name: str) -> Array:
    """The input with the strides that the op declares. Peers with no strided tensors take it dense."""
    strides = graph.nodes[name].keys.get("strides")
    return inputs[name] if strides is None else aligned_copy(inputs[name], strides)
