"""`tune` succeeds only for a model that a server can open and call."""

import numpy as np
import onnx
import toy_models
from onnx import TensorProto, helper
from safetensors.numpy import load_file, save_file


def save_cut(cli, model):
    helper.set_model_props(model, {"autotune.cut": "yes"})
    onnx.save(model, cli.folder / "model.onnx")
    return "model.onnx"


def test_a_model_with_a_node_left_out_fails_each_time_and_is_not_exported(cli):
    d = toy_models.Draft(17)
    model = save_cut(cli, d.model(y=d.Det(d.Exp(d.input("x", TensorProto.FLOAT, [4, 4])))))
    for _ in range(2):
        assert "cannot run" in cli("tune", model, "--budget", 0, code=1).stderr
    assert "'Det'" in cli("export", "--to", "bundle", code=1).stderr
    assert ["pieces" in one for one in cli.json("show", "--store", "bundle")] == [False]


def test_a_model_that_only_some_inputs_suit_is_tuned(cli):
    d = toy_models.Draft(17)
    x = d.input("x", TensorProto.FLOAT, [1, 2])
    rows = d.Cast(d.MatMul(d.Add(x, 100.0), np.eye(2)), to=TensorProto.INT64)
    model = save_cut(
        cli, d.model(rows=rows, y=d.MatMul(d.Gather(np.arange(16.0).reshape(8, 2), rows), np.eye(2)))
    )
    cli("tune", model, "--budget", 0, "--threads", 1)
    save_file({"x": np.float32([[-100, -93]])}, cli.folder / "in")
    cli("run", model, "--input", "in", "--output", "out.safetensors", "--threads", 1)
    assert load_file(cli.folder / "out.safetensors")["y"].tolist() == [[[0, 1], [14, 15]]]


def test_a_model_may_have_more_weights_than_an_op_may_have_inputs(cli):
    d = toy_models.Draft(17)
    x = d.input("x", TensorProto.FLOAT, [1, 2])
    for _ in range(1025):
        x = d.Add(d.MatMul(x, [[0.0, 1.0], [1.0, 0.0]]), [1.0, 2.0])
        x = d.Add(d.MatMul(x, [[0.0, 1.0], [1.0, 0.0]]), [0.0, 1.0])
    model = save_cut(cli, d.model(y=x))
    assert cli.json("tune", model, "--budget", 0, "--threads", 1)[-1]["left_out"] == []
    save_file({"x": np.zeros((1, 2), np.float32)}, cli.folder / "in")
    cli("run", model, "--input", "in", "--output", "out.safetensors", "--threads", 1)
    assert load_file(cli.folder / "out.safetensors")["y"].tolist() == [[2050, 2050]]
