"""Small functions at the edges of what ops mean, each against eager."""

import math

import pytest
import torch
import torch.nn.functional as F
from compiling import assert_matches_eager, compiled, fallbacks, ramp

attention = F.scaled_dot_product_attention
EXACT = {"atol": 0, "rtol": 0}


@pytest.mark.parametrize(("dtype", "large"), [(torch.float16, 300), (torch.bfloat16, 1.8374686e19)])
def test_guards_see_a_16_bit_overflow(dtype, large):
    def function(x, n):
        y = x * x * 1.0078125
        guards = y.isinf(), y.isposinf(), (-y).isneginf(), y.isfinite(), y.nan_to_num(), y.float().isinf()
        return guards, (y - y).isnan(), (x * x / x).isinf(), y.isinf().any(), (x * 0 + n).isinf()

    def make():
        return torch.tensor([large, 1], dtype=dtype), torch.tensor([70000, 1])

    assert_matches_eager(function, make, **EXACT)
    assert fallbacks() == {}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_steps_and_casts_see_16_bit_values(dtype):
    def function(x):
        tiny = x * 2**-20 * 2**-20
        return (
            (x / 3 * 3).floor(),
            (x * 1.1).long(),
            tiny.bool(),
            tiny.sign(),
            (x + 4096).argmin(),
            x * 7.7 % 2,
        )

    assert_matches_eager(function, lambda: ((101 - ramp(100)).to(dtype),), **EXACT)
    assert fallbacks() == {}


def test_a_16_bit_result_is_the_same_to_all_its_readers():
    def function(x):
        y = x * x
        return y, y.float(), y / 2

    assert_matches_eager(function, lambda: (torch.tensor([300, 1.001]).half(),), **EXACT)


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_gives_0_for_a_row_of_minus_infinity(is_causal):
    def make():
        return torch.tensor([-math.inf, 0]).view(1, 1, 2, 1), torch.ones(1, 1, 2, 1), ramp(1, 1, 2, 1)

    result, *_ = assert_matches_eager(lambda *qkv: attention(*qkv, is_causal=is_causal), make)
    assert result.flatten().tolist() == [0, 1.5]
    assert fallbacks() == {}


def test_an_integer_arange_truncates_its_start_and_step():
    def function(x):
        ranges = (0, 5, 1.5), (-2.5, 4, 1), (7.9, 0, -2.5)
        return [torch.arange(*one, dtype=dtype) + x for one in ranges for dtype in (torch.int64, torch.int32)]

    results, *_ = assert_matches_eager(function, lambda: (torch.zeros((), dtype=torch.int64),))
    assert results[0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16], ids=str)
def test_integers_meet_floats_in_the_default_dtype(dtype):
    def function(i):
        compared = i == 16777217.0, i < 2049.0, i >= 257.0, (i > 0) == 1.0000001
        return compared, i * 1.5, i / 3, i.sqrt(), torch.where(i > 300, i, 0.1), (i + 0.5).floor()

    torch.set_default_dtype(dtype)
    try:
        assert_matches_eager(function, lambda: (torch.tensor([16777216, 16777217, 2048, 2049, 256]),))
    finally:
        torch.set_default_dtype(torch.float32)


def test_negative_bits_in_arguments_and_gradients():
    def function(x, total):
        total.add_(x)
        return x * 2 + 1, torch.complex(x, x).conj().imag + 1

    ours = compiled(function)
    for wrap in (torch.clone, torch._neg_view):
        assert_matches_eager(function, lambda wrap=wrap: (wrap(ramp(3)), wrap(ramp(3))), ours)
    x = ramp(3).requires_grad_()
    compiled(lambda x: x * 2)(x).backward(torch._neg_view(ramp(3)))
    assert x.grad.tolist() == [-2, -4, -6]


def test_a_long_chain_of_views():
    def function(x):
        y = x * 2
        for _ in range(400):
            y = y.t()
        return y.cumsum(0)

    assert_matches_eager(function, lambda: (ramp(3, 4),))


def test_windows_keep_their_edges_and_layout():
    def function(x, w, y, image):
        same = F.conv1d(x[..., :4], w, padding="same")
        pools = (
            F.avg_pool1d(x, 3, ceil_mode=True),
            F.max_pool1d(y, 2, 2, 1, ceil_mode=True, return_indices=True),
        )
        return same, pools, F.interpolate(image, size=(2, 5))

    def make():
        image = ramp(1, 2, 2, 3).contiguous(memory_format=torch.channels_last)
        return ramp(1, 1, 7), torch.tensor([[[1.0, 10]]]), -ramp(1, 1, 5), image

    (*_, image), *_ = assert_matches_eager(function, make)
    assert image.is_contiguous(memory_format=torch.channels_last)


def test_scatters_scans_and_integer_products_at_their_extremes():
    def function(x, index, ones, a, b):
        scatters = (
            x.scatter_add(0, index, ones),
            x.scatter_reduce(0, index, ones * 2, "mean", include_self=False),
        )
        scanned = ones[:100] * math.inf, ones[:300].bool(), ones[:5000].bfloat16()
        return scatters, [one.cumsum(0) for one in scanned], torch._int_mm(a, b)

    def make():
        a, b = torch.full((32, 64), -128), torch.tensor([-128, 127] * 4).repeat(64, 1)
        return torch.ones(3), torch.arange(20000) % 2, torch.ones(20000), a.char(), b.char()

    assert_matches_eager(function, make)


@pytest.mark.parametrize("trains", [False, True])
def test_attention_over_masked_blocks_and_rows(trains):
    def make():
        mask = torch.zeros(2, 1100, dtype=torch.bool)
        mask[0, -2:] = True
        qkv = torch.zeros(1, 4, 2, 1), torch.zeros(1, 2, 1100, 1), ramp(1, 2, 1100, 1)
        return *(one.requires_grad_(trains) for one in qkv), mask

    assert_matches_eager(lambda q, k, v, mask: attention(q, k, v, mask, enable_gqa=True), make)


def test_causal_attention_starts_at_the_top_left():
    def make():
        return (
            torch.zeros(1, 1, 2, 1),
            torch.tensor([0, 0, 0, math.nan, 0]).view(1, 1, 5, 1),
            ramp(1, 1, 5, 1),
        )

    result, *_ = assert_matches_eager(lambda *qkv: attention(*qkv, is_causal=True), make)
    assert result.flatten().tolist() == [1, 1.5]
