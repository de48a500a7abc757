"""Runtimes that serve a whole model, to be timed in turns.

Each side has its own process, which is stopped while another is timed, since idle threads spin.
"""

import atexit
import importlib
import multiprocessing
import os
import random
import signal
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

SECONDS_IN_A_TURN = 0.05

Inputs = dict[str, Any]
Run = Callable[[Inputs], Any]


def open_ours(model: str, store: str, threads: int) -> Run:
    import autotune as package

    kernel = package.load(model, store=store, threads=threads)
    names = [tensor.name for tensor in kernel.inputs]
    return lambda inputs: kernel(*(inputs[name] for name in names))[0]


def session_of(library: str, model: str, store: str, threads: int) -> Any:
    """Of "autotune" or "onnxruntime"."""
    module = importlib.import_module(library)
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    own = {"store": store} if library == "autotune" else {}
    return module.InferenceSession(model, options, providers=["CPUExecutionProvider"], **own)


def open_session(library: str, model: str, store: str, threads: int) -> Run:
    session = session_of(library, model, store, threads)
    names = [tensor.name for tensor in session.get_inputs()]
    return lambda inputs: session.run(None, {name: inputs[name] for name in names})[0]


open_onnxruntime = partial(open_session, "onnxruntime")


def open_openvino(model: str, _store: str, threads: int) -> Run:
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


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
        atexit.register(self.process.kill)  # a stopped process would be waited for in vain

    def turn(self, inputs: Inputs) -> Any:
        os.kill(self.process.pid, signal.SIGCONT)
        self.pipe.send(inputs)
        reply = self.pipe.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        return reply

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def time_in_turns(sides: Sequence[Side], inputs: Inputs, rounds: int) -> list[list[float]]:
    """Each side's seconds in each round. The order within a round is random."""
    seconds: dict[Side, list[float]] = {side: [] for side in sides}
    for _ in range(rounds):
        for side in random.sample(sides, len(sides)):
            seconds[side].append(side.turn(inputs)[1])
    return list(seconds.values())
