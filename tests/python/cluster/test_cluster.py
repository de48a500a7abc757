"""`tune_many` and `tune-many`, on a Ray cluster of two nodes."""

import fcntl
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
from local_cluster import PROGRAM, Cluster, finish, living_parents, wait_until

import autotune

WEIGHT = np.arange(8, dtype=np.float32)
EMULATOR = Path(PROGRAM).resolve().parents[1] / "tests/emulator"


def scale_op(name, factor):
    return {
        "name": name,
        "inputs": [{"name": "x", "dtype": "f32", "shape": [64, 48]}],
        "nodes": [{"name": "y", "op": "mul", "args": ["x", factor]}],
        "outputs": ["y"],
    }


def write_op(folder, name, factor):
    (folder / f"{name}.json").write_text(json.dumps(scale_op(name, factor)))
    return f"{name}.json"


def write_model(folder):
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 18]>
        weighted (float[T,8] x) => (float[T,8] y) { y = Mul (x, w) }"""
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "w"))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)


def write_spec(folder):
    (folder / "include").mkdir(parents=True)
    (folder / "include/step.h").write_text("constexpr float kStep = STEP;")
    (folder / "shift.cpp").write_text(
        """#include "step.h"
        void shift(const float* x, float* y) {
          for (int i = 0; i < 8; i += WIDTH)
            for (int j = i; j < i + WIDTH; ++j) y[j] = x[j] + kStep;
        }"""
    )
    np.save(folder / "x.npy", WEIGHT)
    spec = {
        "kernel": {"source": "shift.cpp", "entry": "shift", "include_dirs": ["include"]},
        "knobs": {"WIDTH": [1, 2]},
        "args": {"x": {"shape": [8], "file": "x.npy"}, "y": {"shape": [8], "write_only": True}},
    }
    (folder / "shift.json").write_text(json.dumps(spec))


def search_rows(folder):
    with closing(sqlite3.connect(folder / "store/search.db")) as log:
        return log.execute("select count(*) from trials where stage = 'search'").fetchone()[0]


@contextmanager
def searches_held(cluster, device=""):
    """They start, and wait for their turn to time."""
    with open(f"{cluster.lock}{device}", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture
def no_cluster(tmp_path):
    return Cluster(tmp_path)


@pytest.fixture(scope="module")
def cluster():
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder:
        cluster = Cluster(Path(folder))
        try:
            cluster.add_node()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture
def second_node(cluster):
    yield cluster.add_node
    while len(cluster.nodes) > 1:
        cluster.nodes.pop().stop()


def test_ops_survive_a_lost_worker_and_a_lost_node(cluster, second_node, tmp_path):
    head, other = cluster.nodes[0], second_node()
    write_model(tmp_path)
    write_spec(tmp_path / "kernel")
    ops = [scale_op("doubled", 2), "model.onnx", "kernel/shift.json", scale_op("twice", 2)]
    options = {"address": head.address, "trials": 2, "dims": {"T": 4}, "compile_options": ["-DSTEP=5"]}
    script = f"""if True:
        import autotune, contextlib, json, sys
        with contextlib.redirect_stdout(sys.stderr):  # Ray prints each loss
            results = autotune.tune_many({ops}, **{options})
        print(json.dumps(results))"""
    with searches_held(cluster):
        caller = cluster.start(sys.executable, "-c", script, cwd=tmp_path)
        wait_until(lambda: caller.poll() is not None or (head.searches() and other.searches()))
        assert caller.poll() is None, caller.communicate()
        # Three ops wait and each node has two cores, yet it runs one.
        ((search, worker),), ((other_search, _),) = head.searches().items(), other.searches().items()
        (tmp_path / "weights").rename(tmp_path / "hidden")
        shutil.rmtree(tmp_path / "kernel")
        os.kill(worker, signal.SIGKILL)
        other.kill()
        wait_until(lambda: not {search, other_search} & set(living_parents()))
    (results,) = finish(caller)
    (tmp_path / "hidden").rename(tmp_path / "weights")

    assert [(one["name"], one["dims"], one["cached"]) for one in results] == [
        ("doubled", {}, False),
        ("weighted", {"T": 4}, False),
        ("shift", {}, False),
        ("twice", {}, True),
    ]
    assert all(Path(one["top"][0]["library"]).is_relative_to(tmp_path / "store") for one in results)
    assert search_rows(tmp_path) == 6
    x = np.ones((64, 48), np.float32)
    for name in ["doubled", "twice"]:
        assert np.array_equal(autotune.load(name, store=tmp_path / "store")(x)[0], x * 2)
    assert np.array_equal(autotune.load("shift", store=tmp_path / "store")(WEIGHT)[0], WEIGHT + 5)
    assert np.array_equal(autotune.load("weighted", store=tmp_path / "store")(WEIGHT[None])[0], [WEIGHT**2])

    wait_until(lambda: not any(cluster.folder.glob("autotune-*")))

    options = ["--dim=T=4", "--compile-options=-DSTEP=5", f"--threads={results[0]['threads']}"]
    (local,) = cluster.autotune("model.onnx", *options, cwd=tmp_path)
    assert (local["cached"], local["key"]) == (True, results[1]["key"])


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it hides a feature of x86")
def test_each_kind_of_hardware_is_searched_once(cluster, second_node, tmp_path):
    op = write_op(tmp_path, "doubled", 2)
    (first,) = cluster.autotune(op, "--trials=2", "--threads=1", cwd=tmp_path)
    second_node(AUTOTUNE_DISABLE_CPU_FEATURES="sse4.2")

    results = cluster.autotune("tune-many", op, "--trials=2", "--threads=1", cwd=tmp_path)
    assert sorted((one["key"] == first["key"], one["cached"]) for one in results) == [
        (False,) * 2,
        (True,) * 2,
    ]
    assert len(cluster.autotune("show", op, cwd=tmp_path)) == 2
    assert search_rows(tmp_path) == 4

    # A search resumes from the trials that the caller has.
    results = cluster.autotune("tune-many", op, "--trials=3", "--threads=1", cwd=tmp_path)
    assert [one["trials"] for one in results] == [3, 3]
    assert search_rows(tmp_path) == 6


def test_a_models_pieces_are_tasks_that_share_its_budget(cluster, tmp_path):
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 18], metadata_props: ["autotune.cut" : "yes"]>
        net (float[T,8] x, float[8,512] a, float[512,4] b) => (float[T,4] y) {
            h = MatMul (x, a)
            y = MatMul (h, b)
        }"""
    )
    onnx.save(model, tmp_path / "net.onnx")
    options = ["net.onnx", "--dim=T=64", "--threads=1", "--budget=1h", "--trials=2"]
    *pieces, whole = cluster.autotune("tune-many", *options, cwd=tmp_path)
    assert [(one["trials"], one["cached"]) for one in pieces] == [(2, False)] * 2
    assert {one["op_id"]: one["best_ns"] for one in whole["pieces"]} == {
        one["op_id"]: one["best_ns"] for one in pieces
    }
    x, a, b = (np.ones(shape, np.float32) for shape in [(3, 8), (8, 512), (512, 4)])
    assert np.array_equal(autotune.load("net", store=tmp_path / "store")(x, a, b)[0], x @ a @ b)

    for command in ["tune", "tune-many"]:
        assert [one["cached"] for one in cluster.autotune(command, *options, cwd=tmp_path)] == [True] * 3
    searches = cluster.autotune(*options, "--budget=2h", "--pieces=list", cwd=tmp_path)
    assert 3600 < sum(one["budget"] for one in searches) <= 7200


def test_a_gpu_is_held_and_the_loss_of_its_only_node_is_reported(cluster, second_node, tmp_path):
    doubles = {"LD_LIBRARY_PATH": str(EMULATOR), "AUTOTUNE_NVRTC": str(EMULATOR / "libfake_nvrtc.so")}
    node = second_node(1, FAKE_CUDA_FOLDER=str(tmp_path), **doubles)
    ops = [write_op(tmp_path, "doubled", 2), write_op(tmp_path, "triple", 3)]
    cluster.autotune("tune-many", ops[0], "--target=cuda", "--trials=1", cwd=tmp_path)

    with searches_held(cluster, ".gpu-0"):
        caller = cluster.start(PROGRAM, "tune-many", ops[1], "--target=cuda", cwd=tmp_path)
        (search,) = wait_until(node.searches)
        assert b"CUDA_VISIBLE_DEVICES=0" in Path(f"/proc/{search}/environ").read_bytes().split(b"\0")
        node.kill()
        assert re.search("triple on .*: every node .* was lost", finish(caller, code=3))
    (committed,) = cluster.autotune("show", cwd=tmp_path)
    assert (committed["name"], committed["target"][:4]) == ("doubled", "cuda")


def test_an_op_that_fails_costs_no_other(cluster, tmp_path):
    broken = scale_op("broken", 0) | {
        "inputs": [{"name": "x", "dtype": "i32", "shape": [4], "range": [0, 0]}],
        "nodes": [{"name": "y", "op": "floor_divide", "args": ["x", "x"]}],
    }
    (tmp_path / "broken.json").write_text(json.dumps(broken))
    write_op(tmp_path, "doubled", 2)
    assert "abacus" in cluster.autotune("tune-many", ".", "--target=abacus", cwd=tmp_path, code=2)
    assert "broken on " in cluster.autotune("tune-many", ".", "--trials=1", cwd=tmp_path, code=1)
    assert [one["name"] for one in cluster.autotune("show", cwd=tmp_path)] == ["doubled"]

    # Only its search finds that this op does not suit the target.
    (tmp_path / "fill.cu").write_text("__global__ void fill(float* y) { y[0] = 1; }")
    spec = {"kernel": {"source": "fill.cu", "entry": "fill"}, "args": {"y": {"shape": [1]}}}
    (tmp_path / "fill.json").write_text(json.dumps(spec | {"grid": [1], "block": [1]}))
    ops = ["fill.json", write_op(tmp_path, "triple", 3), "--target=cpu"]
    assert "fill on " in cluster.autotune("tune-many", *ops, "--trials=1", cwd=tmp_path, code=2)
    assert sorted(one["name"] for one in cluster.autotune("show", cwd=tmp_path)) == ["doubled", "triple"]


def test_with_no_op_the_pending_ones_are_tuned_as_they_were_served(cluster, tmp_path):
    write_model(tmp_path)
    cluster.autotune("defer", "model.onnx", "--dim=T=5", "--threads=1", cwd=tmp_path)
    (result,) = cluster.autotune("tune-many", "--trials=2", cwd=tmp_path)
    assert [result[key] for key in ("name", "dims", "threads", "trials")] == ["weighted", {"T": 5}, 1, 2]
    assert "nothing to tune" in cluster.autotune("tune-many", cwd=tmp_path, code=2)


def test_an_interrupt_ends_the_searches_and_leaves_the_callers_connection(cluster, tmp_path):
    script = f"""if True:
        import autotune, ray, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        ray.init("auto")
        try:
            autotune.tune_many({scale_op("doubled", 2)})
        except KeyboardInterrupt:
            print("connected:", ray.is_initialized(), flush=True)
            signal.pause()"""
    with searches_held(cluster), cluster.start(sys.executable, "-c", script, cwd=tmp_path) as caller:
        try:
            (search,) = wait_until(cluster.nodes[0].searches)
            caller.send_signal(signal.SIGINT)
            assert caller.stdout.readline() == "connected: True\n"
            wait_until(
                lambda: search not in living_parents() and not any(cluster.folder.glob("autotune-*")), 30
            )
        finally:
            caller.kill()


def test_mistakes_are_found_without_a_cluster(no_cluster, tmp_path):
    op = write_op(tmp_path, "doubled", 2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"--address=127.0.0.1:{silent.getsockname()[1]}"
        for arguments, code, words in [
            (["absent.json", address], 2, "absent.json"),
            (["--dim=T=4", address], 2, "no op has a symbol 'T'"),
            (["--budget=soon", address], 2, "--budget"),
            (["--store=/dev/null/store", address], 3, "/dev/null/store"),
            (["--address=local"], 2, "HOST:PORT"),
            ([address], 3, "cannot join the Ray cluster"),
        ]:
            assert words in no_cluster.autotune("tune-many", op, *arguments, cwd=tmp_path, code=code)

    without_ray = "import sys, autotune; sys.modules['ray'] = None; autotune.tune_many(['doubled.json'])"
    assert "autotune-kernels[ray]" in finish(
        no_cluster.start(sys.executable, "-c", without_ray, cwd=tmp_path), 1
    )
    del no_cluster.environment["AUTOTUNE_PYTHON"]
    no_cluster.environment["PATH"] = str(tmp_path)
    assert "AUTOTUNE_PYTHON" in no_cluster.autotune("tune-many", op, cwd=tmp_path, code=3)


def test_a_packed_op_needs_no_other_file(no_cluster, tmp_path):
    write_model(tmp_path)
    identity = no_cluster.autotune("identify", "model.onnx", cwd=tmp_path)
    (line,) = no_cluster.autotune("pack", "model.onnx", "--to=sent", cwd=tmp_path)
    (tmp_path / "weights").unlink()
    packed = tmp_path / "sent" / line["op_id"] / line["file"]
    assert no_cluster.autotune("identify", packed, cwd=tmp_path) == identity
    packed.write_bytes(packed.read_bytes()[:-1])
    assert packed.name in no_cluster.autotune("identify", packed, cwd=tmp_path, code=2)
