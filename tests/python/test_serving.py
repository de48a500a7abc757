"""Serving beside a tuner: provisional kernels, pending ops, and the loop through a profile."""

import json
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import autotune
from autotune._command import PROGRAM


def scaled(name, shape, factor=2, **more):
    return {
        "name": name,
        "inputs": [{"name": "x", "dtype": "f32", "shape": shape}],
        "nodes": [{"name": "y", "op": "mul", "args": ["x", factor]}],
        "outputs": ["y"],
        **more,
    }


ROWS = scaled("rows", ["T", 64], symbols={"T": {"min": 1, "max": 4096}})
QUICK = ("--trials", 1, "--topn", 1)


@pytest.fixture
def command(tmp_path):
    def run(*words, code=0, store="store"):
        words = [PROGRAM, *map(str, words), "--json", "--store", store]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == code, done.stderr
        run.stderr = done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def write(folder, op):
    path = folder / f"{op['name']}.json"
    path.write_text(json.dumps(op))
    return path


def call_until(condition, call):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        call()
        time.sleep(0.01)


def test_serve_profile_tune_and_the_same_process_runs_the_tuned_kernel(tmp_path, command, affine_op):
    command("defer", write(tmp_path, scaled("cold", [16])), "--threads", 1)
    command("defer", write(tmp_path, affine_op | {"name": "hot"}), "--threads", 1, "--dim", "T=256")
    cold, hot = (autotune.load(name, store=tmp_path / "store", threads=1) for name in ("cold", "hot"))
    room, weight = np.ones(257 * 24, np.float32), np.full((24, 40), 0.5, np.float32)
    x = room[(16 - room.ctypes.data) % 64 // 4 :][: 256 * 24].reshape(256, 24)  # 16 bytes into a line
    bound = hot.prepare(weight=weight)
    assert bound.provisional
    assert bound.buckets[0].time_ns is None

    with autotune.profiler.profile(tmp_path / "before"):
        for _ in range(5000):
            bound(x)
        for _ in range(3):
            cold(np.ones(16, np.float32))
    first, second = command("--topn", 2, "--budget", "1s", "--profile", "before")
    assert (first["name"], first["dims"], first["threads"], second["name"]) == ("hot", {"T": 256}, 1, "cold")
    assert (first["pending"]["calls"], first["pending"]["reason"]) == (5000, "default")
    assert first["pending"]["over_floor"] > 0
    assert first["pending"]["budget"] + second["pending"]["budget"] == pytest.approx(1)

    call_until(lambda: not bound.provisional, lambda: bound(x))
    with autotune.profiler.profile(tmp_path / "after"):
        assert (bound(x)[0] == 12).all()
    [summary] = (tmp_path / "after").glob("*.summary.json")
    [ran] = json.loads(summary.read_text())["ops"][0]["shapes"]
    assert (ran["served_by"], ran["config"]) == ("tuned", first["top"][0]["config"])

    assert command("--profile", "before") == []
    assert [one["cached"] for one in command("--profile", "before", "--force", *QUICK)] == [False, False]
    command(code=2)
    assert "nothing to tune" in command.stderr


def test_a_running_search_publishes_and_a_killed_one_stays_pending(tmp_path, command):
    path = write(tmp_path, ROWS)
    words = [PROGRAM, path, "--store", tmp_path / "store", "--dim=T=100", "--threads=1", "--trials=100000"]
    with subprocess.Popen([*words, "--cache=cold"], stdout=subprocess.DEVNULL) as search:
        try:
            call_until(lambda: any((tmp_path / "store/names").glob("*/[0-9a-f]*")), lambda: None)
        finally:
            search.send_signal(signal.SIGKILL)
    kernel = autotune.load("rows", store=tmp_path / "store")
    assert kernel.provisional
    assert kernel.buckets[0].time_ns > 0
    assert (kernel(np.ones((1, 64), np.float32))[0] == 2).all()

    results = {result["dims"]["T"]: result for result in command(*QUICK)}
    assert (results[100]["pending"]["reason"], results[1]["pending"]["reason"]) == ("provisional", "distant")
    assert kernel.refresh()
    assert len(list((tmp_path / "store/kernels").glob("*/*/manifest.json"))) == 1
    assert not kernel.provisional


def test_a_miss_is_pending_with_its_op(tmp_path, command):
    store = tmp_path / "store"
    (tmp_path / "configs/ops").mkdir(parents=True)
    write(tmp_path / "configs/ops", scaled("by_name", [8], 3))
    for op in (scaled("by_graph", [8]), "by_name", "misspelt"):
        with pytest.raises(autotune.NotFoundError):
            autotune.load(op, store=store, threads=1)
    results = command(*QUICK)
    assert {(one["name"], one["threads"], one["pending"]["reason"]) for one in results} == {
        ("by_graph", 1, "miss"),
        ("by_name", 1, "miss"),
    }
    assert "misspelt" in command.stderr
    assert autotune.load("by_graph", store=store)(np.ones(8, np.float32))[0][0] == 2
    assert not any((store / "pending/ops").iterdir())
    assert [one["cached"] for one in command("--threads", 1, *QUICK)] == [True]  # configs/ops, at last


def test_a_bundles_profile_brings_its_ops_to_another_store(tmp_path, command):
    command("tune", write(tmp_path, ROWS), "--dim", "T=2", "--threads", 1, *QUICK)
    command("export", "--to", "bundle")
    files = sorted((tmp_path / "bundle").rglob("*"))
    with autotune.profiler.profile(tmp_path / "profile"):
        kernel = autotune.load("rows", store=tmp_path / "bundle")
        for rows in (2, 500, 510, 520):
            kernel(np.ones((rows, 64), np.float32))
        with pytest.raises(autotune.NotFoundError):
            autotune.load(scaled("absent", [4]), store=tmp_path / "bundle")
    assert sorted((tmp_path / "bundle").rglob("*")) == files
    shutil.rmtree(tmp_path / "bundle")

    results = command("--profile", "profile", *QUICK, store="elsewhere")
    assert [(one["name"], one["dims"], one["pending"]["calls"]) for one in results] == [
        ("rows", {"T": 500}, 3),
        ("absent", {}, 1),
    ]


def test_a_small_budget_leaves_the_coldest_pending(tmp_path, command):
    paths = [write(tmp_path, scaled(f"op{size}", [size])) for size in (8, 16, 24, 32, 40)]
    command("defer", *paths, "--threads", 1)
    first = command("--budget", "0.1s", "--topn", 1)
    assert "the 4 hottest of 5 pending ops" in command.stderr
    [last] = command(*QUICK)
    assert {one["name"] for one in [*first, last]} == {path.stem for path in paths}


def test_a_pending_op_keeps_its_compile_options(tmp_path, command):
    options = (write(tmp_path, ROWS), "--threads", 1, "--dim", "T=2", "--compile-options=-DONE -DTWO")
    command("defer", *options)
    [pending] = command(*QUICK)
    [again] = command("tune", *options, *QUICK)
    assert (again["cached"], again["key"]) == (True, pending["key"])


def test_tuning_one_size_after_an_upgrade_keeps_the_others(tmp_path, command):
    path = write(tmp_path, ROWS)
    for size, release in ((2, "-DOLD"), (64, "-DNEW")):  # an option makes a new build, as an upgrade does
        command("tune", path, "--dim", f"T={size}", "--threads", 1, "--compile-options", release, *QUICK)
    assert len(autotune.load("rows", store=tmp_path / "store", threads=1).buckets) == 2
    np.save(tmp_path / "x.npy", np.ones((2, 64), np.float32))
    command("run", path, "--input", "x.npy", "--output", "y.npy", "--threads", 1)
    assert not (tmp_path / "store/pending").exists()
    assert sorted(one["dims"]["T"] for one in command("bench", "--against-log")) == [2, 64]


def test_a_run_of_the_default_is_pending(tmp_path, command):
    np.save(tmp_path / "x.npy", np.ones((9, 64), np.float32))
    command("run", write(tmp_path, ROWS), "--input", "x.npy", "--output", "y.npy")
    [result] = command(*QUICK)
    assert (result["dims"], result["pending"]["reason"]) == ({"T": 9}, "default")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "has no *.summary.json"),
        ("{", "a.summary.json is not a profile's summary"),
        ('{"ops": []}', "no list 'pending'"),
        ('{"pending":[{"op_id":"../x","name":"","reason":"","target":"","threads":1,"sizes":[]}]}', "op id"),
        ('{"pending":[{"op_id":"","name":"","reason":"","target":"","threads":0,"sizes":[]}]}', "range"),
    ],
)
def test_a_bad_profile_is_refused(tmp_path, command, text, message):
    (tmp_path / "profile").mkdir()
    if text is not None:
        (tmp_path / "profile/a.summary.json").write_text(text)
    command("--profile", "profile", code=2)
    assert message in command.stderr


def test_gc_spares_a_kernel_for_as_long_as_it_is_loaded(command, tmp_path):
    for name, factor in (("served", 2), ("idle", 3)):
        command("tune", write(tmp_path, scaled(name, [64], factor)), *QUICK)
    script = "import autotune; kernel = autotune.load('served', store='store'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as server:
        server.stdout.readline()
        [while_served] = command("gc", "--max-age", 0)
        server.kill()
    [afterwards] = command("gc", "--max-age", 0)
    assert [[item["name"] for item in one["removed"]] for one in (while_served, afterwards)] == [
        ["idle"],
        ["served"],
    ]
