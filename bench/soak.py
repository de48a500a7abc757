"""Serves from several threads and processes while a store and a bundle are tuned, copied over and collected.

Commands are killed at random moments. It exits 1 on a wrong result, a crash, or a loaded kernel that fails.
"""

import argparse
import json
import multiprocessing
import pickle
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

import autotune
from command import BINARY

MOST_ROWS = 512
LAYER = {
    "name": "layer",
    "symbols": {"T": {"min": 1, "max": MOST_ROWS}},
    "inputs": [
        {"name": "x", "dtype": "f32", "shape": ["T", 96]},
        {"name": "weight", "dtype": "f32", "shape": [96, 80], "constant": True},
    ],
    "nodes": [
        {"name": "product", "op": "matmul", "args": ["x", "weight"]},
        {"name": "y", "op": "relu", "args": ["product"]},
    ],
    "outputs": ["y"],
}


def serve(store: Path, until: float) -> Counter[str]:
    """Small whole numbers make every right result the same, bit for bit."""
    rng = np.random.default_rng()
    x, weight = (rng.integers(-4, 5, shape).astype(np.float32) for shape in ((MOST_ROWS, 96), (96, 80)))
    expected = np.maximum(x @ weight, 0)
    counts: Counter[str] = Counter()
    kernel = None
    while time.monotonic() < until:
        if kernel is None or rng.random() < 0.01:
            with suppress(autotune.NotFoundError):
                kernel = autotune.load("layer", store=store).prepare(weight)
                counts["loads"] += 1
        if kernel is None:
            time.sleep(0.01)
            continue
        if rng.random() < 0.002:
            kernel = pickle.loads(pickle.dumps(kernel))
            counts["pickles"] += 1
        rows = rng.integers(1, MOST_ROWS + 1)
        counts["right" if np.array_equal(kernel(x[:rows])[0], expected[:rows]) else "wrong"] += 1
        time.sleep(0.002)  # the commands need the cores too
    return counts


def serve_on_threads(stores: list[Path], until: float) -> Counter[str]:
    with ThreadPoolExecutor(len(stores)) as threads:
        return sum(threads.map(serve, stores, [until] * len(stores)), Counter())


def disturb(folder: Path, until: float) -> Counter[str]:
    tune = [BINARY, "tune", "layer.json", "--store", "store", "--force", "--budget", "1s"]
    counts: Counter[str] = Counter()
    while time.monotonic() < until:
        commands = {
            "tune": [*tune, "--dim", f"T={random.choice([4, 64, 256])}"],
            "defer": [BINARY, "defer", "layer.json", "--store", "store"],
            "export": [BINARY, "export", "--store", "store", "--to", random.choice(["new", "live"])],
            "import": [BINARY, "import", "live", "--store", "store"],
            "gc": [BINARY, "gc", "--store", "store", "--max-size", random.choice(["0", "100KB"])],
            "copy": ["cp", "-r", "new/.", "live/"],
        }
        name, command = random.choice(list(commands.items()))
        try:
            seconds = random.expovariate(5) if random.random() < 0.4 else None
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=seconds)
            if done.returncode < 0 or "internal error" in done.stderr:
                print(f"{name} crashed with {done.returncode}: {done.stderr}", flush=True)
                counts["crashes"] += 1
            counts[name] += done.returncode == 0
        except subprocess.TimeoutExpired:
            counts["kills"] += 1
        if random.random() < 0.05:
            shutil.rmtree(folder / random.choice(["new", "live"]), ignore_errors=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as processes,
    ):
        folder, until = Path(scratch), time.monotonic() + options.seconds
        (folder / "layer.json").write_text(json.dumps(LAYER))
        stores = [folder / "store", folder / "store", folder / "live"]
        servers = [processes.submit(serve_on_threads, stores, until) for _ in range(options.processes)]
        counts = disturb(folder, until)
        counts += sum((server.result() for server in servers), Counter())
    print(dict(counts))
    return counts["wrong"] > 0 or counts["crashes"] > 0 or counts["right"] == 0


if __name__ == "__main__":
    sys.exit(main())
