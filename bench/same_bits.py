"""What `--same-bits` costs: default kernels with it, beside the usual ones, in interleaved rounds."""

import argparse
import tempfile
from pathlib import Path
from statistics import geometric_mean

from command import BINARY, print_row, workload_path
from compare_commits import compare, kernel_of
from tuning import large_workloads


def cost(op: Path, threads: int, rounds: int) -> float:
    with tempfile.TemporaryDirectory() as usual, tempfile.TemporaryDirectory() as same:
        kernels = [
            kernel_of(Path(BINARY), op, threads, None, Path(usual)),
            kernel_of(Path(BINARY), op, threads, None, Path(same), "--same-bits"),
        ]
        return compare(op, kernels, rounds)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", nargs="+", default=large_workloads(), metavar="NAME", help="of configs/ops/")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    print_row("Op", *(f"Same bits over usual, threads={n}" for n in arguments.threads), header=True)
    rows = []
    for name in arguments.ops:
        rows.append([cost(workload_path(name), threads, arguments.rounds) for threads in arguments.threads])
        print_row(name, *(f"{ratio:.2f}" for ratio in rows[-1]))
    print_row("Geometric mean", *(f"{geometric_mean(column):.2f}" for column in zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
