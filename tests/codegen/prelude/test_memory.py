"""Every load and store at every count, against a guard page on either side."""

import ctypes
import mmap

import numpy as np
import pytest
from kernels import DTYPES, EXHAUSTIVE, LEVELS, Library

SHAPES = [
    ("f32", 1),
    ("f32", 4),
    ("f32", 8),
    ("f32", 16),
    ("f64", 2),
    ("i64", 8),
    ("i32", 32),
    ("bf16", 16),
    ("f16", 4),
    ("u8", 64),
    ("boolean", 8),
]
STRIDES = [2, 3]
if EXHAUSTIVE:
    SHAPES = [(t, 1 << log) for t in DTYPES for log in range(7)]
    STRIDES = range(2, 9)

# p is the guarded memory, v holds whole vectors, and `on` and `offsets` have a value for each lane.
PARAMETERS = "void* guarded, void* vectors, i64 count, i64 stride, const boolean* on, const i64* offsets"
POINTERS = "S *p = (S*)guarded, *v = (S*)vectors;"
BODIES = {
    "load": "store(v, load<N>(p, count));",
    "store": "store(p, load<N>(v), count);",
    "stream": "stream(p, load<N>(v)); stream_fence();"
    "prefetch(p - 99); prefetch_l2(p + 99); prefetch_write(p);",
    "load_if": "store(v, load_if(p, load<N>(on)));",
    "load_reversed": "store(v, load_reversed<N>(p, count));",
    "load_strided": "store(v, load_strided<N>(p, stride, count));",
    "store_strided": "store_strided(p, stride, load<N>(v), count);",
    "gather": "store(v, gather(p, load<N>(offsets), load<N>(on)));",
    "gather32": "store(v, gather(p, convert<i32>(load<N>(offsets)), load<N>(on)));",
    "scatter": "scatter(p, load<N>(offsets), load<N>(v), load<N>(on));",
    "transpose": """compute<S> tile[N * N]; transpose_tile<N>(p, stride, count, stride, tile, N);
                    AT_KEEP_LOOP for (int r = 0; r < N; ++r) store(v + r * N, load<N>(tile + r * N));""",
}
for k in STRIDES:
    BODIES[f"every{k}"] = "".join(f"store(v + {i} * N, load_every<N, {k}, {i}>(p, count));" for i in range(k))
    BODIES[f"interleave{k}"] = (
        f"store_interleaved(p, count, {', '.join(f'load<N>(v + {i} * N)' for i in range(k))});"
    )


@pytest.fixture(scope="module", params=LEVELS)
def library(request, tmp_path_factory):
    bodies = {
        f"{name}_{t}_{n}": f"using S = {t}; constexpr int N = {n}; {POINTERS} {body}"
        for name, body in BODIES.items()
        for t, n in SHAPES
    }
    return Library(tmp_path_factory.mktemp("memory"), request.param, PARAMETERS, bodies)


@pytest.fixture(scope="module")
def pages():
    size = max(1 << 15, mmap.PAGESIZE)
    whole = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for guard in (whole, whole[-mmap.PAGESIZE :]):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(mmap.PAGESIZE), 0)
            == 0
        )
    return whole[mmap.PAGESIZE : -mmap.PAGESIZE]


class Bench:
    def __init__(self, library, pages, dtype, lanes, at_end):
        self.library, self.dtype, self.lanes, self.at_end = library, dtype, lanes, at_end
        self.memory = pages.view(DTYPES[dtype])
        self.rng = np.random.default_rng(0)

    def values(self, *shape):
        return self.rng.integers(*((0, 2) if self.dtype == "boolean" else (1, 128)), shape).astype(
            self.memory.dtype
        )

    def guarded(self, count):
        """`count` elements that touch a guard page, and their address. All other memory is 0."""
        self.memory[:] = 0
        start = self.memory.size - count if self.at_end else 0
        self.memory[start : start + count] = self.values(count)
        return self.memory[start : start + count], self.memory.ctypes.data + start * self.memory.itemsize

    def call(self, name, address, vectors, count=0, stride=0, on=0, offsets=0):
        self.library(f"{name}_{self.dtype}_{self.lanes}", address, vectors, count, stride, on, offsets)
        return vectors

    def check_load(self, name, address, expected, **arguments):
        vectors = self.call(name, address, self.values(*expected.shape[:-1], self.lanes), **arguments)
        assert np.array_equal(vectors[..., : expected.shape[-1]], expected), (name, arguments)
        assert not vectors[..., expected.shape[-1] :].any(), (name, arguments)

    def check_store(self, name, address, vectors, target, where, written, **arguments):
        expected = target.copy()
        expected[where] = written
        self.call(name, address, vectors, **arguments)
        assert np.array_equal(target, expected), (name, arguments)
        assert np.count_nonzero(self.memory) == np.count_nonzero(target), (name, arguments)


@pytest.fixture(params=[(*shape, at_end) for shape in SHAPES for at_end in (False, True)], ids=str)
def bench(request, library, pages):
    return Bench(library, pages, *request.param)


def test_contiguous(bench):
    for count in range(bench.lanes + 1):
        data, address = bench.guarded(count)
        bench.check_load("load", address, data, count=count)
        bench.check_load("load_reversed", address + (count - 1) * data.itemsize, data[::-1], count=count)
        vector = bench.values(bench.lanes)
        bench.check_store("store", address, vector, data, slice(None), vector[:count], count=count)
    vector = bench.values(bench.lanes)
    bench.check_store("stream", address, vector, data, slice(None), vector)


def test_strided(bench):
    for count in range(bench.lanes + 1):
        for stride in (5, -3):
            data, address = bench.guarded(max(0, (count - 1) * abs(stride) + 1))
            address += (data.size - 1) * data.itemsize if stride < 0 else 0
            where, vector = slice(None, None, stride), bench.values(bench.lanes)
            bench.check_load("load_strided", address, data[where], count=count, stride=stride)
            bench.check_store(
                "store_strided", address, vector, data, where, vector[:count], count=count, stride=stride
            )


def test_interleaved(bench):
    for count in range(bench.lanes + 1):
        for k in STRIDES:
            data, address = bench.guarded(count * k)
            bench.check_load(f"every{k}", address, data.reshape(count, k).T, count=count)
            vectors = bench.values(k, bench.lanes)
            woven = vectors[:, :count].T.ravel()
            bench.check_store(f"interleave{k}", address, vectors, data, slice(None), woven, count=count)


def test_masked(bench):
    for share in (0, 0.3, 0.7, 1):
        active = bench.rng.random(bench.lanes) < share
        on = active.astype(np.uint8) * np.uint8(128)
        lanes = np.flatnonzero(active)
        first, last = (lanes[0], lanes[-1]) if lanes.size else (0, -1)
        data, address = bench.guarded(last + 1 - first)
        expected = np.zeros(bench.lanes, data.dtype)
        expected[lanes] = data[lanes - first]
        bench.check_load("load_if", address - first * data.itemsize, expected, on=on)

        data, address = bench.guarded(bench.lanes)
        order = bench.rng.permutation(bench.lanes)
        offsets = np.where(active, order - 3, bench.lanes + 9 if bench.at_end else -9)
        address += 3 * data.itemsize
        for name in ("gather", "gather32"):
            bench.check_load(name, address, np.where(active, data[order], 0), on=on, offsets=offsets)
        vector = bench.values(bench.lanes)
        bench.check_store(
            "scatter", address, vector, data, order[active], vector[active], on=on, offsets=offsets
        )


def test_transposed(bench):
    sizes = {1, max(1, bench.lanes // 2), max(1, bench.lanes - 1), bench.lanes}
    for rows in sizes:
        for columns in sizes:
            data, address = bench.guarded(rows * columns)
            tile = bench.call("transpose", address, bench.values(bench.lanes, bench.lanes), rows, columns)
            assert np.array_equal(tile[:columns, :rows], data.reshape(rows, columns).T), (rows, columns)
