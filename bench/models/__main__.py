"""Times whole models under torch.compile, and prints Markdown tables."""

import argparse
import copy
import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

from . import run_measurement

ROOT = Path(__file__).resolve().parents[2]
MODELS = ("minilm", "distilgpt2", "smollm2", "vit")
SIDES = ("autotune", "inductor", "freezing", "max-autotune", "onnxruntime", "eager")


def in_new_process(function: str, *args: Any) -> Any:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(args[-1].caches / "inductor")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(run_measurement, function, *args).result()


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*titles: str) -> None:
    print_row(titles)
    print_row(["---", *["--:"] * (len(titles) - 1)])


def speed(arguments: argparse.Namespace) -> None:
    peers = arguments.sides[1:]
    print_head("Model", "Type", "Threads", "Ours, ms", *peers, "In our kernels", "Our error", "Eager's error")
    ratios: dict[str, list[float]] = {side: [] for side in peers}
    for name, dtype, threads in product(arguments.models, arguments.dtypes, arguments.threads):
        found = in_new_process("speed", name, dtype, threads, arguments)
        for side in set(peers) & set(found["ratios"]):
            ratios[side].append(found["ratios"][side])
        cells = [f"{found['ratios'][side]:.2f}" if side in found["ratios"] else "" for side in peers]
        errors = [
            f"{found['errors'][side]:.1e}" if side in found["errors"] else ""
            for side in ("autotune", "eager")
        ]
        print_row(
            [name, dtype, threads, f"{found['seconds'] * 1e3:.1f}", *cells, f"{found['share']:.1%}", *errors]
        )
    means = [f"{statistics.geometric_mean(values):.2f}" if values else "" for values in ratios.values()]
    print_row(["Geometric mean", "", "", "", *means, "", "", ""])


def cold(arguments: argparse.Namespace) -> None:
    print_head("Model", "Ours, s", "Inductor, s", "Ratio")
    for name in arguments.models:
        seconds = []
        for side in ("autotune", "inductor"):
            with tempfile.TemporaryDirectory() as folder:
                fresh = copy.copy(arguments)
                fresh.caches = Path(folder)
                os.environ["TMPDIR"] = folder  # Inductor keeps its precompiled headers there
                seconds.append(in_new_process("first_result", name, side, fresh)["seconds"])
        print_row([name, f"{seconds[0]:.1f}", f"{seconds[1]:.1f}", f"{seconds[0] / seconds[1]:.2f}"])


def gradients(arguments: argparse.Namespace) -> None:
    print_head("Model", "Output's error", "Gradients' error")
    for name in arguments.models:
        found = in_new_process("gradients", name, arguments)
        print_row([name, f"{found['output']:.1e}", f"{found['gradients']:.1e}"])


def main() -> None:
    jobs: dict[str, Callable[[argparse.Namespace], None]] = {
        "speed": speed,
        "cold": cold,
        "gradients": gradients,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument(
        "--sides", nargs="+", choices=SIDES[1:], default=SIDES[1:], help="to time beside ours"
    )
    parser.add_argument("--dtypes", nargs="+", choices=("f32", "bf16"), default=("f32", "bf16"))
    parser.add_argument("--threads", nargs="+", type=int, default=(1, 2))
    parser.add_argument("--batch", type=int)
    parser.add_argument("--length", type=int)
    parser.add_argument("--budget", type=float, default=0, help="seconds of search for each op")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--caches", type=Path, default=ROOT / "build/models", help="for what each side compiles"
    )
    arguments = parser.parse_args()
    arguments.sides = ["autotune", *arguments.sides]
    arguments.caches = arguments.caches.resolve()
    arguments.caches.mkdir(parents=True, exist_ok=True)
    jobs[arguments.job](arguments)


if __name__ == "__main__":
    main()
