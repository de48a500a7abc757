"""Gathers all that a host with a GPU needs into one folder, laid out as the checkout is."""

import gzip
import hashlib
import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from command import BINARY, ROOT

from .workloads import workloads

MARK = "pack_id"  # a hash of the built files, which keeps the results of two builds apart
MOST_BYTES = 64 << 20
BUILD = Path(BINARY).resolve().parents[1]
PROGRAMS = ("bin/autotune", "bin/property_tests", "libexec/autotune/autotune-worker")
# Every host has its own of these.
SYSTEM_LIBRARIES = ("libc.so", "libm.so", "libstdc++.so", "libgcc_s.so")


def copy_build(to: Path) -> None:
    files = {name: BUILD / name for name in PROGRAMS}
    listing = subprocess.check_output(["ldd", *files.values()], text=True)
    for words in map(str.split, listing.splitlines()):
        if "=>" in words and not words[0].startswith(SYSTEM_LIBRARIES):
            files[f"lib/{words[0]}"] = Path(words[2])
    for name, source in files.items():
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, to / name)
    shutil.copytree(
        BUILD / "python", to / "python", ignore=lambda folder, names: unwanted(Path(folder), names)
    )
    # A link may not survive the journey.
    launcher = to / "python/autotune/bin/autotune"
    launcher.parent.mkdir()
    launcher.write_text('#!/bin/sh\nexec "$(dirname "$0")/../../../bin/autotune" "$@"\n')
    launcher.chmod(0o755)


def unwanted(folder: Path, names: list[str]) -> list[str]:
    if folder == BUILD / "python":
        return [name for name in names if not name.startswith("autotune")]
    return [name for name in names if name in ("bin", "__pycache__") or ".cpython-" in name]


def write_cases(folder: Path) -> None:
    """The graphs that the tests check on the emulator, and the workloads in both of their sizes."""
    sys.path.insert(0, str(ROOT / "tests/driver/cli"))
    hard, cuda, attention, toys = map(
        importlib.import_module, ("test_hard_cases", "cuda_ops", "attention_ops", "toy_models")
    )
    graphs = {f"check/{name}": graph for name, graph in cuda.SCHEDULE_OPS.items()}
    graphs |= {f"check/{case['name']}": case["op"] for case in hard.CASES}
    graphs["check/attention"] = attention.attention(150, 200, "bf16", between=attention.CAUSAL)
    for size in ("large", "small"):
        graphs |= {f"{size}/{name}": graph for name, graph in workloads(size, cuda, attention).items()}
    for name, graph in graphs.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.json").write_text(json.dumps(graph))
    for case in hard.CASES:
        path = folder / "check" / f"{case['name']}.safetensors.gz"
        hard.write_inputs(path, case)
        path.write_bytes(gzip.compress(path.read_bytes(), 1, mtime=0))
    write_model(folder, toys.perceptron())


def write_model(folder: Path, model: Any) -> None:
    from onnx.reference import ReferenceEvaluator  # which the host need not have

    (folder / "model.onnx").write_bytes(model.SerializeToString())
    inputs = np.random.default_rng(0).standard_normal((4, 3, 1024), np.float32)
    outputs = [ReferenceEvaluator(model).run(None, {"x": x})[0] for x in inputs]
    np.savez(folder / "model.npz", x=inputs, y=outputs)


def pack(folder: Path, python: str | None) -> int:
    """Returns the folder's size."""
    if (folder / MARK).exists():
        shutil.rmtree(folder)
    elif folder.exists() and any(folder.iterdir()):
        raise SystemExit(f"{folder} is neither empty nor an earlier pack: name another folder")
    shutil.copytree(
        ROOT / "bench", folder / "bench", ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
    )
    (folder / MARK).touch()
    copy_build(folder / "build")
    write_cases(folder / "cases")
    if python:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:"]
        place = ["--python-version", python, "--target", str(folder / "build/python")]
        subprocess.run([*pip, *place, "nanobind-backend", "ml_dtypes"], check=True)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    (folder / MARK).write_text(hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16])
    size = sum(path.stat().st_size for path in files)
    if size > MOST_BYTES:
        raise SystemExit(f"the pack has {size} bytes, and may have {MOST_BYTES}: pack a release build")
    return size
