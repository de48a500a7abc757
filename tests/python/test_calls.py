"""Calling kernels on NumPy, PyTorch and other DLPack arrays."""

import gc
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import torch

import autotune

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((5, 24), np.float32)
WEIGHT = RANDOM.standard_normal((24, 40), np.float32)


def check_affine(outputs, x=X):
    y, peak = (np.asarray(output) for output in outputs)
    np.testing.assert_allclose(y, x @ WEIGHT, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(peak, x.argmax(1))


def compile_graph(inputs, nodes, outputs, **more):
    return autotune.compile({"inputs": inputs, "nodes": nodes, "outputs": outputs, **more}, threads=1)


class Foreign:
    """An array of a library that offers only DLPack's Python protocol."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(source):
        return Foreign(np.from_dlpack(source))


@pytest.mark.parametrize("rows", [0, 1, 5, 300])
def test_numpy_outputs_are_new_and_aligned(affine, rows):
    x = RANDOM.standard_normal((rows, 24), np.float32)
    outputs = affine(x, WEIGHT)
    assert type(outputs) is tuple
    assert all(type(a) is np.ndarray and a.flags.writeable and a.ctypes.data % 64 == 0 for a in outputs)
    check_affine(outputs, x)


def test_torch_inputs_give_torch_outputs(affine):
    with torch.no_grad():
        outputs = affine(torch.from_numpy(X), torch.nn.Parameter(torch.from_numpy(WEIGHT)))
    assert [(type(t), t.dtype) for t in outputs] == [
        (torch.Tensor, torch.float32),
        (torch.Tensor, torch.int64),
    ]
    check_affine(outputs)


def test_other_arrays_go_through_dlpack(affine):
    outputs = affine(Foreign(X), Foreign(WEIGHT))
    check_affine([output.array for output in outputs])
    out = np.zeros((5, 40), np.float32), np.zeros(5, np.int64)
    affine(X, WEIGHT, out=[Foreign(array) for array in out])
    check_affine(out)


def test_out_is_filled_and_returned(affine):
    out = np.zeros((5, 40), np.float32), torch.zeros(5, dtype=torch.int64)
    assert affine(X, weight=WEIGHT, out=out) is out
    check_affine(out)
    outputs = affine(X, WEIGHT, out=[None, out[1]])
    assert outputs[1] is out[1]
    check_affine(outputs)


READ_ONLY = np.zeros((5, 40), np.float32)
READ_ONLY.flags.writeable = False


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k: k(X), "takes 2 inputs (x, weight), but 'weight' is missing"),
        (lambda k: k(X, WEIGHT, X), "but got 3"),
        (lambda k: k(X, WEIGHT, x=X), "input 'x' is given twice"),
        (lambda k: k(X, wieght=WEIGHT), "but got 'wieght'"),
        (lambda k: k(X.tolist(), WEIGHT), "input 'x' is a list"),
        (lambda k: k(X.astype(np.float64), WEIGHT), "input 'x' has dtype float64, but the op needs f32"),
        (lambda k: k(X.astype(">f4"), WEIGHT), "has dtype >f4"),
        (lambda k: k(torch.zeros(5, 24).half(), WEIGHT), "has dtype f16"),
        (lambda k: k(X[:, :20], WEIGHT), "input 'x' has shape [5, 20], but the op needs [T, 24]"),
        (lambda k: k(np.zeros((513, 24), np.float32), WEIGHT), "with T from 0 to 512"),
        (lambda k: k(X[::-1], WEIGHT), "has strides [-24, 1], but the op needs [24, 1]"),
        (lambda k: k(torch.zeros(24, 5).T, WEIGHT), "has strides [1, 5]"),
        (lambda k: k(torch.zeros(5, 24, device="meta"), WEIGHT), "input 'x'"),
        (lambda k: k(torch.zeros(5, 24).to_sparse(), WEIGHT), "input 'x' cannot be shared"),
        (lambda k: k(X, WEIGHT, out=(READ_ONLY, None)), "output 'y' is read-only"),
        (lambda k: k(X, WEIGHT, out=(Foreign(READ_ONLY), None)), "output 'y' is read-only"),
        (lambda k: k(X, WEIGHT, out=(WEIGHT[:5], None)), "output 'y' overlaps input 'weight'"),
        (lambda k: k(X, WEIGHT, out=READ_ONLY), "has 2 outputs, but `out` has 1"),
        (lambda k: k(X, WEIGHT, sizes={"U": 1}), "no symbol 'U'"),
        (lambda k: k.prepare(), "lacks: weight"),
        (lambda k: k.prepare(x=X), "'x' is not an input marked constant"),
        (lambda k: k.prepare(weight=WEIGHT[1:]), "input 'weight' has shape [23, 40]"),
    ],
)
def test_a_wrong_argument_is_named(affine, call, message):
    with pytest.raises(autotune.BadInputError, match=re.escape(message)):
        call(affine)


def test_calls_leak_no_reference(affine):
    out = affine(X, WEIGHT)
    before = [sys.getrefcount(item) for item in (X, WEIGHT, out, out[0], X.dtype)]
    for _ in range(100):
        affine(X, WEIGHT, out=out)
        affine(Foreign(X), WEIGHT)
        with pytest.raises(ValueError):
            affine(X, X)
    gc.collect()
    assert [sys.getrefcount(item) for item in (X, WEIGHT, out, out[0], X.dtype)] == before


def test_threads_share_a_kernel(affine):
    bound = affine.prepare(WEIGHT)
    batches = [RANDOM.standard_normal((rows, 24), np.float32) for rows in range(1, 400, 7)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(batches, pool.map(bound, batches), strict=True):
            check_affine(outputs, x)


def test_bf16_bool_and_scalars():
    kernel = compile_graph(
        [{"name": "x", "dtype": "bf16", "shape": [3]}, {"name": "by", "dtype": "f32", "shape": []}],
        [{"name": "y", "op": "mul", "args": ["x", "by"]}, {"name": "big", "op": "gt", "args": ["y", 3]}],
        ["y", "big"],
    )
    y, big = kernel(np.array([1, 2, 3], ml_dtypes.bfloat16), 2.0)
    assert (y.dtype, y.tolist(), big.tolist()) == (ml_dtypes.bfloat16, [2, 4, 6], [False, True, True])
    assert kernel(np.array([1, 2, 3], ml_dtypes.bfloat16), np.float64(2))[0].tolist() == [2, 4, 6]
    y, big = kernel(torch.tensor([1, 2, 3], dtype=torch.bfloat16), np.float32(1.5))
    assert (y.dtype, y.tolist(), big.tolist()) == (torch.bfloat16, [1.5, 3, 4.5], [False, False, True])


def test_into_and_strides_need_no_copy():
    half = {"dtype": "f32", "shape": [3, 4], "strides": [8, 1]}
    kernel = compile_graph(
        [{"name": "x", **half}, {"name": "total", **half}],
        [{"name": "sum", "op": "add", "args": ["x", "total"]}, {"name": "y", "op": "neg", "args": ["x"]}],
        [{"name": "sum", "into": "total"}, {"name": "y", "strides": [1, 5]}],
    )
    both = np.arange(24, dtype=np.float32).reshape(3, 8)
    x, total = both[:, :4], both[:, 4:]
    expected = x + total
    result, y = kernel(x, total)
    assert result is total
    assert y.strides == (4, 20)
    np.testing.assert_array_equal(total, expected)
    np.testing.assert_array_equal(y, -x)
    with pytest.raises(autotune.BadInputError, match="must be the same memory"):
        kernel(x, total, out=(np.zeros((3, 8), np.float32)[:, :4], None))


def test_a_size_that_no_input_shows_is_given():
    kernel = compile_graph(
        [], [{"name": "y", "op": "arange", "end": "N+1"}], ["y"], symbols={"N": {"min": 1, "max": 99}}
    )
    assert kernel(sizes={"N": 3})[0].tolist() == [0, 1, 2, 3]
    assert kernel(out=np.zeros(3, np.int64))[0].tolist() == [0, 1, 2]
    with pytest.raises(autotune.BadInputError, match="do not determine N"):
        kernel()


def test_a_bad_index_is_an_error():
    kernel = compile_graph(
        [{"name": "table", "dtype": "f32", "shape": [5, 24]}, {"name": "ids", "dtype": "i64", "shape": [2]}],
        [{"name": "y", "op": "index_select", "args": ["table", "ids"], "dim": 0}],
        ["y"],
    )
    np.testing.assert_array_equal(kernel(X, np.array([4, 0]))[0], X[[4, 0]])
    with pytest.raises(autotune.WorkFailedError, match="an index is out of range"):
        kernel(X, np.array([0, 5]))
