"""A decoder with its cache through InferenceSession, ours beside ONNX Runtime's: a prompt, and one more token."""

import argparse
import importlib
import statistics
import tempfile
from functools import partial
from typing import Any

import numpy as np

from command import print_row
from model_sides import Inputs, Run, Side, time_in_turns


def open_decoder(library: str, head_size: int, model: str, store: str, threads: int) -> Run:
    """It takes the numbers of new and of cached tokens, and gives the last logits."""
    module = importlib.import_module(library)
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    session = module.InferenceSession(model, options, **({"store": store} if library == "autotune" else {}))
    feeds: dict[tuple[int, int], Inputs] = {}

    def run(step: Inputs) -> Any:
        key = new, cached = step["new"], step["cached"]
        if key not in feeds:
            random = np.random.default_rng(0)
            tokens = {
                "input_ids": random.integers(0, 1000, (1, new)),
                "attention_mask": np.ones((1, cached + new), np.int64),
                "position_ids": np.arange(cached, cached + new)[None],
            }
            feeds[key] = {
                one.name: tokens[one.name]
                if one.name in tokens
                else random.standard_normal((1, one.shape[1], cached, head_size), np.float32)
                for one in session.get_inputs()
            }
        return session.run(None, feeds[key])[0][0, -1]

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an export by Optimum, or by ONNX Runtime's model builder")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--contexts", nargs="+", type=int, default=[40, 1000])
    parser.add_argument("--head-size", type=int, default=64, help="which exporters may leave open")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print_row(
        "Threads",
        "New tokens",
        "Cached",
        "Ours (ms)",
        "ONNX Runtime",
        "Its time over ours",
        "Largest difference",
        header=True,
    )
    for threads in arguments.threads:
        with tempfile.TemporaryDirectory() as store:
            sides = [
                Side(partial(open_decoder, library, arguments.head_size), arguments.model, store, threads)
                for library in ("autotune", "onnxruntime")
            ]
            try:
                for step in (
                    {"new": n, "cached": c}
                    for length in arguments.contexts
                    for n, c in [(length, 0), (1, length)]
                ):
                    error = np.abs(np.subtract(*(side.turn(step)[0] for side in sides))).max()
                    ours, theirs = time_in_turns(sides, step, arguments.rounds)
                    times = (f"{1e3 * statistics.median(own):.1f}" for own in (ours, theirs))
                    ratio = statistics.median(np.divide(theirs, ours))
                    print_row(threads, *step.values(), *times, f"{ratio:.2f}", f"{error:.0e}")
            finally:
                for side in sides:
                    side.process.kill()


if __name__ == "__main__":
    main()
