"""A random ONNX program, and the check of what a kernel gave for it.

A result that has more than one right answer, such as a float sum, is made an output. It is held to a
tolerance, and the nodes after it are judged from the value that the kernel gave. So all others must match
bit for bit.
"""

from dataclasses import dataclass
from functools import cache

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx_oracle import FLOATS, HALVES, PICKING, TESTING, Oracle, value_info

INTEGERS = [np.dtype(name) for name in ("int64", "int32", "int16", "int8", "uint8")]
BOOL = np.dtype(bool)
DTYPES = [*FLOATS, *INTEGERS, BOOL]
SIZES = [1, 1, 2, 2, 3, 4, 5, 7, 7, 8, 9, 16, 19, 19, 33, 67]
SYMBOLS = {7: "m", 19: "n"}
MOST_ELEMENTS = 3000


class Unsuitable(Exception):
    """The step that was drawn has no defined result for its operands."""


def require(condition):
    if not condition:
        raise Unsuitable


@dataclass(eq=False)
class Value:
    name: str
    array: np.ndarray
    unrounded: bool = False  # a 16-bit float that a kernel holds in f32

    def __getattr__(self, name):
        return getattr(self.array, name)


@dataclass
class Node:
    oracle: Oracle
    operands: list
    results: list

    def proto(self):
        inputs = [x.name if x else "" for x in self.operands]
        return helper.make_node(
            self.oracle.op, inputs, [y.name for y in self.results], **self.oracle.attributes
        )


@cache
def schema_of(op, opset):
    """The names of its inputs, and the dtypes that the first one takes. None if the opset lacks the op."""
    if not onnx.defs.has(op, opset):
        return None
    schema = onnx.defs.get_schema(op, opset)
    spelt = {f"tensor({onnx.TensorProto.DataType.Name(type_number(t)).lower()})": t for t in DTYPES}
    takes = [[t for text, t in spelt.items() if text in one.types] for one in schema.inputs]
    return [one.name for one in schema.inputs], takes


@cache
def float_defaults(op, opset):
    defaults = {name: one.default_value for name, one in onnx.defs.get_schema(op, opset).attributes.items()}
    return {name: value.f for name, value in defaults.items() if value.type == onnx.AttributeProto.FLOAT}


def type_number(dtype):
    return helper.np_dtype_to_tensor_dtype(dtype)


def special_values(dtype):
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return [0, 1, limits.min, limits.min + 1, limits.max, limits.max - 1]
    limits = ml_dtypes.finfo(dtype)
    ends = [float(limits.max), float(limits.tiny), float(limits.smallest_subnormal), 1 + float(limits.eps)]
    return [np.nan, *(sign * x for sign in (1, -1) for x in [0.0, 0.0, np.inf, 0.5, 1, 2.5, 300, *ends])]


class Program:
    """`p.add("Relu", x)` adds a node. An operand that is no Value becomes an initializer."""

    def __init__(self, seed, opset, symbolic):
        self.seed, self.opset, self.symbolic = seed, opset, symbolic
        self.rng = np.random.default_rng(seed)
        self.inputs, self.constants, self.nodes, self.outputs = [], [], [], []
        self.count = 0

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def shape(self, rank):
        while True:
            shape = [0 if self.chance(0.01) else self.choose(SIZES) for _ in range(rank)]
            if np.prod(shape) <= MOST_ELEMENTS:
                return shape

    def numbers(self, dtype, shape, mild=False):
        """`mild` ones are finite and of ordinary size."""
        if dtype == BOOL:
            return np.asarray(self.rng.random(shape) < self.choose([0.1, 0.5, 0.9]))
        if dtype in INTEGERS or self.chance(0.3):
            x = self.rng.integers(-9, 10, shape) * self.choose([1, 1, 1 if mild else 41])
        else:
            x = self.rng.standard_normal(shape) * self.choose([1, 1, 4, *([] if mild else [1e-3, 100])])
        x = np.array(x).astype(dtype)
        if not mild and self.chance(0.5):
            specials = np.array(special_values(dtype), dtype)
            specials = self.rng.choice(specials, self.choose([1, 3, 20]))
            x = np.where(
                self.rng.random(shape) < self.choose([0.03, 0.3, 1]), self.rng.choice(specials, shape), x
            )
        return x

    def named(self, array, unrounded=False):
        self.count += 1
        return Value(f"p{self.seed}_{self.count}", np.asarray(array), unrounded)

    def input(self, array):
        self.inputs.append(self.named(array))
        return self.inputs[-1]

    def constant(self, array):
        self.constants.append(self.named(array))
        return self.constants[-1]

    def given(self, array):
        """An input or an initializer."""
        has_symbol = self.symbolic and not SYMBOLS.keys().isdisjoint(np.shape(array))
        return self.input(array) if has_symbol or self.chance(0.6) else self.constant(array)

    def fresh(self, dtype, shape, mild=False):
        return self.given(self.numbers(dtype, shape, mild))

    def values(self):
        return self.inputs + [y for node in self.nodes for y in node.results]

    def operand(self, x, keeps_precision):
        if x is None:
            return None
        if not isinstance(x, Value):
            return self.constant(x)
        return (
            self.add("Cast", x, to=type_number(x.dtype), rounds=True)
            if x.unrounded and not keeps_precision
            else x
        )

    def add(self, op, *operands, outputs=1, rounds=False, **attributes):
        """A keyword that this opset takes as an input goes there."""
        require(schema_of(op, self.opset))
        require(operands[0].ndim > 0 or op not in ("Softsign", "ReduceLogSumExp"))  # the evaluator fails
        input_names, takes = schema_of(op, self.opset)
        operands = list(operands)
        for position, name in enumerate(input_names):
            if attributes.get(name) is not None:
                operands += [None] * (position - len(operands)) + [np.array(attributes.pop(name), np.int64)]
        require(all(x is None or x.dtype in allowed for x, allowed in zip(operands, takes, strict=False)))

        if operands[0].dtype == np.float64:  # ONNX's text gives these in decimal, and its schema in f32
            attributes = float_defaults(op, self.opset) | attributes

        tests = op in TESTING or (
            op == "Cast" and helper.tensor_dtype_to_np_dtype(attributes["to"]) not in FLOATS
        )
        operands = [self.operand(x, rounds or tests or op in PICKING) for x in operands]
        arrays = [x and x.array for x in operands]
        oracle = Oracle(op, attributes, outputs, self.opset)
        unrounded = any(x and x.unrounded for x in operands) if op in PICKING else op != "Cast"
        results = [self.named(y, unrounded and y.dtype in HALVES) for y in oracle(arrays)]
        require(all(y.size <= 4 * MOST_ELEMENTS and y.ndim <= 5 for y in results))
        self.nodes.append(Node(oracle, operands, results))
        self.outputs += [y for y in results if not oracle.has_one_answer(arrays, y.array)]
        return results[0] if outputs == 1 else results

    def attempt(self, step, x):
        """Whether the step suited. If not, the program is as it was."""
        lists = [self.inputs, self.constants, self.nodes, self.outputs]
        lengths = list(map(len, lists))
        try:
            step(self, x)
        except Unsuitable:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            return False
        return True

    def finish(self):
        read = [x for node in self.nodes for x in node.operands]
        results = [y for node in self.nodes for y in node.results]
        self.outputs = [y for y in results if y in self.outputs or y not in read or self.chance(0.1)]
        self.inputs = [x for x in self.inputs if x in read]

    def graph(self):
        def declared(x):
            return [SYMBOLS.get(size, size) if self.symbolic else size for size in x.shape]

        return helper.make_graph(
            [node.proto() for node in self.nodes],
            "random",
            [value_info(x.name, x.dtype, declared(x)) for x in self.inputs],
            [value_info(y.name, y.dtype, None) for y in self.outputs],
            [numpy_helper.from_array(x.array, x.name) for x in self.constants],
        )

    def fault(self, outputs):
        """What is wrong with the first wrong output, or None."""
        known = {x.name: x.array for x in self.inputs + self.constants}
        for node in self.nodes:
            operands = [x and known[x.name] for x in node.operands]
            is_as_drawn = all(x is None or x.array is known[x.name] for x in node.operands)
            results = [y.array for y in node.results] if is_as_drawn else node.oracle(operands)
            for index, (y, expected) in enumerate(zip(node.results, results, strict=True)):
                known[y.name] = actual = outputs.get(y.name, expected)
                where = f"{y.name} = {node.oracle.op}"
                if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
                    return f"{where} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
                if (
                    actual is not expected
                    and not (right := node.oracle.accepts(operands, index, expected, actual)).all()
                ):
                    at = tuple(np.argwhere(~right)[0].tolist())
                    read = [np.broadcast_to(x, actual.shape)[at].item() for x in operands if fits(x, actual)]
                    found, wanted = actual[at].item(), expected[at].item()
                    return f"{where}{read} has {found} at {at}, not {wanted} ({actual.dtype})"
        return None


def fits(operand, result):
    """Whether it broadcasts to the result."""
    sizes = zip(np.shape(operand)[::-1], result.shape[::-1], strict=False)
    return operand is not None and operand.ndim <= result.ndim and all(a in (1, b) for a, b in sizes)
