"""`autotune check`, and the tensor files that it and `run` read."""

import io
import json
import os
import pty
import struct

import numpy as np
import pytest
from safetensors.numpy import load_file, save, save_file

X = np.arange(12, dtype=np.float32).reshape(3, 4)
SOFTMAX = {
    "name": "probabilities",
    "inputs": [{"name": "x", "dtype": "f32", "shape": [3, 200000]}],
    "nodes": [{"name": "y", "op": "softmax", "args": ["x"], "dim": -1}],
    "outputs": ["y"],
}


def doubling(dtype="f32", shape=(3, 4), **more):
    return {
        "name": "double",
        "inputs": [{"name": "x", "dtype": dtype, "shape": list(shape)}],
        "nodes": [{"name": "y", "op": "add", "args": ["x", "x"]}],
        "outputs": ["y"],
        **more,
    }


def expecting(cli, y, x=X, dtype="f32"):
    save_file({"x": x}, cli.folder / "in")
    save_file({"y": y}, cli.folder / "expected")
    return [
        "check",
        cli.write("op.json", doubling(dtype, x.shape)),
        "--input",
        "in",
        "--expect",
        "expected",
        "--configs",
        1,
    ]


def test_it_checks_distinct_configs_and_starts_no_search(cli):
    [result] = cli.json("check", cli.write("op.json", SOFTMAX), "--configs", 3)
    assert result["ok"]
    assert result["configs"][0]["origin"] == "default"
    assert len({json.dumps(one["config"]) for one in result["configs"]}) == 3
    assert not cli.store.exists()


def test_it_takes_many_ops_dtypes_layouts_and_targets(cli):
    ops = [cli.write("a.json", doubling()), cli.write("b.json", doubling(name="other"))]
    results = cli.json(
        "check", *ops, "--configs", 1, "--dtype", "bfloat16,i8", "--layout", "padded,transposed"
    )
    assert len({(r["name"], r["dtype"], r["layout"]) for r in results}) == 8
    results = cli.json(
        "check",
        "-",
        "--configs",
        1,
        "--target",
        "cpu",
        "--target",
        "cpu:x86-64",
        stdin=json.dumps(doubling()),
    )
    assert [r["target"] for r in results] == ["cpu", "cpu:x86-64"]


def test_symbols_are_checked_at_both_ends_and_between(cli):
    op = cli.write("op.json", doubling(shape=["T", 5], symbols={"T": {"min": 0, "max": 64}}))
    assert [r["dims"]["T"] for r in cli.json("check", op, "--configs", 1)] == [0, 21, 64]


def test_debug_lists_mismatches_with_their_share_and_ranges(cli):
    y = 2 * X
    y[0, 1], y[1, 2], y[2, 3] = 2.5, np.nan, 0
    command = [*expecting(cli, y), "--debug", "--max-mismatches", 2]
    [result] = cli.json(*command, code=1)
    assert result["failed"]["wrong"] == 1
    assert result["configs"][0]["outputs"] == [
        {
            "name": "y",
            "elements": 12,
            "mismatches": 3,
            "share": 0.25,
            "listed": [
                {"index": [0, 1], "actual": 2, "expected": 2.5, "delta": -0.5},
                {"index": [1, 2], "actual": 12, "expected": "nan", "delta": "nan"},
            ],
            "actual_range": [0, 22],
            "expected_range": [0, 20],
            "delta_range": [-0.5, 22],
        }
    ]
    text = cli(*command, code=1).stdout
    assert "3 of 12 elements mismatch (25%)" in text
    assert "and 1 more" in text
    assert "\x1b" not in text


def test_mismatches_are_coloured_on_a_terminal(cli):
    ours, theirs = pty.openpty()
    cli.env.pop("NO_COLOR", None)
    with cli.start(*expecting(cli, X), "--debug", "--max-mismatches", 1, stdout=theirs) as process:
        assert process.wait() == 1
    assert b"\x1b[31m" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ([], 1),
        (["--atol", 0.3], 0),
        (["--atol", 0.2, "--rtol", 0], 1),
        (["--rtol", 1], 0),
        (["--atol", "f16=0.3"], 1),
        (["--atol", "0,float32=0.3"], 0),
    ],
)
def test_tolerances(cli, options, code):
    cli(*expecting(cli, 2 * X + 0.25), *options, code=code)


def test_a_tolerance_is_not_rounded_up_to_the_dtype(cli):
    ones = np.ones(4, np.float16)
    command = [*expecting(cli, np.full(4, 2 + 2**-9, np.float16), ones, "f16"), "--rtol", 0]
    cli(*command, "--atol", 0.9 * 2**-9, code=1)
    cli(*command, "--atol", 2**-9)


def test_integers_are_exact_past_what_a_double_holds(cli):
    x = np.array([2**61 + 1])
    cli(*expecting(cli, 2 * x, x, "i64"))
    cli(*expecting(cli, 2 * x + 1, x, "i64"), code=1)


def test_a_saved_case_passes_and_a_softmax_of_zeros_does_not(cli):
    op = cli.write("op.json", SOFTMAX)
    cli("check", op, "--configs", 1, "--save", "case")
    cli("check", op, "--configs", 1, "--expect", "case")
    case = load_file(cli.folder / "case")
    assert case["y"].max() < 1e-4
    np.save(cli.folder / "zeros.npy", np.zeros(case["y"].shape))
    assert "600000 of 600000" in cli("check", op, "--configs", 1, "--expect", "zeros.npy", code=1).stdout


def test_profile_times_each_config(cli):
    [result] = cli.json(
        "check", cli.write("op.json", doubling()), "--configs", 1, "--profile", "--num_iterations", 37
    )
    assert result["configs"][0]["iterations"] == 37
    assert result["configs"][0]["time_ns"] > 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--dtype", "f33"], "'f33'"),
        (["--atol", "-1"], "--atol"),
        (["--rtol", "f33=1"], "--rtol"),
        (["--layout", "sideways"], "'sideways'"),
        (["--configs", 0], "--configs"),
        (["--expect", "z=wide.npy"], "none of the outputs"),
        (["--expect", "wide.npy"], "[3, 5]"),
        (["--save", "op.json"], "overwrite"),
    ],
)
def test_bad_usage_names_its_cause(cli, options, cause):
    np.save(cli.folder / "wide.npy", np.zeros((3, 5)))
    assert cause in cli("check", cli.write("op.json", doubling()), *options, code=2).stderr


def test_given_inputs_must_agree_with_their_strides(cli):
    op = doubling()
    op["inputs"][0]["strides"] = [0, 1]
    np.save(cli.folder / "x.npy", X)
    assert "share an address" in cli("check", cli.write("op.json", op), "--input", "x.npy", code=2).stderr


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


@pytest.mark.parametrize("code", ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u1", "b1"])
def test_npy_in_every_order_and_version(cli, code):
    x = (np.arange(24).reshape(2, 3, 4) % 7).astype(code)
    forms = [
        npy_bytes(x),
        npy_bytes(np.asfortranarray(x), (2, 0)),
        npy_bytes(x.astype(">" + code), (3, 0)),
        npy_bytes(np.asfortranarray(x.astype(">" + code))),
    ]
    names = [f"x{i}" for i in range(len(forms))]
    for name, form in zip(names, forms, strict=True):
        (cli.folder / name).write_bytes(form)
    inputs = [{"name": name, "dtype": x.dtype.name, "shape": x.shape} for name in names]
    op = cli.write(
        "op.json", {"inputs": inputs, "nodes": [{"name": "y", "op": "cat", "args": names}], "outputs": ["y"]}
    )
    cli("run", op, *(f"--input={name}={name}" for name in names), "--output", "y.npy")
    np.testing.assert_array_equal(
        np.load(cli.folder / "y.npy"), np.concatenate([x] * len(forms)), strict=True
    )


def safetensors_bytes(header, data=bytes(48)):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


ENTRY = {"dtype": "F32", "shape": [3, 4], "data_offsets": [0, 48]}
BAD_FILES = {
    "is empty": b"",
    "neither": b"1,2,3\n4,5,6\n",
    "zip archive": b"PK\x03\x04" + bytes(40),
    "its data needs 48 bytes": npy_bytes(X)[:-1],
    "1 bytes follow": npy_bytes(X) + b"\0",
    "'<c8' is not supported": npy_bytes(X.astype(np.complex64)),
    "records": npy_bytes(np.zeros(2, "f4,i4")),
    "expected a size": npy_bytes(X).replace(b"(3,", b"(x,"),
    "ends at byte 48 of 47": save({"x": X})[:-1],
    "past the limit": safetensors_bytes({"x": ENTRY | {"shape": [2**40, 2**40]}}),
    "does not span": safetensors_bytes({"x": ENTRY | {"shape": [3, 5]}}),
    "overlaps": safetensors_bytes({"x": ENTRY, "y": ENTRY}),
    "'F8_E4M3' is not supported": safetensors_bytes({"x": ENTRY | {"dtype": "F8_E4M3"}}),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_tensor_file_is_refused_with_its_cause(cli, cause):
    (cli.folder / "tensors").write_bytes(BAD_FILES[cause])
    message = cli("check", cli.write("op.json", doubling()), "--input", "x=tensors", code=2).stderr
    assert "tensors" in message
    assert cause in message
