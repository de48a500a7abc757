"""A Ray cluster on loopback, and a caller with a store of its own."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from autotune._command import PROGRAM


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def living_parents():
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(path.parent.name)] = int(parent)
    return parents


class Node:
    def __init__(self, environment, gpus, *head_address):
        command = [sys.executable, Path(__file__).with_name("ray_node.py"), str(gpus), *head_address]
        self.process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.address, raylet = self.process.stdout.readline().split()
        self.raylet = int(raylet)

    def searches(self):
        """For each `autotune tune` that this node runs: its process id, and its Ray worker's."""
        parents, found = living_parents(), {}
        for process, worker in parents.items():
            with suppress(OSError):
                if parents.get(worker) == self.raylet:
                    words = Path(f"/proc/{process}/cmdline").read_bytes().split(b"\0")
                    if words[1:2] == [b"tune"]:
                        found[process] = worker
        return found

    def kill(self):
        """As a power cut would: it says no goodbye."""
        os.kill(self.raylet, signal.SIGKILL)
        self.stop()

    def stop(self):
        if self.process.returncode is None:
            self.process.communicate(timeout=60)


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.lock = folder / "timing.lock"
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "AUTOTUNE_"))
        } | {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system, this is what keeps Ray on loopback
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": str(folder),
            "TMPDIR": str(folder),
            "AUTOTUNE_PYTHON": sys.executable,
            "AUTOTUNE_TIMING_LOCK": str(self.lock),
            "AUTOTUNE_HOME": "/dev/null/no-store",  # nodes need none
        }
        self.nodes = []

    def add_node(self, gpus=0, **variables):
        head = [self.nodes[0].address] if self.nodes else []
        self.nodes.append(Node(self.environment | variables, gpus, *head))
        return self.nodes[-1]

    def stop(self):
        for node in reversed(self.nodes):
            node.stop()

    def start(self, *command, cwd):
        """Runs the command beside the cluster, with the store cwd/store."""
        environment = self.environment | {"AUTOTUNE_HOME": str(cwd / "store")}
        if self.nodes:
            environment["RAY_ADDRESS"] = self.nodes[0].address
        pipe = subprocess.PIPE
        words = [str(word) for word in command]
        return subprocess.Popen(words, env=environment, cwd=cwd, stdout=pipe, stderr=pipe, text=True)

    def autotune(self, *arguments, cwd, code=0):
        return finish(self.start(PROGRAM, *arguments, "--json", cwd=cwd), code)


def finish(process, code=0):
    """The JSON objects that it prints, or if it must fail, its message."""
    try:
        printed, logged = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == code, printed + logged
    return logged if code else [json.loads(line) for line in printed.splitlines()]
