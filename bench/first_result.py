"""From opening a session to its first result for a text of 40 tokens, each time in a new process."""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

from command import print_row
from decoder import decoder_feed
from model_sides import session_of


def first_result(library: str, model: str, store: str, threads: int) -> tuple[float, float]:
    """Seconds, and the megabytes that are then resident."""
    __import__(library)
    start = time.perf_counter()
    session = session_of(library, model, store, threads)
    session.run(None, decoder_feed(session, 40, 0))
    seconds = time.perf_counter() - start
    return seconds, int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="text encoders or decoders")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    columns = ["Empty store (s)", "Warm store (s)", "ONNX Runtime (s)", "Resident (MB)", "ONNX Runtime (MB)"]
    print_row("Model", *columns, header=True)
    for model in arguments.models:
        with (
            tempfile.TemporaryDirectory() as store,
            multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
        ):
            libraries = ["autotune", *["autotune", "onnxruntime"] * arguments.rounds]
            cold, *rest = [
                pool.apply(first_result, (one, model, store, arguments.threads)) for one in libraries
            ]
        seconds, megabytes = (
            [statistics.median(one[i] for one in rest[side::2]) for side in (0, 1)] for i in (0, 1)
        )
        print_row(
            model, f"{cold[0]:.1f}", *(f"{one:.2f}" for one in seconds), *(f"{one:.0f}" for one in megabytes)
        )


if __name__ == "__main__":
    main()
