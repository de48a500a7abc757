"""Graphs whose every bit is fixed by IEEE arithmetic, so that a rewrite which changes a value shows."""

import platform
from dataclasses import dataclass

import numpy as np
import pytest
from arm_emulator import ARM, NEEDS_QEMU, emulate_arm
from cuda_ops import emulate
from product_ops import graph, node, tensor
from safetensors.numpy import load_file, save_file

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TARGETS = ["cpu", "cuda", *(["cpu:x86-64"] if platform.machine() == "x86_64" else [])]


@dataclass
class Case:
    inputs: dict
    nodes: list
    expected: dict


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def quotients():
    d = np.arange(1, 65, dtype=np.float32).reshape(64, 1)
    x = d * np.arange(1, 44, dtype=np.float32)
    nodes = [
        node("by_row", "div", "x", "d"),
        node("by_number", "div", "x", 41),
        node("peak", "amax", "x", dim=1, keepdim=True),
        node("by_peak", "div", "x", "peak"),
        node("total", "sum", "x", dim=1, keepdim=True),
        node("share", "div", "x", "total"),
    ]
    expected = {"by_row": x / d, "by_number": x / 41, "by_peak": x / x[:, -1:]}
    return Case({"x": x, "d": d}, nodes, expected | {"share": x / x.sum(1, keepdims=True)})


def softmax_of_equal_values():
    """Row r has r + 1 equal values, and the rest are masked."""
    seen = np.tri(67, dtype=np.float32)
    x = np.where(seen, noise(67, 1), -np.inf).astype(np.float32)
    return Case({"x": x}, [node("y", "softmax", "x", dim=1)], {"y": seen / seen.sum(1, keepdims=True)})


def products_in_sums():
    a, b = noise(3, 70), noise(1, 70)
    opposed = np.zeros((3, 512), np.float32)
    opposed[:, 0], opposed[:, 256] = a[:, 0], -a[:, 0]
    inputs = {"a": a, "same": a, "b": b, "rounded": a * b, "opposed": opposed, "columns": opposed.T.copy()}
    nodes = [
        node("aa", "mul", "a", "a"),
        node("ss", "mul", "same", "same"),
        node("squares", "sub", "aa", "ss"),
        node("ab", "mul", "a", "b"),
        node("residual", "sub", "rounded", "ab"),
        node("scaled", "add", "a", "b", alpha=0.3),
        node("terms", "mul", "opposed", 0.3),
        node("along", "sum", "terms", dim=1),
        node("column_terms", "mul", "columns", 0.3),
        node("down", "sum", "column_terms", dim=0),
    ]
    zeros = np.zeros_like(a)
    expected = {"squares": zeros, "residual": zeros, "scaled": a + b * np.float32(0.3)}
    return Case(inputs, nodes, expected | {"along": zeros[:, 0], "down": zeros[:, 0]})


def values_computed_twice():
    """Each activation is computed from x, and also from parts that are outputs."""
    x = noise(200) * 4
    nodes = [
        node("silu", "silu", "x"),
        node("gate", "sigmoid", "same"),
        node("gated", "mul", "same", "gate"),
        node("silu_error", "sub", "silu", "gated"),
        node("gelu", "gelu", "x"),
        node("scaled", "mul", "same", 0.5**0.5),
        node("erf", "erf", "scaled"),
        node("lifted", "add", "erf", 1),
        node("half", "mul", "same", 0.5),
        node("spelt", "mul", "half", "lifted"),
        node("gelu_error", "sub", "gelu", "spelt"),
    ]
    zeros = np.zeros_like(x)
    expected = {"silu_error": zeros, "gelu_error": zeros, "gate": None, "lifted": None}
    return Case({"x": x, "same": x}, nodes, expected)


def powers():
    e = np.arange(11, dtype=np.float32)
    nodes = [
        node("tens", "pow", 10, "e"),
        node("fives", "pow", -5, "e"),
        node("fourth", "pow", "e", 4),
        node("root", "pow", "fourth", 0.25),
        node("wide", "pow", "bases", "exponents"),
    ]
    whole = np.arange(11)
    expected = {"tens": 10**whole, "fives": (-5) ** whole, "fourth": whole**4, "root": whole}
    bases, exponents, wide = np.array(
        [
            (5, 22, 5**22),
            (-3, 5, -243),
            (81, 0.75, 27),
            (4, -1.5, 0.125),
            (2, -1074, 5e-324),
            (-0.0, 0.5, 0),
            (-1, 0.5, np.nan),
            (10, -1, 0.1),
            (np.inf, 0, 1),
        ]
    ).T
    expected = {name: values.astype(np.float32) for name, values in expected.items()}
    return Case({"e": e, "bases": bases, "exponents": exponents}, nodes, expected | {"wide": wide})


def sums_of_negative_zeros():
    inputs, nodes, expected = {}, [], {}
    for n in (1, 3, 40):
        inputs |= {f"x{n}": np.full((9, n), -0.0, np.float32), f"w{n}": np.ones((n, 9), np.float32)}
        nodes += [
            node(f"sum{n}", "sum", f"x{n}", dim=1),
            node(f"mean{n}", "mean", f"x{n}", dim=1),
            node(f"product{n}", "matmul", f"x{n}", f"w{n}"),
        ]
        zeros = np.zeros((9, 9), np.float32)
        expected |= {f"sum{n}": zeros[0], f"mean{n}": zeros[0], f"product{n}": zeros}
    return Case(inputs, nodes, expected)


def neutral_operands():
    x = np.array([-0.0, 0, -2, np.inf, np.nan], np.float32)
    nodes = [
        node("times_zero", "mul", "x", 0),
        node("plus_zero", "add", "x", 0),
        node("from_zero", "sub", 0, "x"),
        node("less_itself", "sub", "x", "x"),
        node("by_itself", "div", "x", "x"),
    ]
    expected = {"times_zero": x * 0, "plus_zero": x + 0, "from_zero": 0 - x, "less_itself": x - x}
    return Case({"x": x}, nodes, expected | {"by_itself": x / x})


def guards_on_16_bit_values():
    x = np.array([300, 1, 1e-4, 0.3162, 1.732, 290, 255.9], np.float16)
    y = x * x
    nodes = [
        node("y", "mul", "x", "x"),
        node("size", "abs", "y"),
        node("is_inf", "eq", "size", "inf"),
        node("is_finite", "lt", "size", "inf"),
        node("number", "where", "is_inf", 65504, "y"),
        node("vanished", "eq", "y", 0),
        node("truth", "cast", "y", dtype="bool"),
        node("sign", "sign", "y"),
        node("recomputed", "eq", "y", "stored"),
        node("literal", "ge", "x", 0.3162),
        node("floor", "floor", "y"),
        node("rest", "fmod", "y", 3),
    ]
    expected = {
        "is_inf": np.isinf(y),
        "is_finite": np.isfinite(y),
        "number": np.nan_to_num(y),
        "vanished": y == 0,
        "truth": y != 0,
        "sign": np.sign(y),
        "recomputed": y == y,
        "literal": x >= np.float16(0.3162),
        "floor": np.floor(y),
        "rest": np.fmod(y, 3),
    }
    return Case({"x": x, "stored": y.astype(np.float32)}, nodes, expected)


@pytest.mark.parametrize("target", TARGETS)
def test_a_sum_has_one_value_for_all_its_readers(cli, target):
    nodes = [
        node("sums", "sum", "x", dim=1),
        node("turned", "permute", "sums", dims=[1, 0]),
        node("row", "slice", "sums", dim=0, start=1, end=2),
        node("total", "sum", "x"),
        node("spread", "expand", "total", shape=[3, 5]),
    ]
    op = cli.write("op.json", graph([tensor("x", [9, 33, 19])], nodes, [one["name"] for one in nodes]))
    save_file({"x": noise(9, 33, 19)}, cli.folder / "in")
    if target == "cuda":
        emulate(cli)
    cli("run", op, "--input", "in", "--output", "out", "--target", target)
    y = load_file(cli.folder / "out")
    np.testing.assert_array_equal(y["turned"], y["sums"].T)
    np.testing.assert_array_equal(y["row"], y["sums"][1:2])
    np.testing.assert_array_equal(y["spread"], np.full((3, 5), y["total"]))


CASES = [
    quotients,
    softmax_of_equal_values,
    products_in_sums,
    values_computed_twice,
    powers,
    sums_of_negative_zeros,
    neutral_operands,
    guards_on_16_bit_values,
]


@pytest.mark.parametrize("target", [*TARGETS, pytest.param(ARM, marks=NEEDS_QEMU)])
@pytest.mark.parametrize("make", CASES, ids=lambda make: make.__name__)
def test_every_bit(cli, make, target):
    case = make()
    inputs = [tensor(name, x.shape, x.dtype.name) for name, x in case.inputs.items()]
    op = cli.write("op.json", graph(inputs, case.nodes, case.expected))
    save_file({name: x.copy() for name, x in case.inputs.items()}, cli.folder / "in")
    if target == "cuda":
        emulate(cli)
    elif target == ARM:
        emulate_arm(cli)
    cli("run", op, "--input", "in", "--output", "out", "--target", target)
    outputs = load_file(cli.folder / "out")
    for name, expected in case.expected.items():
        if expected is not None:
            np.testing.assert_array_equal(outputs[name], expected, err_msg=name, strict=True)
            assert (np.signbit(outputs[name]) == np.signbit(expected))[expected == 0].all(), name
