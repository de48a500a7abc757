"""`prepare` takes a snapshot of its constants."""

import copy
import pickle
import weakref

import numpy as np
import pytest
import torch

import autotune

X = np.arange(12 * 24, dtype=np.float32).reshape(12, 24) % 5
WEIGHT = np.arange(960, dtype=np.float32).reshape(24, 40) % 7
BIAS = np.arange(40, dtype=np.float32)


@pytest.fixture(scope="module")
def linear():
    """Its weight is packed, and has gaps between its columns. Its bias is read at each call."""
    inputs = [
        {"name": "x", "dtype": "f32", "shape": [12, 24]},
        {"name": "weight", "dtype": "f32", "shape": [24, 40], "strides": [1, 30], "constant": True},
        {"name": "bias", "dtype": "f32", "shape": [40], "constant": True},
    ]
    nodes = [
        {"name": "product", "op": "matmul", "args": ["x", "weight"]},
        {"name": "y", "op": "add", "args": ["product", "bias"]},
    ]
    return autotune.compile({"inputs": inputs, "nodes": nodes, "outputs": ["y"]}, threads=1)


def constants(gap=0):
    weight = np.full((40, 30), gap, np.float32)[:, :24].T
    weight[:] = WEIGHT
    return weight, BIAS.copy()


def test_edits_after_prepare_reach_neither_the_kernel_nor_its_pickle(linear):
    weight, bias = constants(gap=12345.678)
    bound = linear.prepare(weight, bias)
    weight[:], bias[:] = -1, -1
    pickled = pickle.dumps(bound)
    for kernel in (bound, pickle.loads(pickled), pickle.loads(pickle.dumps(pickle.loads(pickled)))):
        np.testing.assert_array_equal(kernel(X)[0], X @ WEIGHT + BIAS)
    assert np.float32(12345.678).tobytes() not in pickled


@pytest.mark.parametrize(
    "move",
    [
        lambda bias: bias.share_memory_(),
        lambda bias: bias.set_(torch.zeros(40)),
        lambda bias: bias.resize_(1 << 20),
        lambda bias: bias.untyped_storage().resize_(0),
    ],
)
def test_a_constant_may_move(linear, move):
    bias = torch.tensor(BIAS)
    bound = linear.prepare(constants()[0], bias)
    move(bias)
    reusing_its_memory = [torch.full((40,), -1.0) for _ in range(100)]
    np.testing.assert_array_equal(bound(X)[0], X @ WEIGHT + BIAS)
    assert all((one == -1).all() for one in reusing_its_memory)


def test_a_bucket_that_packs_late_packs_the_snapshot(affine):
    weight = WEIGHT.copy()
    bound = affine.prepare(weight=weight)
    weight[:] = -1
    alive = weakref.ref(weight)
    del weight
    assert alive() is None
    assert [tensor.name for tensor in bound.inputs] == ["x"]
    for x in (X[:3], np.tile(X, (30, 1))):
        np.testing.assert_array_equal(bound(x)[0], x @ WEIGHT)
    assert copy.deepcopy(bound) is bound
