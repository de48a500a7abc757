"""With --same-bits, nothing but the op decides a result."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from test_structures import shrunk

RANDOM = np.random.default_rng(0)
OPS = [
    "attention_of_1021",
    "bias_gelu_backward",
    "group_norm_nhwc",
    "log_softmax_of_29",
    "narrow_mlp",
    "relative_softmax",
    "rms_norm_backward",
]


def run(cli, graph, inputs, *options):
    save_file(inputs, cli.folder / "in.safetensors")
    op = cli.write("op.json", graph)
    cli("run", op, "--input", "in.safetensors", "--output", "out.safetensors", "--same-bits", *options)
    return load_file(cli.folder / "out.safetensors")


def samples(graph):
    return {spec["name"]: RANDOM.standard_normal(spec["shape"], np.float32) for spec in graph["inputs"]}


@pytest.mark.parametrize("name", OPS)
def test_any_config_threads_and_vectors(cli, name):
    inputs = samples(graph := shrunk(name))
    first = run(cli, graph, inputs, "--threads", 1)
    for seed, target in enumerate(["cpu", "cpu:tiny-caches", "cpu:emulated-avx512"]):
        other = run(
            cli, graph, inputs, "--threads", 2 + seed, "--target", target, "--config", f"random:{seed}"
        )
        assert {name: value.tobytes() for name, value in other.items()} == {
            name: value.tobytes() for name, value in first.items()
        }


@pytest.mark.parametrize(("length", "columns"), [(20, 3), (777, 40), (70001, 2)])
def test_a_row_does_not_depend_on_its_batch(cli, length, columns):
    def graph_of(rows):
        return {
            "name": "head",
            "inputs": [
                {"name": "x", "dtype": "f32", "shape": [rows, length]},
                {"name": "w", "dtype": "f32", "shape": [length, columns], "constant": True},
            ],
            "nodes": [
                {"name": "normal", "op": "layer_norm", "args": ["x"]},
                {"name": "y", "op": "matmul", "args": ["normal", "w"]},
            ],
            "outputs": ["y"],
        }

    inputs = samples(graph_of(33))
    whole = run(cli, graph_of(33), inputs)["y"]
    for rows in (1, 6):
        part = run(cli, graph_of(rows), inputs | {"x": inputs["x"][:rows]})["y"]
        assert part.tobytes() == whole[:rows].tobytes()


def test_a_search_keeps_every_candidate(cli):
    [result] = cli.json("tune", cli.write("op.json", shrunk("router_load")), "--same-bits", "--trials", 12)
    assert (result["trials"], sum(result["failed"].values())) == (12, 0)


def test_a_config_of_a_users_kernel_with_other_bits_is_rejected(cli):
    source = """extern "C" void total(const float* x, float* y) {
      float sum = 0;
      for (int i = 0; i < 999; ++i) sum += x[BACKWARDS ? 998 - i : i];
      *y = sum;
    }"""
    (cli.folder / "total.cpp").write_text(source)
    spec = {
        "kernel": {"source": "total.cpp", "entry": "total"},
        "knobs": {"BACKWARDS": [0, 1]},
        "args": {"x": {"shape": [999]}, "y": {"shape": [1], "write_only": True}},
    }
    [result] = cli.json("tune", cli.write("total.json", spec), "--same-bits")
    assert result["failed"]["wrong"] == 1
