"""A model that was cut is called like any kernel."""

import os
import pickle
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import autotune
from autotune import _command

WEIGHTS = np.random.default_rng(0).standard_normal((5, 24, 24), dtype=np.float32) / 5
LAYERS = "\n".join(f"p{i} = MatMul (h{i}, w{i})\nh{i + 1} = Tanh (p{i})" for i in range(5))


def save_model(path, last="y = Add (h5, h1)"):
    header = '<ir_version: 8, opset_import: ["": 17]> deep (float[n,24] h0) => (float[n,24] y)'
    model = onnx.parser.parse_model(f"{header} {{ {LAYERS}\n{last} }}")
    model.graph.initializer.extend(numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(WEIGHTS))
    onnx.save(model, path)
    return path


def assert_right(kernel, rows):
    hidden = [np.random.default_rng(rows).standard_normal((rows, 24), dtype=np.float32)]
    for weight in WEIGHTS:
        hidden.append(np.tanh(hidden[-1] @ weight))
    np.testing.assert_allclose(kernel(hidden[0])[0], hidden[5] + hidden[1], atol=1e-5)


def test_tune_load_and_a_bundle(tmp_path):
    path, store, bundle = save_model(tmp_path / "deep.onnx"), tmp_path / "store", tmp_path / "bundle"
    kernel = autotune.tune(path, trials=1, threads=1, dims={"n": [2, 64]}, store=store)
    assert [tensor.name for tensor in kernel.inputs] == ["h0"]
    assert [piece["calls"] for piece in kernel.results[-1]["pieces"]] == [4, 1]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: assert_right(kernel, rows), [1, 300, 7, 64] * 10))

    subprocess.run([_command.PROGRAM, "export", path, "--store", store, "--to", bundle], check=True)
    shutil.rmtree(store)
    path.unlink()
    for served in (autotune.load("deep", store=bundle), autotune.load("deep.onnx", store=bundle)):
        assert_right(served, 5)
    assert_right(pickle.loads(pickle.dumps(kernel)), 5)

    piece = kernel.results[0]["op_id"]
    shutil.rmtree(bundle / "kernels" / piece)
    with pytest.raises(autotune.NotFoundError, match=piece):
        autotune.load("deep", store=bundle)


def test_a_loaded_model_takes_up_pieces_that_are_tuned_later(tmp_path):
    path = save_model(tmp_path / "deep.onnx")
    kernel = autotune.tune(path, budget=0, threads=1, dims={"n": 2}, store=tmp_path)
    assert_right(kernel, 2)
    assert kernel.provisional
    autotune.tune(path, trials=1, threads=1, dims={"n": 2}, store=tmp_path)
    kernel.refresh()
    assert not kernel.provisional
    assert_right(kernel, 2)


def test_a_model_with_a_gap_gives_no_kernel(tmp_path):
    path = save_model(tmp_path / "deep.onnx", "y = Det (h5)")
    with pytest.raises(autotune.BadInputError, match="'Det'"):
        autotune.tune(path, store=tmp_path)
    assert subprocess.call([_command.PROGRAM, path, "--store", tmp_path, "--dim=n=2", "--budget=0"]) == 1
    with pytest.raises(autotune.NotFoundError, match=r"only parts of the model.*'Det'"):
        autotune.load("deep", store=tmp_path)


def test_compile_joins_the_tuned_pieces_in_one_library(tmp_path):
    path = save_model(tmp_path / "deep.onnx")
    options = {"threads": 2, "dims": {"n": 64}, "store": tmp_path}
    tuned = autotune.tune(path, trials=3, **options)
    kernel = autotune.compile(path, **options)
    for rows in [1, 64, 300]:
        assert_right(kernel, rows)
    x = np.linspace(-1, 1, 64 * 24, dtype=np.float32).reshape(64, 24)
    assert np.array_equal(kernel(x)[0], tuned(x)[0])
    assert_right(autotune.compile(path, config="random:3", **options), 7)
    (line,) = _command.run(
        "compile", path, {"threads": 2, "store": tmp_path, "output-path": tmp_path / "kept"}
    )
    assert line["origin"] == "rank:1"


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def test_packed_weights_are_held_once_and_still_pickle_when_the_store_is_gone(tmp_path):
    weights = np.random.default_rng(0).standard_normal((5, 1024, 1024), dtype=np.float32) / 32
    header = '<ir_version: 8, opset_import: ["": 17]> wide (float[n,1024] h0) => (float[n,1024] h5)'
    model = onnx.parser.parse_model(f"{header} {{ {LAYERS} }}")
    model.graph.initializer.extend(numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(weights))
    onnx.save(model, path := tmp_path / "wide.onnx")
    subprocess.run(
        [_command.PROGRAM, path, "--store", tmp_path / "store", "--budget", "0", "--dim", "n=8"], check=True
    )
    expected = x = np.ones((8, 1024), np.float32)
    for weight in weights:
        expected = np.tanh(expected @ weight)

    kernel = autotune.load("wide", store=tmp_path / "store")
    before = resident_megabytes()
    np.testing.assert_allclose(kernel(x)[0], expected, atol=1e-4)
    assert resident_megabytes() - before < 10  # of the 20 that packing takes
    shutil.rmtree(tmp_path / "store")
    for served in (pickle.loads(pickle.dumps(kernel)), kernel):
        np.testing.assert_allclose(served(x[:1])[0], expected[:1], atol=1e-4)
