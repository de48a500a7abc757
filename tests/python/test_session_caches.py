"""A decoder's cache grows in place, and no array that a caller holds ever changes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sessions import op_count, parse, ramp

import autotune

DECODER = """g (float[b,2,new,4] x, float[b,2,old,4] past) => (float[b,2,?,4] present, float[b,2,4] y)
<int64[1] time = {2}> {
    fresh = Neg (x)
    present = Concat <axis = 2> (past, fresh)
    y = ReduceSum <keepdims = 0> (present, time)
}"""


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    return autotune.InferenceSession(
        parse(DECODER).SerializeToString(), store=tmp_path_factory.mktemp("store")
    )


def step(session, past, value, count=1):
    x = value * ramp(len(past), 2, count, 4)
    wanted = np.concatenate([past, -x], 2)
    present, total = session.run(None, {"x": x, "past": past})
    np.testing.assert_array_equal(present, wanted, strict=True)
    np.testing.assert_array_equal(total, wanted.sum(2))
    return present


def test_it_is_copied_only_when_its_room_runs_out(session):
    past, copies = step(session, ramp(3, 2, 0, 4), 1, count=5), 0
    for token in range(300):
        present = step(session, past, token % 7)
        copies += not np.shares_memory(past, present)
        past = present
    assert copies == 4


def test_two_continuations_of_one_past_stay_apart(session):
    past = step(session, ramp(2, 2, 9, 4), 1)
    first = step(session, past, 2)
    kept = first.copy()
    second = step(session, past, 3)
    shorter = step(session, first[:, :, :4], 4)
    np.testing.assert_array_equal(first, kept)
    assert [np.shares_memory(past, one) for one in (first, second, shorter)] == [True, False, False]
    del first
    assert np.shares_memory(past, step(session, past, 5))


def test_any_view_of_a_cache_may_be_passed(session):
    past = step(session, ramp(3, 2, 9, 4), 1)
    kept = past.copy()
    for view in (
        past[:1],
        past[1:],
        past[::-1],
        past[[0, 0, 2]],
        past[:, ::-1],
        past[:, :, 2:],
        past[:, :, ::2],
    ):
        step(session, view, 2)
    np.testing.assert_array_equal(past, kept)


def test_threads_may_continue_one_past_at_once(session):
    past = step(session, ramp(1, 2, 9, 4), 1)
    with ThreadPoolExecutor(4) as pool:
        presents = list(pool.map(lambda value: step(session, past, value), range(40)))
    for value, present in enumerate(presents):
        np.testing.assert_array_equal(present[:, :, -1:], -value * ramp(1, 2, 1, 4))


def test_one_array_may_be_two_caches(open_model):
    session = open_model(
        """g (float[new] x, float[old] a, float[old] b) => (float[?] c, float[?] d) {
            c = Concat <axis = 0> (a, x)
            minus = Neg (x)
            d = Concat <axis = 0> (b, minus)
        }"""
    )
    past, _ = session.run(None, {"x": [3], "a": [1, 2], "b": [1, 2]})
    assert [one.tolist() for one in session.run(None, {"x": [4], "a": past, "b": past})] == [
        [1, 2, 3, 4],
        [1, 2, 3, -4],
    ]


def test_group_query_attention_appends_unless_a_sequence_is_padded(open_model):
    session = open_model(
        """g (float[b,new,4] q, float[b,new,2] k, float[b,1,old,2] pk, float[b,1,old,2] pv,
              int32[b] last, int32 total)
        => (float[b,new,4] y, float[b,1,?,2] keys, float[b,1,?,2] values) {
            y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
                (q, k, k, pk, pv, last, total)
        }"""
    )

    def attend(keys, values, tokens, lengths):
        """The queries are 0, so each result is the mean of the values that it sees."""
        k = np.repeat(np.float32(tokens)[..., None], 2, -1)
        feed = {"q": np.zeros((2, k.shape[1], 4), np.float32), "k": k, "pk": keys, "pv": values}
        y, *caches = session.run(None, feed | {"last": [n - 1 for n in lengths], "total": max(lengths)})
        return y[:, -1, 0].tolist(), caches

    means, caches = attend(ramp(2, 1, 0, 2), ramp(2, 1, 0, 2), [[1, 3], [2, 6]], [2, 2])
    assert means == [2, 4]
    means, longer = attend(*caches, [[8], [10]], [3, 3])
    assert (means, op_count(session)) == (pytest.approx([4, 6]), 2)
    assert all(map(np.shares_memory, caches, longer))

    means, padded = attend(*longer, [[12], [12]], [4, 2])
    assert means == pytest.approx([6, 7])
    assert padded[1][1, 0, :2, 0].tolist() == [2, 12]
    assert longer[1][1, 0, :, 0].tolist() == [2, 6, 10]
