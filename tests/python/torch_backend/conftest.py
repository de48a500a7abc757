import pytest
import torch

from autotune import _history


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    return tmp_path_factory.mktemp("torch") / "store"


@pytest.fixture(autouse=True)
def fresh_compiler(shared_store, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_HOME", str(shared_store))
    monkeypatch.setenv("AUTOTUNE_TIMING_LOCK", str(shared_store.parent / "timing.lock"))
    torch.compiler.reset()
    torch.manual_seed(0)
    _history.graphs.clear()
    _history.events.clear()
