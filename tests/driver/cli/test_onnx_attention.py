"""ONNX Runtime's attention ops, and the standard one's static cache, against NumPy."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from test_onnx import run

HEADS, KEY_HEADS, WIDTH = 4, 2, 16


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def model_of(op, inputs, outputs, fixed=(), **attributes):
    """An input that is None is left out, and those named in `fixed` are initializers."""
    given = {name: one for name, one in inputs.items() if one is not None}
    node = helper.make_node(
        op,
        [name if name in given else "" for name in inputs],
        outputs,
        domain="" if op == "Attention" else "com.microsoft",
        **attributes,
    )
    passed = {name: one for name, one in given.items() if name not in fixed}
    graph = helper.make_graph(
        [node],
        "attention",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(one.dtype), one.shape)
            for name, one in passed.items()
        ],
        [helper.make_tensor_value_info(name, 1, None) for name in outputs],
        [numpy_helper.from_array(given[name], name) for name in fixed],
    )
    opsets = [helper.make_opsetid("", 24), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), passed


def by_heads(x):
    return x.reshape(*x.shape[:2], -1, WIDTH).swapaxes(1, 2)


def attend(q, k, v, bias=0.0, cap=None):
    k, v = (np.repeat(one, q.shape[1] // one.shape[1], 1) for one in (k, v))
    scores = q.astype(float) @ k.swapaxes(2, 3) / np.sqrt(WIDTH)
    scores = (cap * np.tanh(scores / cap) if cap else scores) + bias
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ v).swapaxes(1, 2).reshape(len(q), q.shape[2], -1)


def hiding(seen):
    return np.where(seen, 0, -np.inf)


def test_a_static_cache_aligns_queries_with_its_last_valid_key(cli):
    zeros, values = np.zeros((1, 1, 6, 1), np.float32), np.arange(1, 7, dtype=np.float32).reshape(1, 1, 6, 1)
    inputs = {"q": zeros[:, :, :2], "k": zeros, "v": values, "m": None, "pk": None, "pv": None}
    model, passed = model_of("Attention", inputs | {"valid": np.array([4])}, ["y"], is_causal=1)
    assert run(cli, model, passed)["y"].ravel().tolist() == [2, 2.5]


@pytest.mark.parametrize("mask", [np.array([9, 6], np.int32), np.int32(np.arange(9) < [[9], [6]])])
def test_multi_head_attention_with_a_past_and_every_mask(cli, mask):
    q, k, v = noise(3, 2, 5, HEADS * WIDTH)
    past_k, past_v = noise(2, 2, HEADS, 4, WIDTH)
    bias, added = noise(3, HEADS * WIDTH), noise(1, HEADS, 5, 9)
    inputs = {"q": q, "k": k, "v": v, "bias": bias.ravel(), "mask": mask, "added": added}
    inputs |= {"past_k": past_k, "past_v": past_v}
    model, passed = model_of(
        "MultiHeadAttention", inputs, ["y", "keys", "values"], num_heads=HEADS, unidirectional=1
    )
    keys = np.concatenate([past_k, by_heads(k + bias[1])], 2)
    values = np.concatenate([past_v, by_heads(v + bias[2])], 2)
    seen = (np.arange(9) <= np.arange(4, 9)[:, None]) & (np.arange(9) < [[[[9]]], [[[6]]]])
    got = run(cli, model, passed)
    np.testing.assert_allclose(
        got["y"], attend(by_heads(q + bias[0]), keys, values, added + hiding(seen)), atol=1e-5
    )
    np.testing.assert_array_equal(got["keys"], keys)


def rotated(x, angles, interleaved):
    halves = (
        (slice(0, None, 2), slice(1, None, 2))
        if interleaved
        else (slice(WIDTH // 2), slice(WIDTH // 2, None))
    )
    turned = (x[..., halves[0]] + 1j * x[..., halves[1]]) * np.exp(1j * angles)
    result = np.empty_like(x)
    result[..., halves[0]], result[..., halves[1]] = turned.real, turned.imag
    return result


@pytest.mark.parametrize(
    ("pasts", "room", "new", "interleaved", "window"),
    [([7, 3], 12, 1, 0, -1), ([6], 6, 3, 1, 4), ([0, 0], 0, 20, 0, -1)],
    ids=["room to spare", "growing", "first prompt"],
)
def test_group_query_attention(cli, pasts, room, new, interleaved, window):
    batch, total = len(pasts), max(pasts) + new
    packed, angles = noise(batch, new, (HEADS + 2 * KEY_HEADS) * WIDTH), noise(32, WIDTH // 2)
    past = noise(2, batch, KEY_HEADS, room, WIDTH)
    inputs = {"qkv": packed, "k": None, "v": None, "past_k": past[0], "past_v": past[1]}
    inputs |= {"last": np.int32(pasts) + (new - 1), "total": np.array(total, np.int32)}
    inputs |= {"cos": np.cos(angles), "sin": np.sin(angles)}
    model, passed = model_of(
        "GroupQueryAttention",
        inputs,
        ["y", "keys", "values"],
        fixed=["total"],
        num_heads=HEADS,
        kv_num_heads=KEY_HEADS,
        do_rotary=1,
        rotary_interleaved=interleaved,
        local_window_size=window,
        softcap=3.0,
    )
    got = run(cli, model, passed)
    assert got["keys"].shape[2] == max(room, total)
    for one, start in enumerate(pasts):
        q, k, v = np.split(by_heads(packed[one : one + 1]), [HEADS, HEADS + KEY_HEADS], 1)
        q, k = (rotated(x, angles[start : start + new], interleaved) for x in (q, k))
        k, v = (
            np.concatenate([old[one : one + 1, :, :start], x], 2) for old, x in zip(past, (k, v), strict=True)
        )
        behind = np.arange(start, start + new)[:, None] - np.arange(start + new)
        seen = (behind >= 0) & (behind < (window if window > 0 else total))
        np.testing.assert_allclose(got["y"][one], attend(q, k, v, hiding(seen), cap=3)[0], atol=1e-5)
        np.testing.assert_allclose(got["keys"][one, :, : start + new], k[0], atol=1e-6)
