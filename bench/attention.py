"""Attention in f32, beside PyTorch's fused kernel and two of ONNX Runtime's. It needs onnxruntime."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import numpy as np

from attention_sides import CASES, open_contributed, open_ours, open_standard, open_torch, standard_model
from command import autotune, print_row
from model_sides import Side, time_in_turns


def compare(name: str, threads: int, folder: Path, arguments: argparse.Namespace) -> float:
    """Prints a row, and returns the best peer's time over ours."""
    case, model, store = CASES[name], folder / f"{name}.onnx", str(folder / "store")
    model.write_bytes(standard_model(case))
    options = ("--store", store, "--threads", threads)
    autotune("tune", model, *options, "--budget", arguments.budget)
    openers = (open_ours, open_torch, open_standard, open_contributed)
    sides = [Side(one, name, json.dumps([str(model), store]), threads) for one in openers]
    try:
        ours, *others = (side.turn({})[0] for side in sides)
        for other in others:
            np.testing.assert_allclose(other, ours, atol=1e-5)
        own, *peers = time_in_turns(sides, {}, arguments.rounds)
    finally:
        for side in sides:
            side.process.kill()
    ratio = min(statistics.median(np.divide(peer, own)) for peer in peers)
    alone = autotune("bench", model, *options, "--num-iterations", arguments.rounds)[0]
    if case.queries == 1:
        limit = f"{alone['over_floor']:.2f} times the floor"
    else:
        limit = f"{(0.5 if case.causal else 1) / alone['over_peak']:.0%} of the peak"
    times = [f"{1e3 * statistics.median(seconds):.3g}" for seconds in (own, *peers)]
    print_row(threads, name, *times, f"{ratio:.2f}", limit)
    return float(ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--budget", default="0", help="for each case (default: no search)")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    columns = ["Ours (ms)", "PyTorch", "ONNX Runtime", "Its own ops", "Best peer over ours", "Ours"]
    print_row("Threads", "Case", *columns, header=True)
    with tempfile.TemporaryDirectory() as folder:
        for threads in arguments.threads:
            ratios = [compare(name, threads, Path(folder), arguments) for name in arguments.cases]
            print_row(threads, "Geometric mean", *[""] * 4, f"{statistics.geometric_mean(ratios):.2f}", "")


if __name__ == "__main__":
    main()
