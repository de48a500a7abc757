"""The error bounds that docs/design/maths.md states. Run with -s to see the errors measured."""

import numpy as np
import pytest
from kernels import (
    DTYPES,
    EXHAUSTIVE,
    LEVELS,
    MAP_PARAMETERS,
    Library,
    all_pairs,
    exact_powers,
    map_body,
    run_map,
    special_floats,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# The bound in ULP, for f32 and for f64.
BOUNDS = {
    "exp": (3, 2),
    "exp_nonpositive": (3, 2),
    "expm1": (3, 2),
    "log": (2.5, 2),
    "log1p": (3, 2.5),
    "sin": (2.5, 1),
    "cos": (2.5, 1),
    "tanh": (4, 2.5),
    "erf": (4, 1.5),
    "sigmoid": (4, 3),
    "rsqrt": (1.5, 1.5),
    "sqrt": (0.5, 0.501),
}
MAY_FLUSH = {"exp", "exp_nonpositive", "sigmoid"}
WIDER = {"f32": np.float64, "f64": np.longdouble}


@pytest.fixture(scope="module", params=LEVELS)
def library(request, tmp_path_factory):
    expressions = {name: f"{name}(a)" for name in BOUNDS} | {"pow": "pow(a, b)"}
    shapes = [("f32", 16), ("f32", 1), ("f64", 8)]
    bodies = {
        f"{name}_{t}_{n}": map_body(code, t, t, n) for name, code in expressions.items() for t, n in shapes
    }
    for t, wide, erf in [("f32", "double", "erf"), ("f64", "long double", "erfl")]:
        bodies[f"libm_erf_{t}"] = (
            f"for (i64 i = 0; i < n; ++i) (({wide}*)out)[i] = __builtin_{erf}((({wide}*)pa)[i]);"
        )
    return Library(tmp_path_factory.mktemp("maths"), request.param, MAP_PARAMETERS, bodies)


def evaluate(library, name, dtype, *args):
    return run_map(library, f"{name}_{dtype}_{16 if dtype == 'f32' else 8}", dtype, *args)


def exact(library, name, dtype, x):
    x = x.astype(WIDER[dtype])
    if name == "erf":
        out = np.empty_like(x)
        library(f"libm_erf_{dtype}", x, x, out, x.size)
        return out
    if name == "sigmoid":
        return 1 / (1 + np.exp(-x))
    return 1 / np.sqrt(x) if name == "rsqrt" else getattr(np, name.removesuffix("_nonpositive"))(x)


def ulp_errors(actual, expected, may_flush=False):
    """Infinite wherever a NaN, an infinity or a zero's sign is wrong."""
    info = np.finfo(actual.dtype)
    rounded = expected.astype(actual.dtype)
    exponent = np.frexp(np.clip(np.abs(expected), info.tiny, info.max))[1]
    errors = np.abs(actual - expected) / np.ldexp(expected.dtype.type(1), exponent - info.nmant - 1)
    errors[np.isnan(errors)] = np.inf
    errors[(np.isinf(rounded) & (actual == rounded)) | (np.isnan(actual) & np.isnan(expected))] = 0
    errors[(expected == 0) & ((actual != 0) | (np.signbit(actual) != np.signbit(expected)))] = np.inf
    if may_flush:
        errors[(np.abs(expected) < info.tiny) & (actual == 0)] = 0
    return errors


def any_floats(dtype, count, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * int(dtype[1:]) // 8), DTYPES[dtype])


def sample_batches(dtype):
    if EXHAUSTIVE and dtype == "f32":
        for start in range(0, 1 << 32, 1 << 20):
            yield (np.arange(1 << 20, dtype=np.uint32) + np.uint32(start)).view(np.float32)
        return
    count = 1 << 16 if dtype == "f32" else 1 << 12
    rng = np.random.default_rng(1)
    info = np.finfo(DTYPES[dtype])
    ranges = [rng.uniform(-limit, limit, count) for limit in (0.1, 1, 4, 10, 1.1 * np.log(info.max), 2e5)]
    edges = [np.log(np.float64(limit)) + np.linspace(-1, 1, 2001) for limit in (info.tiny, info.max)]
    zeros_of_waves = np.arange(count) * (np.pi / 2)
    ordinary = np.concatenate([*ranges, *edges, zeros_of_waves]).astype(DTYPES[dtype])
    yield np.concatenate([special_floats(DTYPES[dtype]), ordinary, any_floats(dtype, count)])


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("name", BOUNDS)
def test_unary_error(library, name, dtype):
    worst = 0
    for batch in sample_batches(dtype):
        x = -np.abs(batch) if name == "exp_nonpositive" else batch
        errors = ulp_errors(
            evaluate(library, name, dtype, x), exact(library, name, dtype, x), name in MAY_FLUSH
        )
        assert errors.max() <= BOUNDS[name][dtype == "f64"], f"at {x[errors.argmax()]!r}"
        worst = max(worst, errors.max())
    print(f"{name} {dtype}: {worst:.2f} ULP")


def operand_pairs(dtype):
    special_a, special_b = all_pairs(special_floats(DTYPES[dtype]))
    count = 1 << 16 if dtype == "f32" else 1 << 12
    a, b = any_floats(dtype, count, 1), any_floats(dtype, count, 2)
    # Arithmetic quiets a signalling NaN, which libm's pow treats differently.
    return np.concatenate([special_a, a * 1]), np.concatenate([special_b, b * 1])


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_pow_error(library, dtype):
    rng = np.random.default_rng(3)
    count = 1 << 14
    bases = np.concatenate([rng.uniform(0.5, 2, count), np.abs(any_floats("f32", count))])
    exponents = rng.uniform(-152, 129, 2 * count) / np.log2(bases)
    a, b = operand_pairs(dtype)
    a = np.concatenate([a, bases, -bases]).astype(a.dtype)
    b = np.concatenate([b, exponents, np.round(exponents)]).astype(a.dtype)
    errors = ulp_errors(evaluate(library, "pow", dtype, a, b), a.astype(WIDER[dtype]) ** b)
    assert errors.max() <= (0.51 if dtype == "f32" else 1), (
        f"at {a[errors.argmax()]!r}, {b[errors.argmax()]!r}"
    )
    print(f"pow {dtype}: {errors.max():.2f} ULP")


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_a_power_that_the_type_holds_is_exact(library, dtype):
    a, b, expected = exact_powers(DTYPES[dtype])
    np.testing.assert_array_equal(evaluate(library, "pow", dtype, a, b), expected)


@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf", "sigmoid"])
def test_bounded_functions_stay_within_one(library, name):
    x = np.concatenate([np.linspace(-20, 20, 1 << 18), np.arange(1 << 16) * (np.pi / 2)]).astype(np.float32)
    assert np.abs(evaluate(library, name, "f32", x)).max() == 1


def test_exact_points(library):
    def at(name, *args):
        return evaluate(library, name, "f32", *(np.array(arg, np.float32) for arg in args)).tolist()

    assert at("exp", [0]) == at("exp_nonpositive", [0]) == at("cos", [0]) == [1]
    assert at("sigmoid", [0, -np.inf, np.inf]) == [0.5, 0, 1]
    assert at("erf", [4, -1e9]) == at("tanh", [10, -1e9]) == [1, -1]
    assert at("rsqrt", [1, 4, 0.25]) == [1, 0.5, 2]
    assert at("pow", [2, -2, 4], [10, 3, 0.5]) == [1024, -8, 2]


@pytest.mark.parametrize("name", [*BOUNDS, "pow"])
def test_result_does_not_depend_on_vector_length(library, name):
    a, b = operand_pairs("f32")
    a = np.concatenate([a[:4096], np.linspace(-10, 10, 4096, dtype=np.float32)])
    a = -np.abs(a) if name == "exp_nonpositive" else a
    b = b[: a.size]
    np.testing.assert_array_equal(
        run_map(library, f"{name}_f32_1", "f32", a, b), evaluate(library, name, "f32", a, b)
    )
