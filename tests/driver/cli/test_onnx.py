"""ONNX models through `autotune run`."""

import os
import re
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load_file, save_file

NODE_TESTS = Path("/usr/share/libonnx-testdata/data/node")
MANUAL = (Path(__file__).parents[3] / "docs/reference/onnx.md").read_text()
DOCUMENTED_OPS = {
    word for row in MANUAL.splitlines() if row.startswith("|") for word in re.findall(r"\w+", row)
}
ELEMENT_TYPES = {
    TensorProto.DataType.Value(name)
    for name in ["DOUBLE", "FLOAT", "FLOAT16", "INT64", "INT32", "INT16", "INT8", "UINT8", "BOOL"]
}
# Dropout is random. Later releases of ONNX expect other results of the rest.
REFUSED = re.compile(
    r"test_(training_dropout(_default)?(_mask)?|resize_downsample_scales_.*_align_corners|maxunpool_.*_with_output_shape)"
)


def is_covered(folder, model):
    graph = model.graph
    return (
        all(node.op_type in DOCUMENTED_OPS for node in graph.node)
        and all(value.type.tensor_type.elem_type in ELEMENT_TYPES for value in [*graph.input, *graph.output])
        and not REFUSED.fullmatch(folder.name)
    )


def recorded(folder, kind, values):
    files = (folder / f"test_data_set_0/{kind}_{i}.pb" for i in range(len(values)))
    return {v.name: numpy_helper.to_array(onnx.load_tensor(f)) for v, f in zip(values, files, strict=True)}


def run(cli, model, inputs, *options, code=0):
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, cli.folder / "model.onnx")
        model = "model.onnx"
    save_file({name: np.array(array) for name, array in inputs.items()}, cli.folder / "in.safetensors")
    done = cli("run", model, "--input", "in.safetensors", "--output", "out.safetensors", *options, code=code)
    return done.stderr if code else load_file(cli.folder / "out.safetensors")


def is_right(actual, expected):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    return np.allclose(actual, expected, rtol=1e-3, atol=1e-7, equal_nan=True)  # as in ONNX's own runner


def test_node_tests(cli):
    """Most of a run is fixed cost, so the models of one opset are run side by side, as one model."""
    together = 1 if os.environ.get("AUTOTUNE_ONNX_ONE_BY_ONE") else 24
    by_opset = defaultdict(list)
    for folder in sorted(NODE_TESTS.iterdir()):
        model = onnx.load(folder / "model.onnx")
        if is_covered(folder, model):
            by_opset[model.opset_import[0].version].append((folder, model))

    wrong = []
    for opset, cases in by_opset.items():
        for start in range(0, len(cases), together):
            whole, inputs, expected = onnx.GraphProto(), {}, {}
            for folder, model in cases[start : start + together]:
                graph = onnx.compose.add_prefix_graph(model.graph, folder.name + "/")
                whole.MergeFrom(graph)
                inputs |= recorded(folder, "input", graph.input)
                expected |= recorded(folder, "output", graph.output)
            outputs = run(
                cli, helper.make_model(whole, opset_imports=[helper.make_opsetid("", opset)]), inputs
            )
            wrong += [name for name in expected if not is_right(outputs[name], expected[name])]
    assert wrong == []
    assert sum(map(len, by_opset.values())) >= 818


def test_tensor_files_and_shape_inputs(cli):
    folder = NODE_TESTS / "test_reshape_negative_dim"
    model, data, shape = folder / "model.onnx", *sorted(folder.glob("*/input_*.pb"))
    cli("run", model, "--input", data, "--input", f"shape={shape}", "--output", "out.npy")
    expected = numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0/output_0.pb"))
    assert np.array_equal(np.load(cli.folder / "out.npy"), expected)
    assert "'shape' must be known" in cli("tune", model, code=2).stderr
    assert cli.json("tune", model, "--input", shape, "--trials", 1)[0]["top"]
    for command in [("identify",), ("show",), ("log",), ("check", "--configs", 1)]:
        assert cli.json(*command, model, "--input", shape)


def parse(opset, text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}')


X = np.random.default_rng(0).standard_normal((2, 3, 4), dtype=np.float32)


@pytest.mark.parametrize(("opset", "axes"), [(11, (1, 2)), (13, 1)])
def test_softmax_follows_its_opset(cli, opset, axes):
    model = parse(opset, "g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax <axis = 1> (x) }")
    assert is_right(run(cli, model, {"x": X})["y"], np.exp(X) / np.exp(X).sum(axes, keepdims=True))


def test_check_gives_a_model_and_its_weights_other_dtypes(cli):
    model = parse(
        18,
        """g (float[3,2] x, int64[3,2] mask) => (float[2,3] y)
        <float[2,2] w = {1, 2, 3, 4}, int64[2] shape = {2, 3}> {
            kept = Cast <to = 1> (mask)
            masked = Mul (x, kept)
            product = MatMul (masked, w)
            y = Reshape (product, shape)
        }""",
    )
    onnx.save(model, cli.folder / "model.onnx")
    for dtype, expected in [("f16", np.float16), ("f64", np.float64)]:
        (line,) = cli.json("check", "model.onnx", "--configs", 1, "--dtype", dtype, "--save", "case")
        case = load_file(cli.folder / "case")
        assert (line["ok"], case["x"].dtype, case["y"].dtype) == (True, expected, expected)
        right = (case["x"].astype(np.float64) * case["mask"]) @ [[1, 2], [3, 4]]
        np.testing.assert_allclose(case["y"], right.reshape(2, 3), atol=2e-3 * np.abs(right).max())


def test_reductions_of_opset_18(cli):
    model = parse(
        18,
        """g (float[2,3,4] x, int64[1] axes) => (float[2,3] most, float[2,3,4] squares, float[2,1,4] least)
        <int64[1] one = {1}> {
            most = ReduceMax <keepdims = 0> (x, axes)
            squares = ReduceSumSquare <noop_with_empty_axes = 1> (x)
            nothing = Slice (x, one, one, one)
            least = ReduceMin (nothing, one)
        }""",
    )
    outputs = run(cli, model, {"x": X, "axes": [-1]})
    assert is_right(outputs["most"], X.max(-1))
    assert is_right(outputs["squares"], X * X)
    assert is_right(outputs["least"], np.full((2, 1, 4), np.inf, np.float32))


def test_newer_ops_match_onnxs_evaluator(cli):
    model = parse(
        23,
        """g (float[1,4,3,8] q, float[1,2,3,8] k, float[1,3,4] angle, float[8] w, float[4] s) =>
             (float[1,4,3,8] attended, float[1,4,3,8] grouped, float[3,3] summed, float[1,2,3,20] padded)
        <int64[2] pads = {7, 5}, int64[1] last = {-1}> {
            normed = RMSNormalization (q, w)
            cos = Cos (angle)
            sin = Sin (angle)
            turned = RotaryEmbedding (normed, cos, sin)
            attended = Attention <is_causal = 1> (turned, k, k)
            grouped = GroupNormalization <num_groups = 2> (q, s, s)
            summed = Einsum <equation = "bhqd,bgkd,d->kq"> (q, k, w)
            padded = Pad <mode = "reflect"> (k, pads, , last)
        }""",
    )
    random = np.random.default_rng(1)
    shapes = {"q": (1, 4, 3, 8), "k": (1, 2, 3, 8), "angle": (1, 3, 4), "w": 8, "s": 4}
    inputs = {name: random.standard_normal(shape, dtype=np.float32) for name, shape in shapes.items()}
    outputs = run(cli, model, inputs)
    expected = ReferenceEvaluator(model).run(None, inputs)
    for value, array in zip(model.graph.output, expected, strict=True):
        np.testing.assert_allclose(outputs[value.name], array, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_padding_wider_than_the_tensor(cli, mode):
    model = parse(
        19,
        f"""g (float[2,3,4] x) => (float[2,5,19] y) <int64[6] pads = {{0, 1, 9, 0, 1, 6}}>
        {{ y = Pad <mode = "{mode}"> (x, pads) }}""",
    )
    assert is_right(run(cli, model, {"x": X})["y"], np.pad(X, [(0, 0), (1, 1), (9, 6)], mode))


SPLIT_HEADS = """g (float[batch,length,4] x) => (float[batch,2,length,2] y)
    <int64[1] zero = {0}, int64[1] two = {2}, int64[2] heads = {2, -1}> {
        shape = Shape (x)
        outer = Slice (shape, zero, two)
        wanted = Concat <axis = 0> (outer, heads)
        split = Reshape (x, wanted)
        y = Transpose <perm = [0, 2, 1, 3]> (split)
    }"""


def test_named_sizes_are_symbols(cli):
    model = parse(17, SPLIT_HEADS)
    assert is_right(run(cli, model, {"x": X})["y"], X.reshape(2, 3, 2, 2).transpose(0, 2, 1, 3))
    cli("tune", "model.onnx", "--dim", "batch=2", "--dim", "length=3", "--trials", 1)
    (result,) = cli.json("run", "model.onnx", "--input", "in.safetensors", "--output", "out.safetensors")
    assert result["dims"] == {"batch": 2, "length": 3}

    long = np.ones((1, 5000, 4), np.float32)
    assert run(cli, model, {"x": long})["y"].shape == (1, 2, 5000, 2)
    helper.set_model_props(model, {"autotune.range.length": "1:64"})
    assert "1 to 64" in run(cli, model, {"x": long}, code=2)


def test_a_table_of_positions_bounds_the_length(cli):
    model = parse(
        17,
        """g (float[length] x) => (float[length] y) <float[5] table = {1, 2, 3, 4, 5}, int64[1] zero = {0}> {
            length = Shape (x)
            rows = Slice (table, zero, length)
            y = Add (x, rows)
        }""",
    )
    assert run(cli, model, {"x": np.ones(3, np.float32)})["y"].tolist() == [2, 3, 4]
    (result,) = cli.json("run", "model.onnx", "--input", "in.safetensors", "--output", "out.safetensors")
    assert result["dims"] == {"length": 3}
    assert "do not broadcast" in run(cli, model, {"x": np.ones(6, np.float32)}, code=2)


def test_unnamed_sizes_that_must_be_equal(cli):
    model = parse(17, "g (float[?,3,4] a, float[?,3,4] b) => (float[?,3,4] y) { y = Add (a, b) }")
    assert is_right(run(cli, model, {"a": X, "b": X})["y"], X + X)
    assert is_right(run(cli, model, {"a": X, "b": X[:1]})["y"], X + X[:1])


@pytest.mark.parametrize(("first", "second"), [("?", "?"), ("unk__1", "unk__2")])
def test_sizes_that_must_be_equal_make_one_op_with_inputs_or_without(cli, first, second):
    model = parse(
        17, f"g (float[{first},3,4] a, float[{second},3,4] b) => (float[?,3,4] y) {{ y = Add (a, b) }}"
    )
    assert is_right(run(cli, model, {"a": X, "b": X})["y"], X + X)
    assert cli.json("identify", "model.onnx") == cli.json(
        "identify", "model.onnx", "--input", "in.safetensors"
    )


def test_external_data_stays_inside_the_models_folder(cli):
    model = parse(17, "g (float[2,3,4] x) => (float[2,3,4] y) { y = Mul (x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(X + 1, "w"))
    path = cli.folder / "models/model.onnx"
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    assert is_right(run(cli, path, {"x": X})["y"], X * (X + 1))

    weights = path.with_name("weights")
    weights.rename(cli.folder / "elsewhere")
    assert "'weights', cannot be read" in run(cli, path, {"x": X}, code=2)
    weights.write_bytes(bytes(10))
    assert "too few" in run(cli, path, {"x": X}, code=2)
    weights.unlink()
    weights.symlink_to(cli.folder / "elsewhere")
    assert "outside the model's folder" in run(cli, path, {"x": X}, code=2)


def test_a_linked_model_finds_its_external_data(cli):
    model = parse(17, "g (float[2,3,4] x) => (float[2,3,4] y) { y = Mul (x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(X + 1, "w"))
    blobs, link = cli.folder / "blobs", cli.folder / "snapshot/model.onnx"
    blobs.mkdir()
    link.parent.mkdir()
    onnx.save(model, blobs / "a", save_as_external_data=True, location="weights", size_threshold=0)
    link.symlink_to("../blobs/a")
    assert is_right(run(cli, link, {"x": X})["y"], X * (X + 1))

    # As Hugging Face's cache has them.
    (blobs / "weights").rename(blobs / "b")
    link.with_name("weights").symlink_to("../blobs/b")
    assert is_right(run(cli, link, {"x": X})["y"], X * (X + 1))

    shutil.copy(blobs / "b", cli.folder / "elsewhere")
    link.with_name("stray").symlink_to("../elsewhere")
    (location,) = (entry for entry in model.graph.initializer[0].external_data if entry.key == "location")
    for location.value in ["../blobs/b", "./../blobs/b", "x/../../blobs/b", str(blobs / "b"), "stray"]:
        (blobs / "a").write_bytes(model.SerializeToString())
        assert "outside the model's folder" in run(cli, link, {"x": X}, code=2)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Det (x)", "unsupported ONNX op: 'Det'"),
        ("y = com.example.Relu (x)", "'com.example.Relu'"),
        ("y = Relu <leak = 1> (x)", "attribute 'leak'"),
        ("y = Cast <to = 14> (x)", "complex64"),
        ("y = MatMul (x, x)", "node 'y' (MatMul): 'x' (f32[2, 3, 4]) and 'x'"),
        ("y = Add (x, y)", "depends on itself"),
        ("y = Add (x, z)", "nothing defines the value 'z'"),
    ],
)
def test_refusals_name_the_cause(cli, body, cause):
    model = parse(17, f"g (float[2,3,4] x) => (float[2,3,4] y) {{ {body} }}")
    assert cause in run(cli, model, {"x": X}, code=2)


def test_a_cut_model_is_refused(cli):
    (cli.folder / "cut").write_bytes(parse(17, SPLIT_HEADS).SerializeToString()[:60])
    assert "damaged or cut short" in cli("tune", "cut", code=2).stderr


def with_weights(model, **weights):
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def test_open_sizes_start_where_the_windows_fit(cli):
    text = """g (float[N,2,H,W] x) => (float[N,3,A,B] y) {
        c = Conv <strides = [2, 2]> (x, w)
        y = MaxPool <kernel_shape = [2, 2]> (c)
    }"""
    model = with_weights(parse(19, text), w=np.arange(54, dtype=np.float32).reshape(3, 2, 3, 3))
    x = np.random.default_rng(0).random((2, 2, 5, 12), dtype=np.float32)
    assert is_right(run(cli, model, {"x": x})["y"], ReferenceEvaluator(model).run(None, {"x": x})[0])
    assert "H from 5" in run(cli, model, {"x": x[:, :, :4].copy()}, code=2)


def test_a_models_own_functions_are_inlined(cli):
    text = """<ir_version: 10, opset_import: ["": 19, "own": 1]>
    g (float[2,3,4] x) => (float[2,3,4] y) { t = own.Twice <slope = 0.5> (x)  y = own.Twice (t) }
    <domain: "own", opset_import: ["": 19, "own": 1]>
    Twice <slope: float = 0.25> (a) => (b) { t = own.Once <by: float = @slope> (a)  b = Add (t, t) }
    <domain: "own", opset_import: ["": 19]>
    Once <by> (a) => (t) { t = LeakyRelu <alpha: float = @by> (a) }"""
    assert is_right(run(cli, onnx.parser.parse_model(text), {"x": X})["y"], np.where(X < 0, X / 2, X * 4))
    endless = onnx.parser.parse_model(text.replace("own.Once", "own.Twice"))
    assert "calls itself" in run(cli, endless, {"x": X}, code=2)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_recurrences_in_both_directions_with_lengths(cli, kind):
    import torch

    torch.manual_seed(0)
    layer = getattr(torch.nn, kind)(4, 5, bidirectional=True)
    lengths = np.array([2, 1, 2], np.int32)
    packed = torch.nn.utils.rnn.pack_padded_sequence(torch.from_numpy(X), lengths, enforce_sorted=False)
    expected = torch.nn.utils.rnn.pad_packed_sequence(layer(packed)[0])[0].detach().numpy()

    def gates(name):
        order = [0, 3, 1, 2] if kind == "LSTM" else [1, 0, 2]
        both = [getattr(layer, name + way).detach().chunk(len(order)) for way in ("_l0", "_l0_reverse")]
        return np.stack([np.concatenate([parts[gate] for gate in order]) for parts in both])

    keys = 'direction = "bidirectional", hidden_size = 5' + (
        ", linear_before_reset = 1" if kind == "GRU" else ""
    )
    model = parse(
        19, f"g (float[2,3,4] x) => (float[2,2,3,5] y) {{ y = {kind} <{keys}> (x, w, r, b, lengths) }}"
    )
    bias = np.concatenate([gates("bias_ih"), gates("bias_hh")], 1)
    with_weights(model, w=gates("weight_ih"), r=gates("weight_hh"), b=bias, lengths=lengths)
    assert is_right(run(cli, model, {"x": X})["y"].transpose(0, 2, 1, 3).reshape(2, 3, 10), expected)
