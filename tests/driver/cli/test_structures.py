"""Tiles, turns and stored values: every structure is right, and the likely one is the default."""

import json

import numpy as np
import pytest
from cuda_ops import ROOT
from safetensors.numpy import load_file, save_file

AWKWARD = ROOT / "configs/awkward"
SHAPED = [path.stem for path in sorted(AWKWARD.glob("*.json")) if "reshape" not in path.read_text()]
# One for each way in which a tile can be cut, with a size that stays open.
OPEN = {
    "attention_of_1021": 1021,
    "narrow_mlp": 12541,
    "rms_norm_backward": 2048,
    "router_load": 8192,
    "patches_layer_norm": 3136,
    "softmax_of_10": 10,
    "group_norm_nhwc": 4096,
}


def shrunk(name, open_size=None):
    """Neighbouring sizes stay neighbours, so that slices still fit."""

    def smaller(text):
        return "N" if int(text) == open_size else 97 + int(text) % 23 if int(text) > 130 else int(text)

    graph = json.loads((AWKWARD / f"{name}.json").read_text(), parse_int=smaller)
    return graph | ({"symbols": {"N": {"min": 1, "max": 211}}} if open_size else {})


def check(cli, graph, configs):
    cli(
        "check",
        cli.write("op.json", graph),
        "--target",
        "cpu:tiny-caches",
        "--threads",
        3,
        "--configs",
        configs,
    )


@pytest.mark.parametrize("name", SHAPED)
def test_random_structures_are_right(cli, name):
    check(cli, shrunk(name), 4)


@pytest.mark.parametrize("name", OPEN)
def test_tiles_have_tails_of_any_length(cli, name):
    check(cli, shrunk(name, OPEN[name]), 6)


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("softmax_of_10", {"TURN": 2}),
        ("relative_softmax", {"TURN": 1}),
        ("gamma_blur", {"STORE": 1}),
        ("group_norm_nhwc", {"MERGE": 1}),
        ("attention_of_1021", {"ATTENTION": 1}),
        ("nearest_code", {"TILE": 1}),
        ("rms_norm_backward", {"TILE": 2}),
    ],
)
def test_the_cost_model_picks_the_default(cli, name, answers):
    target = ("--target", "cpu:x86-64-v3", "--threads", 2)
    [built] = cli.json("compile", AWKWARD / f"{name}.json", *target, "--output-file", "op.so")
    assert answers.items() <= built["config"].items()


@pytest.mark.parametrize("op", ["argmax", "argmin"])
def test_a_long_row_gives_its_first_best_place(cli, op):
    length = 20011
    places = [[0], [511, 512], [19967, 20010], [19968, 20010], [20010], [7000, 15000]]
    x = np.zeros((len(places) + 2, length), np.float32)
    for row, equals in enumerate(places):
        x[row, equals] = 1 if op == "argmax" else -1
    x[-1, [3, 9000, 19999]] = np.inf, np.nan, np.nan
    graph = {
        "name": "pick",
        "inputs": [{"name": "x", "dtype": "f32", "shape": x.shape}],
        "nodes": [{"name": "y", "op": op, "args": ["x"], "dim": -1}],
        "outputs": ["y"],
    }
    save_file({"x": x}, cli.folder / "in.safetensors")
    cli("run", cli.write("op.json", graph), "--input", "in.safetensors", "--output", "out.safetensors")
    assert load_file(cli.folder / "out.safetensors")["y"].tolist() == [row[0] for row in places] + [0, 9000]


def graph_of(inputs, *nodes):
    return {
        "name": "op",
        "inputs": [{"name": name, "dtype": "f32"} | keys for name, keys in inputs.items()],
        "nodes": [{"name": name, "op": op, "args": args} | keys for name, op, args, keys in nodes],
        "outputs": [nodes[-1][0]],
    }


def test_a_sum_that_the_rows_read_is_finished_first(cli):
    graph = graph_of(
        {"x": {"shape": [96, 96], "range": [1, 2]}},
        ("columns", "sum", ["x"], {"dim": 0, "keepdim": True}),
        ("shares", "div", ["x", "columns"], {}),
        ("y", "sum", ["shares"], {"dim": 1}),
    )
    cli("check", cli.write("op.json", graph), "--target", "cpu:tiny-caches", "--threads", 1, "--configs", 12)


def test_products_keep_their_knobs_in_any_structure(cli):
    graph = graph_of(
        {
            "q": {"shape": [4, 24, 16]},
            "keys": {"shape": [4, 16, 24]},
            "x": {"shape": [4, 24, 32]},
            "codes": {"shape": [32, 16], "dtype": "i8", "constant": True},
        },
        ("scores", "matmul", ["q", "keys"], {}),
        ("p", "softmax", ["scores"], {"dim": -1}),
        ("w", "dequantize", ["codes", 0.01], {}),
        ("v", "matmul", ["x", "w"], {}),
        ("y", "matmul", ["p", "v"], {}),
    )
    check(cli, graph, 4)


def test_a_sum_that_many_threads_share_is_not_tiled_again(cli):
    graph = graph_of({"x": {"shape": [1000, 128]}}, ("y", "sum", ["x"], {"dim": 0}))
    cli("check", cli.write("op.json", graph), "--target", "cpu:tiny-caches", "--threads", 16, "--configs", 6)


def test_the_report_names_what_won(cli):
    source = """extern "C" void wait(float* y) {
      for (volatile int i = 0; i < SPINS; i = i + 1) {}
      *y = 1;
    }"""
    (cli.folder / "wait.cpp").write_text(source)
    spec = {
        "kernel": {"source": "wait.cpp", "entry": "wait"},
        "knobs": {"SPINS": [1000000, 1]},
        "args": {"y": {"shape": [1], "write_only": True}},
    }
    [result] = cli.json("tune", cli.write("wait.json", spec))
    assert result["explanation"] == "Rank 1 wins by setting SPINS=1."
    assert result["explanation"] in cli("tune", "wait.json").stdout
