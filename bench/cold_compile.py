"""A cold `autotune compile`, as a whole process, beside Inductor compiling the same op.

Inductor starts with an empty cache, and its process has already compiled another op, so its start-up is not
counted. The two take turns. Needs torch.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from statistics import geometric_mean, median
from typing import Any

from command import print_row, seconds_of, workload, workload_path


def torch_spellings() -> dict[str, Callable[..., Any]]:
    from torch.nn import functional

    return {
        "softmax": lambda x: x.softmax(-1),
        "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
        "bias_gelu": lambda x, bias: functional.gelu(x + bias),
        "swiglu": lambda gate, up: functional.silu(gate) * up,
        "column_sum": lambda x: x.sum(0),
        "sum_of_squares": lambda x: (x * x).sum(),
    }


def inductor_seconds(function: Callable[..., Any], shapes: list[list[int]]) -> float:
    import torch

    inputs = [torch.randn(shape) for shape in shapes]
    compiled = torch.compile(function, dynamic=False)
    start = time.perf_counter()
    compiled(*inputs)
    first = time.perf_counter()
    compiled(*inputs)
    return (first - start) - (time.perf_counter() - first)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", nargs="+", metavar="NAME")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/inductor"
        spellings = torch_spellings()
        inductor_seconds(lambda x: (x.sin() + 1).amax(0), [[1024, 1024]])
        print_row("Op", "autotune (s)", "Inductor (s)", "Ratio", header=True)
        ratios = []
        for name in options.ops or spellings:
            theirs = inductor_seconds(
                spellings[name], [tensor["shape"] for tensor in workload(name)["inputs"]]
            )
            command = (
                "compile",
                workload_path(name),
                "--store",
                f"{folder}/store",
                "--output-file",
                f"{folder}/op.so",
            )
            ours = median(seconds_of(*command) for _ in range(3))
            ratios.append(ours / theirs)
            print_row(name, f"{ours:.3f}", f"{theirs:.3f}", f"{ratios[-1]:.2f}")
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, worst {max(ratios):.2f} (target: at most 0.25)")


if __name__ == "__main__":
    main()
