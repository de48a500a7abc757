"""Whole models: inference, training, weights that change, and updates in place."""

import copy

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, fallbacks, fused_ops, relative_error, transformer
from torch import nn

from autotune import info
from autotune._torch.fused_op import KernelCall


def tokens(batch=2, length=12):
    return torch.randint(0, 50, (batch, length))


@torch.no_grad()
def test_equal_layers_share_their_ops():
    model, ids = transformer(), tokens()
    assert relative_error(compiled(model)(ids), model(ids)) < 1e-5
    assert fallbacks() == {}
    counts = info.report("subgraph_info").data
    assert counts["count"] == 3 * 7
    assert counts["distinct"] <= 8


@torch.no_grad()
def test_bf16_is_no_further_from_f32_than_eager_is():
    exact, ids = transformer().bfloat16().float(), tokens()
    model = copy.deepcopy(exact).bfloat16()
    assert relative_error(compiled(model)(ids), exact(ids)) < relative_error(model(ids), exact(ids))
    assert fallbacks() == {}


@torch.no_grad()
def test_one_graph_serves_every_batch_and_length():
    model = transformer(1)
    function = compiled(model, dynamic=True)
    for shape in ((2, 12), (5, 3), (3, 70)):
        ids = tokens(*shape)
        assert relative_error(function(ids), model(ids)) < 1e-5
    assert info.report("compile_count").data["graphs"] == 1
    assert fallbacks() == {}


@torch.no_grad()
@pytest.mark.parametrize("norm_first", [False, True])
def test_pytorchs_own_encoder_layers_fuse(norm_first):
    layer = nn.TransformerEncoderLayer(
        32, 4, 48, activation="gelu", batch_first=True, norm_first=norm_first
    ).eval()
    x, padding = torch.randn(3, 9, 32), torch.arange(9) >= torch.tensor([[9], [4], [7]])
    future = torch.ones(9, 9, dtype=torch.bool).triu(1)

    def function(x):
        if norm_first:
            return layer(x, future), layer.self_attn(x, x, x, padding)
        return layer(x, src_key_padding_mask=padding), layer.self_attn(x, x, x, padding, False, future)

    torch.testing.assert_close(compiled(function)(x), function(x))
    assert fallbacks() == {}
    assert any(op["ops"].count("aten.bmm") == 2 for op in fused_ops())


@torch.no_grad()
def test_a_growing_cache_and_an_integer_argument():
    def function(q, keys, values, shift):
        return F.scaled_dot_product_attention(q, keys, values) + shift

    ours = compiled(function, dynamic=None)
    for length, shift in ((5, 2), (6, 3), (40, 4), (7, -2)):
        args = torch.randn(1, 2, 1, 16), torch.randn(1, 2, length, 16), torch.randn(1, 2, length, 16), shift
        torch.testing.assert_close(ours(*args), function(*args))
        assert len(fallbacks()) == (shift < 0)
    assert info.report("compile_count").data["graphs"] == 2


def test_training_steps_match_eager():
    ours = transformer(1)
    theirs = copy.deepcopy(ours)
    function = compiled(ours)
    for _ in range(3):
        ids = tokens()
        for model, forward in ((ours, function), (theirs, theirs)):
            model.zero_grad()
            F.cross_entropy(forward(ids).flatten(0, 1), ids.flatten() % 32).backward()
        for mine, wanted in zip(ours.parameters(), theirs.parameters(), strict=True):
            assert relative_error(mine.grad, wanted.grad) < 1e-4
        for model in (ours, theirs):
            torch.optim.SGD(model.parameters(), lr=0.1).step()
    assert set(fallbacks()) == {"aten.embedding_dense_backward"}


def _run_both(function, *args):
    mine, theirs = copy.deepcopy(args), copy.deepcopy(args)
    torch.testing.assert_close((compiled(function)(*mine), mine), (function(*theirs), theirs))
    return mine


def test_an_optimiser_step_is_one_op_that_writes_in_place():
    def step(weight, momentum, gradient):
        momentum.mul_(0.9).add_(gradient)
        weight.sub_(momentum, alpha=0.1)
        return momentum.sum()

    weight, _, _ = _run_both(step, *(torch.randn(5, 8) for _ in range(3)))
    assert weight._version > 0
    (op,) = fused_ops()
    assert sum("into" in output for output in op["graph"]["outputs"]) == 2
    assert fallbacks() == {}
    torch.compiler.reset()
    shared = torch.randn(9, 8)
    _run_both(step, shared[:3], shared[3:6], shared[6:])


def test_updates_keep_their_order():
    def function(a, b, w):
        old = a.clone()
        a.copy_(b.t() * 2)
        b.add_((old @ w).cumsum(0))
        w.copy_(w.t() + 1)
        return old, a[0]

    _run_both(function, torch.randn(6, 6), torch.randn(6, 6), torch.randn(6, 6))


def test_a_cache_is_updated_without_copying_it():
    def function(keys, values, new, position):
        keys[:, position] = new * 2
        values[:, 3:4] = new + 1
        return (keys * values).sum(1)

    _run_both(function, torch.randn(2, 9, 4), torch.randn(2, 9, 4), torch.randn(2, 1, 4), torch.tensor([3]))
    assert set(fallbacks()) == {"aten.index_put_", "aten.copy_"}
    assert not any("aten.slice_scatter" in op["ops"] for op in fused_ops())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_backward_pass_finds_the_maximum_again(dtype):
    def function(x, weight):
        peaks = (x[0] * weight + 1).amax(-1), (x[1] * weight + 1).norm(torch.inf, -1), F.gelu(x[2]).max()
        return sum(peak.sum() for peak in peaks)

    # Far enough apart that rounding makes no ties.
    x = (1.3 ** torch.rand(3, 16, 8).argsort()).to(dtype)
    x[2, 5, 5] = 9.1
    x, weight = x.requires_grad_(), (1 + torch.rand(8) / 10).to(dtype)
    got, wanted = (torch.autograd.grad(one(x, weight), x) for one in (compiled(function), function))
    torch.testing.assert_close(got, wanted)


@torch.no_grad()
def test_f64_attention_that_outgrows_the_limit_on_its_scores_runs_in_pytorch():
    def function(x):
        return F.scaled_dot_product_attention(x, x, x) + 1

    ours = compiled(function, dynamic=True)
    for length, reasons in ((12, []), (4097, ["its scores are too large to store"])):
        x = torch.randn(1, 1, length, 8, dtype=torch.float64)
        torch.testing.assert_close(ours(x), function(x))
        assert list(fallbacks().values()) == reasons
    assert info.report("compile_count").data["graphs"] == 1


def test_batch_norm_updates_its_statistics():
    ours = nn.BatchNorm1d(6)
    theirs, x = copy.deepcopy(ours), torch.randn(8, 6)
    torch.testing.assert_close(compiled(ours)(x), theirs(x))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_ops_have_names_in_pytorchs_profiler():
    function, x = compiled(lambda x: (x.sin() + 1).softmax(-1)), torch.randn(4, 8)
    function(x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function(x)
    (op,) = fused_ops()
    assert op["name"].startswith("sin_add_softmax_")
    assert f"autotune::{op['name']}" in {event.key for event in profile.key_averages()}


def test_a_kernel_that_breaks_its_promise_of_strides_is_put_right():
    @torch.library.custom_op("tests::transposed_copy", mutates_args=())
    def transposed_copy(x: torch.Tensor) -> torch.Tensor:
        return x.t().contiguous().t()

    transposed_copy.register_fake(torch.empty_like)
    x = torch.randn(4, 6)
    torch.testing.assert_close(compiled(lambda x: transposed_copy(x) + 1)(x), x + 1)
    assert set(fallbacks()) == {"tests.transposed_copy"}


def test_a_run_of_ops_is_one_call_and_sees_its_weights_change(monkeypatch):
    calls, call = [], KernelCall.__call__
    monkeypatch.setattr(KernelCall, "__call__", lambda *args: calls.append(1) or call(*args))
    model = transformer()
    ours = compiled(model, dynamic=True)
    with torch.no_grad():
        for length in (9, 5, 12, 7, 7, 7):
            tokens = torch.arange(3 * length).view(3, length)
            torch.testing.assert_close(ours(tokens), model(tokens), atol=1e-4, rtol=1e-4)
            if length == 12:
                model[2].up.weight.mul_(2)
        assert len(calls) == 6
        with pytest.raises(IndexError):
            ours(tokens + 50)
