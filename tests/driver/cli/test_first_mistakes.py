"""The mistakes of a new user get an answer that says what to do next."""

import pytest


def graph(shape=(4,), **node):
    return {
        "inputs": [{"name": "x", "dtype": "f32", "shape": shape}],
        "nodes": [{"name": "y", "op": "neg", "args": ["x"]} | node],
        "outputs": ["y"],
    }


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        ("negate", 2, "did you mean 'negate.json'?"),
        ("bench negate", 2, "did you mean 'negate.json'?"),
        ("xyz", 2, "give the path of an op's .json or .onnx file"),
        ("absent/op.json", 2, "give the path of an op's .json or .onnx file"),
        ("model.py", 2, 'torch.compile(model, backend="autotune")'),
        ("model.onnx", 2, "export or download it again"),
        ("pointer.onnx", 2, "git lfs pull"),
        ("kernel.cl", 2, "`autotune init kernel.cl`"),
        ("x.npy", 2, "--input x.npy"),
        ("negate.json -o out", 2, "see `autotune tune --help`"),
        ("run negate.json x.npy", 2, "see `autotune run --help`"),
        ("run negate.json --output y.npy", 2, "--input NAME=FILE"),
        ("negate.json --dim T=4", 2, "its sizes are fixed"),
        ("open.json --dim batch=4", 2, "its symbols are N"),
        ("negate.json --store negate.json", 3, "set AUTOTUNE_HOME"),
        ("--profile absent", 2, "AUTOTUNE_PROFILE_DIR"),
        ("show", 0, "run `autotune OP` first"),
        ("show negate", 1, "`autotune show`"),
        ("export bundle", 1, "--to"),
    ],
)
def test_on_the_command_line(cli, arguments, code, advice):
    cli.write("negate.json", graph())
    cli.write("open.json", graph(["N"]))
    for name in ("model.py", "model.onnx", "kernel.cl", "x.npy"):
        (cli.folder / name).write_text("something else")
    (cli.folder / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert advice in cli(*arguments.split(), code=code).stderr


@pytest.mark.parametrize(
    ("op", "advice"),
    [
        (graph(op="fourier_transform"), "spell it with these: abs, "),
        (graph(op="softmax", axis=0), "did you mean 'dim'?"),
        (graph(op="add", args=["x", "bias"]), "add it to 'inputs' or 'nodes'"),
        (graph([-1]), "a size that varies is a symbol"),
    ],
)
def test_in_a_graph(cli, op, advice):
    assert advice in cli(cli.write("op.json", op), code=2).stderr
