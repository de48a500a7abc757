"""The exact operations against NumPy, on every pair of awkward values."""

import numpy as np
import pytest
from kernels import (
    DTYPES,
    EXHAUSTIVE,
    LEVELS,
    MAP_PARAMETERS,
    Library,
    all_pairs,
    map_body,
    run_map,
    special_floats,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = ["f32", "f64"]
INTEGERS = ["i64", "i32", "i16", "i8", "u8"]
SHAPES = [("f32", 16), ("f32", 1), ("f64", 4), ("i64", 2), ("i32", 8), ("i16", 1), ("i8", 16), ("u8", 32)]
if EXHAUSTIVE:
    SHAPES = [(t, 1 << log) for t in FLOATS + INTEGERS for log in range(7)]


def integer_power(a, b):
    result = np.power(a, np.where(b < 0, b & 1, b))
    return np.where((b < 0) & (a != 1) & (a.astype(np.int64) != -1), 0, result)


NUMERIC = {
    "neg(a)": lambda a, b: -a,
    "abs(a)": lambda a, b: np.abs(a),
    "sign(a)": lambda a, b: np.where(a != a, 0, np.sign(a)),
    "add(a, b)": np.add,
    "sub(a, b)": np.subtract,
    "mul(a, b)": np.multiply,
    "maximum(a, b)": np.maximum,
    "minimum(a, b)": np.minimum,
    "maximum_number(a, b)": lambda a, b: np.where(b != b, a, np.maximum(a, b)),
    "minimum_number(a, b)": lambda a, b: np.where(b != b, a, np.minimum(a, b)),
    "where(lt(a, b), a, b)": lambda a, b: np.where(a < b, a, b),
    "floor_div(a, b)": np.floor_divide,
    "remainder(a, b)": np.remainder,
    "fmod(a, b)": np.fmod,
}
FLOAT_ONLY = {
    "div(a, b)": np.divide,
    "floor(a)": lambda a, b: np.floor(a),
    "ceil(a)": lambda a, b: np.ceil(a),
    "round(a)": lambda a, b: np.rint(a),
    "trunc(a)": lambda a, b: np.trunc(a),
}
INTEGER_ONLY = {"pow(a, b)": integer_power, "floor_div(a, splat<N>(decltype(+a){7}[0]))": lambda a, b: a // 7}
PREDICATES = {
    "logical_or(eq(a, b), is_nan(a))": lambda a, b: (a == b) | (a != a),
    "logical_and(ne(a, b), to_bool(a))": lambda a, b: (a != b) & (a != 0),
    "logical_xor(le(a, b), logical_not(to_bool(b)))": lambda a, b: (a <= b) ^ (b == 0),
}
REDUCTIONS = {"sum": np.sum, "prod": np.prod, "amax": np.max, "amin": np.min}
HALF_LANES = [1, 8, 16, 32]


def operations(dtype):
    same_type = NUMERIC | (FLOAT_ONLY if dtype in FLOATS else INTEGER_ONLY)
    return [(code, dtype, f) for code, f in same_type.items()] + [
        (c, "boolean", f) for c, f in PREDICATES.items()
    ]


@pytest.fixture(scope="module", params=LEVELS)
def library(request, tmp_path_factory):
    bodies = {}
    for t, n in SHAPES:
        for i, (code, result, _) in enumerate(operations(t)):
            bodies[f"op{i}_{t}_{n}"] = map_body(code, t, result, n)
        for name in REDUCTIONS:
            bodies[f"{name}_{t}_{n}"] = map_body(f"broadcast<N>(reduce_{name}(a))", t, t, n)
        for to in FLOATS + INTEGERS:
            bodies[f"to_{to}_{t}_{n}"] = map_body(f"convert<{to}>(a)", t, to, n)
    for t in ["f16", "bf16"]:
        for n in HALF_LANES:
            bodies[f"widen_{t}_{n}"] = map_body("a", t, "f32", n)
            bodies[f"narrow_{t}_{n}"] = map_body("a", "f32", t, n)
            bodies[f"round_{t}_{n}"] = map_body(f"round_to_{t}(a)", "f32", "f32", n)
    return Library(tmp_path_factory.mktemp("pointwise"), request.param, MAP_PARAMETERS, bodies)


def awkward(dtype):
    rng = np.random.default_rng(0)
    if dtype in FLOATS:
        return np.concatenate([special_floats(DTYPES[dtype]), rng.normal(0, 30, 24).astype(DTYPES[dtype])])
    info = np.iinfo(DTYPES[dtype])
    chosen = [info.min, info.min + 1, info.max, 0, 1, -1, 2, -2, 3, -7, 14, 100]
    return np.concatenate([chosen, rng.integers(info.min, info.max, 52)]).astype(DTYPES[dtype])


@pytest.mark.parametrize(("dtype", "lanes"), SHAPES)
def test_operations(library, dtype, lanes):
    a, b = all_pairs(awkward(dtype))
    for i, (code, result, reference) in enumerate(operations(dtype)):
        actual, expected = run_map(library, f"op{i}_{dtype}_{lanes}", result, a, b), reference(a, b)
        divides = code.startswith(("floor_div", "remainder", "fmod"))
        defined = b != 0 if divides and dtype in INTEGERS else slice(None)
        np.testing.assert_array_equal(actual[defined], expected[defined], code)
        if code in FLOAT_ONLY:
            assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all(), code


@pytest.mark.parametrize(("dtype", "lanes"), SHAPES)
def test_conversions(library, dtype, lanes):
    a = awkward(dtype)
    for to in FLOATS + INTEGERS:
        defined = slice(None)
        if dtype in FLOATS and to in INTEGERS:
            info = np.iinfo(DTYPES[to])
            defined = (a >= info.min) & (a < info.max)
        actual = run_map(library, f"to_{to}_{dtype}_{lanes}", to, a)
        np.testing.assert_array_equal(actual[defined], a[defined].astype(DTYPES[to]), to)


@pytest.mark.parametrize(("dtype", "lanes"), SHAPES)
def test_reductions(library, dtype, lanes):
    rows = np.random.default_rng(0).choice([-2, -1, 1, 2], (2 * lanes, lanes)).astype(DTYPES[dtype])
    np.fill_diagonal(rows, np.nan if dtype in FLOATS else 9)
    for name, reference in REDUCTIONS.items():
        actual = run_map(library, f"{name}_{dtype}_{lanes}", dtype, rows.ravel())[::lanes]
        np.testing.assert_array_equal(actual, reference(rows, axis=1).astype(rows.dtype), name)


def widen(bits, dtype):
    if dtype == "f16":
        return bits.view(np.float16).astype(np.float32)
    return (bits.astype(np.uint32) << 16).view(np.float32)


def nearest(x, dtype):
    if dtype == "f16":
        return x.astype(np.float16).astype(np.float32)
    spacing = np.ldexp(1.0, np.maximum(np.frexp(x)[1], -125) - 8)
    return (np.rint(x / spacing) * spacing).astype(np.float32)


@pytest.mark.parametrize("lanes", HALF_LANES)
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_sixteen_bit_floats(library, dtype, lanes):
    def assert_same(actual, expected):
        np.testing.assert_array_equal(actual, expected)
        assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()

    bits = np.arange(1 << 16, dtype=np.uint16)
    values = widen(bits, dtype)
    assert_same(run_map(library, f"widen_{dtype}_{lanes}", "f32", bits), values)
    ties = (values[:-1] / 2 + values[1:] / 2).view(np.uint32)
    odd_ones = np.array([65520, 65519.99, 1e9, 3.4e38], np.float32).view(np.uint32)
    nans = np.array([0x7F800001, 0xFFFFFFFF], np.uint32)
    x = np.concatenate([values.view(np.uint32), ties - 1, ties, ties + 1, odd_ones, nans]).view(np.float32)
    expected = nearest(x, dtype)
    assert_same(widen(run_map(library, f"narrow_{dtype}_{lanes}", dtype, x), dtype), expected)
    assert_same(run_map(library, f"round_{dtype}_{lanes}", "f32", x), expected)
