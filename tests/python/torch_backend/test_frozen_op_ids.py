"""The ids that release 0.1.0 gave PyTorch's ops. Stores are found by them: if one changes, mend the code."""

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, fused_ops


def linear_gelu(x, w):
    return F.gelu(F.linear(x, w, w[0]))


def norms(x, w):
    return F.layer_norm(x, [8], w[0], w[1]) + F.rms_norm(x + 1, [8], w[2])


def attention(x, w):
    heads = x.view(1, 2, 4, 8)
    return F.scaled_dot_product_attention(heads, heads, heads, w[:4, :4])


def gated_softmax(x, w):
    return (F.silu(x) * w / 3).softmax(-1).sum(0)


RELEASED = {
    "linear_gelu float32": ["f8bb994a16fbf3718fc32eece15a67a0"],
    "linear_gelu bfloat16": ["aa6006fb8166a8e0f37505bf86df40dd"],
    "norms float32": ["eb0b89c267912ba566da77585a71777e"],
    "norms bfloat16": ["36b8f349370cfdcc3dcf1245abfae549"],
    "attention float32": ["4667dd130c69a571f65de8c4b0650ddd"],
    "attention bfloat16": ["a8cdb0f13262bfb85afb42d7076c6bc3"],
    "gated_softmax float32": ["d2bf6f056aff5fd4965eda68572e2436"],
    "gated_softmax bfloat16": ["ab8be879b386a229fcce3f705cba3e1f"],
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("function", [linear_gelu, norms, attention, gated_softmax])
def test_op_ids_are_those_of_the_first_release(function, dtype):
    compiled(function)(*(torch.ones(8, 8, dtype=getattr(torch, dtype)) for _ in range(2)))
    assert [op["op_id"] for op in fused_ops()] == RELEASED[f"{function.__name__} {dtype}"]
