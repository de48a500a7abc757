"""Small ONNX models with known answers, each standing for a way in which a reader goes wrong."""

import numpy as np
import pytest
from test_onnx import parse, run

INF = np.inf
LARGEST = float(np.finfo(np.float32).max)
CASES = {}


def case(name, opset, text, inputs, **expected):
    CASES[name] = parse(opset, text), inputs, expected


def f32(values):
    return np.array(values, np.float32)


def ramp(*shape):
    """1, 2, 3..."""
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


for length, elements in [(3, [1]), (4, [1]), (6, [3, 2, 1])]:
    case(
        f"slice_backwards_from_before_first_of_{length}",
        19,
        """g (float[n] x) => (float[m] y)
        <int64[1] start = {-4}, int64[1] end = {-9223372036854775807},
         int64[1] axis = {0}, int64[1] step = {-1}>
        { y = Slice (x, start, end, axis, step) }""",
        {"x": ramp(length)},
        y=elements,
    )

case(
    "u8s8_no_saturation",
    19,
    """g (uint8[1,64] a, int8[64,2] w) => (int32[1,2] plain, int32[1,2] shifted)
        <uint8 za = {5}, int8 zw = {-30}> {
        plain = MatMulInteger (a, w)
        shifted = MatMulInteger (a, w, za, zw)
    }""",
    {"a": np.full((1, 64), 255, np.uint8), "w": np.tile(np.array([127, -128], np.int8), (64, 1))},
    plain=[2072640, -2088960],
    shifted=[2512000, -1568000],
)

case(
    "same_padding_and_crops",
    19,
    """g (float[1,1,6] x, float[1,1,3] z)
        => (float[1,1,3] upper, float[1,1,3] lower, float[1,1,6] same, float[1,1,6] cropped)
        <float[1,1,3] w = {1, 10, 100}> {
        upper = Conv <strides = [2], auto_pad = "SAME_UPPER"> (x, w)
        lower = Conv <strides = [2], auto_pad = "SAME_LOWER"> (x, w)
        same = ConvTranspose <strides = [2], auto_pad = "SAME_UPPER"> (z, w)
        cropped = ConvTranspose <strides = [2], pads = [1, 1], output_padding = [1]> (z, w)
    }""",
    {"x": ramp(1, 1, 6), "z": ramp(1, 1, 3)},
    upper=[321, 543, 65],
    lower=[210, 432, 654],
    same=[1, 10, 102, 20, 203, 30],
    cropped=[10, 102, 20, 203, 30, 300],
)

case(
    "average_pool_counts_pads_but_no_overhang",
    19,
    """g (float[1,1,7] x) => (float[1,1,3] ceiled, float[1,1,3] padded) {
        ceiled = AveragePool <kernel_shape = [3], strides = [3], count_include_pad = 1, ceil_mode = 1> (x)
        padded = AveragePool <kernel_shape = [3], strides = [3], count_include_pad = 1, pads = [0, 2]> (x)
    }""",
    {"x": ramp(1, 1, 7)},
    ceiled=[2, 5, 7],
    padded=f32([2, 5, 7 / 3]).tolist(),
)

case(
    "resize_modes",
    19,
    """g (float[3] x, float[4] z)
        => (float[6] down, float[6] up, float[6] usual, float[1] half, float[1] pytorch, float[1] corners)
        <float[1] two = {2}, int64[1] one = {1}> {
        down = Resize <nearest_mode = "floor"> (x, "", two)
        up = Resize <nearest_mode = "ceil"> (x, "", two)
        usual = Resize (x, "", two)
        half = Resize <mode = "linear"> (z, "", "", one)
        pytorch = Resize <mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">
            (z, "", "", one)
        corners = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (z, "", "", one)
    }""",
    {"x": ramp(3), "z": ramp(4)},
    down=[1, 1, 1, 2, 2, 3],
    up=[1, 2, 2, 3, 3, 3],
    usual=[1, 1, 2, 2, 3, 3],
    half=[2.5],
    pytorch=[1],
    corners=[1],
)

case(
    "nearest_by_an_inexact_scale",
    19,
    """g (float[12] x) => (float[4] y) <float[1] third = {0.33333334}> {
        y = Resize <nearest_mode = "floor", coordinate_transformation_mode = "asymmetric"> (x, "", third)
    }""",
    {"x": ramp(12)},
    y=[1, 4, 7, 10],
)

case(
    "antialiasing_weighs_a_whole_triangle",
    19,
    """g (float[512] x) => (float[2] y) <int64[1] two = {2}> {
        y = Resize <mode = "linear", antialias = 1, exclude_outside = 1> (x, "", "", two)
    }""",
    {"x": f32([7] * 256 + [0] * 256)},
    y=pytest.approx([6, 1]),
)

case(
    "scatter_duplicates",
    19,
    """g (float[3] x, int64[3] at, float[3] new) => (float[3] sum, float[3] product, float[3] most) {
        sum = ScatterElements <reduction = "add"> (x, at, new)
        product = ScatterElements <reduction = "mul"> (x, at, new)
        most = ScatterElements <reduction = "max"> (x, at, new)
    }""",
    {"x": f32([1, 1, 5]), "at": np.array([0, -3, 2]), "new": f32([2, 3, 4])},
    sum=[6, 1, 9],
    product=[6, 1, 20],
    most=[3, 1, 5],
)

case(
    "long_cumsum",
    19,
    """g (float[40000] x) => (float[40000] y) <int64 axis = {0}>
        { y = CumSum <exclusive = 1, reverse = 1> (x, axis) }""",
    {"x": np.ones(40000, np.float32)},
    y=list(range(39999, -1, -1)),
)

case(
    "top_k_ties_and_infinities",
    19,
    """g (float[5] x) => (int64[4] largest, int64[2] smallest, int64[0] none)
        <int64[1] four = {4}, int64[1] two = {2}, int64[1] zero = {0}> {
        a, largest = TopK (x, four)
        b, smallest = TopK <largest = 0> (x, two)
        c, none = TopK (x, zero)
    }""",
    {"x": f32([-INF, 5, -INF, 5, -INF])},
    largest=[1, 3, 0, 2],
    smallest=[0, 2],
    none=[],
)

# Queries and keys are zeros, so a result is the mean of the values that it may see.
case(
    "attention_causal_alignment",
    23,
    """g (float[1,1,2,1] q, float[1,1,5,1] k, float[1,1,5,1] v,
          float[1,1,3,1] pk, float[1,1,3,1] pv, float[1,1,2,1] nv)
      => (float[1,1,2,1] plain, float[1,1,2,1] cached, float[1,1,5,1] values) {
        plain = Attention <is_causal = 1> (q, k, v)
        cached, keys, values = Attention <is_causal = 1> (q, q, nv, , pk, pv)
    }""",
    {name: 0 * ramp(1, 1, length, 1) for name, length in [("q", 2), ("k", 5), ("pk", 3)]}
    | {"v": ramp(1, 1, 5, 1), "pv": ramp(1, 1, 3, 1), "nv": ramp(1, 1, 2, 1) + 3},
    plain=[1, 1.5],
    cached=[2.5, 3],
    values=[1, 2, 3, 4, 5],
)

case(
    "attention_grouped_heads_masked_row",
    23,
    """g (float[1,4,2,1] q, float[1,2,2,1] k, float[1,2,2,1] v, bool[2,2] mask) => (float[1,4,2,1] y)
    { y = Attention (q, k, v, mask) }""",
    {
        "q": 0 * ramp(1, 4, 2, 1),
        "k": 0 * ramp(1, 2, 2, 1),
        "v": ramp(1, 2, 2, 1),
        "mask": [[True, True], [False, False]],
    },
    y=[1.5, 0, 1.5, 0, 3.5, 0, 3.5, 0],
)

# Four products, so that the model is cut.
case(
    "quotient_leaves_its_piece",
    19,
    """g (float[2,2] x) => (float[2,2] y) <float d = {41}, float[2,2] eye = {1, 0, 0, 1}> {
        q = Div (x, d)
        a = MatMul (q, eye)  b = MatMul (a, eye)  c = MatMul (b, eye)  e = MatMul (c, eye)
        y = Floor (e)
    }""",
    {"x": ramp(2, 2) * 41},
    y=[1, 2, 3, 4],
)

case(
    "powers_of_three",
    19,
    "g (float[4] e) => (int64[4] y) <float base = {3}> { p = Pow (base, e)  y = Cast <to = 7> (p) }",
    {"e": ramp(4)},
    y=[3, 9, 27, 81],
)

case(
    "clip_without_maximum",
    19,
    """g (float[2] x, float[2] mask) => (float[2] y) <float low = {0.5}>
    { e = Exp (x)  c = Clip (e, low)  y = Mul (c, mask) }""",
    {"x": f32([0, 100]), "mask": f32([1, 0])},
    y=[1, 0],
)

case(
    "clip_without_minimum_or_any_bound",
    19,
    """g (float[2] x, float16[2] h) => (float[2] y, float16[2] z) <float high = {5}>
    { y = Clip (x, , high)  z = Clip (h) }""",
    {"x": f32([-INF, INF]), "h": np.array([-INF, INF], np.float16)},
    y=[-LARGEST, 5],
    z=[-65504, 65504],
)

case(
    "clip_with_one_attribute",
    10,
    "g (float[2] x) => (float[2] y) { y = Clip <min = 0.0> (x) }",
    {"x": f32([-INF, INF])},
    y=[0, LARGEST],
)

case(
    "f16_overflow_guards",
    20,
    """g (float16[2] x, float16[2] stored) => (bool[2] direct, bool[2] widened, bool[2] same, bool[2] above) {
        y = Mul (x, x)
        direct = IsInf (y)
        wide = Cast <to = 11> (y)
        size = Abs (wide)
        widened = IsInf (size)
        same = Equal (y, stored)
        above = GreaterOrEqual (y, stored)
    }""",
    {"x": np.array([300, 1], np.float16), "stored": np.array([INF, 1], np.float16)},
    direct=[True, False],
    widened=[True, False],
    same=[True, True],
    above=[True, True],
)


@pytest.mark.parametrize("name", CASES)
def test_case(cli, name):
    model, inputs, expected = CASES[name]
    outputs = run(cli, model, inputs)
    assert {name: array.ravel().tolist() for name, array in outputs.items()} == expected
