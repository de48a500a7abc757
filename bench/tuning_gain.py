"""What tuning gains outside the tuner, for ops and for whole models.

Each file is tuned twice, from empty stores. Both winners and the default are then timed in this process, on
new buffers and in interleaved rounds.
"""

import argparse
import random
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import autotune as package
from command import autotune, print_row
from compare_commits import SLOT_SECONDS, seconds_a_call
from peers.graph import DTYPES
from peers.side import aligned_copy


def call_of(kernel: package.Kernel, dims: dict[str, int]) -> Callable[[], object]:
    """Ones are valid as indices, masks and divisors alike."""
    arrays: list[object] = []
    constants: list[object] = []
    for tensor in kernel.inputs:
        shape = [dims[size] if isinstance(size, str) else size for size in tensor.shape]
        is_float = "f" in tensor.dtype
        values = np.random.default_rng(0).uniform(0.5, 1.5, shape) if is_float else np.ones(shape)
        strides = None if dims else [int(stride) for stride in tensor.strides]
        (constants if tensor.constant else arrays).append(
            aligned_copy(values.astype(DTYPES[tensor.dtype]), strides)
        )
    bound = kernel.prepare(*constants) if constants else kernel
    return partial(bound, *arrays, out=bound(*arrays))


def measure(path: Path, threads: int, arguments: argparse.Namespace, folder: Path) -> list[float]:
    """The printed gain, the gain here, the share that arrived, and the slower winner over the other."""
    dims = {name: int(size) for name, size in (dim.split("=") for dim in arguments.dim)}
    common = (path, "--threads", threads, *(f"--dim={dim}" for dim in arguments.dim))
    stores = [folder / str(index) for index in range(1 + arguments.searches)]
    autotune("defer", *common, "--store", stores[0])
    first, *_ = [
        autotune("tune", *common, "--store", store, "--budget", arguments.budget, "--seed", seed)[-1]
        for seed, store in enumerate(stores[1:])
    ]
    calls = [call_of(package.load(path, threads=threads, store=store), dims) for store in stores]
    count = max(1, round(SLOT_SECONDS / seconds_a_call(calls[0], 3)))
    rounds = [
        {side: seconds_a_call(calls[side], count) for side in random.sample(range(len(calls)), len(calls))}
        for _ in range(arguments.rounds)
    ]
    printed = first["default_ns"] / first["top"][0]["time_ns"]
    gain = statistics.median(times[0] / times[1] for times in rounds)
    spread = statistics.median(times[1] / times[len(calls) - 1] for times in rounds)
    return [printed, gain, gain / printed, max(spread, 1 / spread)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, help="graphs or ONNX models")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--dim", action="append", default=[], metavar="T=512", help="each symbol needs one")
    parser.add_argument("--budget", default="5s")
    parser.add_argument("--searches", type=int, choices=[1, 2], default=2)
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    print_row("Threads", "File", "Printed gain", "Gain here", "Arrives", "Between winners", header=True)
    for threads in arguments.threads:
        rows = []
        for path in arguments.files:
            with tempfile.TemporaryDirectory() as folder:
                rows.append(measure(path, threads, arguments, Path(folder)))
            print_row(threads, path.stem, *(f"{value:.2f}" for value in rows[-1]))
        print_row(
            threads,
            "Geometric mean",
            *(f"{statistics.geometric_mean(one):.3f}" for one in zip(*rows, strict=True)),
        )


if __name__ == "__main__":
    main()
