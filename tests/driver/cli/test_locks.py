"""Locks hold under the rules of NFS, and one that cannot be taken is an error."""

import fcntl
import subprocess
from pathlib import Path

import pytest
from kernel_specs import write_kernel

ONE = ("--threads", 1, "--topn", 1, "--trials", 1)


@pytest.fixture(autouse=True)
def nfs(cli):
    library = cli.folder / "nfs_locks.so"
    subprocess.check_call(["cc", "-shared", "-fPIC", Path(__file__).parent / "nfs_locks.c", "-o", library])
    cli.env["LD_PRELOAD"] = str(library)


def test_a_search_waits_for_each_of_its_locks(cli):
    op = write_kernel(cli)
    [result] = cli.json("tune", op, *ONE)
    for path in (cli.env["AUTOTUNE_TIMING_LOCK"], cli.store / "locks" / result["key"]):
        with open(path, "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            process = cli.start("tune", op, *ONE, "--force")
            first_line = process.stderr.readline()
        process.communicate()
        assert "waiting" in first_line and process.returncode == 0

    for _ in range(2):
        cli("export", "--to", "bundle")
    assert not list(cli.folder.rglob(".tmp-lock"))


@pytest.mark.parametrize(("path", "says"), [("timing.lock", "AUTOTUNE_TIMING_LOCK"), ("/locks/", "/locks/")])
def test_nothing_is_timed_without_a_lock(cli, path, says):
    cli.env["LOCKS_FAIL_FOR"] = path
    error = cli("tune", write_kernel(cli), *ONE, code=3).stderr
    assert "cannot lock" in error and says in error
    assert cli.json("log") == []
