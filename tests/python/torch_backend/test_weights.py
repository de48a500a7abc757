"""Weights are packed while they stay the same, and no change to one goes unseen."""

import copy
import ctypes
import gc
import mmap
import os
import weakref

import numpy as np
import pytest
import torch
from compiling import compiled, fallbacks
from torch import nn

from autotune import Kernel
from autotune._front_end import WriteWatch
from autotune._torch import weights

ROWS, COLUMNS = 96, 64  # six pages
X = torch.arange(20.0 * COLUMNS).view(20, COLUMNS) % 3 + 1


def _tracks_pages():
    memory = torch.zeros(1 << 16)
    return WriteWatch.start(memory.data_ptr(), memory.nbytes) is not None


needs_tracking = pytest.mark.skipif(not _tracks_pages(), reason="this system does not track written pages")


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def packings(monkeypatch):
    calls = []
    prepare = Kernel.prepare
    monkeypatch.setattr(Kernel, "prepare", lambda *args, **keys: calls.append(1) or prepare(*args, **keys))
    return calls


def layer(weight=None):
    """Whole numbers, so that every order of summing gives the same."""
    model = nn.Linear(COLUMNS, ROWS)
    model.weight.data = torch.ones(ROWS, COLUMNS) if weight is None else weight.view(ROWS, COLUMNS)
    model.bias.data.fill_(1)
    return model


def check(function, model, calls=2):
    for _ in range(calls):
        assert torch.equal(function(X), model(X))


def read_from_a_pipe(view):
    reading, writing = os.pipe()
    os.write(writing, np.float32(7).tobytes())
    assert os.readv(reading, [view[50, 3:4]]) == 4
    os.close(reading)
    os.close(writing)


def test_every_kind_of_write_is_seen(packings):
    model = layer()
    weight, view, address = model.weight, model.weight.detach().numpy(), model.weight.data_ptr()
    weight.grad = torch.zeros(ROWS, COLUMNS)
    weight.grad[40, 9] = 1
    optimiser = torch.optim.SGD([weight], lr=1)
    changes = [
        lambda: None,
        lambda: weight[33, 5].add_(9),
        lambda: weight.data[7].zero_(),
        lambda: weight.data[0, 0].add_(1),
        lambda: weight.data[-1, -1].add_(1),
        lambda: np.put(view, 45 * COLUMNS + 1, 5),
        lambda: ctypes.memset(address + 3 * 4096 + 20, 0, 4),
        lambda: read_from_a_pipe(view),
        torch.optim.SGD([weight], lr=1, fused=True).step,
        torch.compile(optimiser.step, backend="autotune"),
        lambda: model.load_state_dict(layer().state_dict()),
        lambda: setattr(weight, "data", torch.full((ROWS, COLUMNS), 2.0)),
        lambda: setattr(model, "weight", layer().weight),
    ]
    function = compiled(model)
    for change in changes:
        change()
        model.bias.data[0] += 1
        check(function, model, calls=3)
    assert len(packings) == (len(changes) if _tracks_pages() else 0)


def test_a_weight_may_move():
    model = layer()
    function, storage = compiled(model), model.weight.untyped_storage()
    moves = [
        lambda: storage.resize_(0).resize_(4 * ROWS * COLUMNS),
        lambda: model.weight.data.resize_(1 << 20),
        lambda: model.weight.set_(torch.empty(ROWS, COLUMNS)),
        lambda: torch.utils.swap_tensors(model.weight, layer().weight),
        model.share_memory,
    ]
    for count, move in enumerate(moves, 2):
        check(function, model)
        move()
        model.weight.data.fill_(1)[50].fill_(count)
    check(function, model)


def test_each_graph_that_packs_a_weight_sees_its_change():
    model = layer()
    first, second = compiled(lambda x: model(x)), compiled(lambda x: model(x).relu())
    for row in (40, 50, 60):
        for function in (first, second):
            check(function, model)
        model.weight.data[row].zero_()


@pytest.mark.parametrize("access", [mmap.ACCESS_WRITE, mmap.ACCESS_COPY])
def test_a_write_to_the_file_behind_a_weight_is_seen(access, tmp_path, packings):
    with open(tmp_path / "weight", "w+b", buffering=0) as file:
        file.write(torch.ones(ROWS, COLUMNS).numpy().tobytes())
        model = layer(torch.frombuffer(mmap.mmap(file.fileno(), 0, access=access), dtype=torch.float32))
        function = compiled(model)
        check(function, model)
        os.pwrite(file.fileno(), bytes(4), 3 * 4096 + 20)
    check(function, model)
    if access == mmap.ACCESS_WRITE:  # whether a private mapping follows its file is left open
        assert model.weight.min() == 0 and packings == []


def test_pages_that_are_dropped_count_as_changed():
    memory = mmap.mmap(-1, 4 * ROWS * COLUMNS, flags=mmap.MAP_PRIVATE)
    model = layer(torch.frombuffer(memory, dtype=torch.float32).fill_(1))
    function = compiled(model)
    check(function, model)
    memory.madvise(mmap.MADV_DONTNEED)
    check(function, model)


def test_both_sides_of_a_fork_see_their_own_writes():
    model = layer()
    function, view = compiled(model, threads=1), model.weight.detach().numpy()
    check(function, model)

    def sees_a_zeroed(row):
        view[row] = 0
        return all((function(X).numpy()[:, row] == 1).all() for _ in range(2))

    if (child := os.fork()) == 0:
        status = 1
        try:
            status = 0 if sees_a_zeroed(40) and sees_a_zeroed(60) else 1
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert sees_a_zeroed(50)
    check(function, model)


def test_weights_made_in_inference_mode():
    with torch.inference_mode():
        model = layer()
        function = compiled(model)
        for _ in range(2):
            check(function, model)
            model.weight[50, 1] += 1


@needs_tracking
def test_weights_that_change_at_every_call_are_left_alone_until_they_settle(packings, monkeypatch):
    watched, watch = [], weights._watch
    monkeypatch.setattr(weights, "_watch", lambda tensors: watched.append(1) or watch(tensors))
    model = layer()
    function = compiled(model)
    for _ in range(30):
        model.weight.add_(1)
        check(function, model, calls=1)
    assert (len(packings), len(watched)) == (1, 6)
    check(function, model, calls=30)
    assert len(packings) == 2


@needs_tracking
def test_modules_that_share_a_graph_keep_their_own_packs_while_they_live(packings):
    models = [layer(torch.full((ROWS, COLUMNS), value)) for value in (1.0, 2.0, 3.0)]
    function = compiled(lambda model, x: model(x))
    for model in models * 2:
        assert torch.equal(function(model, X), model(X))
    assert len(packings) == 3
    storage = weakref.ref(model.weight.untyped_storage())
    del model, models[2]
    gc.collect()
    assert storage() is None


@pytest.mark.parametrize(("options", "count"), [({}, 0), ({"frozen_weights": True}, 1)])
def test_shared_memory_is_packed_only_on_a_promise(options, count, packings):
    model = layer().share_memory()
    check(compiled(model, **options), model)
    assert len(packings) == count


def test_unaligned_weights_run_in_our_kernels():
    ours = nn.Sequential(nn.Embedding(9, COLUMNS), nn.Linear(COLUMNS, ROWS), nn.BatchNorm1d(ROWS))
    theirs, ids = copy.deepcopy(ours), torch.arange(20) % 9
    for tensor in (*ours.parameters(), *ours.buffers()):
        shifted = torch.frombuffer(bytearray(tensor.nbytes + 1), dtype=tensor.dtype, offset=1)
        tensor.data = shifted.view(tensor.shape).copy_(tensor)
    function = compiled(ours)
    for _ in range(2):
        torch.testing.assert_close(function(ids), theirs(ids), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert fallbacks() == {}
