"""The real NVRTC's PTX, with its mma, ldmatrix and cp.async, run by the ISA's own tables."""

import re

import ml_dtypes
import numpy as np
import ptx_interpreter
import pytest
from attention_ops import CAUSAL, attention
from cuda_ops import find_in_toolkit, reduced
from product_ops import linear

NVRTC = find_in_toolkit("lib*/libnvrtc.so.1?")
pytestmark = pytest.mark.needs(NVRTC, "the CUDA toolkit, or NVIDIA's wheels")

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}


def result_of(cli, op, inputs, shape, change=lambda ptx: ptx):
    cli.env["AUTOTUNE_NVRTC"] = str(NVRTC)
    options = ("--target", "cuda:sm_80", "--output-file", "op.so", "--output-path", "kept")
    [result] = cli.json("compile", cli.write("op.json", op), *options)
    host = "".join(path.read_text() for path in (cli.folder / result["folder"]).rglob("*.cpp"))
    [blocks] = re.findall(r"tiling\.blocks_\d+ = (\d+);", host)
    [ptx] = re.findall(rb"\.target sm_80[^\0]*", (cli.folder / "op.so").read_bytes())
    entry = change(ptx.decode().split(".entry ")[1])
    output, status = np.full(shape, np.nan, inputs[0].dtype), np.zeros(1, np.int32)
    *_, output, status = ptx_interpreter.launch(entry, int(blocks), [*inputs, output, status])
    assert status == 0
    return output.astype(np.float64)


def product_is_exact(cli, dtype, a_transposed, b_transposed, **more):
    """Of small whole numbers, whose sums both types hold."""
    a, b = (
        np.random.default_rng(size).integers(-1, 2, (size, 104)).astype(TYPES[dtype]) for size in (40, 24)
    )
    op = linear(40, 24, 104, dtype, a_transposed=a_transposed, b_transposed=b_transposed)
    got = result_of(cli, op, [a.T if a_transposed else a, b if b_transposed else b.T], (40, 24), **more)
    return (got == a.astype(np.float64) @ b.astype(np.float64).T).all()


@pytest.mark.parametrize(
    ("dtype", "a_transposed", "b_transposed"),
    [("bf16", False, False), ("f16", False, True), ("f16", True, False), ("bf16", True, True)],
)
def test_a_product_is_exact(cli, dtype, a_transposed, b_transposed):
    assert product_is_exact(cli, dtype, a_transposed, b_transposed)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (r"(mma\S+ \{.*?\}, \{%r\d+), (%r\d+), (%r\d+)", r"\1, \3, \2"),
        (r"\.trans", ""),
        (r"(cp\.async\.cg.*, 16), %r\d+", r"\1, 16"),
        (r"wait_group 1", "wait_group 2"),
    ],
    ids=["fragment", "transpose", "zero_fill", "wait"],
)
def test_a_mistake_in_the_inline_ptx_shows(cli, right, wrong):
    assert not product_is_exact(cli, "bf16", False, False, change=lambda ptx: re.sub(right, wrong, ptx))


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def test_attention(cli):
    random = np.random.default_rng(0)
    inputs = [random.uniform(-1, 1, shape).astype(np.float16) for shape in ((24, 32), (72, 32), (72, 16))]
    op = attention(24, 72, "f16", groups=(1, 1), widths=(32, 16), between=CAUSAL)
    q, k, v = (tensor.astype(np.float64) for tensor in inputs)
    expected = softmax(np.where(np.tri(24, 72, 72 - 24), 0.7 * q @ k.T, -np.inf)) @ v
    np.testing.assert_allclose(result_of(cli, op, inputs, (24, 16)), expected, atol=2**-10)


def test_shifted_loads(cli):
    x = np.random.default_rng(0).integers(-9, 9, (11, 131)).astype(np.float16)
    assert (result_of(cli, reduced("sum", x.shape, 0, "f16"), [x], [131]) == x.sum(0)).all()


def test_peeled_rows(cli):
    x = np.random.default_rng(0).uniform(-3, 3, (9, 131)).astype(ml_dtypes.bfloat16)
    got = result_of(cli, reduced("softmax", x.shape, 1, "bf16"), [x], x.shape)
    np.testing.assert_allclose(got, softmax(x.astype(np.float64)), rtol=2**-7)
