"""Ready-made stores for the tests of export, import, gc and report."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

FORMAT_1 = Path(__file__).parent / "format1"
ROW_SUM = FORMAT_1 / "row_sum.json"
ADD_BIAS = FORMAT_1 / "add_bias.onnx"
TRIALS = 29  # in its log
X = np.arange(8 * 40, dtype=np.float32).reshape(8, 40)

runs_the_fixture = pytest.mark.skipif(os.uname().machine != "x86_64", reason="its kernels are for x86-64")


def copy_of(kind, to):
    """Of the fixture's "store" or "bundle"."""
    return shutil.copytree(FORMAT_1 / kind, to)


def committed(cli, store):
    """What `show` lists, without the store's own path."""
    shown = cli("show", "--json", "--store", store)
    assert "damaged" not in shown.stderr
    return [json.loads(line) for line in shown.stdout.replace(str(store), "").splitlines()]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def logged(store):
    with closing(sqlite3.connect(store / "search.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return sorted(database.execute("SELECT * FROM trials"), key=repr)


def run(cli, op, store, *options):
    """Runs a fixture's op on 8 rows and checks the output. Gives the rank that ran, and the notes."""
    np.save(cli.folder / "x.npy", X)
    done = cli("run", op, "--input", "x.npy", "--output", "y.npy", "--store", store, "--json", *options)
    expected = X.sum(1) if op == ROW_SUM else X + np.arange(40)
    assert np.array_equal(np.load(cli.folder / "y.npy"), expected)
    return json.loads(done.stdout)["origin"], done.stderr


def winning_library(cli, store):
    """Of ROW_SUM at 8 rows, where rank 2 has another library."""
    [result] = cli.json("show", ROW_SUM, "--dim", "T=8", "--store", store)
    return Path(result["top"][0]["library"])


def flip_bit(path, offset=None, bit=0):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if offset is None else offset] ^= 1 << bit
    path.write_bytes(data)


def make_newer(store):
    with closing(sqlite3.connect(store / "search.db")) as database:
        database.execute("PRAGMA user_version = 99")
