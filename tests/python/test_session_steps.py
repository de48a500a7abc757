"""Sizes, branches and loops that data decides, and random numbers."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from sessions import op_count, ramp, results

import autotune
from autotune import _session

NODE_TESTS = Path("/usr/share/libonnx-testdata/data/node")
CONFORMING = [
    *(f"compress_{name}" for name in ("0", "1", "default_axis", "negative_axis")),
    *("if", "loop11", "nonzero_example", "range_float_type_positive_delta"),
    *(
        "range_int32_type_negative_delta_expanded",
        "unique_not_sorted_without_axis",
        "unique_sorted_without_axis",
    ),
]


@pytest.mark.skipif(not NODE_TESTS.exists(), reason="needs libonnx-testdata")
@pytest.mark.parametrize("name", CONFORMING)
def test_onnxs_own_cases(name, tmp_path):
    folder = NODE_TESTS / f"test_{name}"
    session = autotune.InferenceSession(folder / "model.onnx", store=tmp_path)

    def recorded(kind):
        files = sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"))
        return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]

    feed = {one.name: array for one, array in zip(session.get_inputs(), recorded("input"), strict=True)}
    for got, wanted in zip(session.run(None, feed), recorded("output"), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_any_number_of_elements_may_be_picked(open_model):
    session = open_model(
        """g (float[n,3] x) => (int64[2,?] at, float[?] y) <float zero = {0}> {
            doubled = Add (x, x)
            is_positive = Greater (doubled, zero)
            at = NonZero (is_positive)
            pairs = Transpose (at)
            y = GatherND (doubled, pairs)
        }"""
    )
    for x in (np.sin(ramp(4, 3)), -ramp(2, 3), ramp(1, 3), np.sin(ramp(5000, 3))):
        at, y = session.run(None, {"x": x})
        np.testing.assert_array_equal(at, np.nonzero(x > 0))
        np.testing.assert_array_equal(y, 2 * x[x > 0], strict=True)
    assert op_count(session) == 2


def test_a_computed_length(open_model):
    session = open_model(
        """g (float[n] durations) => (int64[?] frames, float[?,3] filled)
        <int64 zero = {0}, int64 one = {1}, int64[1] axes = {0}, int64[1] width = {3}> {
            total = ReduceSum <keepdims = 0> (durations)
            length = Cast <to = 7> (total)
            frames = Range (zero, length, one)
            rows = Unsqueeze (length, axes)
            shape = Concat <axis = 0> (rows, width)
            filled = Expand (total, shape)
        }"""
    )
    for durations in ([1, 2.5], [7], [1000] * 9):
        total = sum(durations)
        assert results(session, durations=durations) == [list(range(int(total))), [[total] * 3] * int(total)]
    assert op_count(session) == 2
    assert results(session, durations=[0.5]) == [[], []]


def test_branches_may_differ_in_shape_and_only_one_runs(open_model):
    session = open_model(
        """g (float[n] x, int64 at) => (float[?] y) <float zero = {0}> {
            twice = Add (x, x)
            sum = ReduceSum <keepdims = 0> (twice)
            is_negative = Less (sum, zero)
            picked = If (is_negative) <
                then_branch = a () => (float t) { t = Gather (twice, at) },
                else_branch = b () => (float[?] t) { flags = Cast <to = 9> (x)  t = Compress (twice, flags) }>
            y = Neg (picked)
        }"""
    )
    assert results(session, x=[1, 0, 3], at=99) == [[-2, -6]]
    assert results(session, x=[1, -5, 3], at=1) == [10]
    with pytest.raises(autotune.WorkFailedError, match="index"):
        session.run(None, {"x": [-1], "at": 99})
    assert results(session, x=[0, 4], at=99) == [[-8]]


def test_a_loop_runs_until_its_data_says(open_model):
    session = open_model(
        """g (int64 start, float[2] gain) => (int64 last, float[?] grown, int64[?] path)
        <bool go = {1}, float[1] seed = {1}, int64 one = {1}, int64 two = {2}, int64 three = {3}> {
            scale = ReduceSum (gain)
            last, grown, path = Loop (, go, start, seed) <body = b (int64 i, bool c, int64 n, float[?] list)
                    => (bool more, int64 next, float[?] longer, int64 n) {
                rest = Mod (n, two)
                is_odd = Equal (rest, one)
                next = If (is_odd) <then_branch = t () => (int64 r) { m = Mul (n, three)  r = Add (m, one) },
                                    else_branch = e () => (int64 r) { r = Div (n, two) }>
                longer = Concat <axis = 0> (list, scale)
                more = Greater (next, one)
            }>
        }"""
    )
    assert results(session, start=6, gain=[2, 3]) == [1, [1] + [5] * 8, [6, 3, 10, 5, 16, 8, 4, 2]]
    known = op_count(session)
    _, grown, path = results(session, start=27, gain=[1, 1])
    assert (len(path), max(path), grown) == (111, 9232, [1] + [2] * 111)
    assert op_count(session) == known


def test_a_loop_may_run_never_or_thousands_of_times(open_model):
    session = open_model(
        """g (float[2] x, int64 count) => (float[2] sum, float[?,2] all) {
            sum, all = Loop (count, , x) <body = b (int64 i, bool c, float[2] v)
                    => (bool c, float[2] u, float[2] v) {
                u = Add (v, x)
            }>
        }"""
    )
    for count in (3, 0, 3000):
        total, steps = session.run(None, {"x": ramp(2), "count": count})
        np.testing.assert_array_equal(total, (count + 1) * ramp(2))
        np.testing.assert_array_equal(steps, ramp(count, 1) * ramp(2), strict=True)
    assert op_count(session) == 1


def test_a_branch_on_a_size_guards_its_index(open_model):
    session = open_model(
        """g (float[n] x) => (float y) <int64 zero = {0}, float none = {-1}> {
            flags = Cast <to = 9> (x)
            picked = Compress (x, flags)
            count = Size (picked)
            any = Greater (count, zero)
            y = If (any) <then_branch = a () => (float t) { t = Gather (picked, zero) },
                          else_branch = b () => (float t) { t = Identity (none) }>
        }"""
    )
    assert [results(session, x=x)[0] for x in ([0, 4, 5], [0, 0], [3])] == [4, -1, 3]


def test_a_loop_over_rows_needs_no_op_for_each(open_model):
    session = open_model(
        """g (float[n,2] x, int64 count) => (float[?,2] y) <int64[1] one = {1}, int64[1] axes = {0}> {
            y = Loop (count, ) <body = b (int64[1] i, bool c) => (bool c, float[2] row) {
                end = Add (i, one)
                part = Slice (x, i, end)
                row = Squeeze (part, axes)
            }>
        }"""
    )
    for rows in (6, 9, 40):
        assert results(session, x=ramp(rows, 2), count=rows) == [ramp(rows, 2).tolist()]
    assert op_count(session) == 2  # 0 is no size


def test_counts_and_shapes_that_are_passed(open_model):
    top = open_model("g (float[n] x, int64[1] k) => (float[?] y) { y, at = TopK (x, k) }")
    for length, k in [(9, 2), (9, 9), (30, 5)]:
        assert results(top, x=ramp(length), k=[k]) == [ramp(length)[::-1][:k].tolist()]
    with pytest.raises(autotune.BadInputError, match="cannot be taken"):
        top.run(None, {"x": ramp(3), "k": [4]})
    reshape = open_model("g (float[n,12] x, int64[3] to) => (float[?,?,?] y) { y = Reshape (x, to) }")
    for rows in (2, 5, 7):
        assert results(reshape, x=ramp(rows, 12), to=[rows, 3, 4]) == [ramp(rows, 3, 4).tolist()]
    assert (op_count(top), op_count(reshape)) == (1, 1)


def test_a_range_of_floats_is_counted_in_f64(open_model):
    session = open_model("g (float a, float b, float c) => (float[?] y) { y = Range (a, b, c) }")
    assert len(results(session, a=0, b=0.3, c=0.1)[0]) == 4
    with pytest.raises(autotune.BadInputError, match="no end"):
        session.run(None, {"a": 0, "b": 1, "c": 0})


def test_a_loop_with_only_a_count_obeys_its_body_and_outputs_share_no_memory(open_model):
    session = open_model(
        """g (float[1] x, int64 count) => (float[1] start, float[1] sum) <int64 two = {2}> {
            start = Neg (x)
            sum = Loop (count, , start) <body = b (int64 i, bool c, float[1] v) => (bool more, float[1] u) {
                u = Add (v, start)
                more = Less (i, two)
            }>
        }"""
    )
    assert results(session, x=[1], count=10) == [[-1], [-4]]
    assert not np.shares_memory(*session.run(None, {"x": [1], "count": 0}))


RANDOM = """g (float[n] x, float[1,3] logits)
=> (float[n] a, float[n] b, float[50000] u, float[n] coins, int32[1,50000] c) {
    a = RandomNormalLike <mean = 1.0, scale = 2.0> (x)
    b = RandomNormalLike (x)
    u = RandomUniform <shape = [50000], low = 2.0, high = 4.0, seed = 7.0> ()
    coins = Bernoulli (x)
    c = Multinomial <sample_size = 50000> (logits)
}"""
RANDOM_FEED = {"x": np.full(50000, 0.25, np.float32), "logits": np.log(np.float32([[1, 2, 5]]))}


def test_random_numbers_have_their_distributions(open_model, monkeypatch):
    monkeypatch.setattr(_session, "_seed", 1)
    session = open_model(RANDOM)
    a, b, uniform, coins, classes = session.run(None, RANDOM_FEED)
    np.testing.assert_allclose([a.mean(), a.std(), b.mean(), b.std()], [1, 2, 0, 1], atol=0.04)
    assert np.mean(np.abs(b) > 2) == pytest.approx(0.0455, abs=0.005)
    np.testing.assert_allclose(np.histogram(uniform, 4, (2, 4))[0] / 50000, 0.25, atol=0.01)
    assert coins.mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(np.bincount(classes[0]) / 50000, [1 / 8, 2 / 8, 5 / 8], atol=0.01)
    again = session.run(["b"], RANDOM_FEED)[0]
    correlations = np.corrcoef([a, b, uniform, coins, again, np.roll(b, 1)])
    assert np.abs(correlations - np.eye(6)).max() < 0.02


def test_a_model_with_random_nodes_may_have_its_own_random_state(open_model):
    session = open_model(
        """g (int64[2] random_state) => (int64[2] next, float[8] u) {
            next = Add (random_state, random_state)
            u = RandomUniform <shape = [8]> ()
        }"""
    )
    first, second = (session.run(None, {"random_state": np.int64([1, 2])}) for _ in range(2))
    assert first[0].tolist() == second[0].tolist() == [2, 4]
    assert not np.array_equal(first[1], second[1])


def test_a_seed_repeats_them(open_model, monkeypatch):
    monkeypatch.setattr(_session, "_seed", None)

    def draws():
        session = open_model(RANDOM)
        return [session.run(["b", "u"], RANDOM_FEED) for _ in range(2)]

    first, second = draws(), draws()
    assert [np.array_equal(*pair) for pair in zip(first[1], second[1], strict=True)] == [False, True]
    assert not np.array_equal(first[0][1], first[1][1])
    autotune.set_seed(5)
    np.testing.assert_array_equal(draws(), draws())
