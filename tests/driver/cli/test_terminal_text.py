"""No name that comes from a file can drive the terminal."""

import json

import numpy as np
from stores import contents

NAME = "a\x1b]0;title\x07\x9b2J\x7f\r\u202eé"


def is_harmless(text):
    return not set(text) & set("\x1b\x07\x9b\x7f\u202e")


def test_every_command_escapes_names(cli):
    op = {
        "name": NAME,
        "inputs": [{"name": NAME + "x", "dtype": "f32", "shape": [4]}],
        "nodes": [{"name": NAME + "y", "op": "neg", "args": [NAME + "x"]}],
        "outputs": [NAME + "y"],
    }
    path = cli.write(NAME + ".json", op)
    np.save(cli.folder / "x.npy", np.ones(4, np.float32))
    cli.env["AUTOTUNE_PROFILE_DIR"] = "profile"
    assert r"a\x1b]0;title\x07\u009b2J\u007f\x0d\u202eéx" in cli("identify", path).stdout
    for code, *command in (
        (0, "identify", path),
        (0, "identify", path, "--json"),
        (0, "run", path, "--input", "x.npy", "--output", "y.npy"),
        (0, "tune", path, "--trials", 1, "--topn", 1),
        (0, "show"),
        (0, "log"),
        (0, "export", "--to", NAME),
        (0, "gc", "--dry-run", "--max-size", 1),
        (2, "identify", NAME + "absent"),
    ):
        done = cli(*command, code=code)
        assert is_harmless(done.stdout + done.stderr), command
    assert json.loads(cli("identify", path, "--json").stdout)["name"] == NAME
    summaries = [data for name, data in contents(cli.folder / "profile").items() if name.suffix == ".txt"]
    assert summaries and all(is_harmless(data.decode()) for data in summaries)
