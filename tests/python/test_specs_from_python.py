"""A kernel that the user wrote, tuned and called from Python."""

import pickle
import shutil

import numpy as np

import autotune

SOURCE = """
// a secret
void axpy(const float* x, float* y, double* last, int n) {
#pragma unroll UNROLL
  for (int i = 0; i < n; ++i) y[i] += FACTOR * x[i];
  *last = y[n - 1];
}
"""


def test_a_spec_is_tuned_loaded_and_called(tmp_path):
    (tmp_path / "axpy.cpp").write_text(SOURCE)
    spec = {
        "kernel": {"source": tmp_path / "axpy.cpp", "entry": "axpy"},
        "knobs": {"UNROLL": [1, 4], "FACTOR": [0.5]},
        "args": {
            "x": {"shape": ["n"]},
            "y": {"shape": ["n"]},
            "last": {"shape": [], "write_only": True},
            "n": 9,
        },
    }
    store = tmp_path / "store"
    tuned = autotune.tune(spec, topn=1, threads=1, store=store)
    loaded = [autotune.load(op, threads=1, store=store) for op in (spec, "axpy")]
    compiled = autotune.compile(spec, config={"UNROLL": 4}, store=store)
    pickled = pickle.dumps([tuned, compiled])
    assert b"a secret" not in pickled
    shutil.rmtree(store)
    for kernel in [tuned, *loaded, compiled, *pickle.loads(pickled)]:
        x, y = np.arange(9, dtype="f4"), np.ones(9, "f4")
        _, last = kernel(x, y)
        np.testing.assert_array_equal(y, 1 + x / 2)
        assert last == 5


TEAM_SIZE = """
void team_size(const int* x, int* y) {
  int size = 0;
#pragma omp parallel reduction(+ : size)
  size += 1;
  *y = *x == -12345 ? size : *x + 0 * UNUSED;
}
"""


def test_an_openmp_kernel_is_served_on_no_more_threads_than_it_was_tuned_for(tmp_path):
    (tmp_path / "team.cpp").write_text(TEAM_SIZE)
    spec = {
        "kernel": {"source": tmp_path / "team.cpp", "entry": "team_size", "options": "-fopenmp"},
        "knobs": {"UNUSED": [0]},
        "args": {"x": {"shape": [1]}, "y": {"shape": [1], "write_only": True}},
    }
    autotune.tune(spec, threads=3, store=tmp_path / "store")
    for asked, served in [(8, 3), (3, 3), (2, 2)]:
        kernel = autotune.load(spec, threads=asked, store=tmp_path / "store")
        assert kernel(np.array([-12345], "i4"))[0] == served
