"""Quantised models from ONNX, beside ONNX Runtime. It needs timm, transformers, onnxruntime and onnx_ir."""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np

from command import autotune, print_row
from model_sides import Side, open_onnxruntime, open_ours, time_in_turns
from quantised_zoo import TOKENS, float_file, quantised_file, sample

METHODS = ("dynamic", "static", "4bit", "4bit_by_int8")


def compare(model: str, method: str, threads: int, folder: Path, arguments: argparse.Namespace) -> float:
    """Prints a row, and returns ONNX Runtime's time over ours."""
    path, store, inputs = quantised_file(model, method, folder), str(folder / "store"), sample(model, 0)
    sizes = ("--dim", "batch_size=1", "--dim", f"sequence_length={TOKENS}") if model == "minilm" else ()
    autotune("tune", path, "--store", store, "--threads", threads, "--budget", arguments.budget, *sizes)
    unquantised = open_onnxruntime(str(float_file(model, folder)), store, 1)(inputs)
    sides = [Side(one, str(path), store, threads) for one in (open_ours, open_onnxruntime)]
    try:
        errors = [
            np.linalg.norm(side.turn(inputs)[0] - unquantised) / np.linalg.norm(unquantised) for side in sides
        ]
        seconds = time_in_turns(sides, inputs, arguments.rounds)
        memory = " / ".join(f"{side.peak_megabytes():.0f}" for side in sides)
    finally:
        for side in sides:
            side.process.kill()
    ratio = statistics.median(theirs / ours for ours, theirs in zip(*seconds, strict=True))
    times = " / ".join(f"{1e3 * statistics.median(own):.2f}" for own in seconds)
    print_row(
        threads, model, method, times, f"{ratio:.2f}", memory, " / ".join(f"{one:.3f}" for one in errors)
    )
    return float(ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["minilm", "resnet18"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--budget", default="0", help="for each model (default: no search)")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument(
        "--folder", type=Path, help="keeps the files and the store (default: a temporary one)"
    )
    arguments = parser.parse_args()
    if arguments.folder:
        arguments.folder.mkdir(parents=True, exist_ok=True)
    columns = ["Milliseconds: ours / ONNX Runtime", "Theirs over ours", "Peak MB", "Distance from f32"]
    print_row("Threads", "Model", "Method", *columns, header=True)
    with tempfile.TemporaryDirectory() as temporary:
        for threads in arguments.threads:
            ratios = [
                compare(model, method, threads, arguments.folder or Path(temporary), arguments)
                for model in arguments.models
                for method in arguments.methods
            ]
            print_row(threads, "Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}", "", "")


if __name__ == "__main__":
    main()
