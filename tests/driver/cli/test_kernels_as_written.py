"""Users' kernels in the forms that public code has: C, structs, results, open sizes, sequences."""

import json
from pathlib import Path

import numpy as np
import pytest
from kernel_specs import QUICKLY, searched, write_kernel
from safetensors.numpy import load_file

STYLES = sorted(
    path for path in (Path(__file__).parent / "styles").iterdir() if path.suffix not in (".h", ".md")
)


def spec_for(cli, source, entry, name="k.c", options=(), **keys):
    base = {"kernel": {"source": name, "entry": entry, "options": list(options)}}
    return write_kernel(cli, source, base, **keys)


def output_of(cli, spec, *options, **inputs):
    for name, array in inputs.items():
        np.save(cli.folder / f"{name}.npy", array)
    cli("run", spec, *(f"--input={name}={name}.npy" for name in inputs), "--output", "out.npy", *options)
    return np.load(cli.folder / "out.npy")


def statuses(cli, knob):
    return {value: status for value, (status, _) in searched(cli, knob).items()}


@pytest.mark.parametrize("source", STYLES, ids=lambda path: path.name)
def test_what_init_writes_tunes(cli, source):
    cli("init", source, "--output", "spec.json")
    (result,) = cli.json("tune", "spec.json", "--trials", 2, "--topn", 1, "--threads", 1)
    assert (result["trials"], sum(result["failed"].values())) == (2, 0)


def test_init_reads_extents_and_the_sizes_that_main_passes(cli):
    (spec,) = cli.json("init", Path(__file__).parent / "styles/gemm.c")
    assert [spec["args"][name] for name in ("ni", "nj", "nk", "A")] == [
        60,
        70,
        80,
        {"shape": [60, 80], "dtype": "f64"},
    ]
    (spec,) = cli.json("init", Path(__file__).parent / "styles/jacobi.c")
    assert (spec["kernel"]["entry"], list(spec["knobs"])) == ("jacobi_2d", ["STRIP"])


def test_a_c_file_is_c_unless_only_cpp_takes_it_or_the_spec_says(cli):
    args = {"y": {"shape": [1], "write_only": True}}
    source = "void f(int* y) { *y = sizeof('a'); }"
    assert output_of(cli, spec_for(cli, source, "f", args=args)) == 4
    assert output_of(cli, spec_for(cli, 'extern "C" ' + source, "f", args=args)) == 1
    as_cpp = {"kernel": {"source": "k.c", "entry": "f", "language": "c++"}, "args": args}
    assert output_of(cli, write_kernel(cli, source, as_cpp)) == 1


def test_a_tiling_struct_and_its_host_function_may_be_c(cli):
    source = """struct tiles { int n, block, count; };
    int plan(struct tiles* t) { t->count = t->n / t->block; return t->n % t->block; }
    void f(const struct tiles* t, const float* x, float* y) {
      for (int i = 0; i < t->count * t->block; ++i) y[i] = -x[i];
    }"""
    args = {"x": {"shape": ["n"]}, "y": {"shape": ["n"], "write_only": True}, "n": 12}
    tiling = {"struct": "tiles", "host": "plan"}
    cli("tune", spec_for(cli, source, "f", args=args, knobs={"block": [4, 3, 5]}, tiling=tiling), *QUICKLY)
    assert [statuses(cli, "block")[block] == "ok" for block in (4, 3, 5)] == [True, True, False]


SAXPY = """void saxpy(int n, float a, const float* restrict x, float* restrict y) {
  for (int i = 0; i < n / STEP * STEP; i++) y[i] += a * x[i];
}"""


def test_a_caller_passes_sizes_and_scalars_and_a_config_must_hold_at_odd_sizes(cli):
    args = {"a": {"value": 1.5, "runtime": True}, "x": {"shape": ["n"]}, "y": {"shape": ["n"]}}
    spec = spec_for(
        cli, SAXPY, "saxpy", args=args, knobs={"STEP": [1, 4]}, symbols={"n": {"min": 0, "max": 64}}
    )
    results = cli.json("tune", spec, "--dim", "n=8,64", *QUICKLY)
    assert [one["dims"] for one in results] == [{"n": 8}, {"n": 64}]
    assert statuses(cli, "STEP") == {1: "ok", 4: "wrong"}
    for n in (0, 5, 63):
        x = np.arange(n, dtype="f4")
        assert np.array_equal(output_of(cli, spec, a=np.float32(-3), x=x, y=x + 1), 1 - 2 * x)


def test_a_tile_longer_than_the_tuned_size_must_have_a_right_tail(cli):
    source = """void f(int n, const float* x, float* y) {
      int i = 0;
      for (; i + TILE <= n; i += TILE) for (int j = 0; j < TILE; ++j) y[i + j] = 2 * x[i + j];
      for (int j = 0; i + j < n; ++j) y[i + j] = 2 * x[j];
    }"""
    args = {"x": {"shape": ["n"]}, "y": {"shape": ["n"], "write_only": True}}
    spec = spec_for(cli, source, "f", args=args, knobs={"TILE": [1, 64, 512]}, symbols={"n": {"max": 1024}})
    cli("tune", spec, "--dim", "n=128", *QUICKLY)
    assert statuses(cli, "TILE") == {1: "ok", 64: "wrong", 512: "wrong"}


@pytest.mark.parametrize(("kind", "value"), [("float", 0), ("int", 0), ("int", 2)])
def test_a_config_must_not_assume_the_value_of_a_callers_number(cli, kind, value):
    source = f"void f({kind} a, float* y) {{ for (int i = 0; i < 9; ++i) y[i] *= 1 + (FAST ? {value} : a); }}"
    args = {"a": {"value": value, "runtime": True}, "y": {"shape": [9]}}
    cli("tune", spec_for(cli, source, "f", args=args, knobs={"FAST": [0, 1]}), *QUICKLY)
    assert statuses(cli, "FAST") == {0: "ok", 1: "wrong"}


@pytest.mark.parametrize("body", ["*y = abs(*x);", "auto t = -*x; *y = t;"])
def test_a_c_file_that_only_makes_sense_as_cpp_is_cpp(cli, body):
    args = {"x": {"shape": [1]}, "y": {"shape": [1], "write_only": True}}
    args["x"]["range"] = [-9, 0]
    source = f"#include <stdlib.h>\nvoid f(const float* x, float* y) {{ {body} }}"
    assert output_of(cli, spec_for(cli, source, "f", args=args), x=np.float32([-2.5])) == 2.5


@pytest.mark.parametrize(("entry", "options"), [("f<U>", []), ("f<S>", ["-DS=${U}"])])
def test_a_parameter_that_is_also_compiled_in_is_compiled_for_each_value(cli, entry, options):
    source = "template <int N> void f(float* y, int U) { *y *= N == U ? 2 : 3; }"
    spec = spec_for(cli, source, entry, "k.cpp", options, args={"y": {"shape": [1]}}, knobs={"U": [1, 2, 3]})
    cli("tune", spec, *QUICKLY)
    assert statuses(cli, "U") == {1: "ok", 2: "ok", 3: "ok"}


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("k.c", "#include <complex.h>\ntypedef float complex Z;"),
        ("k.cpp", "#include <complex>\nusing Z = std::complex<float>;"),
    ],
)
def test_a_complex_number_is_passed_and_returned(cli, name, start):
    source = start + "\nZ f(Z lambda, const Z* in) { return lambda * in[0] + in[1]; }"
    args = {"lambda": {"runtime": True}, "in": {"shape": [2]}}
    inputs = {"lambda": np.float32([0, 2]), "in": np.float32([[1, 3], [10, 20]])}
    assert output_of(cli, spec_for(cli, source, "f", name, args=args), **inputs).tolist() == [4, 22]
    (cli.folder / "z.c").write_text(source)
    if name == "k.c":
        assert cli.json("init", "z.c")[0]["args"]["lambda"] == {"runtime": True}


def test_a_parameter_may_have_the_name_of_a_python_keyword(cli):
    source = (
        """void f(int is, const float* in, float* out) { for (int i = 0; i < is; ++i) out[i] = 2 * in[i]; }"""
    )
    args = {"is": 3, "in": {"shape": ["is"]}, "out": {"shape": ["is"], "write_only": True}}
    back = [{"entry": "f", "args": {"in": "out", "out": "in"}}]
    spec = spec_for(cli, source, "f", args=args, then=back)
    np.save(cli.folder / "x.npy", np.float32([1, 2, 3]))
    cli("run", spec, "--input", "x.npy", "--output", "a.safetensors")
    assert load_file(cli.folder / "a.safetensors")["in"].tolist() == [4, 8, 12]


@pytest.mark.parametrize("parameter", ["float** rows", "long double a"])
def test_init_refuses_what_no_spec_can_pass(cli, parameter):
    (cli.folder / "k.c").write_text(f"void f({parameter}, float* y) {{ *y = 1; }}")
    assert "a spec can pass only" in cli("init", "k.c", code=2).stderr


def test_init_leaves_numbers_to_the_caller(cli):
    (cli.folder / "k.c").write_text(SAXPY.replace("STEP", "1"))
    cli("init", "k.c", "--runtime", "n,a", "--output", "spec.json")
    x = np.ones(3, "f4")
    assert output_of(cli, "spec.json", a=np.float32(4), x=x, y=x).tolist() == [5, 5, 5]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"constraints": ["n % STEP == 0"]}, "depends on a symbol"),
        ({"symbols": {"n": {"max": 2**31}}}, "cannot hold"),
        ({"symbols": {"n": {"min": 5, "max": 4}}}, "min <= max"),
        (
            {"args": {"n": 3, "a": 1, "x": {"shape": [3]}, "y": {"shape": [3]}}},
            "both a symbol and an argument",
        ),
        ({"args": {"a": "1 / n", "x": {"shape": ["n"]}, "y": {"shape": ["n"]}}}, "it can take only"),
        ({"objective": {"minimize": "tme"}}, "'tme' is not defined"),
        ({"then": [{"entry": "saxpy", "args": {"z": "x"}}]}, "no argument 'z'"),
        ({"files": {"../k.c": ""}}, "relative path"),
    ],
)
def test_a_mistake_is_named(cli, changes, message):
    keys = {"args": {"a": 1, "x": {"shape": ["n"]}, "y": {"shape": ["n"]}}, "knobs": {"STEP": [1, 4]}}
    spec = spec_for(cli, SAXPY, "saxpy", **keys | {"symbols": {"n": {"max": 64}}} | changes)
    assert message in cli("identify", spec, code=2).stderr


def test_a_struct_of_pointers_and_a_returned_result(cli):
    source = """struct Range { int first = 1, count; };
    struct Sparse { Range range; const int* index; const double* value; };
    double dot(const Sparse& a, const double* x) {
      double sum = 0;
      for (int k = a.range.first; k < a.range.count - DROP; ++k) sum += a.value[k] * x[a.index[k]];
      return sum;
    }"""
    args = {"a.range.count": 3, "a.index": {"shape": [3]}, "a.value": {"shape": [3]}, "x": {"shape": [4]}}
    spec = spec_for(cli, source, "dot", "k.cpp", args=args, knobs={"DROP": [0, 1]})
    cli("tune", spec, *QUICKLY)
    assert statuses(cli, "DROP") == {0: "ok", 1: "wrong"}
    inputs = {
        "a.index": np.int32([0, 3, 1]),
        "a.value": np.float64([9, 2, 5]),
        "x": np.float64([1, 10, 0, 100]),
    }
    assert output_of(cli, spec, **inputs) == 250


def test_a_sequence_shares_its_buffers(cli):
    source = """void parts(const float* x, float* partial, int n) {
      for (int i = 0; i < n; ++i) partial[i / B] = (i % B ? partial[i / B] : 0) + x[i];
    }
    void add(const float* in, float* total, int count) { while (count--) *total += in[count]; }
    void plain(const float* x, float* total, int n) { while (n--) *total += 3 * x[n]; }"""
    spec = spec_for(
        cli,
        source,
        "parts",
        then=[{"entry": "add", "args": {"in": "partial", "count": "ceil(n / B)"}}],
        repeat=3,
        symbols={"n": {"max": 100}},
        knobs={"B": [4, 7]},
        args={
            "x": {"shape": ["n"]},
            "partial": {"shape": ["ceil(n / B)"], "scratch": True},
            "total": {"shape": [1]},
        },
        reference={"entry": "plain"},
    )
    cli("tune", spec, "--dim", "n=100", *QUICKLY)
    assert statuses(cli, "B") == {4: "ok", 7: "ok"}
    assert output_of(cli, spec, x=np.ones(9, "f4"), total=np.float32([1])) == 28


@pytest.mark.parametrize("shape", [{"shape": [3, "n + PAD"]}, {"shape": [3, "n"], "padded": [4, "n + PAD"]}])
def test_a_shape_that_follows_a_knob_is_padded_with_zeros(cli, shape):
    source = """void f(int n, int pitch, const float* x, float* y) {
      for (int r = 0; r < 3; ++r) {
        float sum = 0;
        for (int c = 0; c < pitch; ++c) sum += x[r * pitch + c];
        for (int c = 0; c < pitch; ++c) y[r * pitch + c] = sum + c;
      }
    }"""
    args = {"n": 5, "pitch": "n + PAD", "x": shape, "y": shape | {"write_only": True}}
    spec = spec_for(cli, source, "f", args=args, knobs={"PAD": [0, 3]})
    x = np.arange(15, dtype="f4").reshape(3, 5)
    for pad in (0, 3):
        assert np.array_equal(
            output_of(cli, spec, "--config", f"PAD={pad}", x=x), x.sum(1)[:, None] + np.arange(5)
        )


def test_flags_and_template_arguments_are_knobs(cli):
    source = """template <int GAIN, class T> void f(T* y) {
    #ifdef __FAST_MATH__
      *y = 1000;
    #endif
      *y += GAIN * EXTRA;
    }"""
    knobs = {"GAIN": [2, 3], "MATH": ["", "-O2 -ffast-math"], "E": [5, 6]}
    spec = spec_for(
        cli,
        source,
        "f<GAIN, int>",
        "k.cpp",
        ["${MATH}", "-DEXTRA=${10 * E}"],
        args={"y": {"shape": [1]}},
        knobs=knobs,
    )
    assert output_of(cli, spec, "--config", "GAIN=3,E=6", y=np.int32([1])) == 181
    assert output_of(cli, spec, "--config", '{"MATH": "-O2 -ffast-math"}', y=np.int32([1])) == 1100


def test_only_the_listed_configs_are_tried(cli):
    cli(
        "tune",
        write_kernel(cli, knobs=None, configs=[{"UNROLL": 2, "BLOCK": 64}, {"UNROLL": 4, "BLOCK": 128}]),
        *QUICKLY,
    )
    assert statuses(cli, "BLOCK") == {64: "ok", 128: "ok"} and len(cli.json("log", "--stage", "search")) == 2


SPLIT = """#include <stdbool.h>
void split(int n, int* keys) {  /* the even ones first, in any order */
  for (int i = 0, evens = 0; i < n && MODE != 3; ++i) {
    if (keys[i] % 2) continue;
    const int even = keys[i], place = MODE == 1 ? 0 : evens;
    if (MODE != 2) keys[i] = keys[evens];
    keys[evens++] = keys[place];
    keys[place] = even;
  }
}
bool is_split(int n, const int* keys, const int* keys_before) {
  long sum = 0;
  for (int i = 0; i < n; ++i) sum += keys[i] - keys_before[i];
  for (int i = 1; i < n; ++i) if (keys[i - 1] % 2 && !(keys[i] % 2)) return false;
  return sum == 0;
}
int lax(const int* keys) { return 0; }"""


def test_a_verifier_judges_where_many_answers_are_right(cli):
    keys = {"args": {"n": 50, "keys": {"shape": ["n"]}}, "knobs": {"MODE": [0, 1, 2, 3]}}
    spec = spec_for(cli, SPLIT, "split", **keys, reference={"verifier": "is_split"})
    cli("tune", spec, *QUICKLY)
    assert statuses(cli, "MODE") == {0: "ok", 1: "ok", 2: "wrong", 3: "wrong"}
    cli("check", spec, "--config", "MODE=1")
    np.save(cli.folder / "keys.npy", np.arange(50, dtype="i4"))
    assert (
        "verifier refuses" in cli("check", spec, "--config", "MODE=2", "--input", "keys.npy", code=1).stdout
    )
    is_open = keys | {"args": {"keys": {"shape": ["n"]}}, "symbols": {"n": {"min": 0, "max": 50}}}
    cli(
        "check",
        spec_for(cli, SPLIT, "split", **is_open, reference={"verifier": "is_split"}),
        "--config",
        "MODE=1",
    )
    spec = spec_for(cli, SPLIT, "split", **keys, reference={"verifier": "lax"})
    assert "accepts outputs that no kernel wrote" in cli("tune", spec, *QUICKLY, code=1).stderr


@pytest.mark.parametrize(
    ("objective", "winner"),
    [
        ({"minimize": "error"}, 4),
        ({"maximize": "error"}, 1),
        ({"minimize": "1e4 + error"}, 4),
        ({"minimize": "error + 3.5 * bytes + 1e-6 * time"}, 2),
        ({"minimize": "bytes", "limits": ["error < 3"]}, 3),
    ],
)
def test_an_objective_picks_the_winner_and_times_stay_times(cli, objective, winner):
    source = """float f(const float* x, float* y, int* bytes) {
      *y = -*x;
      *bytes = LEVEL;
      return (4 - LEVEL) * (4 - LEVEL);
    }"""
    args = {"x": {"shape": [1]}, "y": {"shape": [1]}, "bytes": {"reported": True}}
    args["error"] = {"returned": True, "reported": True}
    spec = spec_for(cli, source, "f", args=args, knobs={"LEVEL": [1, 2, 3, 4]}, objective=objective)
    cli(
        "tune",
        spec,
        "--trials",
        2,
        "--threads",
        1,
        "--strategy",
        "exhaustive",
        code=1 if "limits" in objective else 0,
    )
    if "limits" in objective:
        assert "breaks the limit" in cli("compile", spec, "--emit=header", "--output-file=k.h", code=1).stderr
    (result,) = cli.json("tune", spec, *QUICKLY)
    assert result["top"][0]["config"] == {"LEVEL": winner}
    assert "holds only times" in cli("log", "--format", "text", code=2).stderr
    records = [one for one in cli.json("log") if one["status"] == "ok"]
    assert all(min(one["samples_ns"]) <= one["time_ns"] <= max(one["samples_ns"]) for one in records)
    assert all(one["resources"]["bytes"] == one["config"]["LEVEL"] for one in records)
    assert json.loads(cli.json("select", cli.store)[0]["config"]) == {"LEVEL": winner}


def test_an_objective_needs_the_meters_that_doctor_lists(cli):
    (report,) = cli.json("doctor")
    for name, topic in (("cycles", "counters"), ("energy", "energy")):
        cli(
            "tune",
            write_kernel(cli, objective={"minimize": name}),
            *QUICKLY,
            code=0 if report[topic]["ok"] else 3,
        )


def test_t4_has_the_times_that_the_methodology_needs(cli):
    cli("tune", write_kernel(cli), *QUICKLY)
    for result in json.loads(cli("log", "--format", "t4").stdout)["results"]:
        assert result["times"]["framework"] > 0 and result["times"]["search_algorithm"] > 0


ROWS = """template <class T> void f(const T* a, int lda, T* y) {
  for (int r = 0; r < 4; ++r) y[r] = a[r * (BLIND ? 6 : lda) + 1] * T(sizeof(T) == 8 && BLIND ? 3 : 2);
}
template <class T> void plain(const T* a, int lda, T* y) {
  for (int r = 0; r < 4; ++r) y[r] = 2 * a[r * lda + 1];
}"""


def test_check_varies_a_specs_dtype_and_layout_and_times_its_reference(cli):
    args = {"a": {"shape": [4, 6], "strides": ["lda", 1]}, "lda": 6, "y": {"shape": [4], "write_only": True}}
    spec = spec_for(
        cli,
        ROWS,
        "f<float>",
        "k.cpp",
        args=args,
        knobs={"BLIND": [0, 1]},
        reference={"entry": "plain<float>"},
    )
    results = cli.json("check", spec, "--dtype", "f32,f64", "--layout", "declared,padded", code=1)
    assert [one["failed"]["wrong"] for one in results] == [0, 1, 1, 1]
    assert cli.json("check", spec, "--profile")[0]["reference_ns"] > 0
    assert "strides" in cli("check", spec, "--layout", "transposed", code=2).stderr
    assert "float type" in cli("check", write_kernel(cli), "--dtype", "f64", code=2).stderr
