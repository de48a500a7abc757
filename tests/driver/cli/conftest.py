"""Fixtures for the tests of the command."""

import json
import os
import resource
import subprocess
from pathlib import Path

import pytest

BINARY = Path(os.environ.get("AUTOTUNE_BIN", Path(__file__).parents[3] / "build/bin/autotune")).resolve()


class Cli:
    """Runs `autotune` in an empty folder, with a store, a temporary folder and a timing lock of its own."""

    def __init__(self, folder):
        self.binary = BINARY
        self.folder = folder
        self.store = folder / "store"
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        self.env = os.environ | {
            "AUTOTUNE_HOME": str(self.store),
            "AUTOTUNE_TIMING_LOCK": str(folder / "timing.lock"),
            "TMPDIR": str(self.temporary),
        }

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [self.binary, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **(pipes | options))

    def __call__(self, *arguments, code=0, stdin=""):
        """The finished process, which must have exited with `code`."""
        with self.start(*arguments) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=300)
            finally:
                process.kill()
        assert process.returncode == code, f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, code, stdout, stderr)

    def in_500_mb(self, *arguments):
        """The exit code, and all that it printed."""

        def limit():
            resource.setrlimit(resource.RLIMIT_DATA, (500_000_000,) * 2)

        with self.start(*arguments, preexec_fn=limit) as process:
            printed = "".join(process.communicate())
        return process.returncode, printed

    def json(self, *arguments, **options):
        """The objects that the command prints with --json."""
        return [json.loads(line) for line in self(*arguments, "--json", **options).stdout.splitlines()]

    def write(self, name, document):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document))
        return path


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)
