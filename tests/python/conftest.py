import pytest
from sessions import parse

import autotune

AFFINE = {
    "name": "layer.0/Affine",
    "symbols": {"T": {"min": 0, "max": 512}},
    "inputs": [
        {"name": "x", "dtype": "f32", "shape": ["T", 24]},
        {"name": "weight", "dtype": "f32", "shape": [24, 40], "constant": True},
    ],
    "nodes": [
        {"name": "y", "op": "matmul", "args": ["x", "weight"]},
        {"name": "peak", "op": "argmax", "args": ["x"], "dim": 1},
    ],
    "outputs": ["y", "peak"],
}


@pytest.fixture(scope="session", autouse=True)
def private_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOTUNE_HOME", str(folder / "store"))
        patch.setenv("AUTOTUNE_TIMING_LOCK", str(folder / "timing.lock"))
        yield


@pytest.fixture(scope="session")
def affine_op():
    return AFFINE


@pytest.fixture(scope="session")
def affine_store(tmp_path_factory):
    return tmp_path_factory.mktemp("affine")


@pytest.fixture(scope="session")
def affine(private_store, affine_store):
    return autotune.tune(AFFINE, topn=2, trials=3, threads=1, dims={"T": [4, 256]}, store=affine_store)


@pytest.fixture
def open_model(tmp_path):
    """Opens a session of a model, or of its text."""

    def open_session(model, *more, **weights):
        model = parse(model, *more, **weights) if isinstance(model, str) else model
        return autotune.InferenceSession(model.SerializeToString(), store=tmp_path / "store")

    return open_session
