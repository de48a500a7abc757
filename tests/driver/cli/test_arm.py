"""Kernels and the runtime for aarch64, made on x86-64 and run by QEMU. The hard cases run there too."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attention_ops
import numpy as np
import product_ops
import pytest
from arm_emulator import ARM, BUILD, NEEDS_QEMU, QEMU, ROOT, arm_programs, cmake, emulate_arm
from product_ops import graph, linear, node, tensor
from stores import ADD_BIAS, ROW_SUM, X, copy_of

if TYPE_CHECKING:
    from conftest import Cli

pytestmark = NEEDS_QEMU


def serve(
    cli: "Cli", bundle: str, name: str, *inputs: np.ndarray[Any, Any]
) -> subprocess.CompletedProcess[str]:
    """By a C program on the cross-built runtime."""
    command = [*QEMU, str(arm_programs() / "serve_files"), bundle, name]
    for index, values in enumerate(inputs):
        values.tofile(cli.folder / f"input{index}")
        command += [f"input{index}", "x".join(map(str, values.shape))]
    return subprocess.run(command, cwd=cli.folder, env=cli.env, capture_output=True, text=True, timeout=300)


def served(cli: "Cli", bundle: str, name: str, *inputs: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    done = serve(cli, bundle, name, *inputs)
    assert (done.returncode, done.stdout) == (0, ARM + "\n"), done.stderr
    return np.fromfile(cli.folder / "output", np.float32)


def test_one_bundle_serves_both_architectures(cli: "Cli") -> None:
    copy_of("store", cli.store)
    notes = cli("export", "--to", "bundle", "--target", f"cpu:x86-64,{ARM}").stderr
    assert f"cannot run {ARM} code" in notes
    for rows in (X, X[:1], np.tile(X, (8, 1))):
        assert np.array_equal(served(cli, "bundle", "layer_0_row_sum", rows), rows.sum(1))
    assert np.array_equal(served(cli, "bundle", "add_bias", X), (X + np.arange(40)).ravel())
    np.save(cli.folder / "x.npy", X)
    cli("run", ROW_SUM, "--input", "x.npy", "--output", "y.npy", "--store", "bundle")
    assert np.array_equal(np.load(cli.folder / "y.npy"), X.sum(1))


def test_a_product_is_served_on_threads(cli: "Cli") -> None:
    op = cli.write("op.json", linear("M", 150, 300, symbols={"M": {"min": 1, "max": 256}}, name="product"))
    cli("defer", op, "--threads", 3)
    emulate_arm(cli)
    assert "verified in an emulator" in cli("export", "--to", "bundle", "--target", ARM).stderr
    random = np.random.default_rng(0)
    a, b = (random.integers(-8, 9, shape).astype(np.float32) for shape in [(203, 300), (300, 150)])
    assert np.array_equal(served(cli, "bundle", "product", a, b), (a @ b).ravel())


def test_each_runtime_refuses_the_other_architecture(cli: "Cli") -> None:
    copy_of("store", cli.store)
    cli("export", ADD_BIAS, "--to", "for_x86")
    done = serve(cli, "for_x86", "add_bias", X)
    assert done.returncode > 0
    assert "is for x86-64, and this machine is aarch64" in done.stderr

    cli("export", ADD_BIAS, "--to", "for_arm", "--target", ARM)
    refusal = cli("compile", ADD_BIAS, "--store", "for_arm", "--output-file", "a.so", code=1).stderr
    assert "is for aarch64, and this machine is x86-64" in refusal


@pytest.mark.parametrize("command", ["tune", "bench"])
def test_an_emulator_never_times(cli: "Cli", command: str) -> None:
    emulate_arm(cli)
    assert f"cannot run {ARM} code" in cli(command, ADD_BIAS, "--target", ARM, code=3).stderr


def test_check_needs_an_emulator(cli: "Cli") -> None:
    assert f"cannot run {ARM} code" in cli("check", ADD_BIAS, "--target", ARM, code=3).stderr


def test_the_runtime_installs_alone(tmp_path: Path) -> None:
    arm_programs()
    cmake("--install", BUILD, "--prefix", tmp_path)
    assert (tmp_path / "include/autotune/runtime.h").exists()
    [library] = tmp_path.glob("lib*/libautotune_runtime.so.1")
    assert library.read_bytes()[18] == 183  # EM_AARCH64


OBJDUMP = shutil.which("llvm-objdump-19")


@pytest.mark.needs(OBJDUMP, "llvm-19")
@pytest.mark.parametrize(
    ("op", "instruction"),
    [("matmul", r"fmla\s+v\d+\.4s"), ("softmax", r"fmul\s+v\d+\.4s"), ("column_sum", r"fadd\s+v\d+\.4s")],
)
def test_kernels_use_neon(cli: "Cli", op: str, instruction: str) -> None:
    cli("compile", ROOT / f"configs/ops/{op}.json", "--target", ARM, "--output-file", "op.so")
    assembly = subprocess.check_output([str(OBJDUMP), "-d", cli.folder / "op.so"], text=True)
    assert re.search(instruction, assembly)


def calls_to_the_c_library(dtype: str) -> dict[str, Any]:
    nodes = [node(name, name, "x") for name in ("sin", "cos", "tanh", "erf", "expm1", "exp", "log")]
    nodes += [node(f"power_{base}", "pow", base, "x") for base in (2, 10)]
    nodes += [node("power", "pow", "x", "z"), node("rest", "remainder", "x", "z")]
    inputs = [tensor("x", [67], dtype), tensor("z", [67], dtype)]
    return graph(inputs, nodes, [one["name"] for one in nodes])


SCHEDULES = {
    **{name: product_ops.OPS[name] for name in ("edges", "one_row", "bf16_odd_depth", "f16", "quantised")},
    **{name: attention_ops.OPS[name] for name in ("odd_widths", "causal_f16", "grouped_decoding")},
    **{f"library_{dtype}": calls_to_the_c_library(dtype) for dtype in ("f32", "f64")},
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_against_the_reference(cli: "Cli", name: str) -> None:
    emulate_arm(cli)
    cli("check", cli.write("op.json", SCHEDULES[name]), "--target", ARM, "--threads", 2, "--configs", 1)


def test_the_emulator_finds_a_wrong_result(cli: "Cli") -> None:
    emulate_arm(cli)
    np.save(cli.folder / "x.npy", X)
    np.save(cli.folder / "y.npy", X.sum(1) + 1)
    cli("check", ROW_SUM, "--input", "x.npy", "--expect", "y.npy", "--target", ARM, "--configs", 1, code=1)


def test_a_users_kernel(cli: "Cli") -> None:
    emulate_arm(cli)
    cli("check", ROOT / "configs/kernels/blur.json", "--target", ARM, "--configs", 1)
