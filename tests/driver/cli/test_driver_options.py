"""`compile` as a graph compiler calls it: with its own sources, and with flags in the environment."""

import ctypes
import re
from pathlib import Path

import pytest
from kernel_specs import trial_count, write_kernel

HEADER = "#pragma once\nstruct Tiling { int block; };\n#ifndef EXTRA\n#define EXTRA 0\n#endif\n"
HOST = (
    '#include "my_graph_tiling_data.h"\nextern "C" int plan(int n) { return Tiling{n / 2}.block + EXTRA; }\n'
)
KERNEL = """
#include "def.h"
#include "sub/helper.h"
extern "C" int plan(int);
extern "C" int kernel(int n) { return plan(n) * kTen; }
"""


@pytest.fixture
def given(cli):
    (cli.folder / "src/sub").mkdir(parents=True)
    files = {"def.h": HEADER, "host.cpp": HOST, "kernel.cpp": KERNEL, "sub/helper.h": "const int kTen = 10;"}
    for name, text in files.items():
        (cli.folder / "src" / name).write_text(text)
    return [
        "compile",
        "--tiling_def",
        "src/def.h",
        "--host_tiling=src/host.cpp",
        "--kernel",
        "src/kernel.cpp",
    ]


def library(cli, name):
    return ctypes.CDLL(str(cli.folder / name))


def test_given_sources_are_built_as_they_are(cli, given):
    options = [
        "--graph_name",
        "MyGraph",
        "--output_path",
        "kept",
        "--compile_options",
        "-DEXTRA=1",
        "--config_file=",
    ]
    (result,) = cli.json(
        *given, *options, "--output-file", "all.so", "--force_unknown", "No", "--soc_version", "cpu"
    )
    assert library(cli, "all.so").kernel(8) == 50
    assert (cli.folder / result["folder"] / "host/my_graph_tiling_func.cpp").read_text() == HOST
    assert (cli.folder / result["folder"] / "device/my_graph_op_kernel.cpp").read_text() == KERNEL
    assert not list(cli.temporary.iterdir())


def test_a_stage_builds_one_side(cli, given):
    cli(*given[:4], "--stage", "host", "--output-file", "host.so")
    assert library(cli, "host.so").plan(8) == 4 and not hasattr(library(cli, "host.so"), "kernel")
    (cli.folder / "src/host.cpp").write_text("broken")
    cli(*given, "--stage", "device", "--output-file", "device.so")
    with pytest.raises(OSError, match="undefined symbol: plan"):
        library(cli, "device.so")
    assert "unknown type name 'broken'" in cli(*given, "--output-file", "all.so", code=1).stderr
    assert not (cli.folder / "all.so").exists()
    assert "--kernel" in cli(*given[:4], "--output-file", "all.so", code=2).stderr


def test_a_config_file_reaches_given_sources_as_macros(cli, given):
    (cli.folder / "config").write_text("1\r\nEXTRA=3 block=8 # 12.5\r\n")
    cli(*given, "--config-file", "config", "--output-file", "all.so")
    assert library(cli, "all.so").kernel(8) == 70


def test_given_sources_with_nothing_to_search_are_built_as_they_are(cli, given):
    assert "need a spec" in cli("tune", *given[1:], code=2).stderr
    cli.env["AUTOFUSE_FLAGS"] = "--autofuse_enable_pgo=true"
    assert "--spec or --candidates" in cli(*given, "--output-file", "all.so", "--config-file", "none").stderr
    assert library(cli, "all.so").kernel(8) == 40


def test_a_graphs_kept_sources_can_be_given_again(cli):
    graph = {
        "inputs": [{"name": "x", "dtype": "f32", "shape": [64]}],
        "nodes": [{"name": "y", "op": "neg", "args": ["x"]}],
        "outputs": ["y"],
    }
    (kept,) = cli.json(
        "compile", cli.write("op.json", graph), "--graph-name", "Minus", "--output-path", "kept"
    )
    folder = cli.folder / kept["folder"]
    sources = {
        "tiling-def": "host/minus_tiling_data.h",
        "host-tiling": "host/minus_tiling_func.cpp",
        "kernel": "device/minus_op_kernel.cpp",
    }
    cli(
        "compile",
        *(f"--{name}={folder / path}" for name, path in sources.items()),
        "--output-file",
        "again.so",
    )
    assert hasattr(library(cli, "again.so"), "autotune_kernel_v1")
    (device,) = cli.json("compile", "op.json", "--stage", "device", "--output-path", "kept")
    assert not (cli.folder / device["folder"] / "host").exists()


def test_the_environment_asks_for_a_search_and_the_command_line_wins(cli):
    command = ["compile", write_kernel(cli), "--output-file", "k.so", "--trials", "3", "--threads", "1"]
    cli.env["AUTOFUSE_FLAGS"] = " --enable_autofuse=true ; --autofuse_enable_pgo = YES ;"
    cli.env["AUTOFUSE_DFX_FLAGS"] = "--autofuse_pgo_topn=1"
    assert cli.json(*command, "--autofuse_enable_pgo=n")[0]["origin"] == "default"
    assert not (cli.store / "search.db").exists()

    (cli.folder / "config").touch()  # as mktemp leaves it
    (result,) = cli.json(*command, "--config-file", "config")
    assert (result["origin"], trial_count(cli), len(cli.json("show")[0]["top"])) == ("rank:1", 3, 1)
    assert re.fullmatch(
        r'1\n\{"BLOCK":\d+,"UNROLL":\d\} # [\d.]+\n# tuned for .*\n', (cli.folder / "config").read_text()
    )


def test_a_config_file_chooses_an_ops_config(cli):
    command = ["compile", write_kernel(cli), "--output-file", "k.so", "--config-file", "config"]
    (cli.folder / "log").write_text(
        "BLOCK=64 UNROLL=1 # 5\nBLOCK=256 UNROLL=8 # nan\nBLOCK=256 UNROLL=1 # 9\n"
    )
    cli("select", "log", "--config-file", "config")
    assert cli.json(*command)[0]["config"] == {"BLOCK": 64, "UNROLL": 1}
    for text, message in [("BLOCK=64 # 1", "not a config file"), ("1\nBLOCK=3 # 1", "BLOCK cannot be '3'")]:
        (cli.folder / "config").write_text(text)
        assert message in cli(*command, code=2).stderr


@pytest.mark.parametrize(
    ("value", "options", "count", "warns"),
    [
        ("2", [], 2, False),
        ("0", [], 7, False),
        ("many", [], 5, True),
        ("-1", [], 5, True),
        ("2", ["--topn", "3"], 3, False),
    ],
)
def test_topn_comes_from_the_environment(cli, value, options, count, warns):
    (cli.folder / "log").write_text("".join(f"config {i} # {i}\n" for i in range(1, 8)))
    cli.env["AUTOFUSE_DFX_FLAGS"] = f"--other=1;--autofuse_pgo_topn={value}"
    done = cli("select", "log", *options)
    assert (len(done.stdout.splitlines()), "warning" in done.stderr) == (count, warns)


def test_debugging_keeps_the_build_folder_of_a_failure(cli, given):
    (cli.folder / "src/host.cpp").write_text("broken")
    cli.env["AUTOFUSE_DFX_FLAGS"] = "--codegen_compile_debug=True"
    folder = re.search(r"build folder in (.+)", cli(*given, "--output-file", "all.so", code=1).stderr)[1]
    assert [path.read_text() for path in Path(folder).rglob("*_tiling_func.cpp")] == ["broken"]


def test_select_reads_t4_as_other_tuners_write_it(cli):
    def result(block, invalidity, value, **times):
        return {
            "configuration": {"BLOCK": block},
            "times": times,
            "invalidity": invalidity,
            "correctness": 1,
            "measurements": [{"name": "time", "value": value, "unit": ""}],
        }

    results = [
        result("256", "correct", 9, compilation=1),
        result("8", "correctness", 1),
        result("64", "correct", [4, 6], compilation_time=1),
    ]
    cli(
        "select",
        cli.write("t4.json", {"metadata": {"timeunit": "microseconds"}, "results": results}),
        "--config-file",
        "config",
    )
    assert (cli.folder / "config").read_text() == '1\n{"BLOCK":"64"} # 5000\n'
    assert (
        cli.json("compile", write_kernel(cli), "--config-file", "config", "--output-file", "k.so")[0][
            "config"
        ]["BLOCK"]
        == 64
    )
