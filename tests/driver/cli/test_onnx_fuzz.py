"""Random ONNX programs against ONNX's reference evaluator. AUTOTUNE_ONNX_SEEDS=FIRST:END runs others."""

import os
import platform

import numpy as np
import onnx
import pytest
from cuda_ops import emulate
from onnx import helper
from onnx_steps import random_program
from safetensors.numpy import load_file, save_file

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SEEDS = range(*map(int, os.environ.get("AUTOTUNE_ONNX_SEEDS", "0:6").split(":")))
PROGRAMS_IN_A_MODEL = 30  # most of a small model's time is fixed cost
# The lengths of these lists share no factor, so that all their combinations come up.
OPSETS = [23, 18, 13, 23, 21, 11, 23]
TARGETS = ["cpu", "cpu", "cpu:x86-64" if platform.machine() == "x86_64" else "cpu", "cpu", "cuda"]
SYMBOLIC = [False, True, False]


def model_of(programs):
    graph = onnx.GraphProto()
    for program in programs:
        graph.MergeFrom(program.graph())
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", programs[0].opset)])
    helper.set_model_props(model, {"autotune.cut": "no"})
    return model


def faults(cli, programs, options):
    """A model that does not run is halved, until the program that stops it is found."""
    onnx.save(model_of(programs), cli.folder / "model.onnx")
    save_file({x.name: x.array.copy() for p in programs for x in p.inputs}, cli.folder / "in")
    try:
        cli("run", "model.onnx", "--input", "in", "--output", "out", *options)
    except AssertionError as failure:
        if len(programs) == 1:
            return [described(programs[0], str(failure))]
        half = len(programs) // 2
        found = faults(cli, programs[:half], options) + faults(cli, programs[half:], options)
        return found or [f"programs {programs[0].seed} to {programs[-1].seed} fail together: {failure}"]
    outputs = load_file(cli.folder / "out")
    assert outputs.keys() == {y.name for p in programs for y in p.outputs}
    return [described(p, fault) for p in programs if (fault := p.fault(outputs))]


def described(program, fault):
    return f"program {program.seed}: {fault}\n{onnx.printer.to_text(program.graph())[:2000]}"


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(cli, seed):
    opset, target, symbolic = (options[seed % len(options)] for options in (OPSETS, TARGETS, SYMBOLIC))
    first = seed * PROGRAMS_IN_A_MODEL
    programs = [random_program(first + i, opset, symbolic) for i in range(PROGRAMS_IN_A_MODEL)]
    if target == "cuda":
        emulate(cli)
    config = "default" if seed % 2 == 0 else f"random:{seed}"
    options = ["--target", target, "--config", config, "--threads", 1 + seed % 4 // 2]
    found = faults(cli, programs, options)
    assert not found, "\n".join([f"opset {opset}, {options}", *found])


def test_the_judge_sees_a_changed_element():
    programs = [random_program(seed, 23, symbolic=False) for seed in range(60)]
    for p in programs:
        outputs = {y.name: y.array for y in p.outputs}
        if (last := p.outputs[-1]).size > 0:
            changed = last.array.copy()
            changed.flat[-1] = 0 if np.abs(changed.flat[-1]) >= 0.5 else 100
            assert p.fault(outputs | {last.name: changed}), p.seed
