"""Cross-builds the runtime and the run worker for aarch64, so that QEMU can run kernels."""

import fcntl
import functools
import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from conftest import Cli

ROOT = Path(__file__).parents[3]
BUILD = ROOT / "build/arm"
LIBRARIES = Path("/usr/aarch64-linux-gnu")
# The oldest core of the architecture, on which any later instruction is a crash.
QEMU = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", str(LIBRARIES)]
ARM = "cpu:aarch64"

NEEDS_QEMU = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="it cross-compiles from x86-64"),
    pytest.mark.needs(
        shutil.which(QEMU[0]) and (LIBRARIES / "include/c++").exists(),
        "qemu-user and libstdc++-12-dev-arm64-cross",
    ),
]


def cmake(*arguments: str | Path) -> None:
    done = subprocess.run(["cmake", *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@functools.cache
def arm_programs() -> Path:
    settings = [f"-DAUTOTUNE_WERROR={os.environ.get('AUTOTUNE_WERROR', 'OFF')}"]
    if shutil.which("ccache"):
        settings.append("-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
    settings += ["--toolchain", "cmake/aarch64-linux-gnu.cmake"]
    cores = str(len(os.sched_getaffinity(0)))
    BUILD.mkdir(parents=True, exist_ok=True)
    with (BUILD / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        cmake("--fresh", "-B", BUILD, "-G", "Ninja", *settings)
        cmake("--build", BUILD, "--parallel", cores, "--target", "run_worker", "serve_files")
    return BUILD / "bin"


def emulate_arm(cli: "Cli") -> None:
    """From here on `check`, `run` and `export` run aarch64 kernels."""
    cli.env |= {"AUTOTUNE_EMULATED_WORKER": str(arm_programs() / "emulated_worker"), "QEMU_CPU": QEMU[2]}
