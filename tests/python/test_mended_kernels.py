"""A kernel that an earlier release got wrong still opens, and the next `tune` replaces it."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import autotune

BEFORE = Path(__file__).parent / "before_mends"
LARGEST = np.finfo(np.float32).max


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="its kernels are for x86-64")
@pytest.mark.parametrize(
    ("file", "wrong", "right"),
    [("clip.onnx", [41, np.inf], [41, LARGEST]), ("quotient.json", [1 - 2**-24, np.inf], [1, np.inf])],
)
@pytest.mark.parametrize("by", ["name", "file"])
def test_it_opens_until_tune_replaces_it(tmp_path, file, wrong, right, by):
    store = shutil.copytree(BEFORE / "store", tmp_path / "store")

    def served():
        op = Path(file).stem if by == "name" else BEFORE / file
        [y] = autotune.load(op, store=store, threads=1)(np.array([41, np.inf], np.float32))
        return y.tolist()

    assert served() == wrong
    autotune.tune(BEFORE / file, store=store, threads=1, trials=1, topn=1, target="cpu:x86-64")
    assert served() == right
