"""Convolutional models in f32: from ONNX beside ONNX Runtime and OpenVINO, or under torch.compile beside
Inductor with freezing. It needs timm, transformers, onnxruntime and openvino."""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from command import autotune, print_row
from model_sides import Inputs, Run, Side, open_onnxruntime, open_openvino, open_ours, time_in_turns

IMAGE = (1, 3, 224, 224)
SHAPES = {
    "resnet18": IMAGE,
    "resnet50": IMAGE,
    "mobilenetv2": IMAGE,
    "convnext": IMAGE,
    "unet": (1, 3, 128, 128),
    "whisper": (1, 80, 3000),
}


def export(name: str, path: Path) -> None:
    import torch

    import vision_zoo

    example = (torch.zeros(SHAPES[name]),)
    torch.onnx.export(vision_zoo.load(name), example, path, dynamo=False, opset_version=20, input_names=["x"])


def open_compiled(backend: str, name: str, store: str, threads: int, *, budget: float = 0) -> Run:
    import torch

    import vision_zoo

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    model = vision_zoo.load(name)
    options: dict[str, Any] | None = {"store": store, "budget": budget, "frozen_weights": True}
    if backend == "inductor":
        torch._inductor.config.freezing, options = True, None
    compiled = torch.compile(model, backend=backend, options=options, dynamic=False)
    return lambda inputs: compiled(torch.from_numpy(inputs["x"])).numpy()


def open_sides(name: str, threads: int, folder: Path, arguments: argparse.Namespace) -> list[Side]:
    store = str(folder / "store")
    if arguments.torch:
        ours = partial(open_compiled, "autotune", budget=arguments.torch_budget)
        return [Side(one, name, store, threads) for one in (ours, partial(open_compiled, "inductor"))]
    path = folder / f"{name}.onnx"
    if not path.exists():
        export(name, path)
    search = ("--budget", arguments.budget) if arguments.budget else ("--trials", 1)
    autotune("tune", path, "--store", store, "--threads", threads, *search)
    return [Side(one, str(path), store, threads) for one in (open_ours, open_onnxruntime, open_openvino)]


def compare(name: str, threads: int, folder: Path, arguments: argparse.Namespace) -> float:
    """Prints a row, and returns the best peer's time over ours."""
    inputs: Inputs = {"x": np.random.default_rng(0).standard_normal(SHAPES[name], dtype=np.float32)}
    sides = open_sides(name, threads, folder, arguments)
    try:
        ours, theirs, *_ = (side.turn(inputs)[0] for side in sides)
        seconds = time_in_turns(sides, inputs, arguments.rounds)
        memory = " / ".join(f"{side.peak_megabytes():.0f}" for side in sides)
    finally:
        for side in sides:
            side.process.kill()
    best = min(seconds[1:], key=statistics.median)
    ratio = statistics.median(other / own for own, other in zip(seconds[0], best, strict=True))
    times = " / ".join(f"{1e3 * statistics.median(own):.2f}" for own in seconds)
    print_row(
        threads,
        name,
        times,
        f"{ratio:.2f}",
        memory,
        f"{np.abs(ours - theirs).max() / np.abs(theirs).max():.0e}",
    )
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--budget", help="for each ONNX model (default: no search)")
    parser.add_argument("--torch", action="store_true", help="use torch.compile")
    parser.add_argument("--torch-budget", type=float, default=0, help="seconds for each of its ops")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument(
        "--folder", type=Path, help="keeps the files and the store (default: a temporary one)"
    )
    arguments = parser.parse_args()
    if arguments.folder:
        arguments.folder.mkdir(parents=True, exist_ok=True)
    names = "ours / Inductor" if arguments.torch else "ours / ONNX Runtime / OpenVINO"
    columns = [f"Milliseconds: {names}", "Best peer over ours", "Peak MB", "Relative difference"]
    print_row("Threads", "Model", *columns, header=True)
    with tempfile.TemporaryDirectory() as temporary:
        for threads in arguments.threads:
            ratios = [
                compare(name, threads, arguments.folder or Path(temporary), arguments)
                for name in arguments.models
            ]
            print_row(threads, "Geometric mean", "", f"{statistics.geometric_mean(ratios):.2f}", "", "")


if __name__ == "__main__":
    main()
