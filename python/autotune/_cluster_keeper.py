"""A program that stands between a Ray worker and its search: `WORKER_PID FOLDER COMMAND...`.

A worker that is cancelled or lost is simply killed. Its search would go on holding the node's cores, and its
folder would stay for ever. This imports nothing of the package, so that it starts quickly.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys

_PR_SET_PDEATHSIG = 1


def main(worker: str, folder: str, *command: str) -> int:
    os.setsid()  # Ray may kill the worker's whole group
    search = subprocess.Popen(command)
    stopped = False

    def stop(*_: object) -> None:
        nonlocal stopped
        stopped = True
        search.terminate()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != int(worker):
        stop()
    code = search.wait()
    if stopped:
        shutil.rmtree(folder, ignore_errors=True)
        return 128 + signal.SIGTERM
    return code if code >= 0 else 128 - code  # as a shell reports a signal


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
