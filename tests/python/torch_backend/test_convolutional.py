"""Convolutional models, and scans, scatters and sorts."""

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, fallbacks, relative_error
from torch import nn

from autotune import info


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.body = nn.Sequential(
            nn.Conv2d(32, 32, 3, padding=1), nn.GELU(), nn.Conv2d(32, 32, 5, padding=2, groups=32)
        )
        self.up = nn.ConvTranspose2d(32, 8, 2, 2)

    def forward(self, x):
        x = self.stem(x)
        y = x + self.body(x)
        return torch.cat([self.up(y), F.interpolate(x, scale_factor=2, mode="bilinear")], 1), y.flatten(1)


def require_eager_results(ours, expected):
    for actual, wanted in zip(ours, expected, strict=True):
        assert relative_error(actual, wanted) < 1e-5
        assert actual.stride() == wanted.stride()


@torch.no_grad()
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_a_model_runs_whole_and_keeps_eagers_strides(memory_format):
    model = Block().eval().to(memory_format=memory_format)
    x = torch.randn(2, 3, 36, 28).contiguous(memory_format=memory_format)
    require_eager_results(compiled(model)(x), model(x))
    assert fallbacks() == {}


@torch.no_grad()
def test_a_batch_norm_and_its_activation_join_the_convolution():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU6()).eval()
    model[1].running_var.uniform_(1, 2)
    x = torch.randn(1, 3, 9, 9)
    assert relative_error(compiled(model)(x), model(x)) < 1e-5
    assert info.report("subgraph_info").data["count"] == 1


@torch.no_grad()
def test_image_sizes_may_be_symbols():
    model = Block().eval()
    function = compiled(model, dynamic=True)
    for shape in ((2, 3, 36, 28), (3, 3, 21, 50)):
        x = torch.randn(shape)
        require_eager_results(function(x), model(x))
    assert fallbacks() == {}


def test_gradients_of_convolutions():
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, 2, 1),
        nn.Tanh(),
        nn.Conv2d(8, 8, 3, dilation=2, groups=4, bias=False),
        nn.ConvTranspose2d(8, 5, 3, 2, 1, 1),
    )
    x = torch.randn(2, 3, 16, 13)
    gradients = [
        torch.autograd.grad(one(x).square().sum(), model.parameters()) for one in (compiled(model), model)
    ]
    require_eager_results(*gradients)
    assert fallbacks() == {}


def ramp(*shape):
    return torch.arange(1.0, torch.Size(shape).numel() + 1).reshape(shape)


def update_rows(x, index):
    y = x.clone()
    y[:, index] = x[:, :2] * 2
    return y.index_put((index[:, None], index), torch.tensor(1.0), accumulate=True), x.index_add(
        0, index, x[:2], alpha=3
    )


CASES = {
    "same_padding": (lambda x, w: F.conv1d(x, w, padding="same"), ramp(1, 1, 4), torch.tensor([[[1.0, 10]]])),
    "ceil_mode": (
        lambda x, y: (
            F.avg_pool1d(x, 3, ceil_mode=True),
            F.max_pool1d(y, 2, 2, 1, ceil_mode=True, return_indices=True),
        ),
        ramp(1, 1, 7),
        -ramp(1, 1, 5),
    ),
    "nearest": (
        lambda x: F.interpolate(x, size=(2, 5)),
        ramp(1, 2, 2, 3).contiguous(memory_format=torch.channels_last),
    ),
    "adaptive": (
        lambda x: (F.adaptive_avg_pool2d(x, (3, 2)), F.adaptive_max_pool1d(x[0], 3)),
        ramp(1, 2, 7, 5),
    ),
    "grid": (
        lambda x, grid: F.grid_sample(x, grid, align_corners=False),
        ramp(1, 2, 3, 4),
        ramp(1, 3, 2, 2) / 6 - 1,
    ),
    "duplicates": (
        lambda x, at, new: (
            x.scatter_add(0, at, new),
            x.scatter_reduce(0, at, new * 2, "mean", include_self=False),
        ),
        torch.ones(3),
        torch.arange(20000) % 2,
        torch.ones(20000),
    ),
    "index_updates": (update_rows, ramp(4, 4), torch.tensor([3, 1])),
    "running_sums": (
        lambda *tensors: [one.cumsum(0) for one in tensors],
        torch.full((100,), float("inf")),
        torch.ones(300, dtype=torch.bool),
        torch.ones(5000, dtype=torch.bfloat16),
    ),
    "sorts": (
        lambda x: (tuple(x.topk(3)), tuple(x.sort(0, descending=True)), x.logcumsumexp(1)),
        ramp(5, 9).sin(),
    ),
    "bits": (lambda x: (~x & 6) | (x ^ 9), torch.arange(-20, 20)),
}


@torch.no_grad()
@pytest.mark.parametrize("name", CASES)
def test_case(name):
    function, *inputs = CASES[name]
    torch.testing.assert_close(compiled(function)(*inputs), function(*inputs), check_stride=True)
    assert fallbacks() == {}
