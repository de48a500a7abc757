"""Python may exit while a daemon thread is in a kernel."""

import subprocess
import sys

DAEMONS = """
import sys, threading, time
import numpy as np, autotune
kernel = autotune.load("layer.0/Affine", store=sys.argv[1], threads=2)
x, weight = np.ones((256, 24), np.float32), np.ones((24, 40), np.float32)
def serve(call):
    while True:
        call()
for call in (lambda: kernel(x, weight), lambda: kernel.prepare(weight), kernel.refresh):
    threading.Thread(target=serve, args=(call,), daemon=True).start()
time.sleep(0.1)
"""


def test_daemon_threads_do_not_abort_the_process(affine, affine_store):
    for _ in range(5):
        done = subprocess.run([sys.executable, "-c", DAEMONS, affine_store], capture_output=True, timeout=60)
        assert (done.returncode, done.stderr) == (0, b"")
