"""As many servers as there are cores, at the default thread count and with one thread each."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import autotune
from command import autotune as command
from command import print_row, workload_path


def seconds_a_call(store: str, op: str, threads: int, start: float, seconds: float) -> float:
    kernel = autotune.load(workload_path(op), store=store, threads=threads)
    inputs = [np.ones([int(size) for size in tensor.shape], np.float32) for tensor in kernel.inputs]
    out = kernel(*inputs)
    time.sleep(max(0, start - time.monotonic()))
    calls, begun = 0, time.monotonic()
    while time.monotonic() < begun + seconds:
        kernel(*inputs, out=out)
        calls += 1
    return (time.monotonic() - begun) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", nargs="+", default=["layer_norm", "bias_gelu", "linear_gelu"])
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0))

    def mean_of_servers(store: str, op: str, threads: int) -> float:
        with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as servers:
            arguments = store, op, threads, time.monotonic() + 0.5, options.seconds
            results = [servers.submit(seconds_a_call, *arguments) for _ in range(cores)]
            return statistics.mean(one.result() for one in results)

    print_row("Op", "One thread each (us)", f"{cores} threads each, over that", header=True)
    with tempfile.TemporaryDirectory() as store:
        for op in options.ops:
            for threads in (1, cores):
                command("defer", workload_path(op), "--threads", threads, "--store", store)
            rounds = [[mean_of_servers(store, op, n) for n in (1, cores)] for _ in range(options.rounds)]
            alone = statistics.median(one for one, _ in rounds)
            print_row(op, f"{alone * 1e6:.0f}", f"{statistics.median(b / a for a, b in rounds):.2f}")


if __name__ == "__main__":
    main()
