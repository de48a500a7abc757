"""The lowered stages that a build folder holds, and the script that diffs such folders."""

import subprocess
import sys
from pathlib import Path

from product_ops import graph, node, tensor

ROOT = Path(__file__).parents[3]
OP = graph(
    [tensor("x", ["T", 40]), tensor("i", [3], "i64")],
    [
        node("rows", "index_select", "x", "i", dim=0),
        node("wide", "pad", "rows", pad=[2, 0]),
        node("y", "softmax", "wide", dim=1),
    ],
)
STAGES = """\
x_0in: f32[40*T]
i_1in: i64[3]
y_2out: f32[126]

stage 0 for i0 < 3:
  v0: bool = i1 - 2 < 0
  v1: bool = -1*i1 + 1 < 0
  v2: i64 = i_1in[i0] if v1
  v3: bool = lt(v2, 0)
  v4: i64 = T
  v5: bool = le(v4, v2)
  v6: bool = logical_or(v3, v5)
  v7: i64 = where(v6, 0, v2)
  v8: f32 = x_0in[i1 + 40*v7 - 2] if v1
  v9: bool = logical_and(v1, v6)
  v10: f32 = v8, failing with 1 if v9
  v11: f32 = where(v0, 0, v10)
  v12: f32 = maximum_number(-inf, v11)
  v13: f32 = amax(v12 for i1 < 42)
  v14: f32 = sub(v11, v13)
  v15: f32 = exp_nonpositive(v14)
  v16: f32 = sum(v15 for i1 < 42)
  v17: f32 = div(1, v16)
  v18: f32 = mul(v15, v17)
  y_2out[42*i0 + i1] = v18 for i1 < 42
"""


def test_a_build_folder_has_the_stages_as_text(cli):
    [result] = cli.json("compile", cli.write("op.json", OP), "--output-path", "kept", "--threads", 1)
    assert (cli.folder / result["folder"] / "stages.txt").read_text() == STAGES


def test_the_diff_of_sources_shows_only_what_differs(cli):
    other = cli.folder / "other"
    other.write_text(f'#!/bin/sh\nexec "{cli.binary}" "$@" --force-unknown\n')
    other.chmod(0o755)

    def diff(new):
        script = [sys.executable, ROOT / "bench/diff_sources.py", cli.binary, new]
        options = ["--only", "ops/rope", "--target", "cpu", "--configs", "1"]
        return subprocess.run([*script, *options], env=cli.env, capture_output=True, text=True)

    same, changed = diff(cli.binary), diff(other)
    assert (same.returncode, same.stdout) == (0, "0 of 1 builds differ\n"), same.stderr
    assert changed.returncode == 1
    assert "+++ new/ops/rope/cpu/default/device/attn_ro_pe_op_kernel.cpp" in changed.stdout
    assert "stages.txt" not in changed.stdout
