"""An OpenCL product and a C stencil, tuned here and by Kernel Tuner, with the same space, compiler and time.

It needs kernel_tuner and pyopencl. Both winners are then timed in interleaved rounds by `autotune bench`.
"""

import argparse
import json
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from command import autotune, print_row

KERNELS = Path(__file__).parents[1] / "configs/kernels"
# Kernel Tuner's C functions time themselves.
TIMED_BLUR = """
#include <time.h>
extern "C" float timed(int n, const float* from, float* to) {
  timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  blur(n, from, to);
  clock_gettime(CLOCK_MONOTONIC, &end);
  return 1e3 * (end.tv_sec - start.tv_sec) + 1e-6 * (end.tv_nsec - start.tv_nsec);
}
"""


def kernel_tuner_arguments(name: str, spec: Any) -> dict[str, Any]:
    n = spec["args"]["n"]
    a, b = np.random.default_rng(0).random((2, n, n), np.float32)
    if name == "gemm":
        return {
            "kernel_name": "gemm",
            "kernel_source": (KERNELS / "gemm.cl").read_text(),
            "problem_size": (n, n),
            "arguments": [np.int32(n), a, b, 0 * a],
            "tune_params": spec["knobs"],
            "answer": [None, None, None, a @ b],
            "grid_div_x": ["block_size_x", "COLUMNS"],
            "grid_div_y": ["block_size_y", "ROWS"],
            "lang": "OpenCL",
        }
    blurred = b.copy()
    blurred[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
    tiles = {"TILE_ROWS": [2**i for i in range(10)], "TILE_COLUMNS": [2**i for i in range(4, 11)]}
    return {
        "kernel_name": "timed",
        "kernel_source": (KERNELS / "blur.c").read_text() + TIMED_BLUR,
        "problem_size": 1,
        "arguments": [np.int32(n), a, b],
        "tune_params": spec["knobs"] | tiles,
        "answer": [None, None, blurred],
        "lang": "C",
        "compiler": "clang++-19",
        "compiler_options": ["-O3", "-march=native", "-mprefer-vector-width=512"],
    }


def search_with_kernel_tuner(name: str, spec: Any, seconds: float, strategy: str) -> tuple[int, str]:
    """Its trials and its winner. It takes a process of its own, whose caches start empty as ours do."""
    os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=os.getcwd())
    import kernel_tuner

    limits = {"time_limit": seconds, "max_fevals": 10_000}
    results, _ = kernel_tuner.tune_kernel(
        **kernel_tuner_arguments(name, spec),
        atol=1e-3,
        strategy=strategy,
        strategy_options=limits,
        quiet=True,
    )
    best = min((one for one in results if isinstance(one["time"], float)), key=lambda one: one["time"])
    tried = {tuple(one[knob] for knob in spec["knobs"]) for one in results}
    return len(tried), json.dumps({knob: int(best[knob]) for knob in spec["knobs"]})


def compare(name: str, seconds: float, strategy: str, seed: int) -> list[Any]:
    path = KERNELS / f"{name}.json"
    options = ["--store", f"{name}{seed}", "--threads", 1]
    (ours,) = autotune("tune", path, "--budget", seconds, "--trials", 10_000, "--seed", seed, *options)
    with ProcessPoolExecutor(1) as pool:
        spec = json.loads(path.read_text())
        trials, winner = pool.submit(search_with_kernel_tuner, name, spec, seconds, strategy).result()
    _, theirs = autotune("bench", path, "--config", "best", "--config", winner, *options)
    return [ours["trials"], trials, f"{ours['trials'] / trials:.2f}", f"{theirs['over_first']:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", nargs="+", default=["gemm", "blur"], choices=["gemm", "blur"])
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--strategy", default="genetic_algorithm", help="Kernel Tuner's")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print_row("Kernel", "Our trials", "Kernel Tuner's", "Ratio", "Its winner's time over ours", header=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in arguments.kernels:
            for seed in range(arguments.rounds):
                print_row(name, *compare(name, arguments.seconds, arguments.strategy, seed))


if __name__ == "__main__":
    main()
