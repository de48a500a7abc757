"""A server's profile outlives a signal, and the server dies as it would have."""

import json
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SERVER = """
import ctypes, os, signal, sys, threading, time
import numpy as np, autotune
x, weight = np.ones((4, 24), np.float32), np.ones((24, 40), np.float32)
{before}
kernel = autotune.load("layer.0/Affine", store=sys.argv[1], threads=1)
for _ in range(100):
    kernel(x, weight)
{after}
print("ready", flush=True)
{then}
print("went on", flush=True)
"""
HANDLER = "signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))"
PAUSE = "ctypes.CDLL(None).pause()"  # as a server in C waits


@pytest.fixture
def serve(affine, affine_store, tmp_path):
    @contextmanager
    def run(before="", after="", then="time.sleep(300)", store=affine_store, **variables):
        environment = os.environ | {"AUTOTUNE_PROFILE_DIR": str(tmp_path / "profile")} | variables
        command = [sys.executable, "-c", SERVER.format(before=before, after=after, then=then), store]
        with subprocess.Popen(command, env=environment, cwd=tmp_path, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout.readline() == b"ready\n"
                yield server
            finally:
                server.kill()

    return run


def calls_in(folder):
    summaries = [json.loads(path.read_text()) for path in folder.rglob("*.summary.json")]
    return sorted(op["calls"] for summary in summaries for op in summary["ops"])


def catches_sigterm(process):
    [mask] = re.findall(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())
    return bool(int(mask, 16) >> (signal.SIGTERM - 1) & 1)


def assert_sigterm_ends(server):
    server.terminate()
    assert server.wait(60) == -signal.SIGTERM
    assert server.stdout.read() == b""


def test_sigterm_ends_a_waiting_server_and_its_profile_is_whole_and_private(serve, tmp_path):
    with serve(before="os.umask(0)", then=PAUSE) as server:
        assert_sigterm_ends(server)
    folder = tmp_path / "profile"
    assert calls_in(folder) == [100]
    [trace] = folder.glob("*.trace.json")
    assert sum(event.get("cat") == "op" for event in json.loads(trace.read_text())["traceEvents"]) == 100
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}


def test_sigterm_ends_a_server_in_the_middle_of_its_calls(serve, tmp_path):
    loop = "def loop():\n    while True: kernel(x, weight)\nthreading.Thread(target=loop).start()"
    with serve(after=loop, then="loop()", AUTOTUNE_PROFILE_MAX_EVENTS="1000") as server:
        assert_sigterm_ends(server)
    assert calls_in(tmp_path)[0] >= 100


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_hosts_own_handler_is_the_one_that_runs(serve, tmp_path, when):
    with serve(**{when: HANDLER}) as server:
        server.terminate()
        assert server.wait(60) == 7
    assert calls_in(tmp_path) == [100]


def test_a_host_that_ignores_sigterm_goes_on(serve):
    ignore = "signal.signal(signal.SIGTERM, signal.SIG_IGN)"
    with serve(before=ignore, then="os.kill(os.getpid(), signal.SIGTERM)") as server:
        assert server.wait(60) == 0


def test_a_handler_that_calls_the_one_before_it_gets_the_profile_and_goes_on(serve, tmp_path):
    chain = """
libc, Handler = ctypes.CDLL(None), ctypes.CFUNCTYPE(None, ctypes.c_int)
libc.signal.restype = Handler
ours = Handler(lambda number: previous(number) if previous else None)
previous = libc.signal(signal.SIGTERM, ours)
"""
    with serve(after=chain, then="signal.raise_signal(signal.SIGTERM); os._exit(7)") as server:
        assert server.wait(60) == 7
    assert calls_in(tmp_path) == [100]


def test_a_forked_worker_that_is_terminated_has_its_own_profile(serve, tmp_path):
    fork = """
if (child := os.fork()) == 0:
    kernel(x, weight), os.kill(os.getpid(), signal.SIGTERM), time.sleep(60)
assert os.waitpid(child, 0)[1] == signal.SIGTERM
"""
    with serve(after=fork, then="") as server:
        assert server.wait(60) == 0
    assert calls_in(tmp_path) == [1, 100]


def test_the_profile_is_written_as_it_goes_by_a_thread_that_then_ends(serve, tmp_path):
    with serve(OPENBLAS_NUM_THREADS="1") as server:
        deadline = time.monotonic() + 60
        while calls_in(tmp_path) != [100] or len(os.listdir(f"/proc/{server.pid}/task")) > 1:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        assert not catches_sigterm(server)


def test_with_no_profiler_there_is_no_thread_and_no_handler(serve):
    distant = "x = np.ones((512, 24), np.float32)"
    with serve(before=distant, AUTOTUNE_PROFILE_DIR="", OPENBLAS_NUM_THREADS="1") as server:
        assert len(os.listdir(f"/proc/{server.pid}/task")) == 1 and not catches_sigterm(server)


@pytest.mark.parametrize("chains", [False, True])
def test_a_server_in_c_ends_as_it_would_have(tmp_path, chains):
    folder = Path(os.environ.get("AUTOTUNE_BIN", ROOT / "build/bin/autotune")).parents[1] / "lib"
    flags = [f"-I{ROOT}/runtime/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lautotune_runtime"]
    source, host = Path(__file__).with_name("signal_host.c"), tmp_path / "host"
    subprocess.check_call(["cc", source, "-o", host, *flags, *["-DCHAINS"] * chains])

    def scopes():
        summaries = [json.loads(path.read_text()) for path in tmp_path.glob("*.summary.json")]
        return [span["calls"] for summary in summaries for span in summary["spans"]]

    with subprocess.Popen([host], env={"AUTOTUNE_PROFILE_DIR": tmp_path}, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"ready\n"
            deadline = time.monotonic() + 60
            while chains and scopes() != [100]:  # the runtime leaves signals to a program that handles them
                assert time.monotonic() < deadline
                time.sleep(0.05)
            server.terminate()
            assert server.wait(60) == -signal.SIGTERM
        finally:
            server.kill()
        assert server.stdout.read() == b"cleaned up\n" * chains
    assert scopes() == [100]


def test_a_tilde_is_the_home_folder(serve, affine_store, tmp_path):
    shutil.copytree(affine_store, tmp_path / "home/store")
    variables = {"HOME": str(tmp_path / "home"), "AUTOTUNE_PROFILE_DIR": "~/profile"}
    with serve(then="", store="~/store", **variables) as server:
        assert server.wait(60) == 0
    assert calls_in(tmp_path / "home/profile") == [100]
    assert not (tmp_path / "~").exists()
