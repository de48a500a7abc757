"""Runs clang-format, clang-tidy, ruff and mypy. `./dev lint [PATHS]` sets up and calls it."""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CPP_SUFFIXES = {".h", ".c", ".cpp", ".cu", ".cuh"}

Job = tuple[str, list[str]]


def project_files(within: list[Path]) -> list[Path]:
    found = []
    for folder, subfolders, names in os.walk(ROOT):
        if Path(folder) == ROOT:
            subfolders[:] = [s for s in subfolders if s == ".ci" or not s.startswith((".", "build", "dist"))]
        if "pyvenv.cfg" in names:
            subfolders.clear()
            continue
        found += [Path(folder, name) for name in names]
    return sorted(path for path in found if any(path.is_relative_to(place) for place in within))


def compile_flags(entry: dict[str, str]) -> tuple[str, ...]:
    words = shlex.split(entry["command"])
    # That macro of nanobind's holds a name with a dash, which clang-tidy takes for a subtraction.
    return tuple(word for word in words[1 : words.index("-o")] if not word.startswith("-DNB_BACKEND_PYPI"))


def sources_of(unit: Path) -> list[Path]:
    """The build compiles most folders as one unit, which only includes their sources."""
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]


def tidy_jobs(files: list[Path]) -> list[Job]:
    units: dict[tuple[Path, ...], tuple[str, tuple[str, ...]]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        sources = tuple(sources_of(Path(entry["file"])))
        if any(source in files for source in sources):
            units.setdefault(sources, (entry["file"], compile_flags(entry)))

    jobs = []
    for sources in sorted(units, key=lambda unit: -sum(path.stat().st_size for path in unit)):
        unit, flags = units[sources]
        command = ["clang-tidy-19", "--quiet", f"--config-file={ROOT}/.clang-tidy", unit, "--", *flags]
        # Warnings are the compiler's job, and some depend on a file being the main one.
        jobs.append((f"clang-tidy {sources[0].parent.relative_to(ROOT)}", [*command, "-w"]))
    return jobs


def run_job(job: Job) -> bool:
    label, command = job
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(f"{result.stdout}FAILED {label}" if result.returncode else f"ok     {label}", flush=True)
    return result.returncode == 0


def main() -> int:
    files = project_files([Path(argument).resolve() for argument in sys.argv[1:]] or [ROOT])
    cpp = [str(path) for path in files if path.suffix in CPP_SUFFIXES]
    python = [str(path) for path in files if path.suffix in {".py", ".pyi"}]
    jobs = tidy_jobs(files)
    if cpp:
        jobs.append(("clang-format", ["clang-format-19", "--dry-run", "--Werror", *cpp]))
    if python:
        jobs.append(("ruff check", [sys.executable, "-m", "ruff", "check", *python]))
        jobs.append(("ruff format", [sys.executable, "-m", "ruff", "format", "--check", *python]))
        jobs.append(("mypy", [sys.executable, "-m", "mypy"]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(run_job, jobs))) else 1


if __name__ == "__main__":
    sys.exit(main())
