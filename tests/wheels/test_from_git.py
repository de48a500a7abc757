"""pip builds the last commit from source, as it does for a git URL."""

import os
import sys

from old_linux import ROOT, VERSION, run

TUNE = """
import autotune, numpy as np
op = {"inputs": [{"name": "x", "dtype": "f32", "shape": [2]}],
      "nodes": [{"name": "y", "op": "neg", "args": ["x"]}], "outputs": ["y"]}
print(*autotune.tune(op, trials=2, store="store")(np.float32([1, 2])))
"""


def test_pip_installs_from_a_git_url(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path)
    # With the system's own compiler and tools, and none of ./dev's environment.
    run(tmp_path / "bin/pip", "install", f"git+{ROOT.as_uri()}", env=os.environ | {"PATH": os.defpath})
    assert run(tmp_path / "bin/autotune", "--version", env={}) == f"autotune {VERSION}\n"
    assert run(tmp_path / "bin/python", "-c", TUNE, cwd=tmp_path, env={}) == "[-1. -2.]\n"
