"""Budgets, pending ops, warm stores and bundles."""

import json
import platform
import subprocess

import pytest
import torch
from compiling import compiled, fallbacks

from autotune import _command, _history, info
from autotune._torch import fused_op


def function(x):
    return (x * 2).softmax(-1)


def autotune(*words):
    done = subprocess.run([_command.PROGRAM, *map(str, words), "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def run_anew(shape=(8, 32), **options):
    """Nothing but the store outlives a reset, so this stands for another process."""
    torch.compiler.reset()
    _history.graphs.clear()
    x = torch.randn(shape)
    torch.testing.assert_close(compiled(function, **options)(x), function(x))
    return info.report("compile_count").data["compiles"]


def forbid_compiling_and_timing(monkeypatch):
    monkeypatch.setattr(_command, "PROGRAM", "/nonexistent")
    monkeypatch.setattr(fused_op, "time_ratio", None)


def test_a_budget_of_zero_leaves_ops_pending_for_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_anew(budget=0, store=tmp_path) == 1
    assert not (tmp_path / "search.db").exists()
    (tuned,) = autotune("--topn", 2, "--trials", 3, "--store", tmp_path)
    assert tuned["name"].startswith("mul_softmax_")
    assert (tuned["cached"], tuned["trials"], tuned["threads"]) == (False, 3, torch.get_num_threads())
    forbid_compiling_and_timing(monkeypatch)
    assert run_anew(budget=0, store=tmp_path) == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 target")
def test_the_target_that_was_asked_for_is_the_one_served(tmp_path, monkeypatch):
    served = []
    make = fused_op.FusedOp.__init__
    monkeypatch.setattr(
        fused_op.FusedOp, "__init__", lambda *args: served.append(args[3].target) or make(*args)
    )
    assert [run_anew(store=tmp_path, target=target) for target in ("cpu", "cpu:x86-64", "cpu:x86-64")] == [
        1,
        1,
        0,
    ]
    assert served == ["cpu", "cpu:x86-64", "cpu:x86-64"]


@pytest.mark.parametrize("ratio", [0.5, 2])
def test_the_faster_side_is_kept_in_a_store_and_in_its_bundle(tmp_path, monkeypatch, ratio):
    store, bundle = tmp_path / "store", tmp_path / "bundle"
    measure = fused_op.time_ratio
    monkeypatch.setattr(fused_op, "time_ratio", lambda *args: ratio if measure(*args) > 0 else None)
    reasons = ["PyTorch's kernel measured faster"] if ratio > 1 else []
    assert run_anew(budget=0.2, topn=1, store=store) == 1
    assert list(fallbacks().values()) == reasons
    autotune("export", "--to", bundle, "--store", store)

    forbid_compiling_and_timing(monkeypatch)
    for source in (store, bundle):
        assert run_anew(budget=0.2, store=source) == 0
        assert list(fallbacks().values()) == reasons
    assert run_anew((3, 5), store=bundle) == 0
    assert list(fallbacks().values()) == ["the bundle lacks its fused op"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budgett": 1}, "no option 'budgett'"),
        ({"budget": -1}, "budget takes seconds"),
        ({"threads": 0}, "threads takes a whole number"),
        ({"target": "x86-64-v3"}, "target takes text such as"),
        ({"store": 3}, "store takes a path"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=message):
        compiled(function, **options)(torch.randn(2, 2))
