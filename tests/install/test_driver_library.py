"""A C++ program builds against the installed driver library, and tunes with it from a moved prefix."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CONSUMER = Path(__file__).parent / "driver_consumer"


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    run("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.glob("lib*/**/libautotune_driver.so"))


def check_example(program, prefix, folder):
    """With no path, the workers can only be found from the library."""
    environment = {"PATH": "", "AUTOTUNE_TIMING_LOCK": str(folder / "timing.lock")}
    done = run(program, folder / "store", env=environment, cwd="/")
    assert (done.stdout, "2 trials" in done.stderr) == ("14 77\n", True)

    # The command takes the result for its own.
    graph = {
        "symbols": {"T": {"max": 64}},
        "inputs": [{"name": "x", "dtype": "f32", "shape": ["T", 3]}],
        "nodes": [
            {"name": "squares", "op": "pow", "args": ["x", 2]},
            {"name": "y", "op": "sum", "args": ["squares"], "dim": -1},
        ],
        "outputs": ["y"],
    }
    command = [prefix / "bin/autotune", "-", "--dim=T=8", "--json", f"--store={folder / 'store'}"]
    assert json.loads(run(*command, input=json.dumps(graph), env=environment).stdout)["cached"]


def test_the_example_builds_with_find_package_and_clang(prefix, tmp_path):
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_COMPILER=clang++-19"]
    run("cmake", "-S", CONSUMER, "-B", tmp_path, "-G", "Ninja", *settings)
    run("cmake", "--build", tmp_path)
    check_example(tmp_path / "tune_and_run", prefix, tmp_path)


def test_the_example_builds_with_pkg_config_and_gcc(prefix, library, tmp_path):
    environment = os.environ | {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "autotune-driver", "autotune", env=environment).stdout
    compiler = ["g++", "-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fvisibility=hidden"]
    program = tmp_path / "tune_and_run"
    rpath = f"-Wl,-rpath,{library.parent}"
    run(*compiler, CONSUMER / "tune_and_run.cpp", *shlex.split(flags), rpath, "-o", program)
    check_example(program, prefix, tmp_path)

    refused = subprocess.run([program, "/dev/null/store"], capture_output=True, text=True)
    assert (refused.returncode, "/dev/null" in refused.stderr) == (3, True)


def test_the_library_exports_only_its_header_and_loads_no_compiler(prefix, library):
    exported = run("nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols", library).stdout
    own = re.compile(r"((typeinfo|typeinfo name|vtable) for )?autotune::api::")
    assert [symbol for symbol in exported.splitlines() if not own.match(symbol)] == []
    assert not re.search("LLVM|clang", run("readelf", "--dynamic", library).stdout)
    header = (prefix / "include/autotune/driver.h").read_text()
    assert all(name.isidentifier() for name in re.findall(r'#include [<"](.*)[>"]', header))


def test_cmake_tunes_a_spec_for_a_target_or_takes_a_committed_header(prefix, tmp_path):
    source = shutil.copytree(CONSUMER.with_name("kernel_consumer"), tmp_path / "my source")
    environment = os.environ | {
        "AUTOTUNE_HOME": str(tmp_path / "store"),
        "AUTOTUNE_TIMING_LOCK": str(tmp_path / "timing.lock"),
    }

    def built(*options):
        run("cmake", "--build", tmp_path / "build", *options, env=environment)
        return run(tmp_path / "build/level").stdout

    configure = [
        "cmake",
        "-S",
        source,
        "-B",
        tmp_path / "build",
        "-G",
        "Ninja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    ]
    run(*configure)
    assert built() == "3 90\n"
    (source / "level.c").write_text((source / "level.c").read_text().replace("LEVEL *", "-LEVEL *"))
    assert built() == "1 -10\n"

    built("--target", "level_best_h_commit")
    run(*configure)
    (source / "level.json").write_text("never read")
    assert built("--clean-first") == "1 -10\n"
