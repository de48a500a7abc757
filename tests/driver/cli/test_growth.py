"""Work grows no faster than its job, and past a limit the refusal is quick."""

import numpy as np


def test_a_long_chain_of_permutes_and_reshapes(cli):
    shapes, orders = [(6, 5, 7), (14, 3, 5), (5, 21, 2), (3, 7, 10)], [(2, 0, 1), (1, 0, 2), (2, 1, 0)]
    y = x = np.arange(210, dtype=np.float32)
    nodes = []
    for i in range(50):
        shape, order = shapes[i % 4], orders[i % 3]
        nodes.append({"name": f"r{i}", "op": "reshape", "args": [f"p{i - 1}" if i else "x"], "shape": shape})
        nodes.append({"name": f"p{i}", "op": "permute", "args": [f"r{i}"], "dims": order})
        y = y.reshape(shape).transpose(order)
    inputs = [{"name": "x", "dtype": "f32", "shape": [210]}]
    op = cli.write("views.json", {"inputs": inputs, "nodes": nodes, "outputs": ["p49"]})
    np.save(cli.folder / "x.npy", x)
    cli("run", op, "--config", "default", "--input", "x.npy", "--output", "y.npy", "--output-path", "built")
    np.testing.assert_array_equal(np.load(cli.folder / "y.npy"), y)
    (source,) = cli.folder.glob("built/*/device/*.cpp")
    assert source.stat().st_size < 500_000


def test_a_cat_of_many_parts(cli):
    ends = [1 + i % 5 for i in range(70)]
    nodes = [{"name": f"s{end}", "op": "slice", "args": ["x"], "dim": 1, "end": end} for end in set(ends)]
    nodes += [{"name": f"p{i}", "op": "add", "args": [f"s{end}", i]} for i, end in enumerate(ends)]
    nodes.append({"name": "y", "op": "cat", "args": [f"p{i}" for i in range(len(ends))], "dim": 1})
    inputs = [{"name": "x", "dtype": "f32", "shape": [3, 5]}]
    op = cli.write("cat.json", {"inputs": inputs, "nodes": nodes, "outputs": ["y"]})
    np.save(cli.folder / "x.npy", x := np.arange(15, dtype=np.float32).reshape(3, 5))
    cli("run", op, "--config", "default", "--input", "x.npy", "--output", "y.npy", "--output-path", "built")
    expected = np.hstack([x[:, :end] + i for i, end in enumerate(ends)])
    np.testing.assert_array_equal(np.load(cli.folder / "y.npy"), expected)
    (stages,) = cli.folder.glob("built/*/stages.txt")
    assert stages.read_text().count("\nstage ") == 3


def test_an_onnx_file_of_empty_nodes(cli):
    empty_node, graph_of_40_mb = b"\x0a\x00", b"\x3a\x80\xb4\x89\x13"
    (cli.folder / "empty.onnx").write_bytes(b"\x08\x08" + graph_of_40_mb + empty_node * 20_000_000)
    code, printed = cli.in_500_mb("identify", "empty.onnx")
    assert (code, "the limit of 256 MiB" in printed) == (2, True)
