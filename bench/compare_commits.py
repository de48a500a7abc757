"""Times the kernels of two versions of autotune, on the same buffers and in interleaved rounds.

    ./dev python bench/compare_commits.py 4382984 build/bin/autotune
    ./dev python bench/compare_commits.py 4382984 build/bin/autotune --budget 5s --ops configs/awkward/*

Each side is an `autotune` binary or a commit, as for diff_sources.py. This checkout's runtime serves both.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import autotune
from command import ROOT, print_row
from diff_sources import binary_of
from peers.graph import read_graph
from peers.reference import sample_inputs
from peers.side import aligned_copy

SLOT_SECONDS = 0.01


def kernel_of(
    binary: Path, op: Path, threads: int, budget: str | None, store: Path, *options: str
) -> autotune.Kernel:
    action = ("tune", "--budget", budget) if budget else ("defer",)
    command = [str(word) for word in (binary, *action, op, "--threads", threads, "--store", store, *options)]
    subprocess.run(command, check=True, capture_output=True)
    return autotune.load(op, threads=threads, store=store)


def seconds_a_call(call: Callable[[], object], count: int) -> float:
    call()
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def compare(op: Path, kernels: list[autotune.Kernel], rounds: int) -> tuple[float, float]:
    """The first one's time, and the median of the second's over it."""
    graph = read_graph(op, {})
    samples = sample_inputs(graph)
    arrays = {node.name: aligned_copy(samples[node.name], node.keys.get("strides")) for node in graph.inputs}
    constants = [arrays.pop(node.name) for node in graph.inputs if node.keys.get("constant")]
    out = None
    calls = []
    for kernel in kernels:
        bound = kernel.prepare(*constants) if constants else kernel
        out = out or bound(*arrays.values())
        calls.append(partial(bound, *arrays.values(), out=out))
    count = max(1, round(SLOT_SECONDS / seconds_a_call(calls[0], 3)))
    pairs = []
    for turn in range(rounds):
        order = (0, 1) if turn % 2 else (1, 0)
        times = {side: seconds_a_call(calls[side], count) for side in order}
        pairs.append((times[0], times[1] / times[0]))
    before, ratios = zip(*pairs, strict=True)
    return statistics.median(before), statistics.median(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sides", nargs=2, type=binary_of)
    parser.add_argument("--ops", nargs="+", type=Path, default=sorted(ROOT.glob("configs/[hop]*/*.json")))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--budget", help="tune each op for so long, in place of taking its default")
    parser.add_argument("--folder", type=Path, help="keeps the stores (default: a temporary one)")
    arguments = parser.parse_args()

    titles = [
        f"{title}, threads={n}" for n in arguments.threads for title in ("Before (us)", "After over before")
    ]
    print_row("Op", *titles, header=True)
    ratios: dict[int, list[float]] = {threads: [] for threads in arguments.threads}
    for op in arguments.ops:
        cells = []
        for threads in arguments.threads:
            with tempfile.TemporaryDirectory() as scratch:
                stores = (arguments.folder or Path(scratch)) / f"{op.stem}-{threads}"
                kernels = [
                    kernel_of(binary, op, threads, arguments.budget, stores / str(side))
                    for side, binary in enumerate(arguments.sides)
                ]
                seconds, ratio = compare(op, kernels, arguments.rounds)
            ratios[threads].append(ratio)
            cells += [f"{seconds * 1e6:.1f}", f"{ratio:.2f}"]
        print_row(op.stem, *cells)
    means = (f"{statistics.geometric_mean(values):.3f}" for values in ratios.values())
    print_row("Geometric mean", *(cell for mean in means for cell in ("", mean)))


if __name__ == "__main__":
    main()
