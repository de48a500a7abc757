"""A kernel from a string, on arrays."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import autotune


def test_c_is_tuned_against_an_answer_and_gives_its_trials(tmp_path):
    source = """#include <complex.h>
    void turn(int n, const float complex* x, float* y) {
      for (int i = 0; i < n - DROP; ++i) y[i] = cimagf(x[i]);
    }"""
    x = np.arange(9, dtype=np.complex64) * 2j
    args = [np.int32(9), x, np.zeros(9, np.float32)]
    found = autotune.tune_source(
        source, "turn", args, {"DROP": range(3)}, answer={"y": x.imag}, store=tmp_path
    )
    assert found.best == {"DROP": 0}
    assert {one["config"]["DROP"]: one["status"] for one in found.trials} == {0: "ok", 1: "wrong", 2: "wrong"}
    again = autotune.tune_source(
        source, "turn", args, {"DROP": range(3)}, answer={"y": x.imag}, store=tmp_path
    )
    assert again.kernel.results[0]["cached"]


def test_complex_answers_come_in_order_and_the_samples_outlive_the_call(tmp_path):
    source = """#include <complex.h>
    void turn(float complex a, float complex* y) { for (int i = 0; i < 9 - DROP; ++i) y[i] *= a; }"""
    y = np.arange(9, dtype=np.complex64)
    found = autotune.tune_source(
        source, "turn", [2j, y], {"DROP": [0, 1]}, answer=[None, 2j * y], store=tmp_path
    )
    assert [one["status"] for one in found.trials] == ["ok", "wrong"]
    report = [sys.executable, "-m", "autotune", "report", "turn", "--store", tmp_path]
    assert "Timed for this page" in subprocess.check_output(report, text=True)


def test_opencl_takes_numpy_arrays_and_python_numbers(tmp_path):
    source = """__kernel void scale(__global float* y, float a, int n) {
      int i = get_global_id(0);
      if (i < n) y[i] *= a;
    }"""
    args = {"y": {"shape": ["n"]}, "a": {"value": 2, "runtime": True}}
    spec = {"name": "scale", "symbols": {"n": {"max": 99}}, "grid": ["ceil(n / B)"], "block": ["B"]}
    found = autotune.tune_source(source, "scale", args, {"B": [4]}, spec=spec, store=tmp_path, dims={"n": 99})
    for kernel in (
        found.kernel,
        autotune.load("scale", store=tmp_path),
        pickle.loads(pickle.dumps(found.kernel)),
    ):
        y = np.arange(8, dtype=np.float32)
        kernel(y[1:], -3.0)
        assert y.tolist() == [-3 * i for i in range(8)]
    with pytest.raises(autotune.BadInputError, match="language"):
        autotune.tune_source(source, "scale", args, {}, language="fortran")
