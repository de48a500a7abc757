"""Fetches, from conda-forge, the old C and C++ libraries that the wheels are linked against.

Usage: sysroot.py FOLDER
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

# Each goes into a folder of its own, since they could not be installed together.
PACKAGES = {
    "glibc": ["sysroot_linux-64=2.28"],
    "gcc": ["libstdcxx-devel_linux-64=12.4", "libgcc-devel_linux-64=12.4"],
    # The newest whose every symbol manylinux_2_28 allows.
    "oldest": ["libstdcxx-ng=7.5", "libgcc-ng=7.5"],
    "openmp": ["libgomp=15.2"],
}


async def fetch(folder: Path) -> None:
    for name, specs in PACKAGES.items():
        records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
        await install(records, folder / name, show_progress=False)


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    stamp = folder / "packages.txt"
    if stamp.exists() and stamp.read_text() == repr(PACKAGES):
        return
    shutil.rmtree(folder, ignore_errors=True)
    asyncio.run(fetch(folder))
    stamp.write_text(repr(PACKAGES))
    # Rattler's threads may still call into Python, which aborts if it is shutting down.
    os._exit(0)


if __name__ == "__main__":
    main()
