"""A backward pass sees the bits that the forward pass saw."""

import pytest
import torch
import torch.nn.functional as F
from compiling import assert_matches_eager, noise
from torch.utils.checkpoint import checkpoint


def near_ties(dtype):
    return lambda: (
        torch.tensor([[2.234375, 0], [2.265625, 0], [2.296875, 0]], dtype=dtype).requires_grad_(),
    )


def written_out_softmax(x):
    scores = x * 1000
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    return (weights / weights.sum(-1, keepdim=True))[:, 0]


def checkpointed(function, *args):
    return checkpoint(function, *args, use_reentrant=False)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x * 1000).logsumexp(-1),
        lambda x: checkpointed(lambda x: x * 1000, x).logsumexp(-1),
        lambda x: checkpointed(lambda x: (x * 1000).logsumexp(-1), x),
    ],
)
def test_logsumexp_in_bf16(function):
    *_, (gradient,) = assert_matches_eager(function, near_ties(torch.bfloat16))
    assert gradient.tolist() == [[1000, 0]] * 3


def test_logsumexp_of_large_values():
    assert_matches_eager(lambda x: (x * 1.3e9).logsumexp(-1) / 1.3e9, lambda: (noise(8, 5).requires_grad_(),))


def test_other_differences_from_a_saved_value():
    def function(x):
        return written_out_softmax(x), (x * 1000).logcumsumexp(-1), (x * 1000).amax(-1)

    assert_matches_eager(function, near_ties(torch.bfloat16))


def test_attention_with_large_scores():
    def make():
        q, k = noise(1, 1, 5, 64) * 1e4, noise(1, 1, 7, 64, seed=1) * 1e4
        return q, k, noise(1, 1, 7, 64, seed=2).requires_grad_()

    *_, gradients = assert_matches_eager(F.scaled_dot_product_attention, make)
    assert gradients[2][..., 0].sum() == 5


def test_a_checkpoint_beside_an_update():
    def function(x, count):
        y = checkpointed(lambda x: (x * 3).sin(), x) * count.rsqrt()
        count.add_(12)
        return y

    assert_matches_eager(function, lambda: (noise(5).requires_grad_(), torch.full((5,), 4.0)))
