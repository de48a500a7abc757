"""A spec's op id covers every header and library that its builds read."""

import json
import platform
import shutil
import subprocess

import numpy as np
import pytest
from kernel_specs import QUICKLY, write_kernel

LOOP = """
void gain(const float* x, float* y) {
#pragma unroll U
  for (int i = 0; i < 64; ++i) y[i] = x[i] * GAIN;
}
"""
ARGS = {"x": {"shape": [64]}, "y": {"shape": [64], "write_only": True}}


def write_spec(cli, head, options="", **knobs):
    kernel = {"source": "k.cpp", "entry": "gain", "options": options}
    return write_kernel(
        cli, head + "\n" + LOOP, {"kernel": kernel, "knobs": {"U": [1]} | knobs, "args": ARGS}
    )


def write(cli, name, text):
    path = cli.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def tuned_gain(cli, spec, *options):
    """Whether the store had it already, and what the committed kernel multiplies by."""
    (result,) = cli.json("tune", spec, *QUICKLY, *options)
    np.save(cli.folder / "x.npy", np.ones(64, np.float32))
    cli("run", spec, "--input", "x.npy", "--output", "y.npy", "--threads", 1, *options)
    return result["cached"], np.load(cli.folder / "y.npy")[0]


def assert_edits_are_seen(cli, spec, edit, *options):
    for gain in (2, 3):
        edit(gain)
        assert tuned_gain(cli, spec, *options) == (False, gain)
        assert tuned_gain(cli, spec, *options) == (True, gain)
    edit(2)
    assert tuned_gain(cli, spec, *options) == (True, 2)


def defines_gain(cli, name):
    return lambda gain: write(cli, name, f"#define GAIN {gain}\n")


@pytest.mark.parametrize("flag", ["-isystem", "-idirafter", "-I"])
@pytest.mark.parametrize("in_spec", [True, False])
def test_a_header_of_a_search_folder(cli, flag, in_spec):
    option = f"{flag} {cli.folder / 'include'}"
    spec = write_spec(cli, "#include <gain.h>", option if in_spec else "")
    options = [] if in_spec else [f"--compile-options={option}"]
    assert_edits_are_seen(cli, spec, defines_gain(cli, "include/gain.h"), *options)


@pytest.mark.parametrize("variable", ["CPATH", "CPLUS_INCLUDE_PATH"])
def test_a_header_that_the_environment_finds(cli, variable):
    def choose(gain):
        cli.env[variable] = str(defines_gain(cli, f"times{gain}/gain.h")(gain).parent)

    assert_edits_are_seen(cli, write_spec(cli, "#include <gain.h>"), choose)


def test_a_header_that_a_knob_names(cli):
    spec = write_spec(cli, "#include IMPL", IMPL=['"impl/plain.h"', '"impl/sum.h"'])

    def edit(gain):
        write(cli, "kernel/impl/plain.h", f"#define GAIN {gain}\n")
        write(cli, "kernel/impl/sum.h", f"#define GAIN ({gain - 1} + 1)\n")

    assert_edits_are_seen(cli, spec, edit)
    before = cli.json("identify", spec)[0]["op_id"]
    write(cli, "kernel/impl/sum.h", "#define GAIN (0 + 2)\n")
    assert cli.json("identify", spec)[0]["op_id"] != before


def test_a_header_above_a_linked_folder(cli):
    spec = write_spec(cli, '#include "linked/inner.h"')
    write(cli, "elsewhere/deep/inner.h", '#include "../config.h"\n')
    (spec.parent / "linked").symlink_to(cli.folder / "elsewhere/deep")
    assert_edits_are_seen(cli, spec, defines_gain(cli, "elsewhere/config.h"))


def test_a_new_header_that_hides_another(cli):
    spec = write_spec(cli, "#include <gain.h>", "-isystem first -isystem second")
    (spec.parent / "first").mkdir()
    defines_gain(cli, "kernel/second/gain.h")(2)
    assert tuned_gain(cli, spec) == (False, 2)
    defines_gain(cli, "kernel/first/gain.h")(3)
    assert tuned_gain(cli, spec) == (False, 3)


@pytest.mark.parametrize("kind", ["a", "so"])
def test_a_rebuilt_library(cli, kind):
    spec = write_spec(cli, 'extern "C" float factor();\n#define GAIN factor()', "-L. -lfactor")

    def build(gain):
        write(cli, "kernel/factor.c", f"float factor(void) {{ return {gain}; }}\n")
        archive = "cc -fPIC -c factor.c && ar rcD libfactor.a factor.o"
        command = archive if kind == "a" else "cc -fPIC -shared factor.c -o libfactor.so"
        subprocess.run(command, shell=True, cwd=spec.parent, check=True)

    assert_edits_are_seen(cli, spec, build)


def test_the_id_does_not_depend_on_where_the_files_lie(cli):
    spec = write_spec(cli, "#include <gain.h>", "-isystem include")
    defines_gain(cli, "kernel/include/gain.h")(2)
    moved = shutil.copytree(spec.parent, cli.folder / "far/away") / spec.name
    assert cli.json("identify", spec)[0]["op_id"] == cli.json("identify", moved)[0]["op_id"]


def has_avx2():
    with open("/proc/cpuinfo") as cpus:
        return platform.machine() == "x86_64" and " avx2 " in cpus.read()


@pytest.mark.skipif(not has_avx2(), reason="needs AVX2")
@pytest.mark.parametrize(
    ("head", "options", "needs_avx2"),
    [
        ("", "", False),
        ("", "-march=native", True),
        ("", "-mavx2", True),
        ('__attribute__((target("avx2"), noinline)) void gain(const float*, float*);', "", True),
    ],
)
def test_a_build_needs_the_features_that_it_was_compiled_with(cli, head, options, needs_avx2):
    spec = write_spec(cli, "#define GAIN 2\n" + head, options)
    cli("tune", spec, *QUICKLY, "--target", "cpu:x86-64")
    cli("export", "--to", "bundle")
    (manifest,) = (cli.folder / "bundle").glob("kernels/*/*/manifest.json")
    assert ("avx2" in json.loads(manifest.read_text())["manifest"]["build"]["features"]) == needs_avx2
