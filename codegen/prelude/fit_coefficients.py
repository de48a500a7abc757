"""Fits the vector maths' polynomials, and prints autotune/cpu/coefficients.h. Needs NumPy on x86-64.

    python codegen/prelude/fit_coefficients.py > codegen/prelude/autotune/cpu/coefficients.h

The tests under tests/codegen/prelude measure the error of the finished functions.
"""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = Callable[[Array], Array]
Real = np.longdouble

HALF_LN2 = math.log(2) / 2 * 1.001  # an argument's reduction may overshoot a little
ERF_IS_ONE, ERF_LIMIT = 3.84, 4.0
TANH_IS_ONE, TANH_LIMIT = 8.7, 9.25


def least_squares(basis: Array, target: Array) -> Array:
    """Solves in f64, then refines against residuals taken in extended precision."""
    norms = np.abs(basis).max(axis=0)
    scaled = (basis / norms).astype(np.float64)
    solution = np.zeros(basis.shape[1], Real)
    for _ in range(3):
        solution += (
            np.linalg.lstsq(scaled, (target - basis @ solution).astype(np.float64), rcond=None)[0] / norms
        )
    return solution


def minimax(basis: Array, target: Array) -> Array:
    """Lawson's method: least squares, with ever more weight where the error is greatest."""
    weights = np.ones_like(target)
    for _ in range(30):
        solution = least_squares(basis * np.sqrt(weights)[:, None], target * np.sqrt(weights))
        weights *= np.abs(target - basis @ solution) + 1e-30
        weights /= weights.max()
    return solution


def fit(
    function: Function,
    low: float,
    high: float,
    powers: Iterable[int],
    *,
    exact_part: Function = np.zeros_like,
    dtype: type = np.float32,
) -> list[float]:
    """Coefficients of `powers` such that exact_part + polynomial has the least relative error.

    They are rounded one by one, those that vary most first, and the rest refitted to make up for it.
    """
    x = Real(low + high) / 2 + Real(high - low) / 2 * np.cos((np.arange(200, dtype=Real) + 0.5) * np.pi / 200)
    basis = np.stack([x**power / function(x) for power in powers], axis=1)
    target = 1 - exact_part(x) / function(x)
    free = list(range(basis.shape[1]))
    if low * high > 0:
        free.reverse()
    result = [0.0] * len(free)
    while free:
        result[free[0]] = float(dtype(minimax(basis[:, free], target)[0]))
        target = target - basis[:, free[0]] * Real(result[free[0]])
        free.pop(0)
    return result


def erf(x: Array) -> Array:
    return np.array([math.erf(float(value)) for value in x], Real)


def shifted(function: Function, origin: float) -> Function:
    return lambda x: function(x + origin)


def fit_pieces(function: Function, edges: Sequence[float], origins: Sequence[float], degree: int) -> Array:
    """An odd function's pieces between `edges`, and after them the constant 1. One row for each power."""
    pieces = [[0.0, *fit(function, 0, edges[1], range(1, degree + 1))]]
    for low, high, origin in zip(edges[1:-1], edges[2:], origins[1:], strict=False):
        pieces.append(fit(shifted(function, origin), low - origin, high - origin, range(degree + 1)))
    return np.array([*pieces, [1.0] + [0.0] * degree]).T


def literals(values: Iterable[float], kind: str) -> str:
    return ", ".join(str(np.float32(v)) + "f" if kind == "f32" else repr(float(v)) for v in values)


def wrap(text: str) -> str:
    return textwrap.fill(text, 110, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)


def emit(name: str, values: Any, comment: str = "", kind: str = "f32") -> None:
    array = np.asarray(values)
    if comment:
        print(f"// {comment}")
    if array.ndim == 0:
        print(f"constexpr {kind} {name} = {literals([values], kind)};")
        return
    sizes = "".join(f"[{size}]" for size in array.shape)
    rows = [literals(array, kind)] if array.ndim == 1 else [f"{{{literals(row, kind)}}}," for row in array]
    print(f"alignas(64) constexpr {kind} {name}{sizes} = {{", *map(wrap, rows), "};", sep="\n")


def emit_erf(pieces: int, slope: float, degree: int, centred: bool) -> None:
    """A piece's number is round(slope x + bend x^2)."""
    bend = (pieces - 1.5 - slope * ERF_IS_ONE) / ERF_IS_ONE**2
    starts = [(math.sqrt(slope**2 + 4 * bend * (i + 0.5)) - slope) / (2 * bend) for i in range(pieces - 1)]
    edges = [0.0, *starts]
    origins = [0.0] * pieces
    if centred:
        origins[1:-1] = [round((edges[i] + edges[i + 1]) * 32) / 64 for i in range(1, pieces - 1)]
    emit("kErfLimit", ERF_LIMIT)
    emit("kErfPiece", [slope, bend])
    if centred:
        emit("kErfOrigins", origins)
    emit("kErf", fit_pieces(erf, edges, origins, degree))


def emit_tanh() -> None:
    """Eight pieces for each octave of scale x + 2."""
    starts = [2 ** (1 + i // 8) * (1 + i % 8 / 8) - 2 for i in range(32)]
    scale = starts[-1] / TANH_IS_ONE
    emit("kTanhPieceScale", scale)
    emit("kTanh", fit_pieces(np.tanh, [start / scale for start in starts], [0.0] * 32, 4))


def identity(x: Array) -> Array:
    return x


def twice_atanh(x: Array) -> Array:
    return np.asarray(2 * np.arctanh(x))


def main() -> None:
    print(
        "// Written by codegen/prelude/fit_coefficients.py. Polynomials list their lowest coefficient first."
    )
    print('#pragma once\n\n#include "autotune/cpu/lanes.h"\n\n// clang-format off\nnamespace at::detail {\n')
    emit("kExp", [1, *fit(np.exp, -HALF_LN2, HALF_LN2, range(1, 6), exact_part=np.ones_like)], "exp(x)")
    emit(
        "kExpF64",
        [1, *fit(np.exp, -HALF_LN2, HALF_LN2, range(1, 12), exact_part=np.ones_like, dtype=float)],
        kind="f64",
    )
    emit(
        "kExpm1", fit(np.expm1, -HALF_LN2, HALF_LN2, range(2, 7), exact_part=identity), "(expm1(x) - x) / x^2"
    )
    emit("kLog", fit(np.log1p, -0.25, 0.5, range(2, 10), exact_part=identity), "(log1p(x) - x) / x^2")
    emit(
        "kLogF64",
        fit(twice_atanh, 0, 0.2, range(3, 19, 2), exact_part=lambda x: 2 * x, dtype=float),
        "(2 atanh(x) - 2 x) / x^3, in x^2",
        "f64",
    )
    emit(
        "kLog2ForPow",
        fit(lambda x: twice_atanh(x) / np.log(Real(2)), 0, 0.2, range(1, 13, 2), dtype=float),
        "2 atanh(x) / (x ln 2), in x^2",
        "f64",
    )
    emit(
        "kExp2ForPow",
        [1, *fit(np.exp2, -0.5, 0.5, range(1, 8), exact_part=np.ones_like, dtype=float)],
        "2^x",
        "f64",
    )
    emit(
        "kSine",
        fit(np.sin, 0, math.pi / 2 + 0.02, range(3, 11, 2), exact_part=identity),
        "(sin(x) - x) / x^3, in x^2",
    )
    emit("kTanhLimit", TANH_LIMIT, "From its limit on, a function is 1.")
    print("\n#ifdef AT_AVX512_MATH")
    emit("kExp2Fractions", [2 ** (i / 32) for i in range(32)], "2^(i / 32)")
    step = HALF_LN2 / 32
    emit("kExpSlope", fit(np.exp, -step, step, range(1, 3), exact_part=np.ones_like), "expm1(x) / x")
    emit_tanh()
    emit_erf(pieces=32, slope=15.0, degree=3, centred=False)
    print("#else")
    emit_erf(pieces=8, slope=2.8, degree=6, centred=True)
    print("#endif\n\n}  // namespace at::detail\n// clang-format on")


if __name__ == "__main__":
    main()
