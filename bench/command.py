"""Runs the `autotune` command for the benchmarks, and measures it as a whole process."""

import argparse
import json
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BINARY = os.environ.get("AUTOTUNE_BIN", str(ROOT / "build/bin/autotune"))

Json = dict[str, Any]


def workload_path(name: str) -> Path:
    return ROOT / "configs/ops" / f"{name}.json"


def workload(name: str) -> Json:
    graph: Json = json.loads(workload_path(name).read_text())
    return graph


def autotune(*arguments: object) -> list[Json]:
    """The objects that the command prints with --json."""
    done = subprocess.run([BINARY, *map(str, arguments), "--json"], capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def seconds_of(*arguments: object) -> float:
    start = time.perf_counter()
    autotune(*arguments)
    return time.perf_counter() - start


def resident_bytes(pid: int) -> int:
    """Of a process and all below it. Libraries count in each that maps them, and shared tensors once."""
    total = 0
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith(("RssAnon", "RssFile")):
                total += int(line.split()[1]) * 1024
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            total += resident_bytes(int(child))
    return total


def shared_tensor_bytes(pid: int) -> int:
    files = {}
    for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
        with suppress(OSError):
            if os.readlink(descriptor).startswith("/memfd:"):
                status = descriptor.stat()
                files[status.st_ino] = status.st_blocks * 512
    return sum(files.values())


def peak_bytes_of(*arguments: object) -> int:
    """Sampled every 2 ms, which disturbs the command: take no timing from the same run."""
    peak = 0
    with subprocess.Popen(
        [BINARY, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        while process.poll() is None:
            with suppress(OSError):
                peak = max(peak, resident_bytes(process.pid) + shared_tensor_bytes(process.pid))
            time.sleep(0.002)
        if process.returncode != 0:
            raise SystemExit(process.communicate()[1].decode())
    return peak


def add_search_options(parser: argparse.ArgumentParser, ops: list[str]) -> None:
    parser.add_argument("--ops", nargs="+", default=ops, metavar="NAME", help="of configs/ops/")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--budget", default="10s")
    parser.add_argument("--store", type=Path, help="reuse its results (default: an empty, temporary one)")


def print_row(*cells: object, header: bool = False) -> None:
    """A row of a Markdown table, at once, since the next may take a while."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")
