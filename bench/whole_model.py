"""A whole text encoder beside ONNX Runtime and OpenVINO: outputs, and times in interleaved rounds."""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from command import autotune, print_row
from model_sides import Inputs, Side, open_onnxruntime, open_openvino, open_session, time_in_turns

MODEL = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
# The first three are where `tune` tunes by default.
SIZES = ["1x16", "1x128", "8x128", "1x7", "4x45", "32x24", "1x512"]


def padded_texts(batch: int, length: int) -> Inputs:
    generator = np.random.default_rng(0)
    lengths = [length, *generator.integers(length // 2 + 1, length + 1, batch - 1)]
    mask = (np.arange(length) < np.array(lengths)[:, None]).astype(np.int64)
    ids = generator.integers(1000, 30000, (batch, length)) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def compare(sides: list[Side], size: str, rounds: int) -> tuple[float, list[str]]:
    """The better peer's time over ours, and the cells of a row."""
    inputs = padded_texts(*map(int, size.split("x")))
    outputs = [side.turn(inputs)[0] for side in sides]
    error = np.abs(outputs[0] - outputs[1]).max()
    seconds = time_in_turns(sides, inputs, rounds)
    ratios = [
        other / own for own, other in zip(seconds[0], min(seconds[1:], key=statistics.median), strict=True)
    ]
    low, ratio, high = statistics.quantiles(ratios)
    times = [f"{1e3 * statistics.median(own):.2f}" for own in seconds]
    return ratio, [*times, f"{ratio:.2f} ({low:.2f} to {high:.2f})", f"{error:.1e}"]


def report(model: str, store: str, threads: int, arguments: argparse.Namespace) -> None:
    if arguments.budget:
        autotune("tune", model, "--store", store, "--threads", threads, "--budget", arguments.budget)
    sides = [
        Side(open_side, model, store, threads)
        for open_side in (partial(open_session, "autotune"), open_onnxruntime, open_openvino)
    ]
    try:
        ratios = []
        for size in arguments.sizes:
            ratio, cells = compare(sides, size, arguments.rounds)
            ratios.append(ratio)
            print_row(threads, size, *cells)
        print_row(threads, "Geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.2f}", "")
    finally:
        for side in sides:
            side.process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help=f"an ONNX file with BERT's inputs (default: download {MODEL[0]})")
    parser.add_argument("--sizes", nargs="+", default=SIZES, metavar="BATCHxLENGTH")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--budget", help="tune the model first (default: the session's defaults)")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--store", type=Path, help="reuse its results (default: an empty, temporary one)")
    arguments = parser.parse_args()
    if arguments.model is None:
        from huggingface_hub import hf_hub_download

        arguments.model = hf_hub_download(*MODEL)
    columns = [
        "Ours (ms)",
        "ONNX Runtime (ms)",
        "OpenVINO (ms)",
        "The better's time over ours (quartiles)",
        "Largest difference",
    ]
    print_row("Threads", "Batch x length", *columns, header=True)
    with tempfile.TemporaryDirectory() as folder:
        for threads in arguments.threads:
            report(arguments.model, str(arguments.store or folder), threads, arguments)


if __name__ == "__main__":
    main()
