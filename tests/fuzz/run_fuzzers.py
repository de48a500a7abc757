"""Seeds a corpus for each reader, and fuzzes it. `./dev fuzz` builds the fuzzers and calls this."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

ROOT = Path(__file__).resolve().parents[2]


def seed_graph(corpus: Path) -> None:
    for path in [*ROOT.glob("configs/ops/*.json"), *ROOT.glob("tests/cli/regressions/*.json")]:
        (corpus / path.name).write_text(json.dumps(json.loads(path.read_text())))
    for line in (ROOT / "tests/cli/hard_cases.jsonl").read_text().splitlines():
        case = json.loads(line)
        (corpus / case["name"]).write_text(json.dumps(case["op"]))
    symbolic = """{"symbols": {"T": {"min": 0, "max": 9}}, // a comment
        "inputs": [{"name": "x", "dtype": "f16", "shape": ["2*T+1", 3], "strides": [1, "(T//2+T%3)*99+19"]}],
        "nodes": [{"name": "s", "op": "slice", "args": ["x"], "start": "min(T,2)", "end": -1, "step": 2},
                  {"name": "p", "op": "pad", "args": ["s"], "pad": [1, "T"], "value": NaN},],
        "outputs": ["p"]}"""
    for encoding in ("utf-8-sig", "utf-16"):
        (corpus / encoding).write_text(symbolic, encoding)


def seed_npy(corpus: Path) -> None:
    for index, code in enumerate(["<f4", ">f8", "<f2", ">i2", "u1", "?"]):
        array = np.arange(12).reshape(2, 3, 2).astype(code, order="F" if index % 2 else "C")
        with (corpus / str(index)).open("wb") as file:
            np.lib.format.write_array(file, array, (index % 3 + 1, 0))


def seed_safetensors(corpus: Path) -> None:
    tensors = {"x": np.ones((2, 3), "f4"), "mask": np.ones(3, "?"), "none": np.ones((0, 2), "i8")}
    save_file(tensors, corpus / "three", metadata={"format": "np"})


def seed_expression(corpus: Path) -> None:
    cases = re.findall(
        r'^ +\{"(.+?)", "', (ROOT / "tests/driver/expression_test.cpp").read_text(), re.MULTILINE
    )
    for index, text in enumerate(cases):
        (corpus / str(index)).write_text(text)


def seed_spec(corpus: Path) -> None:
    for path in ROOT.glob("configs/kernels/*"):
        (corpus / path.name).write_bytes(path.read_bytes())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("seconds", type=int, nargs="?", default=120)
    options = parser.parse_args()
    words = options.build / "graph.dict"
    quoted = re.findall(r'"[a-z_0-9]+"', (ROOT / "codegen/graph/json_ops.cpp").read_text())
    words.write_text("\n".join(sorted(set(quoted))) + "\n")
    failures = 0
    for reader, seed in [
        ("graph", seed_graph),
        ("npy", seed_npy),
        ("safetensors", seed_safetensors),
        ("expression", seed_expression),
        ("spec", seed_spec),
    ]:
        corpus = options.build / "corpus" / reader
        corpus.mkdir(parents=True, exist_ok=True)
        seed(corpus)
        flags = [f"-max_total_time={options.seconds}", "-timeout=20", f"-artifact_prefix={corpus}-"]
        flags += [f"-dict={words}"] if reader == "graph" else []
        command = [str(options.build / "bin" / f"fuzz_{reader}"), *flags, str(corpus)]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace")
        lines = run.stderr.splitlines()
        print(f"{reader}:", *(lines[-60:] if run.returncode else lines[-1:]), sep="\n  ", flush=True)
        failures += run.returncode != 0
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
