"""What serving costs before the first result.

`start`: a whole process that opens a layer norm from a bundle and runs it once, beside ONNX Runtime doing the
same from Python. `lookup`: finding an op among 10,000, beside one among 100. The sides take turns.

Needs onnx and onnxruntime, and `cmake --build build --target first_result store_lookup`.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from command import BINARY, autotune, print_row, workload_path

PROGRAMS = Path(BINARY).parent
ROWS, COLUMNS = 128, 768
INPUT = f"np.resize(np.arange(7, dtype=np.float32), ({ROWS}, {COLUMNS}))"
OURS = """
import sys, autotune, numpy as np
kernel = autotune.load("norm", store=sys.argv[1], threads=int(sys.argv[2]))
print(kernel({})[0][0, 0])
"""
THEIRS = """
import sys, onnxruntime, numpy as np
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[2])
session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
print(session.run(None, {{"x": {}}})[0][0, 0])
"""

Command = Sequence[object]


def output_of(command: Command) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def median_seconds(commands: Sequence[Command], rounds: int) -> list[float]:
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(rounds):
        for command, seconds in zip(commands, times, strict=True):
            start = time.perf_counter()
            output_of(command)
            seconds.append(time.perf_counter() - start)
    return [median(seconds) for seconds in times]


def write_model(path: Path) -> None:
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper

    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [ROWS, COLUMNS]) for name in "xy")
    values = [numpy_helper.from_array(np.linspace(1, 2, COLUMNS, dtype=np.float32), name) for name in "wb"]
    graph = helper.make_graph(
        [helper.make_node("LayerNormalization", ["x", "w", "b"], ["y"])], "norm", [x], [y], values
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def start_to_first_result(folder: Path, rounds: int) -> None:
    model, store, bundle = folder / "norm.onnx", folder / "norm", folder / "bundle"
    write_model(model)
    print_row("Threads", "ONNX Runtime (ms)", "C (ms)", "Ratio", "Python (ms)", "Ratio", header=True)
    for threads in (1, 2):
        autotune("tune", model, "--trials", 5, "--threads", threads, "--store", store)
        autotune("export", "--store", store, "--to", bundle)
        commands: list[Command] = [
            [sys.executable, "-c", THEIRS.format(INPUT), model, threads],
            [PROGRAMS / "first_result", bundle, "norm", threads, ROWS, COLUMNS],
            [sys.executable, "-c", OURS.format(INPUT), bundle, threads],
        ]
        results = [float(output_of(command)) for command in commands]
        if not all(math.isclose(result, results[0], rel_tol=1e-4) for result in results):
            raise SystemExit(f"the sides disagree: {results}")
        theirs, *ours = median_seconds(commands, rounds)
        cells = [text for seconds in ours for text in (f"{seconds * 1e3:.1f}", f"{seconds / theirs:.3f}")]
        print_row(threads, f"{theirs * 1e3:.0f}", *cells)
    print("\nTarget: at most 0.05")


def lookup(folder: Path, rounds: int) -> None:
    tune = ["tune", workload_path("rms_norm_decode"), "--trials", 2, "--threads", 1, "--store"]
    [result] = autotune(*tune, folder / "one")
    stores = [folder / "few", folder / "many"]
    opens = output_of([PROGRAMS / "store_lookup", folder / "one", result["op_id"], *stores]).split()
    tunes = median_seconds([[BINARY, *tune, store] for store in stores], rounds)
    print_row("Lookup", "100 ops (us)", "10,000 ops (us)", "Ratio", header=True)
    for name, (few, many) in (
        ("Open a random op", [float(text) for text in opens]),
        ("A cached `tune`", tunes),
    ):
        print_row(name, f"{few * 1e6:.0f}", f"{many * 1e6:.0f}", f"{many / few:.2f}")
    print("\nTarget: at most 2")


def main() -> None:
    benchmarks = {"start": start_to_first_result, "lookup": lookup}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        benchmarks[options.benchmark](Path(folder), options.rounds)


if __name__ == "__main__":
    main()
