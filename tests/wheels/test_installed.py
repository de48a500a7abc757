"""The wheels, installed on a machine that has nothing else."""

import json
import os
import shutil
import sys

import onnx
import pytest
from old_linux import ROOT, VERSION, OldLinux, run

ROW_SUM = {
    "name": "row_sum",
    "symbols": {"T": {"min": 1, "max": 64}},
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["T", 3]}],
    "nodes": [{"name": "y", "op": "sum", "args": ["x"], "dim": 1}],
    "outputs": ["y"],
}
RELU = '<ir_version: 8, opset_import: ["": 17]> g (float[n] x) => (float[n] y) { y = Relu (x) }'
CALL_BOTH = """
import autotune, numpy as np
kernel = autotune.load("row_sum", store="{0}")
x, y = np.float32([[1, 2, 3], [4, 5, 6]]), np.zeros(2, np.float32)
kernel(x, out=y)
print(*kernel(x=x), *kernel.__call__(x), y)
print(*autotune.InferenceSession("relu.onnx", store="{0}").run(None, {{"x": np.float32([-1, 2])}}))
"""
PRINTED_BY_BOTH = "[ 6. 15.] [ 6. 15.] [ 6. 15.]\n[0. 2.]\n"


@pytest.fixture(scope="module")
def bundle(tuner):
    (tuner.folder / "row_sum.json").write_text(json.dumps(ROW_SUM))
    onnx.save(onnx.parser.parse_model(RELU), tuner.folder / "relu.onnx")
    tuner("autotune", "row_sum.json", "--dim=T=8", "--trials=2", "--store=store")
    assert tuner.python(CALL_BOTH.format("store")) == PRINTED_BY_BOTH
    tuner("autotune", "export", "row_sum.json", "relu.onnx", "--store=store", "--to=bundle")
    return tuner.folder / "bundle"


def test_the_command_has_its_own_compiler_and_threads(tuner):
    assert tuner("autotune", "--version") == f"autotune {VERSION}\n"
    found = json.loads(tuner("autotune", "doctor", "--json"))
    for topic in ("clang", "threads"):
        assert found[topic]["ok"] and str(tuner.packages) in found[topic]["detail"]
    assert (tuner.venv / "share/man/man1/autotune.1").read_text() == tuner("autotune", "man")


def test_python_tunes_on_two_threads_and_its_errors_are_exceptions(tuner):
    shutil.copy(ROOT / "configs/ops/softmax.json", tuner.folder)
    script = """
import autotune, numpy as np
kernel = autotune.tune("softmax.json", trials=3, threads=2)
x = np.random.default_rng(0).standard_normal(kernel.inputs[0].shape, np.float32)
np.testing.assert_allclose(kernel(x)[0], np.exp(x) / np.exp(x).sum(-1, keepdims=True), rtol=1e-5)
kernel(x[:1])
"""
    assert "BadInputError: input 'x'" in tuner.python(script, code=1)


def test_a_bundle_is_served_with_no_compiler(server, bundle):
    shutil.copytree(bundle, server.folder / "bundle")
    shutil.copy(bundle.with_name("relu.onnx"), server.folder)
    assert server.python(CALL_BOTH.format("bundle")) == PRINTED_BY_BOTH
    assert server.python("import autotune; print(autotune.__version__)") == f"{VERSION}\n"


def test_the_runtime_says_where_the_compiler_is(server):
    onnx.save(onnx.parser.parse_model(RELU), server.folder / "new.onnx")
    for call in (f"tune({ROW_SUM})", f"load({ROW_SUM})", "InferenceSession('new.onnx')"):
        last_line = server.python(f"import autotune; autotune.{call}", code=1).splitlines()[-1]
        assert "UnavailableError" in last_line and "pip install autotune-kernels" in last_line
    assert "NotFoundError" in server.python("import autotune; autotune.load('absent.onnx')", code=1)


def test_a_users_kernel_tunes_and_a_missing_header_names_its_package(tuner):
    source = shutil.copytree(ROOT / "tests/install/kernel_consumer", tuner.folder / "level")
    (result,) = tuner("autotune", source / "level.json", "--json").splitlines()[-1:]
    assert json.loads(result)["trials"] > 1
    (source / "level.c").write_text("#include <math.h>\n" + (source / "level.c").read_text())
    assert "apt install libc6-dev" in tuner("autotune", source / "level.json", code=1)


def test_types_are_checked_against_the_stubs(server, tmp_path):
    (tmp_path / "user.py").write_text("import autotune\nautotune.load('op', threads='2')(1.0)[0]\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", server.venv / "bin/python"]
    printed = run(*mypy, "user.py", cwd=tmp_path, code=1)
    assert 'Argument "threads" to "load"' in printed and "Found 1 error" in printed


def test_the_package_is_a_prefix_for_cmake(tuner, server, bundle, tmp_path):
    def built(name, machine):
        source = shutil.copytree(ROOT / "tests/install" / name, tmp_path / name)
        prefix = f"-DCMAKE_PREFIX_PATH={machine.packages}/autotune"
        run("cmake", "-G", "Ninja", "-S", source, "-B", source / "build", prefix)
        run("cmake", "--build", source / "build", env=os.environ | {"AUTOTUNE_HOME": str(tmp_path / "store")})
        return source / "build"

    assert run(built("consumer", server) / "serve", bundle, env={}) == "6 15\n"
    assert run(built("kernel_consumer", tuner) / "level") == "3 90\n"


@pytest.mark.parametrize("extra", ["cuda", "cuda12"])
def test_nvrtc_is_found_in_nvidias_wheels(extra, tmp_path):
    machine = OldLinux(tmp_path, "3.10")
    machine.pip_install("autotune-kernels")
    (tmp_path / "row_sum.json").write_text(json.dumps(ROW_SUM))
    compiling = ["autotune", "compile", "row_sum.json", "--target=cuda:sm_90", "--output-file=kernel.so"]
    assert "pip install 'autotune-kernels[cuda]'" in machine(*compiling, code=3)
    machine.pip_install(f"autotune-kernels[{extra}]")
    machine(*compiling)
    assert b"sm_90" in (tmp_path / "kernel.so").read_bytes()
