"""Each rule against PyTorch. A group of cases is one graph, since tracing is most of the time."""

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, fallbacks


def pointwise(x, n, i):
    return {
        "alpha": torch.add(x, n, alpha=2) - torch.sub(x, 1, alpha=3),
        "reflected": (2 - x) * 2**x + 3 / (x.abs() + 1),
        "floor division": torch.div(n, 3, rounding_mode="floor") + n // -2 + n % 3 + n.fmod(3),
        "true division": n / 4,
        "clamps": x.clamp(min=-0.5) + x.clamp(max=n) + F.hardtanh(x) + F.relu6(x * 9),
        "activations": F.elu(x, 0.5) + F.leaky_relu(x, 0.2) + F.softplus(x, 2) + F.silu(x) + F.mish(x),
        "gelus": F.gelu(x) + F.gelu(x, approximate="tanh"),
        "logic": ((x > 0) & ~(n < 2) | (x == 1)) ^ torch.isinf(x / n),
        "masked": x.masked_fill(n > 0, -torch.inf),
        "exact log2": torch.log2((2 ** n.abs()).float()).floor() + torch.exp2(x),
        "casts": (x * 10).to(torch.int16).to(torch.bfloat16).float(),
        "sources": torch.full_like(x, 2)
        + torch.arange(1, x.shape[2] * 2, 2)
        + torch.arange(0, 1, 0.25).sum(),
        "sizes": x / x.shape[2] + x.shape[0] * x.shape[2] + x.new_full((), x.shape[2]),
    }


def layout(x, n, i):
    patched = x * 2
    patched[:, 1:3] = 7
    patched[0, -1] += x[1, 0]
    return {
        "views": x.transpose(0, 2).unsqueeze(1).squeeze(1)[1:, ::2].flatten() + 1,
        "select": x[-1, 2] * x.unbind(1)[3],
        "split": torch.cat(x.split([1, 3], 1)[::-1], 1) + 1,
        "mixed cat": torch.cat([x, torch.empty(0), n], 2),
        "stack": torch.stack([x, x + 1], -1),
        "pad": F.pad(x, (1, 2, 0, -1), value=3),
        "repeat": x.repeat(2, 1, 1, 2),
        "flip": x.flip(0, 2),
        "triangle": x.tril(1),
        "scatter": patched,
        "a view of a result": (x + 1).permute(2, 0, 1)[1],
        "two copies": [x.clone(), x.clone()],
    }


def indexing(x, n, i):
    return {
        "embedding": F.embedding(i, x[0]),
        "gather": x.gather(1, (x * 9).long() % 4),
        "index_select": x.index_select(1, i[0]),
        "negative": x[:, i - 4],
        "neighbours": x[i % 2, i[0]],
        "apart": x[i % 2, :, i[0]],
    }


def reductions(x, n, i):
    return {
        "sums": [x.sum(), n.sum(1), x.sum((0, 2), keepdim=True, dtype=torch.float64), x.mean(-1), x.prod(1)],
        "extremes": [x.max(), x.amin((0, 1)), *x.max(1), *x.min(2, keepdim=True), x.argmax()],
        "truths": [(x > 1).any(1), (x > -2).all(), n.any()],
        "spread": [x.var(2), *torch.var_mean(x, 1, correction=0), x.std(), x.norm(dim=2)],
        "softmaxes": [x.softmax(1), x.log_softmax(-1), x.logsumexp(0)],
        "layer norm": list(torch.native_layer_norm(x, x.shape[1:], x[0], x[1], 1e-3)),
        "norms": [
            F.group_norm(x, 2),
            F.rms_norm(x, x.shape[2:]),
            F.batch_norm(x, x[0, :, 0], x[1, :, 0].abs()),
        ],
    }


def products(x, n, i):
    q = x.unsqueeze(0).repeat(1, 2, 1, 1)
    k = x.unsqueeze(0)
    mask = (n[0, :, :4] > 0) & (torch.arange(4) > 0).unsqueeze(1)  # its first row is masked whole
    return {
        "addmm": torch.addmm(x[0, 0, :4], x[0], x[1].t(), beta=0.5, alpha=2),
        "no bias": torch.addmm(x[0, 0, :4] * torch.nan, x[0], x[1].t(), beta=0),
        "batched": torch.baddbmm(x[:, :, :1], x, x.transpose(1, 2)),
        "vectors": [x[0] @ x[1, 0], x[0, 0] @ x[1, 1]],
        "masked attention": F.scaled_dot_product_attention(k, k, k, mask),
        "grouped attention": F.scaled_dot_product_attention(
            q, k, k, is_causal=True, scale=0.3, enable_gqa=True
        ),
    }


def arguments(width):
    return torch.randn(2, 4, width), torch.randint(-5, 6, (2, 4, width)), torch.randint(0, 4, (3, 2))


@pytest.mark.parametrize("group", [pointwise, layout, indexing, reductions, products])
def test_ops_fuse_and_match_pytorch(group):
    args = arguments(10)
    torch.testing.assert_close(compiled(group)(*args), group(*args), check_stride=True, equal_nan=True)
    assert fallbacks() == {}


@pytest.mark.parametrize("group", [pointwise, layout, indexing, reductions, products])
def test_ops_take_symbolic_sizes(group):
    function = compiled(group, dynamic=None)
    for width in (10, 37):
        args = arguments(width)
        for tensor in args[:2]:
            torch._dynamo.mark_dynamic(tensor, 2)
        torch.testing.assert_close(function(*args), group(*args), equal_nan=True, atol=1e-4, rtol=1e-5)
    assert fallbacks() == {}


def test_the_rest_runs_in_pytorch_with_a_reason():
    def function(x):
        y = x.relu().cummax(-1).values + 1
        return y, (torch.complex(y, y) * 2).abs()

    x = torch.randn(2, 6)
    torch.testing.assert_close(compiled(function)(x), function(x))
    reasons = fallbacks()
    assert reasons["aten.cummax"] == "autotune has no such op"
    assert reasons["aten.mul"] == "torch.complex64 is not supported"
    assert not {"aten.relu", "aten.add"} & set(reasons)


def test_pytorch_is_given_the_sizes_that_it_needs():
    def function(x):
        y = (x + 1).flatten()
        return y.view(y.shape[0] // 2, 2).cumsum(0), y.shape[0] * 3, F.pad(x, (0, x.shape[0] + 1))

    ours = compiled(function, dynamic=True)
    for shape in ((3, 4), (5, 6)):
        x = torch.randn(shape)
        torch.testing.assert_close(ours(x), function(x))


def test_16_bit_values_are_compared_in_their_own_type():
    def function(x):
        return [
            torch.stack([y == 0.1, y > 0.1, y <= 0.3, y != 2049, y * 3 == 0.3, y == x[0], y == x])
            for y in (x.bfloat16(), x.half())
        ]

    x = torch.tensor([0.1, 0.3, 2049])
    torch.testing.assert_close(compiled(function)(x), function(x))
    assert fallbacks() == {}


def test_as_strided_sees_the_storage_around_a_scattered_view():
    def function(x, row):
        return (
            x.slice_scatter(row, 0, 1, 2).slice_scatter(row * 2, 0, 2, 3).as_strided((3, 3), (4, 1), 13) + 1
        )

    args = torch.randn(10, 4)[3:8], torch.randn(1, 4)
    torch.testing.assert_close(compiled(function)(*args), function(*args))


def test_a_bad_index_raises_what_pytorch_raises():
    table = torch.randn(5, 3)
    with pytest.raises(IndexError):
        compiled(lambda i: F.embedding(i, table) + 1)(torch.tensor([1, 5]))
    with pytest.raises(IndexError):
        compiled(lambda i, j: table[i, j] + 1)(torch.tensor([1, 0]), torch.tensor([0, 3]))


def test_sizes_that_depend_on_data_stay_in_pytorch():
    def function(x):
        return (x[x.sin() > 0] * 2).sum() + 1

    x = torch.randn(20)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        torch.testing.assert_close(compiled(function)(x), function(x))
    assert fallbacks()["aten.mul"] == "a size depends on the data"
