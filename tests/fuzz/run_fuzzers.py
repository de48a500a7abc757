"""Seeds a corpus for each reader, and fuzzes it. `./dev fuzz` builds the fuzzers and calls this."""

import argparse
import json
import os
import re
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

ROOT = Path(__file__).resolve().parents[2]
FORMAT_1 = ROOT / "tests/driver/cli/format1"


def seed_graph(corpus: Path) -> None:
    folders = ("configs/ops", "configs/convolutions", "tests/driver/cli/regressions")
    for path in (path for folder in folders for path in (ROOT / folder).glob("*.json")):
        (corpus / path.name).write_text(json.dumps(json.loads(path.read_text())))
    for line in (ROOT / "tests/driver/cli/hard_cases.jsonl").read_text().splitlines():
        case = json.loads(line)
        (corpus / case["name"]).write_text(json.dumps(case["op"]))
    symbolic = """{"symbols": {"T": {"min": 0, "max": 9}}, // a comment
        "inputs": [{"name": "x", "dtype": "f16", "shape": ["2*T+1", 3], "strides": [1, "(T//2+T%3)*99+19"]}],
        "nodes": [{"name": "s", "op": "slice", "args": ["x"], "start": "min(T,2)", "end": -1, "step": 2},
                  {"name": "p", "op": "pad", "args": ["s"], "pad": [1, "T"], "value": NaN},],
        "outputs": ["p"]}"""
    for encoding in ("utf-8-sig", "utf-16"):
        (corpus / encoding).write_text(symbolic, encoding)


def seed_tensor_file(corpus: Path) -> None:
    for index, code in enumerate(["<f4", ">f8", "<f2", ">i2", "u1", "?"]):
        array = np.arange(12).reshape(2, 3, 2).astype(code, order="F" if index % 2 else "C")
        with (corpus / str(index)).open("wb") as file:
            np.lib.format.write_array(file, array, (index % 3 + 1, 0))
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


def seed_onnx(corpus: Path) -> None:
    for path in Path("/usr/share/libonnx-testdata/data/node").glob("*/model.onnx"):
        if path.stat().st_size < 2000:
            (corpus / path.parent.name).write_bytes(path.read_bytes())
    (corpus / "add_bias").write_bytes((FORMAT_1 / "add_bias.onnx").read_bytes())


def seed_log(corpus: Path) -> None:
    parameters = {"tune_params_keys": ["A", "B"], "tune_params": {"A": [1, 2], "B": ["x", "y"]}}
    cache = {
        "1,x": {"A": 1, "B": "x", "time": 2.5, "times": [2, 3]},
        "2,y": {"A": 2, "B": "y", "time": "Error"},
    }
    result = {
        "configuration": {"A": 1},
        "times": {"compilation": 1, "runtimes": [1.5, float("nan")]},
        "invalidity": "correct",
        "correctness": 1,
        "measurements": [{"name": "time", "value": 1.5, "unit": "ms"}],
        "objectives": ["time"],
    }
    record = {
        "op_name": "a",
        "op_key": "k",
        "stage": "final",
        "config": {"A": 1},
        "status": "ok",
        "time_ns": 5,
    }
    texts = [
        json.dumps(parameters | {"kernel_name": "k", "cache": cache}),
        json.dumps({"schema_version": "1.0.0", "metadata": {"timeunit": "seconds"}, "results": [result]}),
        f"{json.dumps(record)}\n{json.dumps(record)}\n",
        'op_name,config,status,time_ns,default\na,"{""A"":1}",ok,1.5,1\r\na,A=2,crash,,0\n',
        'A=1 B=x # 1.5\n{"A": 2} # 1.79769e+308\n',
        '1\nA=1 # 3\n# tuned for {"op_id": "0"}\n',
    ]
    for index, text in enumerate(texts):
        (corpus / str(index)).write_text(text, "utf-16" if index == 4 else "utf-8")


def seed_store_file(corpus: Path) -> None:
    for index, path in enumerate(FORMAT_1.glob("**/manifest.json")):
        manifest = json.loads(path.read_text())["manifest"]
        (corpus / f"manifest{index}").write_text(json.dumps(manifest))
        (corpus / f"source{index}").write_text(manifest["op"]["source"])
    for index, path in enumerate(FORMAT_1.glob("store/names/*/*")):
        (corpus / f"name{index}").write_bytes(path.read_bytes().split(b"\n", 1)[1])
    (corpus / "library").write_bytes(min(FORMAT_1.glob("**/*.so"), key=os.path.getsize).read_bytes())
    step = {"op": 0, "symbols": [0], "inputs": [0], "outputs": [1]}
    symbols = [{"name": "T", "min": 1, "max": 9}]
    plan = {"format": 1, "builds": ["0"], "symbols": symbols, "buffer_bytes": ["4*T"], "steps": [step]}
    demand = {"op_id": "0" * 32, "name": "a", "reason": "miss", "target": "cpu", "threads": 1, "sizes": [2]}
    (corpus / "plan").write_text(json.dumps(plan))
    (corpus / "pending").write_text(json.dumps({"pending": [demand | {"calls": 3}]}))


SEEDS = {
    "onnx": seed_onnx,
    "log": seed_log,
    "store_file": seed_store_file,
    "graph": seed_graph,
    "spec": seed_spec,
    "tensor_file": seed_tensor_file,
    "expression": seed_expression,
}
# The sources whose quoted words make a reader's dictionary.
KEYWORDS = {
    "graph": "codegen/graph/json_*.cpp",
    "log": "tuner/recorded/*.cpp",
    "spec": "driver/spec/[st]*.cpp",
}


def fuzz(reader: str, build: Path, seconds: int) -> bool:
    """The limit is on processor time, so that a busy machine does not cut the search short."""
    corpus = build / "corpus" / reader
    corpus.mkdir(parents=True, exist_ok=True)
    SEEDS[reader](corpus)
    command = [str(build / "bin" / f"fuzz_{reader}"), "-timeout=120", f"-artifact_prefix={corpus}-"]
    if reader in KEYWORDS:
        text = "".join(path.read_text() for path in ROOT.glob(KEYWORDS[reader]))
        corpus.with_suffix(".dict").write_text(
            "\n".join(sorted(set(re.findall(r'"\w+"', text, re.ASCII)))) + "\n"
        )
        command.append(f"-dict={corpus}.dict")
    with subprocess.Popen([*command, corpus], stderr=subprocess.PIPE, text=True, errors="replace") as run:
        resource.prlimit(run.pid, resource.RLIMIT_CPU, (seconds, resource.RLIM_INFINITY))
        lines = run.communicate()[1].splitlines()
    ran_out = run.returncode == -signal.SIGXCPU
    print(f"{reader}:", *(lines[-1:] if ran_out else lines[-60:]), sep="\n  ", flush=True)
    return ran_out


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("seconds", type=int, nargs="?", default=120)
    parser.add_argument("readers", nargs="*", default=list(SEEDS))
    options = parser.parse_args()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda reader: fuzz(reader, options.build, options.seconds), options.readers))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
