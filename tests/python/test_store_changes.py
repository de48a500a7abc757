"""A loaded kernel does not depend on its store's files, and a store hears of misses at a fixed cost each."""

import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import autotune
from autotune import _command

X = np.arange(48, dtype=np.float32).reshape(2, 24)
WEIGHT = np.arange(960, dtype=np.float32).reshape(24, 40) % 7
SERVER = """
import pathlib, pickle, subprocess, sys
import numpy as np, autotune
live, new = sys.argv[1:]
x, weight = np.ones((4, 24), np.float32), np.ones((24, 40), np.float32)
kernel = autotune.load("layer.0/Affine", store=live, threads=1)
assert (kernel(x, weight)[0] == 24).all()
subprocess.check_call(["cp", "-r", f"{new}/.", live])
assert (kernel(x, weight)[0] == 24).all()
for path in pathlib.Path(live).rglob("*.*"):
    path.write_bytes(b"")
kernel.refresh()
for one in (kernel, pickle.loads(pickle.dumps(kernel))):
    assert (one(x, weight)[0] == 24).all()
"""
MISSES = """
import contextlib, os, sys, autotune
def bytes_moved():
    with open("/proc/self/io") as counts:
        return int(next(counts).split()[1]) + int(next(counts).split()[1])
before = bytes_moved()
for i in range(1000):
    with contextlib.suppress(autotune.NotFoundError):
        autotune.load(f"absent{i}", store=sys.argv[1])
    if i + 1 in (100, 1000):
        print(bytes_moved() - before, flush=True)
os._exit(0) if sys.argv[2] == "cut off" else sys.exit()
"""


def test_a_bundle_may_be_copied_over_or_emptied_while_it_serves(affine, affine_store, tmp_path):
    live, new = tmp_path / "live", tmp_path / "new"
    subprocess.run([_command.PROGRAM, "export", "--store", affine_store, "--to", new], check=True)
    shutil.copytree(new, live)
    subprocess.run([sys.executable, "-c", SERVER, live, new], check=True)


def test_a_kernel_pickles_after_gc(affine, affine_store, tmp_path):
    store = shutil.copytree(affine_store, tmp_path / "store")
    kernel = autotune.load(affine.name, store=store, threads=1)
    subprocess.run([_command.PROGRAM, "gc", "--max-size=1", "--store", store], check=True)
    assert not list(store.rglob("*.so"))
    again = pickle.loads(pickle.dumps(kernel))
    assert np.array_equal(again(X, WEIGHT)[0], X @ WEIGHT) and again.buckets == kernel.buckets


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="the system counts no reads and writes")
@pytest.mark.parametrize("ending", ["exit", "cut off"])
def test_ten_times_the_misses_move_no_more_than_ten_times_the_bytes_and_all_are_heard(tmp_path, ending):
    few, many = map(int, subprocess.check_output([sys.executable, "-c", MISSES, tmp_path, ending]).split())
    assert many <= 10 * few
    if ending == "cut off":  # the next process to write the list takes them in
        subprocess.run([sys.executable, "-c", MISSES.replace("1000", "1"), tmp_path, "exit"], check=True)
    pending = json.loads((tmp_path / "pending/list.json").read_text())["pending"]
    assert sorted(one["name"] for one in pending) == sorted(f"absent{i}" for i in range(1000))
    assert sum(one["calls"] for one in pending) == (1001 if ending == "cut off" else 1000)
