"""Bucketed kernels at sizes that they were not tuned on, beside static kernels tuned for those sizes.

Each workload's first dimension becomes a symbol from 1 to 1024. Only the buckets that serve the sizes are
tuned. The two kernels take turns, a `bench` each, and ratios are taken within a round.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

from command import add_search_options, autotune, print_row, workload

ROUNDS = 7


def write_with_rows(name: str, rows: int | str, folder: Path) -> Path:
    graph = workload(name)
    first = list(graph["inputs"][0]["shape"])
    for tensor in graph["inputs"]:
        if tensor["shape"] == first and not tensor.get("constant"):
            tensor["shape"][0] = rows
    if isinstance(rows, str):
        graph["symbols"] = {rows: {"min": 1, "max": 1024}}
    path = folder / f"{name}_{rows}.json"
    path.write_text(json.dumps(graph))
    return path


def compare(name: str, rows: int, threads: int, budget: str, store: Path, folder: Path) -> float:
    common = ("--threads", threads, "--store", store)
    symbolic, static = (write_with_rows(name, size, folder) for size in ("T", rows))
    bucket = 2 ** round(math.log2(rows))
    autotune("tune", symbolic, *common, "--budget", budget, "--dim", f"T={bucket}")
    autotune("tune", static, *common, "--budget", budget)

    def time_ns(*op: object) -> float:
        return float(autotune("bench", *op, *common, "--no-floor", "--num-iterations", 200)[0]["time_ns"])

    rounds = [(time_ns(symbolic, "--dim", f"T={rows}"), time_ns(static)) for _ in range(ROUNDS)]
    ratio = median(bucketed / exact for bucketed, exact in rounds)
    times = (f"{median(side) / 1e3:.2f}" for side in zip(*rounds, strict=True))
    print_row(name, threads, rows, bucket, *times, f"{ratio:.2f}")
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_search_options(parser, ["softmax", "add_rms_norm", "bias_gelu", "column_sum", "linear_gelu"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[3, 23, 100, 700])
    options = parser.parse_args()
    print_row("Op", "Threads", "T", "Tuned at", "Bucketed (us)", "Static (us)", "Ratio", header=True)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        ratios = [
            compare(name, rows, threads, options.budget, options.store or folder / "store", folder)
            for threads in options.threads
            for name in options.ops
            for rows in options.sizes
        ]
    print(f"\nGeometric mean {geometric_mean(ratios):.2f} (target: at most 1.15), worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
