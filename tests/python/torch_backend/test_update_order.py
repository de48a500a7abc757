"""An update in place is seen by the reads after it, and by none before it."""

import pytest
import torch
from compiling import assert_matches_eager, compiled, fallbacks, ramp


def update_between_reads(state, other, w):
    before = other * 2
    state.add_(100)
    return w @ w + before, other + 1


def views(*makers):
    def make():
        memory = ramp(4, 2)
        return *(maker(memory) for maker in makers), torch.eye(2)

    return make


def top(memory):
    return memory[:2]


SHARINGS = {
    "apart": views(top, lambda memory: ramp(2, 2)),
    "a view": views(top, top),
    "overlapping": views(top, lambda memory: memory[1:3]),
    "overlapping the other way": views(lambda memory: memory[1:3], top),
    "neighbours": views(top, lambda memory: memory[2:]),
    "through NumPy": views(top, lambda memory: torch.from_numpy(memory.numpy()[1:3])),
}


@pytest.mark.parametrize("first", ["apart", "overlapping", "neighbours", "through NumPy"])
def test_arguments_may_share_memory_in_other_ways_than_were_traced(first):
    ours = compiled(update_between_reads)
    for name in (first, *SHARINGS):
        assert_matches_eager(update_between_reads, SHARINGS[name], ours)
    assert fallbacks()["whole graph"] == "it updates an argument that shares memory with another"


def test_arguments_that_share_nothing_that_is_written_stay_fused():
    ours = compiled(update_between_reads)
    for name in ("apart", "neighbours"):
        assert_matches_eager(update_between_reads, SHARINGS[name], ours)
    assert_matches_eager(update_between_reads, lambda: (ramp(2, 2), w := ramp(2, 2), w[:]), ours)
    assert fallbacks() == {}


def test_a_gradient_reads_a_buffer_as_it_was():
    def function(x, variance):
        y = x * variance.rsqrt()
        variance.add_(12)
        return y

    *_, gradients = assert_matches_eager(
        function, lambda: (torch.ones(3, requires_grad=True), torch.full((3,), 4.0))
    )
    assert gradients[0].tolist() == [0.5] * 3
    assert fallbacks() == {}


def test_a_buffer_may_change_between_the_passes():
    x, variance = torch.ones(3, requires_grad=True), torch.full((3,), 4.0)
    y = compiled(lambda x, variance: x * variance.rsqrt())(x, variance)
    variance.data.add_(12)
    y.sum().backward()
    assert x.grad.tolist() == [0.5] * 3


def test_overwriting_what_a_gradient_needs_is_the_error_that_it_is_in_eager():
    def function(x, scale):
        y = x * scale
        scale.add_(12)
        return y

    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        compiled(function)(torch.ones(3, requires_grad=True), torch.ones(3)).sum().backward()


def test_an_update_of_an_expanded_tensor_reaches_all_its_rows():
    def function(x):
        y = x * 2
        return y[:1].expand_as(y).zero_()

    assert compiled(function)(ramp(3, 2)).tolist() == [[0, 0]] * 3


def test_a_view_of_an_updated_argument_keeps_its_offset():
    def function(x):
        x.add_(x.clone())
        half = x.chunk(2, -1)[1]
        x.unsqueeze(0).mT.add_(0)
        return half[..., ::2][..., 0]

    ours = torch.compile(function, backend="autotune", dynamic=True)
    for rows in (6, 11):
        assert ours(ramp(2, rows, 34)[..., ::2]).equal(function(ramp(2, rows, 34)[..., ::2]))
