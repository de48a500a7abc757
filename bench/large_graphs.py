"""The time and memory of `autotune compile` on graphs of 1,000 nodes, beside those of 100."""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median

from command import Json, peak_bytes_of, print_row, seconds_of

# Each step is an op, its operands and its keys. "-1" is the node before, and "-2" the one before that.
PATTERNS: dict[str, list[tuple[str, list[str | float], Json]]] = {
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
}


def write_graph(pattern: str, count: int, folder: Path) -> Path:
    steps = PATTERNS[pattern]
    names = ["x"]
    nodes = []
    for index in range(count):
        op, operands, keys = steps[index % len(steps)]
        args = [names[int(operand)] if operand in ("-1", "-2") else operand for operand in operands]
        names.append(f"n{index}")
        nodes.append({"name": names[-1], "op": op, "args": args, **keys})
    inputs = [{"name": "x", "dtype": "f32", "shape": [256, 256]}]
    path = folder / f"{pattern}_{count}.json"
    path.write_text(json.dumps({"inputs": inputs, "nodes": nodes, "outputs": names[-1:]}))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patterns", nargs="+", choices=list(PATTERNS), default=list(PATTERNS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print_row("Graph", "100 (s)", "1,000 (s)", "Ratio", "100 (MB)", "1,000 (MB)", "Ratio", header=True)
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
                for count in (100, 1000)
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
