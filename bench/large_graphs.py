"""The time and memory of `autotune compile` on large graphs, beside those of a tenth the size."""

import argparse
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from command import Json, peak_bytes_of, print_row, seconds_of

# Each step is an op, its operands and its keys. "-1" is the node before, and "-2" the one before that.
Step = tuple[str, list[str | float], Json]
PATTERNS: dict[str, list[Step]] = {
    "arithmetic": [("mul", ["-1", 0.75], {}), ("add", ["-1", "-2"], {}), ("maximum", ["-1", "x"], {})],
    "activations": [
        ("mul", ["-1", "x"], {}),
        ("tanh", ["-1"], {}),
        ("add", ["-1", "-2"], {}),
        ("gelu", ["-1"], {}),
    ],
    "rows": [
        ("mul", ["-1", "x"], {}),
        ("mean", ["-1"], {"dim": 1, "keepdim": True}),
        ("sub", ["-2", "-1"], {}),
    ],
    "stages": [
        ("add", ["-1", "x"], {}),
        ("sum", ["-1"], {"dim": 0, "keepdim": True}),
        ("sub", ["-2", "-1"], {}),
        ("permute", ["-1"], {"dims": [1, 0]}),
    ],
    "views": [
        ("reshape", ["-1"], {"shape": [28, 45, 35]}),
        ("permute", ["-1"], {"dims": [2, 0, 1]}),
        ("reshape", ["-1"], {"shape": [18, 50, 49]}),
        ("permute", ["-1"], {"dims": [1, 0, 2]}),
    ],
}


def chain(steps: list[Step], count: int) -> list[Json]:
    names = ["x"]
    nodes = []
    for index in range(count):
        op, operands, keys = steps[index % len(steps)]
        args = [names[int(operand)] if operand in ("-1", "-2") else operand for operand in operands]
        names.append(f"n{index}")
        nodes.append({"name": names[-1], "op": op, "args": args, **keys})
    return nodes


def concatenation(count: int) -> list[Json]:
    parts: list[Json] = [{"name": f"n{i}", "op": "mul", "args": ["x", i + 2]} for i in range(count)]
    return [*parts, {"name": "y", "op": "cat", "args": [part["name"] for part in parts], "dim": 1}]


# Each has the nodes for a count, and the larger count.
GRAPHS: dict[str, tuple[Callable[[int], list[Json]], int]] = {
    **{name: (partial(chain, steps), 1000) for name, steps in PATTERNS.items()},
    "softmaxes": (partial(chain, [("softmax", ["-1"], {"dim": 1})]), 100),
    "products": (partial(chain, [("matmul", ["-1", "x"], {})]), 50),
    "cat": (concatenation, 1000),
}


def write_graph(pattern: str, count: int, folder: Path) -> Path:
    nodes = GRAPHS[pattern][0](count)
    inputs = [{"name": "x", "dtype": "f32", "shape": [210, 210]}]
    path = folder / f"{pattern}_{count}.json"
    path.write_text(json.dumps({"inputs": inputs, "nodes": nodes, "outputs": [nodes[-1]["name"]]}))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patterns", nargs="+", choices=list(GRAPHS), default=list(GRAPHS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print_row("Graph", "Small (s)", "Large (s)", "Ratio", "Small (MB)", "Large (MB)", "Ratio", header=True)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for pattern in options.patterns:
            commands = [
                (
                    "compile",
                    write_graph(pattern, count, folder),
                    "--store",
                    folder / "store",
                    "--output-file",
                    folder / "op.so",
                )
                for count in (GRAPHS[pattern][1] // 10, GRAPHS[pattern][1])
            ]
            rounds = [[seconds_of(*command) for command in commands] for _ in range(options.rounds)]
            small, large = (peak_bytes_of(*command) / 1e6 for command in commands)
            print_row(
                pattern,
                *(f"{median(side):.2f}" for side in zip(*rounds, strict=True)),
                f"{median(slow / quick for quick, slow in rounds):.1f}",
                f"{small:.0f}",
                f"{large:.0f}",
                f"{large / small:.1f}",
            )
    print("\nTarget: each ratio at most 15")


if __name__ == "__main__":
    main()
