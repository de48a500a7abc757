"""Checks, tunes and times autotune on an NVIDIA GPU. docs/guides/cuda.md has the method.

`pack DIR`, where autotune was built, makes a folder that needs only a driver, NVRTC, g++ and PyTorch.
The exit code is 0 if every job passed, 1 if any failed, 3 with no GPU, and 4 if jobs are left.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from command import ROOT
from on_gpu.pack import MARK, pack


def pack_from(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="gpu.py pack")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python", metavar="3.N", help="the host's version, whose packages to fetch")
    options = parser.parse_args(arguments)
    size = pack(options.folder.resolve(), options.python)
    print(
        f"{size / 2**20:.1f} MiB. On the GPU's host: python3 {options.folder.name}/bench/gpu.py --output DIR"
    )
    return 0


def main() -> int:
    if sys.argv[1:2] == ["pack"]:
        return pack_from(sys.argv[2:])
    parts = ["serve", "check", "time"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--output", type=Path, default=Path("build/gpu"), help="gets the table and an archive"
    )
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--ops", nargs="+", metavar="NAME", help="only the jobs of these names")
    parser.add_argument("--seconds", type=float, default=570, help="stop by then; the next run goes on")
    parser.add_argument("--resume", type=Path, metavar="ARCHIVE", help="go on from another host's results")
    parser.add_argument("--again", action="store_true", help="try the jobs that failed once more")
    parser.add_argument("--configs", type=int, default=4, help="how many to check for each op")
    parser.add_argument("--trials", type=int, default=16, help="of each search")
    parser.add_argument("--budget", type=float, default=90, help="the most seconds of each search")
    parser.add_argument("--rehearse", action="store_true", help="small sizes, for the emulated GPU")
    options = parser.parse_args()
    if not (ROOT / MARK).exists():
        with tempfile.TemporaryDirectory() as folder:
            pack(Path(folder), None)
            return subprocess.run([sys.executable, f"{folder}/bench/gpu.py", *sys.argv[1:]]).returncode

    from on_gpu.jobs import run_piece

    return run_piece(options)


if __name__ == "__main__":
    sys.exit(main())
