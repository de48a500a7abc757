"""What a PyTorch tensor has beside its memory: the negative bit, gradients and a version."""

import pytest
import torch
from torch.autograd import forward_ad

import autotune


@pytest.fixture(scope="module")
def kernel():
    """total += x, and y = x * scale."""
    vector = {"dtype": "f32", "shape": [4]}
    graph = {
        "inputs": [
            {"name": "x", **vector},
            {"name": "total", **vector},
            {"name": "scale", "constant": True, **vector},
        ],
        "nodes": [
            {"name": "sum", "op": "add", "args": ["x", "total"]},
            {"name": "y", "op": "mul", "args": ["x", "scale"]},
        ],
        "outputs": [{"name": "sum", "into": "total"}, "y"],
    }
    return autotune.compile(graph, threads=1)


def ones():
    return torch.ones(4)


CALLS = {
    "x": lambda kernel, tensor: kernel(tensor, ones(), ones()),
    "total": lambda kernel, tensor: kernel(ones(), tensor, ones()),
    "y": lambda kernel, tensor: kernel(ones(), ones(), ones(), out=(None, tensor)),
}


@pytest.mark.parametrize("name", [*CALLS, "scale"])
def test_a_negative_bit_is_refused(kernel, name):
    call = CALLS.get(name, lambda kernel, tensor: kernel.prepare(tensor))
    with pytest.raises(autotune.BadInputError, match=f"'{name}' has its negative bit set"):
        call(kernel, torch._neg_view(ones()))


def test_the_parts_of_a_conjugate():
    graph = {
        "inputs": [{"name": "x", "dtype": "f32", "shape": [2], "strides": [2]}],
        "nodes": [{"name": "y", "op": "mul", "args": ["x", 2]}],
        "outputs": ["y"],
    }
    double, z = autotune.compile(graph, threads=1), torch.tensor([1 + 2j, 3 + 4j]).conj()
    assert double(z.real)[0].tolist() == [2, 6]
    for part in (z, z.imag):
        with pytest.raises(autotune.BadInputError, match="'x'"):
            double(part)


@pytest.mark.parametrize("name", CALLS)
def test_a_call_that_autograd_would_record_is_refused(kernel, name):
    tensor = torch.nn.Parameter(ones())
    with pytest.raises(autotune.BadInputError, match=f"'{name}' requires a gradient"):
        CALLS[name](kernel, tensor)
    assert (tensor.tolist(), tensor._version) == ([1] * 4, 0)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert CALLS[name](kernel, tensor)[1].tolist() == [1] * 4
    with forward_ad.dual_level(), pytest.raises(autotune.BadInputError, match=f"'{name}' has a tangent"):
        CALLS[name](kernel, forward_ad.make_dual(ones(), ones()))


def test_a_kernel_serves_in_an_autograd_function(kernel):
    triple = kernel.prepare(torch.nn.Parameter(ones() * 3))

    class Triple(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, x: triple(x.contiguous(), ones())[1])

    x = ones().requires_grad_()
    Triple.apply(x).sum().backward()
    assert x.grad.tolist() == [3] * 4


@pytest.mark.parametrize("name", ["total", "y"])
def test_a_backward_pass_notices_that_what_it_saved_was_overwritten(kernel, name):
    saved = ones() * 2
    loss = (ones().requires_grad_() * saved).sum()
    CALLS["x"](kernel, saved)
    assert saved._version == 0
    CALLS[name](kernel, saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
