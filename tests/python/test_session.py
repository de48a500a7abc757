"""InferenceSession: models are opened with no inputs given, and then called at any size."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import helper
from sessions import op_count, parse, ramp, results
from test_whole_models import WEIGHTS, save_model

import autotune
from autotune import _command


def test_it_describes_the_model_as_it_is_declared(open_model):
    model = parse("g (float[n,?,2] x, int64[1] k) => (float[n,?,2] y) <int64[1] k = {1}> { y = Neg (x) }")
    helper.set_model_props(model, {"rate": "22050"})
    session = open_model(model)
    assert session.get_inputs() == [("x", "tensor(float)", ["n", None, 2])]
    assert [one.name for one in session.get_overridable_initializers()] == ["k"]
    assert session.get_outputs()[0].name == "y"
    assert session.get_modelmeta().custom_metadata_map == {"rate": "22050"}
    with pytest.raises(autotune.BadInputError, match="'Det'"):
        open_model("g (float[2,2] x) => (float y) { y = Det (x) }")


def test_bad_calls_name_the_input_and_leave_it_usable(open_model):
    session = open_model("g (float[n,2] a, float[m,2] b) => (float[n,2] y) { y = Add (a, b) }")
    good = {"a": ramp(3, 2), "b": ramp(3, 2)}
    for _ in range(2):
        for feed, cause in [
            (good | {"c": ramp(1)}, "no input 'c'"),
            ({"a": ramp(3, 2)}, "missing: 'b'"),
            (good | {"b": ramp(3, 2).astype(np.float64)}, "'b' is f64"),
            (good | {"b": ramp(3, 2).astype(np.complex64)}, "'b' has dtype complex64"),
            (good | {"b": ramp(6)}, "'b' has rank 1"),
            (good | {"a": ramp(3, 3)}, "'a' has the shape"),
            (good | {"a": [[1, 2], [3]]}, "'a' is not an array"),
            (good | {"b": ramp(4, 2)}, "'a'.*'b'.*do not broadcast"),
        ]:
            with pytest.raises(autotune.BadInputError, match=cause):
                session.run(None, feed)
        with pytest.raises(autotune.BadInputError, match="no output 'z'"):
            session.run(["z"], good)
        np.testing.assert_array_equal(session.run(["y"], good)[0], 2 * ramp(3, 2))


def test_inputs_may_be_views_lists_or_replace_a_default(open_model):
    session = open_model(
        "g (float[2,2] sizes, float[2] out) => (float[2,2] y, float[2,2] y) <float[2] out = {1, 2}>"
        "{ y = Mul (sizes, out) }"
    )
    assert results(session, sizes=ramp(2, 2).T) == [[[1, 6], [2, 8]]] * 2
    assert results(session, sizes=[[1, 1], [2, 2]], out=ramp(4)[::-2])[0] == [[4, 2], [8, 4]]
    assert results(session, sizes=np.broadcast_to(np.float32(3), (2, 2)))[0] == [[3, 6], [3, 6]]


def test_sizes_may_be_0_1_or_past_any_range(open_model):
    session = open_model("g (float[a,b] x, float[c,b] z) => (float[a,b] y) { y = Add (x, z) }")
    for rows, others, columns in [
        (2, 2, 3),
        (5, 5, 1),
        (4, 1, 2),
        (1, 4, 2),
        (0, 0, 3),
        (1, 1, 20000),
        (7, 7, 9),
    ]:
        x, z = ramp(rows, columns), ramp(others, columns)
        np.testing.assert_array_equal(session.run(None, {"x": x, "z": z})[0], x + z, strict=True)


def test_one_op_takes_a_short_clip_and_a_long_one(open_model):
    session = open_model("g (float[1,n] x) => (float y) { y = ReduceSum <keepdims = 0> (x) }")
    for length in (3, 1, 16000, 5_000_000):
        assert results(session, x=np.ones((1, length), np.float32)) == [length]
    assert op_count(session) == 1


def test_a_slice_or_a_pad_may_depend_on_which_size_is_greater(open_model):
    session = open_model(
        """g (float[n] x) => (float[n] y) <int64[1] zero = {0}, int64[1] five = {5}> {
            length = Shape (x)
            lacking = Sub (length, five)
            amount = Max (lacking, zero)
            pads = Concat <axis = 0> (zero, amount)
            padded = Pad (table, pads)
            rows = Slice (padded, zero, length)
            y = Add (x, rows)
        }""",
        table=100 * ramp(5),
    )
    for length in (41, 6, 5, 300, 2, 4):
        table = np.pad(100 * ramp(5), (0, length))[:length]
        assert results(session, x=ramp(length)) == [(ramp(length) + table).tolist()]
    assert op_count(session) <= 2


def test_sizes_stay_apart_until_a_node_relates_them(open_model):
    session = open_model(
        "g (float[?,?,2] q, float[?,?,2] k) => (float[?,?,?] y)"
        "{ t = Transpose <perm = [0, 2, 1]> (k)  y = MatMul (q, t) }"
    )
    for batch, queries, keys in [(2, 2, 2), (2, 1, 3), (1, 5, 4)]:
        q, k = ramp(batch, queries, 2), ramp(batch, keys, 2)
        assert results(session, q=q, k=k) == [(q @ k.swapaxes(1, 2)).tolist()]
    assert op_count(session) == 1


def test_more_open_sizes_than_an_op_may_have_symbols(open_model):
    names = [f"x{index}" for index in range(50)]
    declared = ", ".join(f"float[?,?] {name}" for name in names)
    session = open_model(f"g ({declared}) => (float[?,?] y) {{ y = Sum ({', '.join(names)}) }}")
    assert results(session, **dict.fromkeys(names, ramp(2, 3))) == [(50 * ramp(2, 3)).tolist()]


def test_sizes_of_one_name_may_differ(open_model):
    for name in ("None", "n"):
        session = open_model(
            f"g (float[{name},{name}] x) => (float[?,1] y) <int64[1] a = {{1}}> {{ y = ReduceSum (x, a) }}"
        )
        assert results(session, x=ramp(2, 2)) == [[[3], [7]]]
        assert results(session, x=ramp(2, 3)) == [[[6], [15]]]


def test_a_size_may_have_to_be_a_multiple(open_model):
    session = open_model(
        """g (float[1,1,n] x) => (float[1,1,n] y) <float[3] four = {1, 1, 4}> {
            half = MaxPool <kernel_shape = [2], strides = [2]> (x)
            quarter = MaxPool <kernel_shape = [2], strides = [2]> (half)
            up = Resize <nearest_mode = "floor", coordinate_transformation_mode = "asymmetric">
                (quarter, , four)
            y = Sub (up, x)
        }"""
    )
    for length in (8, 4, 36):
        assert results(session, x=ramp(1, 1, length)) == [[[[3, 2, 1, 0] * (length // 4)]]]
    assert op_count(session) == 1
    with pytest.raises(autotune.BadInputError, match="do not broadcast"):
        session.run(None, {"x": ramp(1, 1, 10)})


def test_a_decoder_is_one_op_from_its_empty_cache_on(open_model):
    table = ramp(16) * 100
    session = open_model(
        """g (float[new] x, float[old] past, float[total] mask) => (float[?] present, float y) {
            start = Shape (past)
            count = Shape (x)
            end = Add (start, count)
            positions = Slice (table, start, end)
            placed = Add (x, positions)
            present = Concat <axis = 0> (past, placed)
            seen = Mul (present, mask)
            y = ReduceSum <keepdims = 0> (seen)
        }""",
        table=table,
    )
    past = ramp(0)
    for count in (3, 1, 1, 11):
        past, total = session.run(
            None, {"x": np.ones(count, np.float32), "past": past, "mask": [2] * (len(past) + count)}
        )
        np.testing.assert_array_equal(past, table[: len(past)] + 1)
        assert total == 2 * past.sum()
    assert op_count(session) == 1
    with pytest.raises(autotune.WorkFailedError, match="index"):
        session.run(None, {"x": ramp(1), "past": past, "mask": ramp(17)})


def test_a_size_that_is_named_as_a_sum_is_that_sum(cli_identify):
    model = parse(
        "g (float[new] x, float[old] past, float[total] mask) => (float[?] y)"
        "{ y = Concat <axis = 0> (past, x) }"
    )
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "old + new"
    assert [(one["name"], one["min"]) for one in cli_identify(model)["symbols"]] == [("new", 1), ("old", 0)]


@pytest.fixture
def cli_identify(tmp_path):
    def signature(model):
        onnx.save(model, tmp_path / "model.onnx")
        return _command.run("identify", tmp_path / "model.onnx", {})[0]["signature"]

    return signature


def test_shapes_that_come_from_floats(open_model):
    session = open_model(
        """g (float[n] x) => (float[n] y) <float zero = {0}, float one = {1}> {
            count = Size (x)
            length = Cast <to = 1> (count)
            steps = Range (zero, length, one)
            y = Add (x, steps)
        }"""
    )
    assert [results(session, x=ramp(n)) for n in (3, 2)] == [[[1, 3, 5]], [[1, 3]]]
    assert op_count(session) == 1


def test_values_that_decide_a_shape(open_model):
    session = open_model("g (float[6] x, int64[2] to) => (float[?,?] y) { y = Reshape (x, to) }")
    to = np.array([2, 3])
    for to[:] in ([2, 3], [3, 2], [2, 3]):
        assert results(session, x=ramp(6), to=to) == [ramp(*to).tolist()]


def test_a_position_that_is_passed_needs_no_op_for_each_value(open_model):
    session = open_model(
        "g (float[n] x, int64[1] p) => (float[?] y) <int64[1] two = {2}>"
        "{ e = Add (p, two)  y = Slice (x, p, e) }"
    )
    for start in (2, 1, 7, 8, 100):
        assert results(session, x=ramp(9), p=[start]) == [ramp(9)[start : start + 2].tolist()]
    assert op_count(session) == 1
    assert [results(session, x=ramp(9), p=[start])[0] for start in (0, -4)] == [[1, 2], [6, 7]]


def test_branches_on_a_size_a_flag_and_data(open_model):
    branches = """<then_branch = a () => (float[?] t) { t = THEN },
                   else_branch = b () => (float[?] t) <float[1] w = {10}> { t = Mul (x, w) }>"""
    squeeze = open_model(
        "g (float[2,n] x) => (float[?] y) <int64[1] one = {1}>"
        "{ s = Shape <start = 1> (x)  c = Equal (s, one)"
        f" y = If (c) {branches.replace('THEN', 'Squeeze (x, one)')} }}"
    )
    assert [results(squeeze, x=ramp(2, n))[0] for n in (1, 2, 3)] == [
        [1, 2],
        [[10, 20], [30, 40]],
        (10 * ramp(2, 3)).tolist(),
    ]
    assert op_count(squeeze) == 2

    branches = branches.replace("THEN", "Neg (x)")
    flag = open_model(f"g (float[n] x, bool[1] c) => (float[n] y) {{ y = If (c) {branches} }}")
    assert [results(flag, x=ramp(2), c=[c])[0] for c in (True, False, True)] == [[-1, -2], [10, 20], [-1, -2]]

    data = open_model(
        f"g (float[n] x) => (float[n] y) <float z = {{0}}>"
        f"{{ s = ReduceSum (x)  c = Less (s, z)  y = If (c) {branches} }}"
    )
    assert [results(data, x=x)[0] for x in ([1, 2], [-3, 1], [5])] == [[10, 20], [3, -1], [50]]
    assert op_count(data) == 3  # the condition, and each branch


def test_a_loop_carries_and_gathers(open_model):
    session = open_model(
        """g (float[n] x, int64 most) => (float[n] last, float[?,n] all) <bool go = {1}, int64 limit = {2}> {
            last, all = Loop (most, go, x) <body = b (int64 i, bool c, float[n] v)
                    => (bool more, float[n] u, float[n] v) {
                two = Constant <value = float[2] {2, 3}> ()
                u = Mul (v, two)
                more = Less (i, limit)
            }>
        }"""
    )
    assert results(session, x=[1, 1], most=2) == [[4, 9], [[1, 1], [2, 3]]]
    assert results(session, x=[1, 1], most=100) == [[8, 27], [[1, 1], [2, 3], [4, 9]]]


def test_a_functions_branch_reads_its_arguments(open_model):
    session = open_model(
        onnx.parser.parse_model(
            """<ir_version: 10, opset_import: ["": 19, "own": 1]>
            g (float[2] x, bool c) => (float[2] y) { a = Neg (x)  y = own.Pick (c, x, a) }
            <domain: "own", opset_import: ["": 19]>
            Pick (c, a, x) => (y) {
                y = If (c) <then_branch = t () => (float[2] r) { r = Identity (a) },
                            else_branch = e () => (float[2] r) { r = Identity (x) }>
            }"""
        )
    )
    assert [results(session, x=ramp(2), c=c)[0] for c in (True, False)] == [[1, 2], [-1, -2]]


def deep_result(x):
    hidden = [x]
    for weight in WEIGHTS:
        hidden.append(np.tanh(hidden[-1] @ weight))
    return hidden[5] + hidden[1]


def test_it_takes_up_tuned_kernels_and_serves_from_a_bundle(tmp_path, monkeypatch):
    path, store, bundle = save_model(tmp_path / "deep.onnx"), tmp_path / "store", tmp_path / "bundle"
    options = autotune.SessionOptions()
    options.intra_op_num_threads = 1

    def assert_right(session):
        def call(rows):
            x = np.sin(ramp(rows, 24))
            np.testing.assert_allclose(session.run(None, {"h0": x})[0], deep_result(x), atol=1e-5)

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(call, [4, 4, 4, 1, 30]))

    session = autotune.InferenceSession(path, options, ["CPUExecutionProvider"], store=store)
    assert_right(session)
    subprocess.run(
        [_command.PROGRAM, "tune", "--store", store, "--trials", "2"], check=True, capture_output=True
    )
    (updates,) = session._native.refresh()
    assert updates > 0
    assert_right(session)

    subprocess.run([_command.PROGRAM, "export", path, "--store", store, "--to", bundle], check=True)
    monkeypatch.setattr(_command, "PROGRAM", str(tmp_path / "no-such-command"))
    for folder in (store, bundle):
        assert_right(autotune.InferenceSession(path, options, store=folder))
    assert_right(autotune.InferenceSession(path.read_bytes(), store=bundle))
    with pytest.raises(autotune.NotFoundError, match="no op for these inputs"):
        autotune.InferenceSession(path, store=bundle).run(None, {"h0": ramp(0, 24)})


def test_it_serves_what_was_tuned_by_the_file(tmp_path, monkeypatch):
    path, store, bundle = save_model(tmp_path / "deep.onnx"), tmp_path / "store", tmp_path / "bundle"
    autotune.tune(path, trials=1, dims={"n": 4}, store=store)
    subprocess.run([_command.PROGRAM, "export", "--store", store, "--to", bundle], check=True)
    monkeypatch.setattr(_command, "PROGRAM", str(tmp_path / "no-such-command"))
    for folder in (store, bundle):
        (y,) = autotune.InferenceSession(path, store=folder).run(None, {"h0": np.sin(ramp(3, 24))})
        np.testing.assert_allclose(y, deep_result(np.sin(ramp(3, 24))), atol=1e-5)


def test_other_external_data_makes_another_model(tmp_path):
    for gain in (1, 2):
        model = parse("g (float[n,2] x) => (float[n,2] y) { y = Mul (x, w) }", w=gain * ramp(2))
        (tmp_path / "weights").unlink(missing_ok=True)
        onnx.save(
            model, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0
        )
        session = autotune.InferenceSession(tmp_path / "m.onnx", store=tmp_path / "store")
        assert results(session, x=[[1, 1]]) == [[[gain, 2 * gain]]]


@pytest.mark.parametrize("last_bit", [0, 1])
def test_weights_are_held_in_bf16_only_if_that_is_exact(open_model, tmp_path, last_bit):
    weight = np.float32(np.arange(256 * 512).reshape(256, 512) % 7 - 3)
    weight.view(np.uint32)[255, 510] = np.float32(1).view(np.uint32) + last_bit
    session = open_model("g (float[n,256] x) => (float[n,512] y) { y = MatMul (x, w) }", w=weight)
    for rows in (1, 3, 256):
        x = np.eye(256, dtype=np.float32)[-rows:]
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], weight[-rows:], strict=True)
    (stored,) = (tmp_path / "store").glob("kernels/*/*.bin")
    assert stored.stat().st_size == weight.size * (4 if last_bit else 2)


def test_a_file_that_changes_is_not_mixed_with_the_old_one(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(parse("g (float[n] x) => (float[n] y) { y = Neg (x) }"), path)
    session = autotune.InferenceSession(path, store=tmp_path / "store")
    assert results(session, x=[1]) == [[-1]]
    onnx.save(parse("g (float[n] x) => (float[n] y) { y = Relu (x) }"), path)
    assert results(session, x=[1, 2]) == [[-1, -2]]
    with pytest.raises(autotune.UnavailableError, match="has changed"):
        session.run(None, {"x": ramp(0)})
