"""Kernels cross to other processes."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import autotune

X = np.arange(48, dtype=np.float32).reshape(2, 24)
WEIGHT = np.arange(960, dtype=np.float32).reshape(24, 40) % 7
CALL = """
import pickle, sys
kernel, inputs = pickle.load(sys.stdin.buffer)
kernel = pickle.loads(pickle.dumps(kernel))
pickle.dump((kernel(*inputs)[0], kernel.name, kernel.buckets), sys.stdout.buffer)
"""


def call_elsewhere(pickled, folder, **variables):
    environment = os.environ | {"TMPDIR": str(folder)} | variables
    return subprocess.run([sys.executable, "-c", CALL], input=pickled, env=environment, capture_output=True)


@pytest.fixture(scope="module")
def compiled(affine_op):
    return autotune.compile(affine_op, threads=1)


def test_every_kind_of_kernel_outlives_its_store(affine, affine_store, compiled, tmp_path):
    store = shutil.copytree(affine_store, tmp_path / "store")
    second = autotune.load(affine.name, store=store, rank=2)
    cases = [(second, (X, WEIGHT)), (second.prepare(WEIGHT), (X,)), (compiled.prepare(WEIGHT), (X,))]
    pickles = [pickle.dumps(case) for case in cases]
    shutil.rmtree(store)
    for (kernel, _), pickled in zip(cases, pickles, strict=True):
        done = call_elsewhere(pickled, tmp_path)
        assert done.returncode == 0, done.stderr.decode()
        y, name, buckets = pickle.loads(done.stdout)
        assert np.array_equal(y, X @ WEIGHT)
        assert (name, buckets) == (kernel.name, kernel.buckets)
    assert list(tmp_path.iterdir()) == []


def test_a_tuned_kernel_keeps_its_results_and_threads(affine):
    again = pickle.loads(pickle.dumps(affine))
    assert (again.results, again.threads, again.inputs) == (affine.results, 1, affine.inputs)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it hides a feature of x86")
def test_a_cpu_that_cannot_run_it_says_so(affine, compiled, tmp_path):
    for kernel in (affine, compiled):
        pickled = pickle.dumps((kernel, (X, WEIGHT)))
        done = call_elsewhere(pickled, tmp_path, AUTOTUNE_DISABLE_CPU_FEATURES="sse3")
        assert (done.returncode, b"lacks" in done.stderr) == (1, True), done.stderr.decode()
