"""The ways in which kernel compilers have gone wrong for their users, each over many configs."""

import json
import math
import os
import platform
import struct
from pathlib import Path

import numpy as np
import pytest
from arm_emulator import ARM, NEEDS_QEMU, emulate_arm
from safetensors.numpy import load_file, save_file

HERE = Path(__file__).parent
CASES = [json.loads(line) for line in (HERE / "hard_cases.jsonl").read_text().splitlines()]
REGRESSIONS = sorted((HERE / "regressions").glob("*.json"))
TARGETS = "cpu,cpu:x86-64" if platform.machine() == "x86_64" else "cpu"
CONFIGS = int(os.environ.get("AUTOTUNE_TEST_CONFIGS", 4))  # for each target
STORAGE = {"f32": "<f4", "f16": "<f2", "i64": "<i8", "i32": "<i4", "u8": "u1"}


@pytest.fixture(autouse=True, params=["native", pytest.param("aarch64", marks=NEEDS_QEMU)])
def targets(request, cli):
    """A command that names no target takes the first."""
    if request.param == "native":
        return TARGETS
    emulate_arm(cli)
    cli.env["AUTOFUSE_FLAGS"] = f"target={ARM}"
    return ARM


def flat_values(values, count):
    if isinstance(values, list):
        return np.array([float(value) for value in values], dtype=np.float32)
    flat = np.full(count, float(values["fill"]), dtype=np.float32)
    for position, value in values.get("set", {}).items():
        flat[int(position)] = float(value)
    return flat


def write_inputs(path, case):
    """By hand, since NumPy has no bf16."""
    header, data = {}, b""
    for spec in case["op"]["inputs"]:
        flat = flat_values(case["inputs"][spec["name"]], math.prod(spec["shape"]))
        stored = flat.view("<u2")[1::2] if spec["dtype"] == "bf16" else flat.astype(STORAGE[spec["dtype"]])
        offsets = [len(data), len(data) + stored.nbytes]
        header[spec["name"]] = {
            "dtype": spec["dtype"].upper(),
            "shape": spec["shape"],
            "data_offsets": offsets,
        }
        data += stored.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def output_shapes(cli, op):
    cli("run", op, "--input", "in", "--output", "out")
    data = (cli.folder / "out").read_bytes()
    header = json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])
    return {name: entry["shape"] for name, entry in header.items()}


def graph(inputs, nodes, outputs, **more):
    nodes = [{"name": name, "op": op, "args": args, **dict(*keys)} for name, op, args, *keys in nodes]
    return {"inputs": inputs, "nodes": nodes, "outputs": outputs, **more}


def tensor(name, dtype, shape, **more):
    return {"name": name, "dtype": dtype, "shape": shape, **more}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(cli, case, targets):
    op = cli.write("op.json", case["op"])
    write_inputs(cli.folder / "in", case)
    expected = {
        name: flat_values(case["expect"][name], math.prod(shape)).reshape(shape)
        for name, shape in output_shapes(cli, op).items()
    }
    save_file(expected, cli.folder / "expected")
    given = ["--input", "in", "--threads", 2]
    expecting = ["--expect", "expected", "--rtol", 5e-6, "--atol", 1e-30]
    cli("check", op, *given, *expecting, "--configs", CONFIGS, "--target", targets)
    cli("check", op, *given, "--configs", 1)  # the reference agrees too
    (cli.folder / "in").unlink()


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_graph_that_once_failed(cli, path, targets):
    cli("check", path, "--configs", CONFIGS, "--threads", 3, "--target", targets)


def test_pieces_of_a_split_sum_are_never_the_lanes(cli, targets):
    path = HERE / "regressions/sum_over_expanded_symbol.json"
    options = ["--threads", 7, "--dim", "T=1", "--target", targets.split(",")[-1]]
    [result] = cli.json("check", path, *options, "--configs", 1)
    if "FORM" in result["configs"][0]["config"]:  # the second form was the faulty one
        cli("check", path, *options, "--config", "FORM=1")


def test_a_pipeline_with_no_rows_divides_by_nothing(cli):
    path = HERE / "regressions/pipeline_with_no_rows.json"
    cli("check", path, "--dim", "B=0", "--config", "PIPELINE=1,ROWS=1", "--config", "PIPELINE=2,ROWS=1")


def test_u8_view_with_rows_a_gigabyte_apart(cli):
    x = np.arange(12, dtype=np.uint8).reshape(3, 4) * 20
    nodes = [
        ("y", "add", ["x", 1]),
        ("s", "sum", ["x"], {"dim": 0}),
        ("t", "permute", ["x"], {"dims": [1, 0]}),
    ]
    op = cli.write("op.json", graph([tensor("x", "u8", [3, 4], strides=[2**30, 1])], nodes, ["y", "s", "t"]))
    save_file({"x": x, "y": x + 1, "s": x.sum(0, dtype=np.int64), "t": x.T.copy()}, cli.folder / "case")
    cli("check", op, "--expect", "case", "--configs", CONFIGS)


@pytest.mark.parametrize("strides", [[2**31 + 8, 1], [1, 2**27]], ids=["rows", "lanes"])
def test_offsets_past_2_to_the_31(cli, strides):
    inputs = [
        tensor("x", "f16", [3, 35], strides=strides),
        tensor("i", "i32", [35]),
        tensor("w", "f16", [35, 5]),
    ]
    nodes = [
        ("y", "softmax", ["x"], {"dim": 1}),
        ("g", "index_select", ["x", "i"], {"dim": 1}),
        ("r", "index_select", ["x", "i"], {"dim": 0}),
        ("p", "matmul", ["x", "w"]),
    ]
    op = cli.write("op.json", graph(inputs, nodes, [{"name": "y", "strides": strides}, "g", "r", "p"]))
    cli("check", op, "--configs", CONFIGS)


def width_op(width, dtype, suffix=""):
    x, y, rows, columns, turned = (name + suffix for name in ("x", "y", "rows", "columns", "turned"))
    nodes = [
        (y, "add", [x, 1]),
        (rows, "amax", [x], {"dim": 1}),
        (columns, "sum", [x], {"dim": 0}),
        (turned, "permute", [x], {"dims": [1, 0]}),
    ]
    return graph([tensor(x, dtype, [3, width])], nodes, [y, rows, columns, turned])


@pytest.mark.parametrize("dtype", ["f32", "bf16", "u8"])
def test_every_symbolic_width_against_guard_pages(cli, dtype, targets):
    op = cli.write("op.json", width_op("W", dtype) | {"symbols": {"W": {"min": 1, "max": 67}}})
    widths = list(range(1, 68))
    results = cli.json("check", op, "--configs", 1, "--dim", "W=" + ",".join(map(str, widths)))
    assert [result["dims"]["W"] for result in results] == widths
    assert {result["target"] for result in results} == {targets.split(",")[0]}


def test_every_static_width_against_guard_pages(cli):
    for first in range(1, 68, 17):
        parts = [width_op(w, ["f32", "bf16", "u8"][w % 3], str(w)) for w in range(first, min(first + 17, 68))]
        op = cli.write("op.json", {key: [item for part in parts for item in part[key]] for key in parts[0]})
        cli("check", op, "--config", f"random:{first}")


def test_int8_quantiser_tunes_with_no_candidate_called_wrong(cli, targets):
    nodes = [
        ("size", "abs", ["x"]),
        ("largest", "amax", ["size"], {"dim": -1, "keepdim": True}),
        ("scale", "div", ["largest", 127]),
        ("ratio", "div", ["x", "scale"]),
        ("nearest", "round", ["ratio"]),
        ("q", "cast", ["nearest"], {"dtype": "i8"}),
    ]
    op = cli.write("op.json", graph([tensor("x", "bf16", [256, 1027])], nodes, ["q", "scale"]))
    if targets == ARM:  # an emulator cannot tune
        cli("check", op, "--configs", CONFIGS)
    else:
        [result] = cli.json("tune", op, "--trials", 12, "--topn", 1)
        assert result["trials"] >= 12
        assert not any(result["failed"].values())
    [checked] = cli.json("check", op, "--configs", 1)
    assert checked["vague_elements"] == 0


def test_a_quotient_that_is_rounded_down_is_a_true_quotient(cli):
    """floor(a * (1 / a)) is often 0."""
    divisors = np.arange(1, 201, dtype=np.float32).reshape(200, 1)
    inputs = [tensor("x", "f32", [200, 40]), tensor("d", "f32", [200, 1])]
    nodes = [("q", "div", ["x", "d"]), ("y", "floor", ["q"]), ("whole", "ge", ["q", 1])]
    op = cli.write("op.json", graph(inputs, nodes, ["y", "whole"]))
    save_file({"x": np.repeat(divisors, 40, 1), "d": divisors}, cli.folder / "in")
    for config in ("default", "random:1", "random:2"):
        cli("run", op, "--input", "in", "--output", "out", "--config", config)
        outputs = load_file(cli.folder / "out")
        assert (outputs["y"] == 1).all()
        assert outputs["whole"].all()


def test_outputs_that_overwrite_what_is_still_to_be_read(cli):
    inputs = [tensor(name, "f32", [261, 261]) for name in "abcd"]
    nodes = [
        ("turned", "permute", ["a"], {"dims": [1, 0]}),
        ("symmetric", "add", ["a", "turned"]),
        ("shifted", "pad", ["b"], {"pad": [1, -1, -2, 2]}),
        ("from_d", "neg", ["d"]),
        ("from_c", "matmul", ["c", "a"]),
    ]
    outputs = zip(["symmetric", "shifted", "from_d", "from_c"], "abcd", strict=True)
    op = cli.write("op.json", graph(inputs, nodes, [{"name": name, "into": into} for name, into in outputs]))
    cli("check", op, "--configs", CONFIGS, "--threads", 3)


@pytest.mark.parametrize(
    ("op", "keys", "bad", "cause"),
    [
        ("gather", {"dim": 0}, -1, "index"),
        ("gather", {"dim": 0}, 67, "index"),
        ("index_select", {"dim": 0}, 2**32 + 1, "index"),
        ("floor_divide", {}, 0, "division"),
        ("remainder", {}, 0, "division"),
    ],
)
def test_a_bad_index_or_divisor_in_the_tail_is_an_error(cli, op, keys, bad, cause):
    inputs = [tensor("x", "i64", [67]), tensor("i", "i64", [67])]
    path = cli.write("op.json", graph(inputs, [("y", op, ["x", "i"], keys)], ["y"]))
    save_file({"x": np.arange(67), "i": np.array([1] * 66 + [bad])}, cli.folder / "in")
    for config in ("default", "random:1"):
        message = cli("run", path, "--input", "in", "--output", "out", "--config", config, code=1).stderr
        assert cause in message
        assert "signal" not in message
    assert not (cli.folder / "out").exists()


def test_a_bad_index_is_named_though_it_reads_a_zero_divisor(cli):
    inputs = [tensor("x", "i64", [4]), tensor("i", "i64", [2])]
    nodes = [("g", "index_select", ["x", "i"], {"dim": 0}), ("y", "floor_divide", [10, "g"], {})]
    path = cli.write("op.json", graph(inputs, nodes, ["y"]))
    save_file({"x": np.arange(4), "i": np.array([1, 4])}, cli.folder / "in")
    message = cli("run", path, "--input", "in", "--output", "out", code=1).stderr
    assert "index" in message
    assert "zero" not in message
