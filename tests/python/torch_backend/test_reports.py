"""AUTOTUNE_COLLECT_INFO and autotune.info."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from compiling import compiled

import autotune
from autotune import _collect, info

PROGRAM = """
import sys, torch

def function(x, w):
    return ((x @ w).relu().softmax(-1).erfinv().erfinv().digamma() + 1).sum()

function = torch.compile(function, backend="autotune")
for step in range(3):
    print("loss", function(torch.ones(4, 16), torch.ones(16, 16)).item(), end=" ", file=sys.stderr)
"""


def run_python(program, folder, **environment):
    (folder / "train.py").write_text(program)
    environment = os.environ | {"AUTOTUNE_HOME": str(folder / "store")} | environment
    done = subprocess.run(
        [sys.executable, "train.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_each_step_and_the_exit_are_restored_from_a_mixed_log(tmp_path):
    log = run_python(
        PROGRAM, tmp_path, AUTOTUNE_COLLECT_INFO="all, details;step,exit", AUTOTUNE_SERIALIZE_INFO="1"
    )
    reports = {(report.name, report.step): report.data for report in info.restore(log)}
    assert list(reports) == [(name, step) for step in (0, 1, 2, None) for name in info.NAMES]
    assert [reports["compile_count", step]["compiles"] for step in (0, 1, 2, None)] == [3, 0, 0, 3]
    assert reports["compile_count", None]["by_source"] == {f"{tmp_path}/train.py:5": 3}
    reasons = reports["fallback_reason", 1]["reasons"]
    assert [(group["op"], group["count"]) for group in reasons] == [("aten.erfinv", 2), ("aten.digamma", 1)]
    assert reports["subgraph_info", 2]["subgraphs"][0]["ops"] == ["aten.mm", "aten.relu"]
    assert reports["hit_rate", None] == {
        "cache": {"hits": 0, "total": 3, "rate": 0},
        "inputs": {"hits": 3, "total": 12, "rate": 0.25},
    }
    relation = reports["subgraph_relation", None]
    assert 'g0_0 -> g0_1 [label="float32[4, 16]"]' in relation["dot"]
    drawn = [".dot", ".svg"] if shutil.which("dot") else [".dot"]
    assert [os.path.splitext(path)[1] for path in relation["files"]] == drawn


def test_an_empty_history_and_marked_steps(tmp_path):
    program = "import autotune; autotune.profiler.step(); autotune.profiler.step()"
    log = run_python(program, tmp_path, AUTOTUNE_COLLECT_INFO="step,hit_rat,all")
    assert "has no 'hit_rat'" in log
    assert log.count("kernels from the cache: 0 of 0;") == 2
    assert "autotune compile_count, step 1: fused ops compiled: 0" in log
    assert os.listdir(tmp_path) == ["train.py"]


def test_without_graphviz_there_is_dot_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("AUTOTUNE_INFO_DIR", str(tmp_path))
    (path,) = _collect._draw("digraph {}")
    assert path.endswith(".dot")


def test_restore_passes_over_what_is_no_report(tmp_path):
    compiled(lambda x: x + 1)(torch.ones(3))
    reports = [info.report(name, details=True) for name in info.NAMES]
    lines = [report.serialize() for report in reports]
    noise = [lines[0][:-9], f"{info.TAG} 3", f'{info.TAG} {{"name": "hit_rate", "step": 0, "data": {{}}}}']
    text = "\r\n".join([*noise, f"[rank 0] {lines[0]}{lines[1]} tail", *lines[2:]])
    (tmp_path / "log").write_text(text, encoding="utf-16")
    for log in (text, text.encode() + b"\xff", text.splitlines(), tmp_path / "log"):
        assert info.restore(log) == reports
    with pytest.raises(autotune.BadInputError, match="no report 'hits'"):
        info.report("hits")


def test_breaks_recompiles_and_modules_are_named():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList([torch.nn.Linear(4, 4)])

        def forward(self, x):
            x = self.layers[0](x)
            torch._dynamo.graph_break()
            return x.sin()

    model = torch.compile(Model(), backend="autotune")
    with torch.no_grad():
        for rows in (2, 3):
            model(torch.ones(rows, 4))
    line = Model.forward.__code__.co_firstlineno
    (broken,) = info.report("graph_breaks").data["events"]
    assert (broken["source"], "graph_break" in broken["reason"]) == (f"{__file__}:{line + 2}", True)
    again = info.report("recompiles").data["events"]
    assert (len(again), again[0]["source"]) == (2, f"{__file__}:{line}")
    assert "size mismatch at index 0. expected 2, actual 3" in again[0]["reason"]
    assert info.report("subgraph_info").data["subgraphs"][0]["modules"] == ["layers.0"]
    assert "in module layers.0" in str(info.report("subgraph_info"))


def test_a_profile_has_the_ops_that_were_left_to_pytorch_and_its_shares_add_up(tmp_path):
    compiled = torch.compile(lambda x: torch.linalg.matrix_exp(x.sin()).cos(), backend="autotune")
    x = torch.ones(4, 4)
    compiled(x)
    with autotune.profiler.profile(tmp_path):
        torch.testing.assert_close(compiled(x), torch.linalg.matrix_exp(x.sin()).cos())
    (path,) = tmp_path.glob("*.summary.json")
    summary = json.loads(path.read_text())
    spans = {span["name"]: span for span in summary["spans"] if span["kind"] == "pytorch"}
    assert spans["aten.linalg_matrix_exp.default"]["shapes"][0]["shapes"] == "float32[4,4]"
    assert sum(row["self_ns"] for row in [*spans.values(), *summary["ops"]]) == spans["graph"]["total_ns"]
