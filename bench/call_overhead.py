"""The cost of a call, from C and from Python: `./dev python bench/call_overhead.py`."""

import json
import os
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import autotune

BUILD = Path(__file__).resolve().parents[1] / "build"


def small_norm(name: str, rows: int | str) -> dict[str, Any]:
    return {
        "name": name,
        "symbols": {"T": {"min": 1, "max": 1024}},
        "inputs": [
            {"name": "x", "dtype": "f32", "shape": [rows, 16]},
            {"name": "weight", "dtype": "f32", "shape": [16]},
        ],
        "nodes": [{"name": "y", "op": "rms_norm", "args": ["x", "weight"], "eps": 1e-6}],
        "outputs": ["y"],
    }


def python_calls(kernel: autotune.Kernel, library: str, x: Any, weight: Any) -> dict[str, Callable[[], Any]]:
    out = kernel(x, weight)
    return {
        f"{library}, with out": lambda: kernel(x, weight, out=out),
        f"{library}, new output": lambda: kernel(x, weight),
    }


def main() -> None:
    subprocess.run(["cmake", "--build", BUILD, "--target", "runtime_costs"], check=True, capture_output=True)
    with tempfile.TemporaryDirectory() as store:
        kernel = autotune.tune(small_norm("static", 1), topn=1, trials=1, threads=1, store=store)
        autotune.tune(small_norm("symbolic", "T"), topn=1, trials=1, threads=1, store=store)
        deferred = small_norm("provisional", 1)
        deferred["nodes"][0]["eps"] = 1e-5  # another op, with the same code
        command: list[str | Path] = [BUILD / "bin/autotune", "defer", "-", "--threads=1", "--store", store]
        subprocess.run(command, input=json.dumps(deferred).encode(), check=True, capture_output=True)
        for name, profile in (("static", ""), ("symbolic", ""), ("provisional", ""), ("static", store)):
            print(f"RMS norm of 16 elements, {name}{', profiled' if profile else ''}, from C", flush=True)
            environment = os.environ | {"AUTOTUNE_PROFILE_DIR": profile}
            subprocess.run([BUILD / "bin/runtime_costs", store, name], check=True, env=environment)

    x, weight = torch.ones(1, 16), torch.ones(16)
    calls = python_calls(kernel, "NumPy", x.numpy(), weight.numpy()) | python_calls(
        kernel, "PyTorch", x, weight
    )
    array = np.ones(16, np.float32)
    calls["np.add, for scale"] = lambda: np.add(array, array)
    calls["torch.add, for scale"] = lambda: torch.add(x, weight)
    rounds = [
        {name: timeit.timeit(call, number=2000) / 2000 for name, call in calls.items()} for _ in range(31)
    ]
    print("The static op, from Python")
    for name in calls:
        print(f"{name}: {statistics.median(times[name] for times in rounds) * 1e9:.0f} ns")


if __name__ == "__main__":
    main()
