"""The ops that ONNX Runtime's optimiser writes, beside their meanings in NumPy."""

import math

import numpy as np
import onnx
import pytest
from test_onnx import run, with_weights

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


X, SKIP, GAIN, SHIFT, BIAS = normal(2, 3, 8), normal(2, 3, 8), normal(8), normal(8), normal(8)


def check(cli, outputs, body, inputs, expected, **weights):
    declared = ", ".join(
        f"{'float' if one.dtype == np.float32 else one.dtype}[{','.join(map(str, one.shape))}] {name}"
        for name, one in inputs.items()
    )
    header = '<ir_version: 10, opset_import: ["": 19, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} g ({declared}) => ({outputs}) {{ {body} }}")
    results = run(cli, with_weights(model, **weights), inputs)
    for name, values in expected.items():
        np.testing.assert_allclose(results[name], values, rtol=1e-4, atol=1e-5, err_msg=name)


def rms_norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * GAIN


def layer_norm(x):
    return rms_norm(x - x.mean(-1, keepdims=True)) + SHIFT


def test_norms_and_activations(cli):
    h = X + BIAS
    check(
        cli,
        ", ".join(f"float[2,3,8] {name}" for name in "abcdefs"),
        """a, , , s = com.microsoft.SkipLayerNormalization <epsilon = 1e-5> (x, skip, gain, shift, bias)
        b = com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 1e-5> (x, skip, gain)
        c = SimplifiedLayerNormalization <axis = -1, epsilon = 1e-5> (x, gain)
        d = com.microsoft.BiasGelu (x, bias)
        e = com.microsoft.FastGelu (x, bias)
        f = com.microsoft.QuickGelu (x)""",
        {"x": X, "skip": SKIP},
        {
            "a": layer_norm(h + SKIP),
            "s": h + SKIP,
            "b": rms_norm(X + SKIP),
            "c": rms_norm(X),
            "d": h * (1 + np.vectorize(math.erf)(h / 2**0.5)) / 2,
            "e": h * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h**3))) / 2,
            "f": X / (1 + np.exp(-1.702 * X)),
        },
        gain=GAIN,
        shift=SHIFT,
        bias=BIAS,
    )


def test_embeddings_and_projecting_attention(cli):
    words, places, kinds, weight, bias = (
        normal(9, 8),
        normal(5, 8),
        normal(2, 8),
        normal(8, 24) / 3,
        normal(24),
    )
    ids, mask = np.array([[1, 8, 0], [4, 4, 2]], np.int32), np.array([[1, 1, 1], [1, 1, 0]], np.int32)
    embedded = layer_norm(words[ids] + places[:3] + kinds[1 - mask])
    q, k, v = (embedded @ weight + bias).reshape(2, 3, 3, 2, 4).transpose(2, 0, 3, 1, 4)
    powers = np.exp(q @ k.swapaxes(2, 3) / 2) * mask[:, None, None]
    check(
        cli,
        "float[2,3,8] y, int32[2] lengths",
        """h, lengths = com.microsoft.EmbedLayerNormalization <epsilon = 1e-5>
            (ids, kind, words, places, kinds, gain, shift, mask)
        y = com.microsoft.Attention <num_heads = 2> (h, weight, bias, lengths)""",
        {"ids": ids, "kind": 1 - mask, "mask": mask},
        {
            "y": (powers / powers.sum(-1, keepdims=True) @ v).swapaxes(1, 2).reshape(2, 3, 8),
            "lengths": [3, 2],
        },
        **{"words": words, "places": places, "kinds": kinds, "weight": weight, "bias": bias},
        gain=GAIN,
        shift=SHIFT,
    )


@pytest.mark.parametrize("positions", [[2], [[2, 3, 4], [2, 3, 4]]])
def test_rotary_embedding(cli, positions):
    cos, sin = normal(6, 2), normal(6, 2)
    first, second = np.split(X.reshape(2, 3, 2, 4), 2, -1)
    c, s = cos[2:5, None], sin[2:5, None]
    check(
        cli,
        "float[2,3,8] y",
        "y = com.microsoft.RotaryEmbedding (x, at, cos, sin)",
        {"x": X, "at": np.array(positions)},
        {"y": np.concatenate([first * c - second * s, first * s + second * c], -1).reshape(X.shape)},
        cos=cos,
        sin=sin,
    )
