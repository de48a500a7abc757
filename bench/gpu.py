"""Checks, tunes and times the workloads on an NVIDIA GPU. docs/guides/cuda.md has the method.

`pack DIR`, on the machine that built autotune, makes a folder that needs only CUDA, g++ and PyTorch.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from command import BINARY, ROOT, Json, autotune, print_row, workload, workload_path
from gpu_kernel import GpuKernel

BUILD = Path(BINARY).resolve().parents[1]
HARD_CASES = "tests/driver/cli/hard_cases.jsonl"
PARTS = ["check", "tune", "time"]
# Every host has its own of these.
SYSTEM_LIBRARIES = ("libc.so", "libm.so", "libstdc++.so", "libgcc_s.so")
NUMBER_FORMATS = {"f32": "f", "bf16": "f", "f16": "e", "i64": "q", "i32": "i", "u8": "B"}


def pack(folder: Path) -> None:
    for name in ("bench", "configs"):
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
        )
    files = {folder / HARD_CASES: ROOT / HARD_CASES}
    for name in ("bin/autotune", "libexec/autotune/autotune-worker", "lib/libautotune_runtime.so"):
        files[folder / "build" / name] = BUILD / name
        listing = subprocess.run(["ldd", BUILD / name], capture_output=True, text=True, check=True).stdout
        for words in map(str.split, listing.splitlines()):
            if "=>" in words and not words[0].startswith(SYSTEM_LIBRARIES):
                files[folder / "build/lib" / words[0]] = Path(words[2])
    for target, source in files.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    print(f"{folder}: {size / 1e6:.1f} MB. On the GPU's host, run: python3 {folder.name}/bench/gpu.py")


def element_bytes(dtype: str, value: float | str) -> bytes:
    packed = struct.pack("<" + NUMBER_FORMATS[dtype], float(value) if "f" in dtype else int(value))
    return packed[2:] if dtype == "bf16" else packed


def write_case(folder: Path, case: Json) -> list[object]:
    """Writes a hard case's op and inputs, and returns the arguments that name them."""
    header, data = {}, bytearray()
    for spec in case["op"]["inputs"]:
        dtype, values, start = spec["dtype"], case["inputs"][spec["name"]], len(data)
        if isinstance(values, list):
            data += b"".join(element_bytes(dtype, value) for value in values)
        else:
            fill = element_bytes(dtype, values["fill"])
            data += fill * math.prod(spec["shape"])
            for position, value in values.get("set", {}).items():
                at = start + int(position) * len(fill)
                data[at : at + len(fill)] = element_bytes(dtype, value)
        header[spec["name"]] = {
            "dtype": dtype.upper(),
            "shape": spec["shape"],
            "data_offsets": [start, len(data)],
        }
    text = json.dumps(header).encode()
    op, inputs = (folder / f"{case['name']}.{suffix}" for suffix in ("json", "safetensors"))
    op.write_text(json.dumps(case["op"]))
    inputs.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return [op, "--input", inputs]


def check(arguments: argparse.Namespace) -> bool:
    folder = arguments.output / "cases"
    folder.mkdir(parents=True, exist_ok=True)
    jobs: dict[str, list[object]] = {name: [workload_path(name)] for name in arguments.ops}
    # No workload is a 16-bit product, so these are what reaches the tensor cores.
    for name in {"matmul", "linear_gelu"}.intersection(arguments.ops):
        jobs[f"{name} in 16 bits"] = [workload_path(name), "--dtype", "f16,bf16"]
    for case in map(json.loads, (ROOT / HARD_CASES).read_text().splitlines()):
        jobs[case["name"]] = write_case(folder, case)

    def passes(name: str) -> bool:
        options = ["--target", "cuda", "--configs", arguments.configs, "--store", arguments.output / "store"]
        done = subprocess.run(
            [BINARY, "check", *map(str, jobs[name] + options)], capture_output=True, text=True
        )
        print(
            f"ok      {name}" if done.returncode == 0 else f"FAILED  {name}\n{done.stdout}{done.stderr}",
            flush=True,
        )
        return done.returncode == 0

    with ThreadPoolExecutor(max(1, min(6, len(os.sched_getaffinity(0)) // 2))) as pool:
        return all(list(pool.map(passes, jobs)))


def tuned(arguments: argparse.Namespace, name: str) -> Json:
    store = arguments.output / "store"
    return autotune(
        "tune",
        workload_path(name),
        "--target",
        "cuda",
        "--store",
        store,
        "--budget",
        arguments.budget,
        "--topn",
        2,
    )[0]


def tune(arguments: argparse.Namespace) -> bool:
    print_row("op", "trials", "default, µs", "best, µs", "crashed or wrong", "config", header=True)
    faults = 0
    for name in arguments.ops:
        result = tuned(arguments, name)
        failed = result["failed"]["crash"] + result["failed"]["wrong"]
        times = (f"{result[key] / 1e3:.1f}" for key in ("default_ns", "best_ns"))
        print_row(name, result["trials"], *times, failed, result["top"][0]["config"])
        faults += failed
    return faults == 0


def time_ops(arguments: argparse.Namespace) -> bool:
    from gpu_contest import contest  # only this part needs PyTorch

    sides = ["autotune", "eager", "compiled", "copy"]
    print_row(
        "op", *(f"{side}, µs" for side in sides), "compiled / ours", "of the copy's bandwidth", header=True
    )
    rows = {}
    for name in arguments.ops:
        kernel = GpuKernel(
            BUILD / "lib/libautotune_runtime.so", arguments.output / "store", tuned(arguments, name)["name"]
        )
        row = rows[name] = contest(workload_path(name), kernel)
        kernel.close()
        is_product = any(node["op"] == "matmul" for node in workload(name)["nodes"])
        share = f"{row['copy'] / row['autotune']:.0%}" + (" (a product)" if is_product else "")
        print_row(
            name,
            *(f"{row[side] / 1e3:.1f}" for side in sides),
            f"{row['compiled'] / row['autotune']:.2f}",
            share,
        )
        (arguments.output / f"{name}.json").write_text(json.dumps(row))
    for side in ("eager", "compiled"):
        mean = statistics.geometric_mean(row[side] / row["autotune"] for row in rows.values())
        print(f"Geometric mean of {side} / ours: {mean:.2f}")
    return True


def main() -> int:
    if sys.argv[1:2] == ["pack"] and len(sys.argv) == 3:
        pack(Path(sys.argv[2]).resolve())
        return 0
    every_op = sorted(path.stem for path in (ROOT / "configs/ops").glob("*.json"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--ops", nargs="+", choices=every_op, default=every_op, metavar="NAME", help="of configs/ops/"
    )
    parser.add_argument("--configs", type=int, default=4, help="how many to check for each op")
    parser.add_argument("--budget", default="6s", help="of each search")
    parser.add_argument("--output", type=Path, default=BUILD / "gpu", help="for the store and the times")
    arguments = parser.parse_args()
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(
        filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(BUILD / "lib")])
    )
    if (
        subprocess.run(
            [BINARY, "doctor", "--target", "cuda", "--store", arguments.output / "store"]
        ).returncode
        != 0
    ):
        return 3
    actions = {"check": check, "tune": tune, "time": time_ops}
    outcomes = [actions[part](arguments) for part in arguments.parts]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
