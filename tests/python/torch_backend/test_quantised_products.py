"""Products of int8, and those with int8 or int4 weights."""

import pytest
import torch
from compiling import compiled, fallbacks, relative_error

aten = torch.ops.aten


def test_int8_extremes_do_not_saturate():
    a, b = (
        torch.full((32, 64), -128, dtype=torch.int8),
        torch.tensor([-128, 127] * 4, dtype=torch.int8).repeat(64, 1),
    )
    assert compiled(lambda a, b: torch._int_mm(a, b))(a, b).tolist() == [[1048576, -1040384] * 4] * 32
    assert fallbacks() == {}


class Linear(torch.nn.Module):
    def __init__(self, product, codes, parameters):
        super().__init__()
        self.product = product
        self.codes, self.factors = (
            torch.nn.Parameter(one, requires_grad=False) for one in (codes, parameters)
        )

    def forward(self, x):
        return self.product(x, self.codes, self.factors)


@torch.no_grad()
@pytest.mark.parametrize("rows", [1, 19])
def test_int8_weights(rows):
    model = Linear(
        aten._weight_int8pack_mm, torch.randint(-128, 128, (40, 96), dtype=torch.int8), torch.rand(40)
    )
    x = torch.randn(rows, 96)
    assert relative_error(compiled(model)(x), model(x)) < 1e-5
    assert fallbacks() == {}


@torch.no_grad()
@pytest.mark.parametrize(("rows", "columns", "dtype"), [(1, 128, torch.float32), (7, 80, torch.bfloat16)])
def test_int4_weights(rows, columns, dtype):
    codes = aten._convert_weight_to_int4pack_for_cpu(torch.randint(16, (columns, 128), dtype=torch.int32), 1)
    model = Linear(
        lambda x, w, parameters: aten._weight_int4pack_mm_for_cpu(x, w, 32, parameters),
        codes,
        torch.rand(4, columns, 2).to(dtype),
    )
    x = torch.randn(rows, 128).to(dtype)
    assert relative_error(compiled(model, frozen_weights=True)(x), model(x)) < (
        1e-5 if dtype == torch.float32 else 1e-2
    )
    assert fallbacks() == {}
