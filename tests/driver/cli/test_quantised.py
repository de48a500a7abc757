"""Quantised products and unsigned types, from ONNX and from graph JSON, against NumPy."""

import numpy as np
import pytest
from arm_emulator import ARM, NEEDS_QEMU, emulate_arm
from cuda_ops import emulate
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file, save_file

RANDOM = np.random.default_rng(0)
TARGETS = ["cpu", "cpu:x86-64", "cpu:emulated-avx512"]
CONTRIBUTED = {
    "MatMulNBits",
    "GatherBlockQuantized",
    "DynamicQuantizeMatMul",
    "MatMulIntegerToFloat",
    "QGemm",
    "QLinearAdd",
}
f32, u8, i8 = np.float32, np.uint8, np.int8


def codes(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def bell(spread, *shape):
    return np.clip(RANDOM.normal(0, spread, shape).round(), -128, 127).astype(i8)


def reals(*shape):
    return RANDOM.standard_normal(shape, f32)


def scales(*shape):
    return np.asarray(RANDOM.uniform(0.01, 0.02, shape), f32)


def packed(values, bits=4):
    """Along the last dimension, the lowest bits first."""
    count = 8 // bits
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % count)]).astype(u8)
    return sum((values[..., i::count] & (2**bits - 1)) << bits * i for i in range(count)).astype(u8)


def nibbles(values):
    kind = TensorProto.INT4 if values.dtype == i8 else TensorProto.UINT4
    return TensorProto(data_type=kind, dims=values.shape, raw_data=packed(values.flatten()).tobytes())


class Model:
    def __init__(self):
        self.nodes, self.initializers, self.inputs, self.expected = [], [], {}, {}

    def given(self, value):
        self.inputs[name := f"x{len(self.inputs)}"] = value
        return name

    def __call__(self, op, *operands, **keys):
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                tensor = (
                    operand
                    if isinstance(operand, TensorProto)
                    else numpy_helper.from_array(np.asarray(operand))
                )
                tensor.name = f"w{len(self.initializers)}"
                self.initializers.append(tensor)
            names.append(operand if isinstance(operand, str) else tensor.name)
        domain, name = "com.microsoft" if op in CONTRIBUTED else "", f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], domain=domain, **keys))
        return name

    def proto(self):
        def declared(values):
            return [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
                for name, value in values.items()
            ]

        graph = helper.make_graph(
            self.nodes, "g", declared(self.inputs), declared(self.expected), self.initializers
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def run(self, cli, *options, code=0):
        (cli.folder / "m.onnx").write_bytes(self.proto().SerializeToString())
        save_file(self.inputs, cli.folder / "in.safetensors")
        ran = cli(
            "run", "m.onnx", "--input", "in.safetensors", "--output", "out.safetensors", *options, code=code
        )
        return ran.stderr if code else load_file(cli.folder / "out.safetensors")


def exact_products(m):
    """Bells of each spread take a way of their own: no corrections, some, and widened panels."""
    for rows, depth, columns, spread in [
        (9, 72, 40, 8),
        (37, 256, 70, 22),
        (1, 131, 33, 24),
        (6, 64, 16, 200),
    ]:
        a, b = codes(u8, rows, depth), bell(spread, depth, columns)
        a[0], a[-1, ::2] = 255, 255
        zeros = codes(i8, columns)
        wide_a, wide_b = a.astype(np.int32), b.astype(np.int32)
        m.expected[m("MatMulInteger", m.given(a), b, u8(5), zeros)] = (wide_a - 5) @ (wide_b - zeros)
    a, b = codes(i8, 2, 7, 19), codes(u8, 2, 19, 21)
    m.expected[m("MatMulInteger", m.given(a), m.given(b), i8(-3), u8(200))] = (a + np.int32(3)) @ (
        b - np.int32(200)
    )


def convolved(x, w, stride):
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3)
    )
    return np.einsum("nchwij,ocij->nohw", windows[:, :, ::stride, ::stride], w)


def exact_convolutions(m):
    for kind, channels, stride in [(u8, 3, 2), (i8, 24, 1)]:
        x, w = codes(kind, 2, channels, 9, 8), bell(20, 20, channels, 3, 3)
        result = m("ConvInteger", m.given(x), w, kind(77), i8(2), pads=[1] * 4, strides=[stride] * 2)
        m.expected[result] = convolved(x.astype(np.int32) - 77, w.astype(np.int32) - 2, stride)


def ties_and_a_partial_block(m):
    w, one, zero = u8([[1, 0, 2, 0], [0, 1, 1, 200]]), f32(1), u8(0)
    rounded = m("QLinearMatMul", m.given(u8([[1, 3]])), one, zero, w, one, zero, f32(2), u8(1))
    m.expected[rounded] = u8([[1, 3, 3, 255]])
    a, w = (
        m.given(np.tile(f32([1, 0]), (1, 20))),
        np.stack([np.full((3, 8), byte, u8) for byte in (0xF2, 0xF3)]),
    )
    factors, keys = f32([[1, 4, 5], [1, 4, 3]]), {"K": 40, "N": 2, "bits": 4, "block_size": 16}
    m.expected[m("MatMulNBits", a, w, factors, u8([[0x02, 0x00], [0x34, 0x04]]), **keys)] = f32([[104, -20]])
    m.expected[m("MatMulNBits", a, w, factors, **keys)] = f32([[-360, -260]])


def blocked_weights(m):
    cases = [
        (1, 96, 37, 4, 32, None, 0),
        (3, 72, 16, 4, 16, u8, 0),
        (21, 300, 40, 4, 128, f32, 0),
        (2, 64, 24, 8, 32, u8, 0),
        (5, 64, 9, 2, 32, None, 0),
        (1, 96, 37, 4, 32, None, 4),
        (11, 200, 24, 4, 64, u8, 4),
    ]
    for rows, depth, columns, bits, block, zero_type, level in cases:
        blocks = -(-depth // block)
        a, w, factors = (
            reals(rows, depth),
            codes(u8, columns, blocks, block) % np.uint16(2**bits),
            scales(columns, blocks),
        )
        zeros = (
            codes(u8, columns, blocks) % np.uint16(2**bits)
            if zero_type
            else np.full_like(factors, 2 ** (bits - 1))
        )
        zeros = zeros.astype(f32) + (0.25 if zero_type is f32 else 0)
        given = {None: "", u8: packed(zeros, bits), f32: zeros}[zero_type]
        keys = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
        result = m(
            "MatMulNBits", m.given(a), packed(w, bits), factors, given, "", bias := reals(columns), **keys
        )
        if level == 4:
            parts = np.pad(a, [(0, 0), (0, -depth % block)]).reshape(rows, blocks, block)
            steps = np.abs(parts).max(2, keepdims=True) / f32(127)
            a = ((parts / steps).round() * steps).reshape(rows, -1)[:, :depth]
        weights = ((w - zeros[..., None]) * factors[..., None]).reshape(columns, -1)[:, :depth]
        m.expected[result] = (a.astype(float) @ weights.T + bias).astype(f32)


def four_bit_tensors(m):
    a, w, factors, zeros = reals(6, 80), codes(i8, 80, 22) >> 4, scales(3, 22), codes(i8, 3, 22) >> 4
    weights = m("DequantizeLinear", nibbles(w), factors, nibbles(zeros), axis=0, block_size=32)
    real = (w - zeros.repeat(32, 0)[:80]) * factors.repeat(32, 0)[:80]
    m.expected[m("MatMul", m.given(a), weights)] = (a.astype(float) @ real).astype(f32)
    clipped = m("QuantizeLinear", m.given(f32([-9, -0.5, 1.5, 20])), f32(1), nibbles(np.array(1, i8)))
    m.expected[m("DequantizeLinear", clipped, f32(2))] = f32([-16, 2, 6, 14])

    table, factors, rows = codes(u8, 11, 64) >> 4, scales(11, 2), np.array([[3, 10], [0, -2]])
    m.expected[m("GatherBlockQuantized", nibbles(table), m.given(rows), factors, block_size=32)] = (
        table * factors.repeat(32, 1)
    )[rows]
    m.expected[m("GatherBlockQuantized", packed(table), m.given(rows), factors, block_size=32)] = (
        (table - f32(8)) * factors.repeat(32, 1)
    )[rows]


def scaled_products(m):
    a, b, factors, bias = codes(u8, 10, 48), bell(15, 48, 20), scales(20), reals(20)
    real = ((a - 100.0) * 0.5 @ (b * factors.astype(float))).astype(f32)
    x = m.given(a)
    m.expected[
        m("MatMul", m("DequantizeLinear", x, f32(0.5), u8(100)), m("DequantizeLinear", b, factors))
    ] = real
    m.expected[m("MatMulIntegerToFloat", x, b, f32(0.5), factors, u8(100), "", bias)] = real + bias
    m.expected[m("QGemm", x, f32(0.5), u8(100), b.T.copy(), factors, np.zeros(20, i8), transB=1)] = real
    vast, tiny = m("DequantizeLinear", x, f32(2.0**118), u8(100)), m("DequantizeLinear", b, f32(2.0**-118))
    m.expected[m("MatMul", vast, tiny)] = ((a - 100.0) @ b).astype(f32)
    a = a.copy()
    a[0, :2] = 0, 255
    floats = m.given((a - f32(100)) / 2)
    m.expected[m("DynamicQuantizeMatMul", floats, b, factors)] = (
        (a - 100.0) * 0.5 @ (b * factors.astype(float))
    ).astype(f32)
    twice = m.given(a)
    m.expected[m("QLinearAdd", twice, f32(1), u8(100), twice, f32(2), u8(0), f32(1), u8(0))] = np.clip(
        3 * a.astype(int) - 100, 0, 255
    ).astype(u8)

    x, w, factors = codes(i8, 1, 8, 7, 7), bell(15, 12, 8, 3, 3), scales(12)
    image, kernel = (
        m("DequantizeLinear", m.given(x), f32(0.25), i8(-9)),
        m("DequantizeLinear", w, factors, axis=0),
    )
    m.expected[m("Conv", image, kernel, pads=[1] * 4)] = convolved(
        (x + 9.0) / 4, w * factors[:, None, None, None], 1
    ).astype(f32)


def unsigned_types(m):
    for kind in (np.uint16, np.uint32, np.uint64):
        a, b = codes(kind, 21), codes(kind, 21) >> kind(5) | kind(1)
        x, y = m.given(a), m.given(b)
        for op, result in [
            ("Add", a + b),
            ("Mul", a * b),
            ("Div", a // b),
            ("Mod", a % b),
            ("Max", np.maximum(a, b)),
            ("Less", a < b),
        ]:
            m.expected[m(op, x, y)] = result
        real = m("Cast", x, to=TensorProto.DOUBLE)
        m.expected[m("Cast", real, to=helper.np_dtype_to_tensor_dtype(a.dtype))] = a.astype(float).astype(
            kind
        )


FAMILIES = [
    exact_products,
    exact_convolutions,
    ties_and_a_partial_block,
    blocked_weights,
    four_bit_tensors,
    scaled_products,
    unsigned_types,
]


def model_of(family):
    family(model := Model())
    return model


def require_expected(model, outputs):
    for name, expected in model.expected.items():
        assert outputs[name].dtype == expected.dtype
        tolerance = 2e-6 * np.abs(expected).max() if expected.dtype == f32 else 0
        assert (
            (np.abs(outputs[name] - expected) <= tolerance).all()
            if tolerance
            else (outputs[name] == expected).all()
        ), name


@pytest.mark.parametrize("target", [*TARGETS, pytest.param(ARM, marks=NEEDS_QEMU)])
@pytest.mark.parametrize("family", FAMILIES)
def test_against_numpy(cli, family, target):
    model = model_of(family)
    if target == ARM:
        emulate_arm(cli)
    require_expected(model, model.run(cli, "--target", target, "--threads", 2))
    if target == "cpu":
        cli("check", "m.onnx", "--configs", 2)


@pytest.mark.parametrize("family", [exact_products, exact_convolutions, four_bit_tensors, unsigned_types])
def test_in_the_cuda_emulator(cli, family):
    model = model_of(family)
    require_expected(model, model.run(emulate(cli), "--target", "cuda"))


MISFITS = {
    "scales": ("MatMulNBits", [np.zeros((2, 2, 8), u8), scales(5)], {"K": 32, "N": 2, "block_size": 16}),
    "weights": ("MatMulNBits", [np.zeros((2, 2, 9), u8), scales(4)], {"K": 32, "N": 2, "block_size": 16}),
    "zero points": (
        "MatMulNBits",
        [np.zeros((2, 2, 8), u8), scales(4), codes(u8, 4)],
        {"K": 32, "N": 2, "block_size": 16},
    ),
    "power of 2": ("MatMulNBits", [np.zeros((2, 2, 8), u8), scales(4)], {"K": 32, "N": 2, "block_size": 17}),
    "must have the shape [3, 2], for blocks of 16": (
        "QuantizeLinear",
        [scales(3, 3)],
        {"axis": 1, "block_size": 16},
    ),
    "one for each of the 32 along dim 1": ("QuantizeLinear", [scales(3)], {}),
    "one for each along dim 1": ("DynamicQuantizeMatMul", [codes(i8, 32, 6), scales(32)], {}),
}


@pytest.mark.parametrize("cause", MISFITS)
def test_parameters_that_do_not_fit_name_the_node(cli, cause):
    op, operands, keys = MISFITS[cause]
    model = Model()
    model.expected[model(op, model.given(reals(3, 32)), *operands, **keys)] = reals(3, 2)
    message = model.run(cli, code=2)
    assert f"node 'v0' ({op})" in message
    assert cause in message


def node(name, op, *args, **keys):
    return {"name": name, "op": op, "args": args, **keys}


def test_a_quantised_result_that_is_quantised_again_is_within_its_bounds(cli):
    """A step leaves a kernel at one end of its bounds, which the narrowing once cut off."""
    image = {"dtype": "u8", "shape": [1, 128, 28, 28], "strides": [100352, 1, 3584, 128]}
    nodes = [
        node("a", "dequantize", "x", 0.022075941786170006, 0),
        node("b", "dequantize", "w", 0.02216440811753273, 0),
        node("c", "conv2d", "a", "b", padding=1),
        node("q", "quantize", "c", 0.1197287067770958, 158, dtype="u8"),
        node("d", "dequantize", "q", 0.1197287067770958, 158),
        node("e", "dequantize", "r", 0.04655468091368675, 0),
        node("s", "add", "d", "e"),
        node("y", "quantize", "s", 0.047892529517412186, 0, dtype="u8"),
    ]
    weight = {"name": "w", "dtype": "i8", "shape": [128, 128, 3, 3], "constant": True}
    graph = {
        "inputs": [{"name": "x", **image}, weight, {"name": "r", **image}],
        "nodes": nodes,
        "outputs": ["y"],
    }
    [result] = cli.json("tune", cli.write("op.json", graph), "--trials", 1)
    assert result["top"][0]["config"]["PRODUCT_PACK"] >= 7
