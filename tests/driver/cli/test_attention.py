"""Attention never stores its scores, however it is spelt, and is right in every config."""

import numpy as np
import pytest
from attention_ops import BY_LENGTH, CAUSAL, OPS, attention
from product_ops import graph, node, tensor
from safetensors.numpy import load_file, save_file


def stages_of(cli, path, *options):
    cli("compile", path, "--output-path", "sources", *options)
    [stages] = (cli.folder / "sources").glob("*/stages.txt")
    return [line.split()[0] for line in stages.read_text().splitlines() if line.endswith(":")]


@pytest.mark.parametrize("name", OPS)
def test_it_is_one_stage_and_right(cli, name):
    path = cli.write("op.json", OPS[name])
    assert stages_of(cli, path) == ["attention"]
    cli("check", path, "--threads", 3, "--configs", 2)


@pytest.mark.parametrize("target", ["cpu:x86-64", "cpu:emulated-avx512"])
@pytest.mark.parametrize("name", ["odd_widths", "grouped_decoding", "window"])
def test_other_vector_widths(cli, name, target):
    cli("check", cli.write("op.json", OPS[name]), "--target", target, "--threads", 2, "--config", "default")


WEIGHTS = node("p", "softmax", "s", dim=-1)
LOOKALIKES = {
    "running_weights": [WEIGHTS, node("run", "cumsum", "p", dim=-1), node("y", "matmul", "run", "v")],
    "two_sets_of_keys": [
        node("other", "matmul", "q", "turned_v"),
        node("both", "cat", "s", "other", dim=-1),
        node("p", "softmax", "both", dim=-1),
        node("values", "cat", "v", "k", dim=1),
        node("y", "matmul", "p", "values"),
    ],
    "repeated_scores": [
        node("copies", "expand", "s", shape=[3, 2, 40, 50]),
        node("p", "softmax", "copies", dim=-1),
        node("y", "matmul", "p", "v"),
    ],
    "softmax_of_queries": [node("p", "softmax", "s", dim=1), node("y", "matmul", "p", "v")],
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_what_only_resembles_it_is_right(cli, name):
    inputs = [tensor("q", [2, 40, 16]), tensor("k", [2, 50, 16]), tensor("v", [2, 50, 16])]
    views = [node(f"turned_{x}", "permute", x, dims=[0, 2, 1]) for x in "kv"]
    op = graph(inputs, [*views, node("s", "matmul", "q", "turned_k"), *LOOKALIKES[name]])
    cli("check", cli.write("op.json", op), "--threads", 2, "--configs", 2)


def test_a_long_one_needs_little_memory_and_is_verified_on_a_sample(cli):
    """Its scores would take 540 MB."""
    path = cli.write("op.json", attention(8192, 8192, widths=(8, 8), between=CAUSAL))
    code, printed = cli.in_500_mb("tune", path, "--trials", 2, "--topn", 1, "--threads", 2, "--json")
    assert code == 0, printed
    assert '"trials":2,' in printed


def test_nan_in_the_unused_part_of_a_cache_is_not_read(cli):
    op = attention(1, 1000, mask=tensor("mask", [1], "i64", range=[1, 1000]), between=BY_LENGTH)
    keys, values = np.zeros((2, 1000, 16), np.float32), np.ones((2, 1000, 24), np.float32)
    keys[:, 100:] = values[:, 200:] = np.nan
    inputs = {"q_in": np.ones((1, 2, 16), np.float32), "k_in": keys, "v_in": values, "mask": np.array([100])}
    save_file(inputs, cli.folder / "in.safetensors")
    path = cli.write("op.json", op)
    cli("run", path, "--input", "in.safetensors", "--output", "out.safetensors")
    np.testing.assert_allclose(load_file(cli.folder / "out.safetensors")["y"], 1, rtol=1e-6)
    cli("check", path, "--input", "in.safetensors", "--configs", 3)
