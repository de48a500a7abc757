"""What `cmake --install` gives works from any prefix, and refers to nothing in the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).resolve().parents[2]
CONSUMER = Path(__file__).parent / "consumer"
ROW_SUM = {
    "name": "row_sum",
    "symbols": {"T": {"min": 1, "max": 64}},
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["T", 3]}],
    "nodes": [{"name": "y", "op": "sum", "args": ["x"], "dim": 1}],
    "outputs": ["y"],
}


def output_of(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True, **options)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", ROOT / "build", "--prefix", folder / "first", "--strip")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.glob("lib*/**/libautotune_runtime.so"))


@pytest.fixture(scope="module")
def store(prefix):
    """Made by the installed command, with no compiler on the path."""
    folder = prefix.parent / "store"
    environment = {"PATH": "", "AUTOTUNE_TIMING_LOCK": str(prefix.parent / "timing.lock")}
    command = [prefix / "bin/autotune", "-", "--trials=2", "--dim=T=8", "--target=cpu", f"--store={folder}"]
    output_of(*command, input=json.dumps(ROW_SUM), env=environment, cwd="/")
    return folder


def test_nothing_installed_names_the_checkout(prefix):
    files = [path for path in prefix.rglob("*") if path.is_file()]
    assert [path for path in files if f"{ROOT}/build".encode() in path.read_bytes()] == []


def test_the_library_is_small_and_exports_only_its_header(prefix, library):
    assert library.stat().st_size < 1_000_000
    headers = "".join((prefix / "include/autotune" / name).read_text() for name in ("runtime.h", "session.h"))
    declared = set(re.findall(r"(autotune_\w+)\(", headers))
    symbols = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert {symbol.split("@")[0] for symbol in symbols} - {"AUTOTUNE_1"} == declared
    needed = re.findall(r"NEEDED.*\[(\w[\w+]*)", output_of("readelf", "--dynamic", library))
    assert set(needed) <= {"libstdc++", "libm", "libgcc_s", "libc", "libdl", "libpthread", "ld"}


def test_a_c_program_builds_with_find_package(prefix, store, tmp_path):
    output_of("cmake", "-S", CONSUMER, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path)
    assert output_of(tmp_path / "serve", store, env={}) == "6 15\n"


def test_a_c_program_builds_with_pkg_config(library, store, tmp_path):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "autotune", env=environment))
    program = tmp_path / "serve"
    warnings = ["-Wall", "-Wextra", "-Werror"]
    output_of(
        "cc",
        "-std=c99",
        *warnings,
        CONSUMER / "serve.c",
        *flags,
        f"-Wl,-rpath,{library.parent}",
        "-o",
        program,
    )
    assert output_of(program, store, env={}) == "6 15\n"

    if os.uname().machine == "x86_64":
        older_cpu = {"AUTOTUNE_DISABLE_CPU_FEATURES": "sse3"}
        refused = subprocess.run([program, store], env=older_cpu, capture_output=True, text=True)
        assert (refused.returncode, "this machine lacks" in refused.stderr) == (4, True)


def test_a_bundle_and_the_library_are_all_that_a_server_needs(prefix, library, store):
    # Not under pytest's folder, which is closed to the user that serves.
    with tempfile.TemporaryDirectory() as folder:
        server = Path(folder)
        levels = ["--target=cpu,cpu:x86-64"] if os.uname().machine == "x86_64" else []
        environment = {"AUTOTUNE_TIMING_LOCK": str(prefix.parent / "timing.lock")}
        export = [prefix / "bin/autotune", "export", f"--store={store}", "--to", server / "made", *levels]
        output_of(*export, env=environment, umask=0o022)
        (server / "made").rename(server / "bundle")
        shutil.copy(library, server / "libautotune_runtime.so.1")
        output_of(
            "cc",
            CONSUMER / "serve.c",
            f"-I{prefix}/include",
            library,
            "-Wl,-rpath,$ORIGIN",
            "-o",
            server / "serve",
        )
        files = sorted(server.rglob("*"))
        output_of("chmod", "-R", "a-w", server)
        output_of("chmod", "a+rx", server, server / "serve", server / "libautotune_runtime.so.1")

        nobody = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}
        for cpu in ({}, {"AUTOTUNE_DISABLE_CPU_FEATURES": "sse3"}):
            assert output_of(server / "serve", "bundle", env=cpu, cwd=server, **nobody) == "6 15\n"
        assert sorted(server.rglob("*")) == files


def test_a_c_program_runs_a_model_and_then_needs_no_compiler(prefix, library, tmp_path):
    program, model, command = tmp_path / "session", tmp_path / "model.onnx", prefix / "bin/autotune"
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{prefix}/include", f"-Wl,-rpath,{library.parent}"]
    output_of("cc", CONSUMER / "session.c", *flags, library, "-o", program)
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[n] x) => (int64[1,?] at) { at = NonZero (x) }'
    onnx.save(onnx.parser.parse_model(text), model)
    printed = "x[n] -> at\ninput 'x' has rank 0, but the model takes rank 1\n1\n3\n"
    assert output_of(program, model, tmp_path / "store", command) == printed
    output_of(command, "export", model, "--store", tmp_path / "store", "--to", tmp_path / "bundle")
    assert output_of(program, model, tmp_path / "bundle", "no-such-command", env={}) == printed
