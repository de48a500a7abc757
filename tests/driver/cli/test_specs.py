"""Kernels that users write, through the commands."""

import json
import shutil

import numpy as np
import pytest
from cuda_ops import ROOT
from kernel_specs import QUICKLY, SCALE, SCALE_SOURCE, searched, trial_count, write_kernel
from safetensors.numpy import load_file, save_file


def run(cli, spec, inputs, *options):
    save_file(inputs, cli.folder / "in.safetensors")
    cli("run", spec, "--input", "in.safetensors", "--output", "out.safetensors", *options)
    return load_file(cli.folder / "out.safetensors")


def test_a_spec_goes_from_search_to_bundle(cli):
    spec = write_kernel(cli)
    (result,) = cli.json("tune", spec, *QUICKLY)
    assert (result["trials"], result["reference"], trial_count(cli)) == (3, "entry", 3)
    assert cli.json("tune", spec, "--threads", "1")[0]["cached"]
    assert cli.json("check", spec, "--configs", "2")[0]["ok"]
    assert cli.json("bench", spec, "--num-iterations", "5", "--no-floor")[0]["time_ns"] > 0

    cli("export", "--to", "bundle", spec)
    moved = shutil.move(spec.parent, cli.folder / "moved") / "spec.json"
    workers = cli.folder / "workers"
    workers.mkdir()
    (workers / "autotune-worker").symlink_to(cli.binary.parents[1] / "libexec/autotune/autotune-worker")
    cli.env["AUTOTUNE_WORKER_DIR"] = str(workers)  # so there is no Clang to read the signature
    x = np.arange(1025, dtype="f4")
    np.testing.assert_array_equal(run(cli, moved, {"x": x}, "--store", "bundle")["y"], 2 * x)


def test_a_stored_spec_needs_none_of_its_files(cli):
    spec = write_kernel(cli, '#include "../common/two.h"\n' + SCALE_SOURCE.replace("2 *", "TWO *"))
    (cli.folder / "common").mkdir()
    (cli.folder / "common/two.h").write_bytes(b"#define TWO 2  // zw\xf6\r\n")
    (identity,) = cli.json("identify", spec, "--source-to", "stored")
    for folder in ("common", "kernel"):
        shutil.rmtree(cli.folder / folder)
    assert cli.json("identify", "stored") == [identity]
    assert cli.json("check", "stored", "--configs", "1")[0]["ok"]


def test_the_id_follows_every_included_file_and_no_name(cli):
    source = '#if UNROLL == 8\n#include "rare.h"\n#endif\n#include <far.h>\n' + SCALE_SOURCE
    spec = write_kernel(cli, source, kernel=SCALE["kernel"] | {"options": ["-I", "include"]})
    (spec.parent / "include").mkdir()
    ids = set()
    for files in [
        {"rare.h": "", "include/far.h": '#include "deep.h"', "include/deep.h": ""},
        {"rare.h": " "},
        {"include/deep.h": " "},
    ]:
        for name, text in files.items():
            (spec.parent / name).write_text(text)
        ids.add(op_id := cli.json("identify", spec)[0]["op_id"])
    assert len(ids) == 3
    spec.write_text(json.dumps(json.loads(spec.read_text()) | {"name": "other", "comment": "x"}))
    assert cli.json("identify", spec)[0]["op_id"] == op_id
    assert cli.json("identify", spec, "--compile-options", "-DX")[0]["op_id"] != op_id


def test_a_forced_include_is_among_the_files(cli):
    kernel = SCALE["kernel"] | {"options": "-DONE=1 -include two.h -include stddef.h -iquote .."}
    spec = write_kernel(cli, SCALE_SOURCE.replace("2 *", "TWO *"), kernel=kernel)
    (spec.parent / "two.h").write_text('#include "far.h"')
    ids = set()
    for far, command in [("", ""), ("#define TWO (ONE + ONE)", ""), ("#define TWO (ONE + ONE)", " ")]:
        (cli.folder / "far.h").write_text(far)
        (cli.folder / "command.h").write_text(command)
        ids.add(cli.json("identify", spec, "--compile-options", "-include command.h")[0]["op_id"])
    assert len(ids) == 3
    assert cli.json("check", spec, "--configs", "1")[0]["ok"]


def test_a_pragma_in_a_string_uses_its_knob(cli):
    source = SCALE_SOURCE.replace("#pragma unroll UNROLL", '_Pragma("unroll UNROLL")')
    assert cli.json("identify", write_kernel(cli, source))[0]["name"] == "scale"


MISBEHAVING = """
extern "C" { void abort(); void exit(int); void* malloc(unsigned long); }
void scale(const float* x, float* y, int n) {
  static_assert(MODE != 1, "mode one is broken");
  if (MODE == 2) abort();
  if (MODE == 3) exit(0);
  if (MODE == 4) for (;;) {}
  if (MODE == 5) for (;;) *static_cast<volatile char*>(malloc(64 << 20)) = 1;
  for (int i = 0; i < n - (MODE == 6) + (MODE == 7); ++i) y[i] = 2 * x[i % n];
  if (MODE == 8) const_cast<float*>(x)[3] = 0;
  if (MODE == 9) y[5] *= 1.001f;
  if (MODE == 10) throw 1;
  if (MODE == 11) *static_cast<volatile char*>(malloc(200 << 20)) = 1;  // each call fits the limit
}
""" + SCALE_SOURCE[SCALE_SOURCE.index("void scale_reference") :]


def test_no_misbehaving_candidate_is_committed(cli):
    spec = write_kernel(cli, MISBEHAVING, knobs={"MODE": "range(12)"}, constraints=None)
    (result,) = cli.json("tune", spec, *QUICKLY, "--topn", "0", "--timeout", "300ms")
    assert [ranked["config"] for ranked in result["top"]] == [{"MODE": 0}]
    expected = {
        1: ("compile", "k.cpp:4:17: error: static assertion failed"),
        2: ("crash", "Aborted"),
        3: ("crash", "exited with status 0"),
        4: ("timeout", "still running"),
        5: ("crash", ""),
        6: ("wrong", "[1024]"),
        7: ("wrong", "past the end of output 'y'"),
        8: ("wrong", "wrote to input 'x'"),
        9: ("wrong", "[5]"),
        10: ("crash", "terminate"),
        11: ("crash", ""),
    }
    found = searched(cli, "MODE")
    for mode, (status, words) in expected.items():
        assert found[mode][0] == status and words in found[mode][1], found[mode]


@pytest.mark.parametrize("reference", [SCALE["reference"], None])
def test_when_all_fail_the_causes_are_counted(cli, reference):
    spec = write_kernel(cli, MISBEHAVING, knobs={"MODE": [2, 1, 3]}, constraints=None, reference=reference)
    error = cli("tune", spec, *QUICKLY, code=1).stderr
    assert "1 compile, 2 crash, 0 timeout, 0 wrong" in error and "mode one is broken" in error
    assert not list(cli.store.rglob("*.so"))


def test_errors_that_hide_the_signature_fail_only_their_configs(cli):
    spec = write_kernel(cli, "#if UNROLL == 1\nthis is not C++\n#endif\n" + SCALE_SOURCE)
    (result,) = cli.json("tune", spec, *QUICKLY)
    assert (result["failed"]["compile"], result["top"][0]["config"]["UNROLL"]) == (2, 8)

    error = cli("tune", write_kernel(cli, "this is not C++\n" + SCALE_SOURCE), code=1).stderr
    assert "2 compile, 0 crash, 0 timeout, 0 wrong" in error and "k.cpp:1:1: error" in error


def test_a_default_that_hangs_is_given_up_on_in_seconds(cli):
    source = 'extern "C" int pause();' + SCALE_SOURCE.replace("{", "{ pause();", 1)
    error = cli("check", write_kernel(cli, source, reference=None), code=1).stderr
    assert "still running after 5.08 s; --timeout" in error


def test_without_a_reference_the_default_judges_and_the_result_says_so(cli):
    spec = write_kernel(cli, MISBEHAVING, knobs={"MODE": [0, 9]}, constraints=None, reference=None)
    assert "the default config's output was the reference" in cli("tune", spec, *QUICKLY).stdout
    (result,) = cli.json("show", spec)
    assert (result["reference"], result["failed"]["wrong"]) == ("default", 1)

    spec = write_kernel(cli, MISBEHAVING, knobs={"MODE": [6, 0]}, constraints=None, reference=None)
    assert "leaves 1 of the 1025 elements of 'y' unwritten" in cli("tune", spec, *QUICKLY, code=1).stderr


@pytest.mark.parametrize(
    "statement", ["y[i] = MODE ? 0 : (getpid() * 2654435761U ^ i * 40503U) % 1009", "y[i] += x[i] + MODE"]
)
def test_a_default_that_does_not_repeat_itself_judges_nothing(cli, statement):
    source = f"""extern "C" int getpid();
    void scale(const float* x, float* y, int n) {{ for (int i = 0; i < n; ++i) {statement}; }}"""
    spec = write_kernel(cli, source, knobs={"MODE": [0, 1]}, constraints=None, reference=None)
    assert "of 'y', from the same inputs" in cli("tune", spec, *QUICKLY, code=1).stderr
    assert not list(cli.store.rglob("*.so"))


def test_an_in_place_argument_is_restored_for_every_call(cli):
    source = (
        "void bump(int* v) { if (v[0] != 7) __builtin_trap(); for (int i = 0; i < 64; ++i) v[i] += i + 1; }"
    )
    base = {"kernel": {"source": "k.cpp", "entry": "bump"}, "args": {"v": {"shape": [64], "fill": 7}}}
    spec = write_kernel(cli, source, base)
    assert sum(cli.json("tune", spec, *QUICKLY)[0]["failed"].values()) == 0
    np.testing.assert_array_equal(run(cli, spec, {"v": np.full(64, 7, "i4")})["v"], 8 + np.arange(64))


SUM = """
void sum(const float* x, float* total, long n) {
  float parts[WAYS] = {};
  for (long i = 0; i < n / (WAYS == 2 ? 2 : 1); ++i) parts[i % WAYS] += x[i];
  *total = 0;
  for (float part : parts) *total += part;
}
"""


@pytest.mark.parametrize("reference", [None, {"graph": "sum.json"}])
def test_another_order_of_summing_is_right_and_half_a_sum_is_not(cli, reference):
    graph = {
        "inputs": [{"name": "v", "dtype": "f32", "shape": [500, 400]}],
        "nodes": [{"name": "s", "op": "sum", "args": ["v"]}],
        "outputs": ["s"],
    }
    cli.write("kernel/sum.json", graph)
    arguments = {"x": {"shape": ["n"]}, "total": {"shape": [1], "write_only": True}, "n": 200000}
    base = {"kernel": {"source": "k.cpp", "entry": "sum"}, "knobs": {"WAYS": [1, 2, 64]}, "args": arguments}
    (result,) = cli.json("check", write_kernel(cli, SUM, base, reference=reference), code=1)
    assert {one["config"]["WAYS"]: one["status"] for one in result["configs"]} == {
        1: "ok",
        2: "wrong",
        64: "ok",
    }


def test_the_stencil_changes_its_tiling_with_no_recompile(cli):
    spec = json.loads((ROOT / "configs/kernels/stencil.json").read_text())
    folder = shutil.copytree(ROOT / "configs/kernels", cli.folder / "kernel")
    spec["knobs"] |= {"LANES": [4], "UNROLL": [1], "tile_columns": [16, 64]}
    spec["args"] |= {"rows": 37, "columns": 50}
    (folder / "stencil.json").write_text(json.dumps(spec))
    (result,) = cli.json("tune", folder / "stencil.json", *QUICKLY, "--threads", "2")
    assert (result["trials"], sum(result["failed"].values())) == (10, 0)
    assert sum(record["compile_seconds"] > 0 for record in cli.json("log", "--stage", "search")) == 1

    grid = np.random.default_rng(0).random((39, 52), "f4")
    around = grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
    out = run(cli, folder / "stencil.json", {"in": grid}, "--force-unknown")["out"]
    np.testing.assert_allclose(out, grid[1:-1, 1:-1] / 2 + around / 8, atol=1e-6)


def test_cpp_of_many_kinds(cli):
    source = """
    #include <vector>
    namespace ns {
    enum class Mode { Add, Subtract };
    struct Pair { float a, b; };
    static std::vector<int> table(3, 1);
    template <class T, int Factor>
    void mix(const Pair* pairs, T (*out)[2], const unsigned* at, void* room, Mode mode,
             const double& bias, int step, long twice) {
      thread_local std::vector<T> kept(1);
      if (reinterpret_cast<unsigned long>(out) % 64 != 0 || twice != 2 * step) __builtin_trap();
      T* copy = static_cast<T*>(room);
      for (int i = 0; i < 5; ++i) copy[i] = pairs[at[i]].a + (mode == Mode::Subtract ? -1 : 1) * pairs[i].b;
      for (int i = 0; i < 5; ++i) out[i][0] = out[i][1] = copy[i] * Factor * table[2] + bias + kept[0] + ZERO;
    }
    }"""
    base = {
        "kernel": {"source": "k.cpp", "entry": "ns::mix<double, FACTOR>", "alignment": 64},
        "knobs": {"FACTOR": [3], "ZERO": ["(1 - 1)"], "step": [1, 2]},
        "args": {
            "pairs": {"shape": [5]},
            "out": {"shape": [5], "write_only": True},
            "at": {"shape": [5]},
            "room": {"shape": [5], "dtype": "f64", "scratch": True},
            "mode": 1,
            "bias": 0.5,
            "twice": "2 * step",
        },
    }
    spec = write_kernel(cli, source, base)
    assert sum(cli.json("tune", spec, *QUICKLY)[0]["failed"].values()) == 0
    pairs, at = np.arange(10, dtype="f4").reshape(5, 2), np.array([4, 3, 2, 1, 0], "i4")
    expected = (pairs[at, :1] - pairs[:, 1:]) * 3 + 0.5
    np.testing.assert_array_equal(
        run(cli, spec, {"pairs": pairs, "at": at})["out"], np.repeat(expected, 2, 1)
    )


def test_a_kernel_that_assumes_alignment_gets_it(cli):
    check = "if ((unsigned long)x % 64 != 0) __builtin_trap();"
    source = SCALE_SOURCE.replace("{", "{" + check, 1)
    (result,) = cli.json("check", write_kernel(cli, source), "--configs", "1", code=1)
    assert result["failed"]["crash"] == 1
    source = source.replace(check, check + "x = (const float*)__builtin_assume_aligned(x, 64);")
    assert cli.json("check", write_kernel(cli, source), "--configs", "1")[0]["ok"]


ARGS = SCALE["args"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernel": {"source": "k.cpp", "entry": "scal"}}, "no function 'scal'; did you mean 'scale'?"),
        ({"args": {"x": ARGS["x"], "y": ARGS["y"]}}, "lacks 'n' of scale(const float * x, float * y, int n)"),
        ({"args": ARGS | {"m": 3}}, "has no argument 'm'"),
        ({"args": ARGS | {"x": 3}}, "'x' is a pointer"),
        ({"args": ARGS | {"n": {"shape": [1]}}}, "'n' is a number"),
        ({"args": ARGS | {"n": 1.5}}, "int cannot hold 1.5"),
        ({"args": ARGS | {"n": 2**31}}, "int cannot hold 2147483648"),
        (
            {"args": ARGS | {"x": {"shape": [9], "dtype": "f64"}}},
            "source says const float *, and the spec f64",
        ),
        ({"args": ARGS | {"x": ARGS["y"]}}, "the kernel cannot write it"),
        ({"args": ARGS | {"x": {"shape": [8], "strides": ["BLOCK"]}}}, "the same strides"),
        ({"args": ARGS | {"y": {"shape": [9], "writeonly": True}}}, "did you mean 'write_only'?"),
        ({"knobs": SCALE["knobs"] | {"UNROL": [1, 2]}}, "nothing uses the knob 'UNROL'"),
        ({"knobs": SCALE["knobs"] | {"Q2": [1, 2]}}, "nothing uses the knob 'Q2'\n"),
        ({"knobs": SCALE["knobs"] | {"BLOCK": []}}, "'BLOCK' has no values"),
        ({"constraints": ["BLOK > 1"]}, "'BLOK' is not defined; did you mean 'BLOCK'?"),
        ({"constraints": ["BLOCK < 0"]}, "no config that meets the constraints"),
        ({"constraints": ["__import__('os')"]}, "no function '__import__'"),
        ({"reference": {"entry": "other"}}, "does not have the signature of scale"),
        ({"tiling": {"header": "k.cpp", "struct": "Tiling"}}, "no struct 'Tiling'"),
    ],
)
def test_a_mistake_in_the_spec_is_named(cli, changes, message):
    source = SCALE_SOURCE + "void other(const double* x, double* y, int n) {}  // UNROL"
    assert message in cli("tune", write_kernel(cli, source, **changes), code=2).stderr


def test_a_knob_that_the_source_overrides_is_refused(cli):
    spec = write_kernel(cli, "#define BLOCK 256\n" + SCALE_SOURCE)
    assert "#ifndef BLOCK" in cli("tune", spec, code=2).stderr


def test_init_writes_a_spec_that_can_be_tuned(cli):
    (cli.folder / "k.cpp").write_text("#ifndef BLOCK\n#define BLOCK 32\n#endif\n" + SCALE_SOURCE)
    spec = json.loads(cli("init", "k.cpp").stdout)
    assert spec["kernel"] == SCALE["kernel"] and spec["reference"] == SCALE["reference"]
    assert (spec["knobs"]["BLOCK"][0], set(spec["knobs"]), list(spec["args"])) == (
        32,
        {"BLOCK", "UNROLL"},
        ["x", "y", "n"],
    )
    cli("init", "k.cpp", "--output", "specs/k.json")
    assert cli.json("check", "specs/k.json", "--configs", "2")[0]["ok"]
    assert "--force" in cli("init", "k.cpp", "--output", "specs/k.json", code=2).stderr
    assert "autotune init k.cpp" in cli("tune", "k.cpp", code=2).stderr
