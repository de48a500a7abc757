"""Compiles snippets against the prelude as kernels are compiled, and calls them on NumPy arrays."""

import ctypes
import os
import platform
import subprocess
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
import pytest

PRELUDE = Path(__file__).resolve().parents[3] / "codegen" / "prelude"
FLAGS = [
    "-O2",
    "-std=c++20",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-fPIC",
    "-shared",
]
LEVELS = ["native", "x86-64-v3", "x86-64"]
EXHAUSTIVE = os.environ.get("AUTOTUNE_TEST_EXHAUSTIVE") == "1"
DTYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "i64": np.int64,
    "i32": np.int32,
    "i16": np.int16,
    "i8": np.int8,
    "u8": np.uint8,
    "f16": np.uint16,
    "bf16": np.uint16,
    "boolean": np.uint8,
}


@cache
def can_run(level):
    if level == "native":
        return True
    if platform.machine() != "x86_64":
        return False
    return level == "x86-64" or {"avx2", "fma", "f16c", "bmi2"} <= set(
        Path("/proc/cpuinfo").read_text().split()
    )


class Library:
    """One function for each entry of `bodies`, all with the same `parameters`: pointers and i64s."""

    def __init__(self, folder, level, parameters, bodies, header="autotune/cpu/vector.h", preamble=""):
        if not can_run(level):
            pytest.skip(f"this CPU is not {level}")
        functions = "".join(
            f'extern "C" void t_{name}({parameters}) {{ {body} }}\n' for name, body in bodies.items()
        )
        source = folder / "snippets.cpp"
        source.write_text(f'#include "{header}"\nusing namespace at;\n{preamble}\n{functions}')
        library = source.with_suffix(".so")
        strict = ["-Wall", "-Werror", "-nostdinc", "-nostdlib", "-Wl,-z,defs", "-lm", "-lc"]
        command = ["clang++-19", *FLAGS, f"-march={level}", f"-I{PRELUDE}", source, "-o", library, *strict]
        subprocess.run(command, check=True)
        self.library = ctypes.CDLL(str(library))

    def __call__(self, name, *args):
        values = [arg.ctypes.data if isinstance(arg, np.ndarray) else int(arg) for arg in args]
        self.library[f"t_{name}"](*map(ctypes.c_int64, values))


MAP_PARAMETERS = "const void* pa, const void* pb, void* out, i64 n"


def map_body(expression, source, result, lanes):
    """A loop that stores `expression` of the vectors a and b."""
    return f"""constexpr int N = {lanes}; AT_KEEP_LOOP for (i64 i = 0; i < n; i += N) {{
        [[maybe_unused]] auto a = load<N>((const {source}*)pa + i), b = load<N>((const {source}*)pb + i);
        store(({result}*)out + i, {expression}); }}"""


def run_map(library, name, result, a, b=None):
    padded = [np.resize(x, -(-a.size // 64) * 64) for x in (a, a if b is None else b)]
    out = np.empty(padded[0].size, DTYPES[result])
    library(name, *padded, out, out.size)
    return out[: a.size]


def special_floats(dtype):
    info = np.finfo(dtype)
    values = [
        0,
        info.smallest_subnormal,
        info.tiny,
        1e-20,
        0.1,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        7,
        88.5,
        1e9,
        2.0**31,
        1e30,
    ]
    magnitudes = np.array([*values, info.max / 2, info.max, np.inf, np.nan], dtype)
    return np.concatenate([magnitudes, -magnitudes])


def all_pairs(values):
    return np.repeat(values, values.size), np.tile(values, values.size)


def exact_powers(dtype):
    """Bases, exponents and powers that `dtype` all holds: (r^d)^(n/d) = r^n."""
    roots = [Fraction(odd, 2**shift) for odd in [*range(1, 100, 2), 4095] for shift in (0, 1, 20)]
    roots += [Fraction(10), Fraction(2), Fraction(6 << 30)]
    cases = [(r**d, Fraction(n, d), r**n) for r in roots for d in (1, 2, 4) for n in range(-3, 35)]
    cases += [
        (-base, exponent, (-base) ** exponent) for base, exponent, _ in cases if exponent.denominator == 1
    ]
    cases += [(2, n, Fraction(2) ** n) for n in range(-1074, 1024)]
    largest = float(np.finfo(dtype).max)
    held = [case for case in cases if all(abs(x) <= largest and float(dtype(float(x))) == x for x in case)]
    return np.array(held, dtype).T.copy()
