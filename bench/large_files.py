"""How quickly input past a limit is refused, and how the time for large input grows.

./dev python bench/large_files.py
"""

import gzip
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import autotune
from command import BINARY, print_row

DEEP = b"[" * 100_000 + b"]" * 100_000


def seconds_and_megabytes(command: str, path: Path, code: int) -> tuple[float, float]:
    start = time.perf_counter()
    arguments = [BINARY, command, str(path), "--store", f"{path}.store"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != code:
        raise SystemExit(f"{command} {path} did not exit with {code}")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def write_repeated(path: Path, start: bytes, filler: bytes, count: int, end: bytes) -> None:
    """In parts, since a child's peak memory starts from its parent's."""
    with path.open("wb") as file:
        file.write(start)
        step = min(count, 100_000)
        for _ in range(count // step):
            file.write(filler * step)
        file.write(end)


def csv_import_seconds(folder: Path, ops: int) -> float:
    rows = "".join(f"op{i},key{i},a={a},{a}\n" for a in (1, 2) for i in range(ops))
    (folder / f"{ops}.csv").write_text("op_name,op_key,config,time_ns\n" + rows)
    return seconds_and_megabytes("import", folder / f"{ops}.csv", 0)[0]


def miss_seconds(folder: Path, misses: int) -> float:
    store = folder / f"misses{misses}"
    store.mkdir()
    start = time.perf_counter()
    for index in range(misses):
        with suppress(autotune.NotFoundError):
            autotune.load(f"absent{index}", store=store)
    return time.perf_counter() - start


def main() -> None:
    zipped = gzip.compress(b"\n" * (32 << 20))
    files = {
        "A config nested 100,000 deep": ("import", 2, (b"a=", DEEP, 1, b" # 1\n")),
        "40 MB of empty ONNX nodes": (
            "identify",
            2,
            (b"\x08\x08\x3a\x80\xb4\x89\x13", b"\x0a\x00", 20_000_000, b""),
        ),
        "A gzip that states 3 GB": (
            "select",
            2,
            (b"", zipped, 96, zipped[:-4] + (3 << 30).to_bytes(4, "little")),
        ),
        "3 GB in 96 joined gzip files, which state only the last": ("select", 2, (b"", zipped, 96, b"")),
        "200 MB of blank CSV lines, which are read": (
            "select",
            0,
            (b"config,time_ns\n", b"\n", 200_000_000, b"a=7,1\n"),
        ),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print_row("Input", "Time (s)", "Memory (MB)", header=True)
        for label, (command, code, contents) in files.items():
            write_repeated(folder / "input", *contents)
            seconds, megabytes = seconds_and_megabytes(command, folder / "input", code)
            print_row(label, f"{seconds:.2f}", f"{megabytes:.0f}")
        print()
        print_row("Work", "Time (s)", "Over a tenth of it", header=True)
        for label, measure, size in (
            ("Importing a CSV log of 20,000 ops", csv_import_seconds, 20_000),
            ("1,000 misses of `load`", miss_seconds, 1000),
        ):
            small, large = measure(folder, size // 10), measure(folder, size)
            print_row(label, f"{large:.2f}", f"{large / small:.1f}")


if __name__ == "__main__":
    main()
