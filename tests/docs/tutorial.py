"""Follows a tutorial as a reader would. `tutorial.py PAGE...` writes today's output into the pages.

Every fenced block of a page is one of these:

- `sh`: commands, which run in a new shell and must succeed.
- `text`: the standard output of the commands before it. It must match exactly, unless the line
  `<!-- varies, but has: WORDS -->` stands above it, as for timings. Then only WORDS must appear.
- Any other language: a file, whose name ends the paragraph before it, as in "Save it as `op.json`:".
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import autotune

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class Output:
    commands: str
    printed: str
    shown: str
    span: tuple[int, int]  # of `shown` in the page
    words: str | None  # all that must match, if it varies


def installed_package(folder):
    """The package as pip installs it: its folder is also a prefix, with the command and the C library."""
    package = Path(autotune.__path__[0])
    if (package / "include").is_dir():
        return package
    copy = folder / "autotune"
    subprocess.run(["cmake", "--install", ROOT / "build", "--prefix", copy], check=True, capture_output=True)
    for path in package.iterdir():
        if not (copy / path.name).exists():
            (copy / path.name).symlink_to(path)
    return copy


def readers_environment(folder):
    package = installed_package(folder)
    python = folder / "bin/python"
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    return os.environ | {
        "PATH": os.pathsep.join([str(python.parent), str(package / "bin"), os.environ["PATH"]]),
        # The second folder has the entry point that registers the torch.compile backend.
        "PYTHONPATH": os.pathsep.join([str(package.parent), str(Path(autotune.__path__[0]).parent)]),
        "CMAKE_GENERATOR": "Ninja",
    }


def follow(page, folder, environment):
    """Writes the page's files and runs its commands. Returns an Output for each `text` block."""
    work = folder / "work"
    work.mkdir()
    environment = environment | {
        "AUTOTUNE_HOME": str(folder / "store"),
        "AUTOTUNE_TIMING_LOCK": str(folder / "timing.lock"),
    }
    outputs, finished = [], None
    for block in BLOCK.finditer(page):
        language, body = block.groups()
        before = page[: block.start()].rstrip()
        if language == "sh":
            command = ["bash", "-e", "-o", "pipefail", "-c", body]
            finished = subprocess.run(
                command, cwd=work, env=environment, input="", capture_output=True, text=True, timeout=600
            )
            assert finished.returncode == 0, f"{body}\n{finished.stdout}\n{finished.stderr}"
        elif language == "text":
            varies = re.search(r"<!-- varies, but has: (.+) -->\Z", before)
            outputs.append(
                Output(finished.args[-1], finished.stdout, body, block.span(2), varies and varies[1])
            )
        else:
            name = re.search(r"`([\w.]+)`:\Z", before)
            assert name, f"the page does not name the file for this block:\n{body}"
            (work / name[1]).write_text(body)
    return outputs


def refresh(path):
    page = path.read_text()
    with tempfile.TemporaryDirectory() as folder:
        outputs = follow(page, Path(folder), readers_environment(Path(folder)))
    for output in reversed(outputs):
        page = page[: output.span[0]] + output.printed + page[output.span[1] :]
    path.write_text(page)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        refresh(Path(argument))
