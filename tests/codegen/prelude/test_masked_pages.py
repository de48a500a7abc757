"""A masked instruction is very slow on an absent page, so each page that it spans must hold a live lane.

The instructions are replaced by functions that record their addresses, which also lets any x86 CPU run this.
"""

import numpy as np
import pytest
from kernels import DTYPES, Library

PAGE = 4096
SHAPES = [("f32", 4), ("f32", 8), ("f32", 32), ("f64", 8), ("bf16", 16), ("u8", 64)]
PARAMETERS = "void* memory, void* vectors, i64 count, const boolean* on, u64* spans"
BODIES = {
    "load": "store(v, load<N>(p, count));",
    "store": "store(p, load<N>(v), count);",
    "load_if": "store(v, load_if(p, load<N>(on)));",
    "load_reversed": "store(v, load_reversed<N>(p + N - 1, count));",
}
RECORDER = """
static unsigned long* next_span;
template <class V, class... Rest> V record(const void* p, V result, Rest...) {
  *next_span++ = (unsigned long)p;
  *next_span++ = (unsigned long)p + sizeof(V) - 1;
  return result;
}
#define __builtin_ia32_maskloadd256 record
#define __builtin_ia32_maskstored256 record
""" + "".join(
    f"#define __builtin_ia32_{access}dqu{size}{width}_mask record\n"
    for access in ("load", "store")
    for size in ("qi", "hi", "si", "di")
    for width in (128, 256, 512)
)
# With these, the headers take their AVX-512 paths, and only masks need instructions that AVX2 lacks.
AS_AVX512 = """
#define AT_AVX512 1
template <class V> unsigned long signs(V v) {
  unsigned long bits = 0;
  for (unsigned lane = 0; lane < sizeof(V) / 4; ++lane) bits |= (unsigned long)(v[lane] < 0) << lane;
  return bits;
}
#define __builtin_ia32_cvtd2mask128 signs
#define __builtin_ia32_cvtd2mask256 signs
#define __builtin_ia32_cvtd2mask512 signs
"""


@pytest.fixture(scope="module", params=["AVX2", "AVX-512"])
def library(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    header = folder / "recorded.h"
    paths = AS_AVX512 if request.param == "AVX-512" else ""
    header.write_text(f'{RECORDER}{paths}#include "autotune/cpu/rearrange.h"\n')
    bodies = {
        f"{name}_{t}_{n}": f"constexpr int N = {n}; {t} *p = ({t}*)memory, *v = ({t}*)vectors;"
        f"next_span = spans; {body}"
        for name, body in BODIES.items()
        for t, n in SHAPES
    }
    return Library(folder, "x86-64-v3", PARAMETERS, bodies, header=header)


@pytest.mark.parametrize("name", BODIES)
def test_no_masked_access_strays_from_the_pages_of_its_live_lanes(library, name):
    memory, vectors, spans = np.zeros(3 * PAGE, np.uint8), np.zeros(PAGE, np.uint8), np.zeros(64, np.int64)
    boundary = (memory.ctypes.data // PAGE + 2) * PAGE
    recorded = 0
    for dtype, lanes in SHAPES:
        size = np.dtype(DTYPES[dtype]).itemsize
        for before in (0, 1, lanes // 2, lanes - 1, lanes, 100):
            for count in (0, 1, lanes // 2, lanes - 1):
                address = boundary - before * size
                on = np.arange(lanes) < count
                on = on if name in ("load", "store") else on[::-1].copy()
                spans[:] = 0
                library(f"{name}_{dtype}_{lanes}", address, vectors, count, on, spans)
                live = (address + np.flatnonzero(on) * size) // PAGE
                assert set(spans[spans > 0] // PAGE) <= set(live), (dtype, lanes, before, count)
                recorded += spans.any()
    assert recorded > 0
