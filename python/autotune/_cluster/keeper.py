"""A program that ties a search to its Ray worker, and then becomes it: `WORKER_PID FOLDER COMMAND...`.

A worker that is cancelled or lost is simply killed. Its search would go on holding the node's cores, and its
folder would stay for ever. This imports nothing of the package, so that it starts quickly.
"""

import ctypes
import os
import shutil
import signal
import sys
import time

_PR_SET_PDEATHSIG = 1


def _lives(process: int) -> bool:
    try:
        with open(f"/proc/{process}/stat", "rb") as status:
            return status.read().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False


def _remove_when_abandoned(folder: str, users: tuple[int, int]) -> None:
    """In a process of its own, since Ray may kill a worker's children and its group along with it."""
    if os.fork() != 0:
        return
    try:
        os.setsid()
        os.closerange(0, 3)  # the worker reads the search's output to its end
        while os.path.exists(folder) and any(map(_lives, users)):
            time.sleep(1)
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        os._exit(0)


def main(worker: str, folder: str, *command: str) -> None:
    _remove_when_abandoned(folder, (int(worker), os.getpid()))
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() == int(worker):
        os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
