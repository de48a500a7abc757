"""Products of int8, and those with int8 or int4 weights."""

from functools import cache

import torch

from .._front_end import Role
from .rules import aten, rule
from .sizes import Unsupported
from .writer import Tensor, Writer


@rule(Role.PRODUCT, aten._int_mm.default, factors=(0, 1))
def _int_mm(g: Writer, a: Tensor, b: Tensor) -> str:
    return g.op("matmul", *(g.op("cast", one, dtype=torch.int32) for one in (a, b)))


def _times_weights(g: Writer, x: Tensor, weights: str) -> str:
    """`weights` are f32, and as in `linear`."""
    rows = g.op("cast", g.op("cast", x, dtype=x.dtype), dtype=torch.float32)
    return g.op("cast", g.op("matmul", rows, g.op("permute", weights, dims=[1, 0])), dtype=x.dtype)


@rule(Role.PRODUCT, aten._weight_int8pack_mm.default, factors=(1, 2))
def _int8_weights(g: Writer, x: Tensor, codes: Tensor, scales: Tensor) -> str:
    return _times_weights(g, x, g.op("dequantize", codes, g.op("cast", scales, dtype=torch.float32), dim=0))


@cache
def _int4_tile() -> tuple[int, bool]:
    """How many columns PyTorch packs together on this CPU, and whether a byte's two are half a tile apart."""
    columns, depth = 128, 32
    codes = torch.randint(16, (columns, depth), dtype=torch.int32, generator=torch.Generator().manual_seed(0))
    packed = aten._convert_weight_to_int4pack_for_cpu(codes, 1).flatten()
    for width in (64, 32):
        tiles = codes.reshape(-1, width, depth).transpose(1, 2)
        for is_split, (low, high) in (
            (True, tiles.chunk(2, 2)),
            (False, (tiles[..., ::2], tiles[..., 1::2])),
        ):
            if torch.equal((low + 16 * high).flatten().to(torch.uint8), packed):
                return width, is_split
    raise Unsupported("PyTorch packs int4 weights in an unknown order")


@rule(Role.PRODUCT, aten._weight_int4pack_mm_for_cpu.default, factors=(1, 3))
def _int4_weights(g: Writer, x: Tensor, packed: Tensor, group: int, scales_and_offsets: Tensor) -> str:
    columns, depth = packed.shape[0], x.shape[1]
    if not isinstance(columns, int) or not isinstance(depth, int):
        raise Unsupported("the sizes of int4 weights vary")
    with torch.utils._python_dispatch._disable_current_modes():
        width, is_split = _int4_tile()

    def tiles(first: int, end: int, width: int, is_split: bool) -> str:
        part = g.op("slice", packed, dim=0, start=first, end=end)
        pairs = g.op("unpack", g.op("reshape", part, shape=[-1, depth, width // 2, 1]))
        ordered = g.op("permute", pairs, dims=[0, 3, 2, 1] if is_split else [0, 2, 3, 1])
        return g.op("reshape", ordered, shape=[end - first, depth])

    whole = columns // width * width
    spans = ((0, whole, width, is_split), (whole, columns, columns - whole, False))
    codes = g.op("cat", *(tiles(*span) for span in spans if span[0] < span[1]))
    parameters = g.op("permute", g.op("cast", scales_and_offsets, dtype=torch.float32), dims=[1, 0, 2])
    scales, offsets = (g.op("slice", parameters, dim=2, start=i, end=i + 1) for i in (0, 1))
    scaled = g.op(
        "mul",
        g.op("sub", g.op("cast", g.op("reshape", codes, shape=[columns, -1, group]), dtype=torch.float32), 8),
        scales,
    )
    return _times_weights(g, x, g.op("reshape", g.op("add", scaled, offsets), shape=[columns, depth]))
