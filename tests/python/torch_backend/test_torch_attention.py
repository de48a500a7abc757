"""Attention of any size, forward and backward, as blocked kernels."""

import pytest
import torch
import torch.nn.functional as F
from compiling import assert_matches_eager, compiled, fallbacks, noise, relative_error

attention = F.scaled_dot_product_attention


def tensors(heads, key_heads, queries, keys, width=24, dtype=torch.float32, trains=True):
    shapes = [(2, queries, heads, width), (2, keys, key_heads, width), (2, keys, key_heads, width)]
    return [
        noise(*shape, seed=seed).to(dtype).transpose(1, 2).requires_grad_(trains)
        for seed, shape in enumerate(shapes)
    ]


def weighted(q, k, v, mask=None, *, is_causal=False):
    """With a plain sum, the gradient of the scores would be nearly 0."""
    result = attention(q, k, v, mask, is_causal=is_causal, enable_gqa=True)
    return result * torch.arange(result.numel()).reshape(result.shape).sin().to(result.dtype)


@pytest.mark.parametrize(
    ("sizes", "is_causal"),
    [((2, 2, 301, 301), True), ((6, 2, 70, 530), False), ((4, 1, 290, 290), True), ((4, 2, 1, 600), False)],
)
def test_gradients_match_eager(sizes, is_causal):
    assert_matches_eager(lambda *qkv: weighted(*qkv, is_causal=is_causal), lambda: tensors(*sizes))
    assert not fallbacks()


def test_one_graph_trains_at_any_length():
    def function(*qkv):
        return weighted(*qkv, is_causal=True)

    ours = compiled(function, dynamic=True)
    for length in (40, 3, 333):
        assert_matches_eager(function, lambda: tensors(6, 3, length, length), ours)  # noqa: B023
    assert not fallbacks()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_sixteen_bits_are_as_accurate_as_eager(dtype):
    def errors(function):
        exact, short = (tensors(4, 2, 130, 130, dtype=dtype) for _ in range(2))
        exact = [one.detach().double().requires_grad_() for one in exact]
        for call, args in ((weighted, exact), (function, short)):
            call(*args, is_causal=True).sum().backward()
        return [relative_error(got.grad, wanted.grad) for got, wanted in zip(short, exact, strict=True)]

    for ours, eager in zip(errors(compiled(weighted)), errors(weighted), strict=True):
        assert ours < 1.5 * eager
    assert not fallbacks()


@pytest.mark.parametrize("hidden", [-torch.inf, torch.finfo(torch.float32).min])
def test_left_padding_hides_blocks_and_whole_rows(hidden):
    seen = torch.ones(700, 700, dtype=torch.bool).tril() & (torch.arange(700) >= 300)
    mask = torch.zeros(700, 700).masked_fill(~seen, hidden)
    assert_matches_eager(weighted, lambda: [*tensors(2, 2, 700, 700, trains=False), mask])


def test_a_long_attention_stays_out_of_pytorch():
    x = noise(1, 1, 4100, 8)
    torch.testing.assert_close(compiled(lambda x: attention(x, x, x))(x), attention(x, x, x))
    assert not fallbacks()


def test_a_log_from_elsewhere_is_left_to_pytorch():
    """Ring attention passes the log of the sum over all ranks' keys."""

    class Shifted(torch.autograd.Function):
        @staticmethod
        def forward(context, q, k, v):
            result, log_total = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v)
            context.save_for_backward(q, k, v, result, log_total + 1)
            return result.clone()

        @staticmethod
        def backward(context, gradient):
            backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward
            return backward(gradient.contiguous(), *context.saved_tensors, 0.0, False)

    assert_matches_eager(lambda *qkv: Shifted.apply(*qkv), lambda: tensors(2, 2, 9, 9))
