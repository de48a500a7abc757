"""The least machine that the wheels' tag promises to run on: glibc 2.28, GCC 7's runtime, and a Python."""

import asyncio
import re
import subprocess
from pathlib import Path

from rattler import VirtualPackage, install, solve

ROOT = Path(__file__).resolve().parents[2]
DIST = ROOT / "dist"
SYSROOT = ROOT / "build-wheel/sysroot"
VERSION = re.search(r"project\(autotune VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]


def run(*command, code=0, **options):
    """All that the command printed."""
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert done.returncode == code, done.stdout
    return done.stdout


async def fetch_python(version, folder):
    specs = [f"python={version}", "python_abi * *_cp" + version.replace(".", "")]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


class OldLinux:
    """Calling it runs a program of its virtual environment, with no shell, PATH, network or checkout."""

    def __init__(self, folder, python_version):
        self.folder = folder
        self.venv = folder / "venv"
        self.packages = self.venv / f"lib/python{python_version}/site-packages"
        asyncio.run(fetch_python(python_version, folder / "python"))
        run(folder / "python/bin/python", "-m", "venv", self.venv)
        for newer in ("libstdc++", "libgcc_s", "libgomp"):
            for path in folder.glob(f"python/lib/{newer}.so*"):
                path.unlink()

    def pip_install(self, requirement):
        run(self.venv / "bin/pip", "install", "--no-compile", "--find-links", DIST, requirement)

    def __call__(self, program, *arguments, code=0):
        (glibc,) = SYSROOT.glob("glibc/*/sysroot/lib64")
        sandbox = ["bwrap", "--unshare-net", "--clearenv", "--proc", "/proc", "--dev", "/dev"]
        sandbox += ["--ro-bind", "/sys", "/sys", "--ro-bind", glibc, "/lib64", "--tmpfs", "/tmp"]
        for name in ("libstdc++.so.6", "libgcc_s.so.1"):
            sandbox += ["--ro-bind", SYSROOT / "oldest/lib" / name, f"/usr/lib64/{name}"]
        sandbox += ["--bind", self.folder, self.folder, "--chdir", self.folder]
        sandbox += ["--setenv", "HOME", self.folder, "--setenv", "PATH", ""]
        return run(*sandbox, self.venv / "bin" / program, *arguments, code=code, timeout=300)

    def python(self, script, code=0):
        return self("python", "-c", script, code=code)
