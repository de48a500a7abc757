"""A kill, a full disk or an error, at each write, sync and rename, leaves the old result or the new.

Each point gets one kind of fault, in rotation, and the log's many small writes are sampled. With
AUTOTUNE_TEST_EVERY_FAULT=1, every point gets all three.
"""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from stores import ADD_BIAS, FORMAT_1, committed, copy_of, logged

FAULTS = ("kill", "error", "full")
EVERY_FAULT = bool(os.environ.get("AUTOTUNE_TEST_EVERY_FAULT"))


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "disk_faults.so"
    subprocess.check_call(["cc", "-shared", "-fPIC", Path(__file__).parent / "disk_faults.c", "-o", library])
    return library


@pytest.fixture
def disk(cli, shim):
    """The folder in which faults happen."""
    folder = cli.folder.resolve() / "disk"
    folder.mkdir()
    # Until a fault is asked for, the shim only saves waiting for syncs.
    cli.env |= {"LD_PRELOAD": str(shim), "FAULT_UNDER": str(folder), "FAULT": "error", "FAULT_AT": "0"}
    return folder


def after_each_fault(cli, disk, *command):
    """Runs the command on the disk as it is now, once for each fault. Yields whether it claimed success."""
    saved = shutil.copytree(disk, cli.folder / "saved")

    def attempt(**variables):
        subprocess.check_call(["rm", "-rf", disk])  # a killed command's cleaner may be removing some of it
        shutil.copytree(saved, disk)
        return subprocess.run([cli.binary, *map(str, command)], env=cli.env | variables, capture_output=True)

    assert attempt(FAULT_LIST=str(cli.folder / "calls")).returncode == 0
    calls = (cli.folder / "calls").read_text().splitlines()
    sampled = [call.startswith("write") and "search.db" in call and not EVERY_FAULT for call in calls]
    points = [i + 1 for i in range(len(calls)) if not sampled[i] or i % 9 == 0]
    codes = set()
    for turn, point in enumerate(points):
        for fault in FAULTS if EVERY_FAULT else [FAULTS[turn % 3]]:
            done = attempt(FAULT=fault, FAULT_AT=str(point))
            print(fault, "at", point, calls[point - 1], done.stderr)
            assert done.returncode in (0, -signal.SIGKILL if fault == "kill" else 3)
            codes.add(done.returncode)
            yield done.returncode == 0
    assert codes >= {3, -signal.SIGKILL}


def rankings(cli, store):
    """By op, since all the buckets of a build change together."""
    by_op = {}
    for result in committed(cli, store):
        by_op.setdefault(result["name"], []).append(result)
    return by_op


def assert_old_or_new(now, old, new):
    for name in now.keys() | old.keys():
        assert now.get(name) in (old.get(name), new.get(name))


def test_import(cli, disk):
    source, store = copy_of("store", cli.folder / "source"), disk / "store"
    cli("export", "layer.0/RowSum", "--store", source, "--to", "short", "--topn", 1)
    cli("import", "short", "--store", store)
    old, new, trials = rankings(cli, store), rankings(cli, source), logged(source)
    for succeeded in after_each_fault(cli, disk, "import", source, "--store", store):
        assert_old_or_new(rankings(cli, store), new if succeeded else old, new)
        cli("import", source, "--store", store)
        assert (rankings(cli, store), logged(store)) == (new, trials)
    assert not list(store.glob("*.damaged"))


@pytest.mark.parametrize("exists", [False, True])
def test_export(cli, disk, exists):
    bundle = disk / "bundle"
    new = rankings(cli, copy_of("store", cli.store))
    if exists:
        shutil.copytree(FORMAT_1 / "bundle", bundle)
    old = rankings(cli, bundle)
    for succeeded in after_each_fault(cli, disk, "export", "--to", bundle):
        now = rankings(cli, bundle)
        assert_old_or_new(now, new if succeeded else old, new)
        assert exists or (now == new and (bundle / "bundle.json").exists()) or not bundle.exists()


def test_gc(cli, disk):
    store = copy_of("store", disk / "store")
    old = rankings(cli, store)
    for succeeded in after_each_fault(cli, disk, "gc", "--max-size", 0, "--store", store):
        assert_old_or_new(rankings(cli, store), {} if succeeded else old, {})
        cli("gc", "--max-size", 0, "--store", store)
        assert logged(store) == list(store.glob("kernels/*")) == []


def test_gc_on_a_disk_that_is_full_from_the_start(cli, disk):
    store = copy_of("store", disk / "store")
    trials = logged(store)
    cli.env |= {"FAULT": "full", "FAULT_AT": "1"}
    assert "too full" in cli("gc", "--max-size", 0, "--store", store).stderr
    assert list(store.glob("kernels/*")) == list(store.glob("names/*")) == [] and logged(store) == trials

    # Most file systems still let a file be written in place.
    cli.env["FAULT_SPARES"] = "search.db"
    before = (store / "search.db").stat().st_size
    cli("gc", "--max-size", 0, "--store", store)
    assert logged(store) == [] and (store / "search.db").stat().st_size <= before


def test_tune(cli, disk):
    store = disk / "store"
    tune = ["tune", ADD_BIAS, "--threads", 1, "--store", store, "--strategy", "random"]
    cli(*tune, "--trials", 1)
    old = committed(cli, store)
    for succeeded in after_each_fault(cli, disk, *tune, "--trials", 2):
        [now] = committed(cli, store)
        assert (now["trials"], len(now["top"]), now["provisional"]) == (2, 2, False) or (
            [now] == old and not succeeded
        )
        assert len(logged(store)) >= now["trials"]


def test_a_killed_export_leaves_no_temporary_folder(cli, disk):
    store = copy_of("store", cli.folder / "from")
    export = ("export", "--store", store, "--to", disk / "bundle")
    cli.env |= {"FAULT": "kill", "FAULT_AT": "12"}
    cli(*export, code=-signal.SIGKILL)
    deadline = time.monotonic() + 60
    while os.listdir(disk):
        assert time.monotonic() < deadline
        time.sleep(0.01)

    # As after a power cut, when nothing could clean up.
    cli.env["AUTOTUNE_WORKER_DIR"] = str(cli.temporary)
    cli(*export, code=-signal.SIGKILL)
    assert os.listdir(disk)
    del cli.env["AUTOTUNE_WORKER_DIR"]
    cli.env["FAULT_AT"] = "0"
    cli(*export)
    assert os.listdir(disk) == ["bundle"]
