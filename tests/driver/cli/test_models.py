"""ONNX models that are cut into several ops, through the commands."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
import toy_models
from cuda_ops import ROOT, emulate
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load_file, save_file

ROWS = {"x": np.random.default_rng(2).standard_normal((3, 1024), dtype=np.float32)}


def save(cli, model, name="model.onnx"):
    onnx.save(model, cli.folder / name)
    return name


def answers(model, inputs):
    names = [output.name for output in model.graph.output]
    return dict(zip(names, ReferenceEvaluator(model).run(None, inputs), strict=True))


def assert_runs_right(cli, model, inputs, *options):
    save_file(inputs, cli.folder / "in")
    (result,) = cli.json("run", save(cli, model), "--input", "in", "--output", "out.safetensors", *options)
    outputs = load_file(cli.folder / "out.safetensors")
    for name, expected in answers(model, inputs).items():
        np.testing.assert_allclose(outputs[name], expected, rtol=1e-4, atol=1e-5)
    return result


def calls(result):
    return sorted(piece["calls"] for piece in result["pieces"])


def test_an_encoder_is_tuned_by_distinct_piece_and_runs_from_a_bundle(cli):
    model = toy_models.encoder(layers=3)
    tune = ("tune", save(cli, model), "--dim", "batch=2,length=8", "--trials", 1)
    *pieces, whole = cli.json(*tune)
    # Embeddings and the mask; attention and three more products; norms; Q, K and V.
    assert calls(whole) == [1, 1, 3, 3, 3, 3, 6, 9]
    assert sorted(one["op_id"] for one in pieces) == sorted({one["op_id"] for one in whole["pieces"]})
    assert all(one["trials"] == 1 and not one["provisional"] for one in pieces)
    assert whole["left_out"] == []
    assert whole["best_ns"] == pytest.approx(sum(one["calls"] * one["best_ns"] for one in whole["pieces"]))

    assert all(one["cached"] for one in cli.json(*tune))
    assert cli.json("show", "model.onnx")[0]["pieces"] == whole["pieces"]
    assert {one["op_key"] for one in cli.json("log", "model.onnx")} == {one["key"] for one in pieces}

    cli("export", "model.onnx", "--to", "bundle")
    for batch, length in [(1, 1), (3, toy_models.POSITIONS)]:
        result = assert_runs_right(cli, model, toy_models.tokens(batch, length), "--store", "bundle")
        assert result["origin"] == "rank:1"
    save_file(toy_models.tokens(1, 2) | {"ids": np.array([[0, 50]])}, cli.folder / "in")
    assert "out of range" in cli("run", "model.onnx", "--input", "in", "--output", "o", code=1).stderr
    other = save(cli, toy_models.perceptron(), "other.onnx")
    assert "bundle" in cli("tune", other, "--store", "bundle", code=1).stderr


def test_check_gives_the_pieces_of_a_language_model_another_dtype(cli):
    check = ("check", save(cli, toy_models.encoder(layers=1)), "--dim", "batch=1,length=3", "--configs", 1)
    lines = cli.json(*check, "--dtype", "bf16")
    assert len(lines) > 1
    assert all(line["ok"] and line["dtype"] == "bf16" for line in lines)


def test_a_newer_export_runs_untuned_and_commits_nothing(cli):
    model = toy_models.encoder(opset=20, layers=1)
    assert assert_runs_right(cli, model, toy_models.tokens(2, 7))["origin"] == "default"
    assert not list(cli.store.rglob("manifest.json"))
    (identity,) = cli.json("identify", "model.onnx")
    assert identity["signature"]["symbols"][1] == {"name": "length", "min": 1, "max": toy_models.POSITIONS}


def test_a_decoders_mask_is_as_long_as_its_cache_and_its_tokens(cli):
    model, random = toy_models.decoder(), np.random.default_rng(3)
    cli("tune", save(cli, model), "--dim", "past=4,length=1", "--budget", 0)
    for past, length in [(0, 5), (5, 1)]:
        shapes = {"x": (2, length, 16), "keys": (2, 2, past, 8), "values": (2, 2, past, 8)}
        inputs = {name: random.standard_normal(shape, dtype=np.float32) for name, shape in shapes.items()}
        result = assert_runs_right(cli, model, inputs | {"mask": np.ones((2, past + length), np.int64)})
        assert (result["origin"], result["dims"]) == ("rank:1", {"batch": 2, "length": length, "past": past})


def test_a_model_in_f16_runs(cli):
    d = toy_models.Draft(17)
    x = d.input("x", TensorProto.FLOAT16, ["rows", 16])
    weights = [(d.random.standard_normal((16, 16)) / 4).astype(np.float16) for _ in range(5)]
    expected = rows = ROWS["x"][:, :16].astype(np.float16)
    for weight in weights:
        x = d.Tanh(d.MatMul(x, weight))
        expected = np.tanh(expected.astype(np.float32) @ weight).astype(np.float16)
    save_file({"x": rows}, cli.folder / "in")
    cli("run", save(cli, d.model(y=x)), "--input", "in", "--output", "out.safetensors")
    y = load_file(cli.folder / "out.safetensors")["y"]
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, expected, atol=2e-3)


def test_one_budget_serves_the_whole_and_other_weights_reuse_it(cli):
    model = save(cli, toy_models.perceptron(rows=4))
    *pieces, whole = cli.json("tune", model, "--budget", 0)
    assert calls(whole) == [1, 4]
    assert all(one["provisional"] for one in pieces)
    assert all(one["pending"] for one in whole["pieces"])

    *pieces, whole = cli.json("tune", model, "--budget", "1ms")
    assert all(one["trials"] > 0 and not one["cached"] for one in pieces)
    assert cli.json("tune", model)[-1]["cached"]

    *pieces, other = cli.json("tune", save(cli, toy_models.perceptron(rows=4, seed=1)), "--budget", "1ms")
    assert all(one["cached"] for one in pieces)
    assert other["op_id"] != whole["op_id"]

    lost = pieces[0]["top"][0]["library"]
    (cli.folder / lost).write_bytes(b"damaged")
    assert [one["cached"] for one in cli.json("tune", model, "--trials", 1)].count(False) == 2


def test_pending_pieces_are_tuned_later_with_no_op_named(cli):
    defer = ("tune", save(cli, toy_models.perceptron(rows=4)), "--budget", 0)
    cli(*defer)
    assert len(cli.json("tune", "--trials", 1)) == 2
    assert not any(one["pending"] for one in cli.json(*defer)[-1]["pieces"])


def test_sizes_that_are_not_asked_for_are_usual_ones(cli):
    model = save(cli, toy_models.perceptron())
    results = cli.json("tune", model, "--budget", 0)
    assert [one["dims"]["rows"] for one in results if "pieces" in one] == [1, 16, 128]
    assert "no symbol 'row'" in cli("tune", model, "--dim", "row=2", code=2).stderr


def test_nodes_that_are_left_out_are_listed_and_the_rest_is_tuned(cli):
    model = save(cli, toy_models.convolutional())
    *pieces, whole = cli.json("tune", model, "--trials", 1, code=1)
    assert sorted(one["name"] for one in pieces) == ["toy_conv0", "toy_conv2", "toy_gemm8", "toy_maxpool5"]
    reasons = {one["node"]: one["reason"] for one in whole["left_out"]}
    assert reasons["dropout6"] == "random dropout is not supported"
    assert "follows 'det9' (Det)" in reasons["exp10"]
    assert sorted(reasons) == ["det9", "dropout6", "exp10", "other"]
    for text in (cli("tune", model, code=1).stdout, cli("show", model).stdout):
        assert "left out: 4 of 13 nodes" in text
        assert "the op 'Det' is not supported\n      'det9'" in text

    assert len(cli.json("check", model, "--configs", 1)) == 4
    assert len(cli.json("bench", model, "--no-floor", "--num-iterations", 1)) == 4
    for command in [("run", "--output", "out"), ("compile", "--output-file", "out")]:
        assert "'Det'" in cli(*command, model, code=2).stderr


def test_a_large_model_is_read_around_a_refused_node_unless_it_is_malformed(cli):
    model = toy_models.perceptron(rows=2)
    model.graph.node[-1].attribute.append(helper.make_attribute("leak", 1))
    (left_out,) = cli.json("tune", save(cli, model), "--budget", 0, code=1)[-1]["left_out"]
    assert left_out == {"node": "y", "op": "Identity", "reason": "the attribute 'leak' is not supported"}
    model.graph.node[-1].input[0] = "missing"
    assert "nothing defines the value 'missing'" in cli("tune", save(cli, model), code=2).stderr


def test_a_declared_shape_lets_the_nodes_after_a_gap_be_tuned(cli):
    d = toy_models.Draft(17)
    gap = d.Mystery(d.input("x", TensorProto.FLOAT, ["n", 4]), domain="com.example")
    model = d.model(y=d.Exp(gap))
    assert "'com.example.Mystery'" in cli("tune", save(cli, model), code=2).stderr
    model.graph.value_info.append(helper.make_tensor_value_info(gap, TensorProto.FLOAT, ["n", 9]))
    piece, whole = cli.json("tune", save(cli, model), "--dim", "n=2", "--trials", 1, code=1)
    assert piece["dims"] == {"n": 2}
    assert [one["op"] for one in whole["left_out"]] == ["com.example.Mystery"]


@pytest.mark.parametrize(
    ("layers", "asked", "is_cut"), [(3, None, False), (3, "yes", True), (4, "no", False)]
)
def test_a_small_model_stays_one_op_unless_it_asks(cli, layers, asked, is_cut):
    model = toy_models.perceptron(layers, rows=2)
    helper.set_model_props(model, {"autotune.cut": asked} if asked else {})
    assert ("pieces" in cli.json("tune", save(cli, model), "--trials", 1)[-1]) == is_cut


def test_check_bench_and_compile(cli):
    model = toy_models.perceptron()
    expected = answers(model, ROWS)
    save_file(ROWS | expected, cli.folder / "right")
    save_file(ROWS | {"y": expected["y"] * 1.001}, cli.folder / "wrong")
    cli("tune", save(cli, model), "--dim", "rows=3", "--budget", 0)
    check = ("check", "model.onnx", "--configs", 1)
    for given in ("--input", "--expect"):
        assert [one["name"] for one in cli.json(*check, given, "right")] == [
            "toy_matmul0",
            "toy_matmul3",
            "toy",
        ]
    assert [one["ok"] for one in cli.json(*check, "--expect", "wrong", code=1)] == [True, True, False]

    (timed,) = cli.json("bench", "model.onnx", "--dim", "rows=3", "--num-iterations", 3)
    assert calls(timed) == [1, 4]
    assert timed["time_ns"] > 0
    assert "its own knobs" in cli("bench", "model.onnx", "--config", "UNROLL=2", code=2).stderr
    assert (
        "its own knobs"
        in cli("compile", "model.onnx", "--config=UNROLL=2", "--output-file=so", code=2).stderr
    )
    searched = cli("compile", "model.onnx", "--search", "--config-file=won", "--output-file=so", code=2)
    assert "--config-file cannot hold" in searched.stderr


SERVE_ON_GPU = """
import sys
from pathlib import Path
import numpy as np
from gpu_kernel import GpuKernel, dense_tensor
from safetensors.numpy import load_file

kernel = GpuKernel(Path(sys.argv[1]), Path(sys.argv[2]), "toy")
given, expected = load_file("in")["x"], load_file("out.safetensors")["y"]
x, y, other = given.copy(), np.zeros_like(expected), np.zeros_like(expected)
being_captured = 0xCA
runs = [(y, 3, 0x51), (y, 3, 0x51), (y, 3, 0x52), (other, 3, 0x51), (y, 2, 0x51), (y, 3, being_captured)]
for turn, (to, rows, stream) in enumerate([*runs, (y, 3, 0)]):
    x[:], to[:] = np.roll(given, turn, 0), -1
    kernel.run(*([dense_tensor(one.ctypes.data, "f32", one[:rows].shape)] for one in (x, to)), stream)
    assert (to[:rows] == np.roll(expected, turn, 0)[:rows]).all() and (to[rows:] == -1).all()
kernel.check_finished_runs()
kernel.close()
"""


def test_a_model_runs_on_the_emulated_gpu_and_a_repeated_run_is_one_graph(cli):
    model = toy_models.perceptron()
    emulate(cli)("tune", save(cli, model), "--target", "cuda", "--dim", "rows=3", "--budget", 0)
    assert_runs_right(cli, model, ROWS, "--target", "cuda")
    runtime = cli.binary.parents[1] / "lib/libautotune_runtime.so"
    command = [sys.executable, "-c", SERVE_ON_GPU, runtime, cli.store]
    variables = {"PYTHONPATH": ROOT / "tests/driver/cli", "FAKE_CUDA_LOG": cli.folder / "calls"}
    for failure, graphs in (
        ({}, ["0x51", "0x52", "0x0"]),
        ({"FAKE_CUDA_FAIL": "cuGraphInstantiateWithFlags 2"}, []),
    ):
        (cli.folder / "calls").write_text("")
        subprocess.run(command, env=cli.env | variables | failure, cwd=cli.folder, check=True)
        log = (cli.folder / "calls").read_text()
        assert re.findall(r"cuGraphLaunch stream=(\w+)", log) == graphs
        assert log.count("cuStreamBeginCapture") == 1
        assert log.count("cuMemAllocFromPoolAsync") == 7  # one for each run
        assert log.endswith("live=0\n")
