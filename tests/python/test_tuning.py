"""tune, load and compile, and how the package lives in a process."""

import json
import os
import shutil
import subprocess
import sys
import textwrap

import numpy as np
import onnx.numpy_helper
import onnx.parser
import pytest

import autotune


def test_a_second_tune_answers_from_the_store(affine, affine_op, affine_store):
    assert [result["cached"] for result in affine.results] == [False, False]
    again = autotune.tune(affine_op, topn=2, trials=3, threads=1, dims={"T": [4, 256]}, store=affine_store)
    assert [result["cached"] for result in again.results] == [True, True]
    assert [bucket.config for bucket in again.buckets] == [r["top"][0]["config"] for r in affine.results]
    assert repr(again) == (
        "<autotune.Kernel layer.0/Affine(x: f32[T, 24], weight: f32[24, 40])"
        " -> (y: f32[T, 40], peak: i64[T])>"
    )


def test_load_takes_a_dict_a_path_a_name_or_an_id(affine, affine_op, affine_store, tmp_path):
    path = tmp_path / "--an op.json"
    path.write_text(json.dumps(affine_op))
    for op in (affine_op, path, str(path), "layer.0/Affine", "layer_0_affine", affine.op_id):
        kernel = autotune.load(op, store=affine_store, threads=2)
        assert (kernel.op_id, kernel.threads, kernel.tuned_threads) == (affine.op_id, 2, 1)
    assert {bucket.rank for bucket in autotune.load(path, store=affine_store, rank=2).buckets} == {2}


def test_an_equal_op_keeps_its_own_names(affine, affine_op, affine_store):
    renamed = json.loads(json.dumps(affine_op).replace("weight", "w").replace('"T"', '"N"'))
    kernel = autotune.load(renamed, store=affine_store)
    assert ([tensor.name for tensor in kernel.inputs], kernel.symbols) == (["x", "w"], {"N": (0, 512)})


def test_a_second_name_binds_arrays_as_its_own_graph_does(tmp_path):
    def difference(name, first, second):
        return {
            "name": name,
            "inputs": [{"name": operand, "dtype": "f32", "shape": [1]} for operand in (first, second)],
            "nodes": [{"name": "y", "op": "sub", "args": [first, second]}],
            "outputs": ["y"],
        }

    autotune.tune(difference("a-b", "a", "b"), trials=1, store=tmp_path)
    same = autotune.tune(difference("b-a", "b", "a"), store=tmp_path)
    assert (same.name, same.results[0]["cached"]) == ("b-a", True)
    for name, result in [("a-b", 3), ("b-a", -3), ("b_a", -3)]:
        kernel = autotune.load(name, store=tmp_path)
        assert kernel(a=np.float32([5]), b=np.float32([2]))[0].tolist() == [result]


def test_an_onnx_model_takes_its_shape_inputs_and_a_wider_range(tmp_path):
    text = "g (float[N,2] x, int64[1] axes) => (float[N,1] y) { y = ReduceSum(x, axes) }"
    path = tmp_path / "model.onnx"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> {text}'), path)
    options = {"dims": {"N": 5000}, "inputs": {"axes": [1]}, "store": tmp_path}
    tuned = autotune.tune(path, trials=1, **options)
    for kernel in (tuned, autotune.load(path, **options), autotune.compile(path, **options)):
        assert kernel(np.ones((5000, 2), np.float32))[0].tolist() == [[2]] * 5000


def test_load_never_compiles(affine_op, tmp_path):
    with pytest.raises(autotune.NotFoundError, match="tune it first"):
        autotune.load(affine_op, store=tmp_path / "store")
    assert {path.parent.name for path in tmp_path.rglob("*") if path.is_file()} == {"pending", "ops"}


def test_a_damaged_winner_gives_way_with_a_warning(tmp_path):
    op = {
        "inputs": [{"name": "x", "dtype": "f32", "shape": [64, 256]}],
        "nodes": [{"name": "y", "op": "sum", "args": ["x"], "dim": 1}],
        "outputs": ["y"],
    }
    top = autotune.tune(op, topn=0, trials=6, threads=1, store=tmp_path / "a", cache="cold").results[0]["top"]
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    os.truncate(top[0]["library"].replace(str(tmp_path / "a"), str(tmp_path / "b")), 100)
    with pytest.warns(RuntimeWarning, match="checksum"):
        kernel = autotune.load(op, store=tmp_path / "b")
    assert kernel(np.ones((64, 256), np.float32))[0].tolist() == [256] * 64


def test_errors_carry_the_commands_message(affine_op, tmp_path):
    misspelt = {**affine_op, "nodes": [{"name": "y", "op": "sofmax", "args": ["x"]}], "outputs": ["y"]}
    with pytest.raises(autotune.BadInputError, match="softmax"):
        autotune.tune(misspelt)
    with pytest.raises(autotune.BadInputError, match=r"missing\.json"):
        autotune.load(str(tmp_path / "missing.json"))
    with pytest.raises(autotune.BadInputError, match="threads"):
        autotune.tune(affine_op, threads=0)
    with pytest.raises(autotune.UnavailableError, match=r"GPU|NVRTC"):
        autotune.compile(affine_op, target="cuda:sm_90", device=99)
    (tmp_path / "file").touch()
    with pytest.raises(autotune.UnavailableError):
        autotune.tune(affine_op, trials=1, store=tmp_path / "file")


def test_a_dict_may_hold_infinities_and_numpy_values():
    kernel = autotune.compile(
        {
            "inputs": [{"name": "x", "dtype": np.dtype("float32"), "shape": (np.int64(2),)}],
            "nodes": [{"name": "y", "op": "maximum", "args": ["x", float("inf")]}],
            "outputs": ["y"],
        },
        config="default",
    )
    assert kernel(np.zeros(2, np.float32))[0].tolist() == [np.inf, np.inf]
    assert kernel.buckets[0].time_ns is None


def test_an_onnx_models_weights_are_bound(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[2,30] x) => (float[2,20] y) { y = MatMul(x, w) }'
    )
    weight = np.arange(600, dtype=np.float32).reshape(30, 20)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    x = np.ones((2, 30), np.float32)
    for kernel in (
        autotune.compile(tmp_path / "model.onnx"),
        autotune.tune(tmp_path / "model.onnx", trials=1),
    ):
        np.testing.assert_array_equal(kernel(x)[0], x @ weight)


@pytest.mark.parametrize("torch_first", [True, False])
def test_threads_are_shared_with_torch_and_survive_a_fork(torch_first):
    script = f"""
        import os, signal
        if {torch_first}:
            import torch
        import autotune, numpy as np
        kernel = autotune.compile({{
            "inputs": [{{"name": "x", "dtype": "f32", "shape": [2048, 1024]}}],
            "nodes": [{{"name": "y", "op": "exp", "args": ["x"]}}],
            "outputs": ["y"]}}, threads=2, config="default")
        works = lambda: (kernel(np.zeros((2048, 1024), np.float32))[0] == 1).all()
        threads = lambda: len(os.listdir("/proc/self/task"))
        before = threads()
        assert works()
        signal.alarm(60)
        while threads() != before + 1:  # the team starts with one more, which then ends
            os.sched_yield()
        signal.alarm(0)

        import torch
        torch.set_num_threads(2)
        before = threads()
        assert torch.ones(1 << 20).exp().min() > 2 and works() and threads() == before

        if os.fork() == 0:
            signal.alarm(60)
            os._exit(0 if works() else 1)
        assert os.wait()[1] == 0 and works()
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True, timeout=300)


def test_the_module_is_the_command():
    command = [sys.executable, "-m", "autotune", "--version"]
    assert subprocess.check_output(command, text=True).split() == ["autotune", autotune.__version__]
