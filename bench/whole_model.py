"""A whole text encoder beside ONNX Runtime: their outputs, and their times in interleaved rounds.

Each side has its own process, which is stopped while the other is timed, since idle threads spin.
"""

import argparse
import multiprocessing
import os
import random
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from command import autotune, print_row

MODEL = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
# The first three are where `tune` tunes by default.
SIZES = ["1x16", "1x128", "8x128", "1x7", "4x45", "32x24", "1x512"]
SECONDS_IN_A_TURN = 0.05

Inputs = dict[str, Any]
Run = Callable[[Inputs], Any]


def open_ours(model: str, store: str, threads: int) -> Run:
    import autotune as package

    kernel = package.load(model, store=store, threads=threads)
    names = [tensor.name for tensor in kernel.inputs]
    return lambda inputs: kernel(*(inputs[name] for name in names))[0]


def open_onnxruntime(model: str, _store: str, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [tensor.name for tensor in session.get_inputs()]
    return lambda inputs: session.run(None, {name: inputs[name] for name in names})[0]


def serve(pipe: Connection, open_side: Callable[[str, str, int], Run], *arguments: Any) -> None:
    """Answers each set of inputs with the output, and the median seconds of the calls in one turn."""
    run = open_side(*arguments)
    while True:
        inputs = pipe.recv()
        output = run(inputs)  # wakes the threads, and brings the weights back into the caches
        seconds: list[float] = []
        while sum(seconds) < SECONDS_IN_A_TURN:
            start = time.perf_counter()
            run(inputs)
            seconds.append(time.perf_counter() - start)
        pipe.send((output, statistics.median(seconds)))


class Side:
    def __init__(self, *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process: Any = context.Process(target=serve, args=(theirs, *arguments))
        self.process.start()

    def turn(self, inputs: Inputs) -> Any:
        os.kill(self.process.pid, signal.SIGCONT)
        self.pipe.send(inputs)
        reply = self.pipe.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        return reply


def padded_texts(batch: int, length: int) -> Inputs:
    generator = np.random.default_rng(0)
    lengths = [length, *generator.integers(length // 2 + 1, length + 1, batch - 1)]
    mask = (np.arange(length) < np.array(lengths)[:, None]).astype(np.int64)
    ids = generator.integers(1000, 30000, (batch, length)) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def compare(ours: Side, theirs: Side, size: str, rounds: int) -> tuple[float, list[str]]:
    """Their time over ours, and the cells of a row."""
    inputs = padded_texts(*map(int, size.split("x")))
    error = np.abs(ours.turn(inputs)[0] - theirs.turn(inputs)[0]).max()
    seconds: dict[Side, list[float]] = {ours: [], theirs: []}
    for _ in range(rounds):
        for side in random.sample([ours, theirs], 2):
            seconds[side].append(side.turn(inputs)[1])
    ratios = [other / own for own, other in zip(seconds[ours], seconds[theirs], strict=True)]
    low, ratio, high = statistics.quantiles(ratios)
    times = [f"{1e3 * statistics.median(seconds[side]):.2f}" for side in (ours, theirs)]
    return ratio, [*times, f"{ratio:.2f} ({low:.2f} to {high:.2f})", f"{error:.1e}"]


def report(model: str, store: str, threads: int, arguments: argparse.Namespace) -> None:
    autotune("tune", model, "--store", store, "--threads", threads, "--budget", arguments.budget)
    sides = [Side(open_side, model, store, threads) for open_side in (open_ours, open_onnxruntime)]
    try:
        ratios = []
        for size in arguments.sizes:
            ratio, cells = compare(sides[0], sides[1], size, arguments.rounds)
            ratios.append(ratio)
            print_row(threads, size, *cells)
        print_row(threads, "Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}", "")
    finally:
        for side in sides:
            side.process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help=f"an ONNX file with BERT's inputs (default: download {MODEL[0]})")
    parser.add_argument("--sizes", nargs="+", default=SIZES, metavar="BATCHxLENGTH")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--budget", default="30s")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--store", type=Path, help="reuse its results (default: an empty, temporary one)")
    arguments = parser.parse_args()
    if arguments.model is None:
        from huggingface_hub import hf_hub_download

        arguments.model = hf_hub_download(*MODEL)
    columns = ["Ours (ms)", "ONNX Runtime (ms)", "Its time over ours (quartiles)", "Largest difference"]
    print_row("Threads", "Batch x length", *columns, header=True)
    with tempfile.TemporaryDirectory() as folder:
        for threads in arguments.threads:
            report(arguments.model, str(arguments.store or folder), threads, arguments)


if __name__ == "__main__":
    main()
