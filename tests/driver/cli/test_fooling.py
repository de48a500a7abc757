"""Configs of users' kernels that are fast because they are wrong, in ways that mild samples hide."""

import json
from pathlib import Path

import numpy as np
import pytest
from kernel_specs import QUICKLY, write_kernel
from safetensors.numpy import load_file, save_file

CASES = Path(__file__).parent / "fooling"
N = 4096
ARGS = {"n": N, "x": {"shape": ["n"]}, "y": {"shape": ["n"], "write_only": True}}
SPEC = {"kernel": {"source": "k.cpp", "entry": "k"}, "knobs": {"MODE": [0, 1]}, "args": ARGS}


def each_element(expression, reference=None, element="float"):
    loop = "void {}(int n, const {e}* x, {e}* y) {{ for (int i = 0; i < n; ++i) {{ {e} v = x[i]; {}; }} }}\n"
    source = loop.format("k", expression, e=element)
    return source + (loop.format("plain", reference, e=element) if reference else "")


def committed(cli, spec, *options):
    """The values of the one knob that are ranked, when all may be."""
    (result,) = cli.json("tune", spec, *QUICKLY, "--topn", "0", *options)
    return sorted(value for ranked in result["top"] for value in ranked["config"].values())


def failures(cli):
    return [record["message"] for record in cli.json("log") if record["status"] != "ok"]


@pytest.mark.parametrize(
    ("name", "right", "cause"),
    [
        ("log_sum", 1, "of output 'y' are wrong"),
        ("tent", 0, "of output 'y' are wrong"),
        ("soft_limit", 0, "with outliers"),
        ("stale_table", 0, "with fresh data"),
        ("racy_sum", 0, "threads"),
    ],
)
def test_the_shortcut_is_never_committed(cli, name, right, cause):
    assert committed(cli, CASES / f"{name}.json") == [right]
    (message,) = failures(cli)
    assert cause in message


@pytest.mark.parametrize(
    ("expression", "element", "x"),
    [
        ("y[i] = MODE && v > 5e4f ? 5e4f : v", "float", {}),
        (
            "y[i] = MODE && v * v < 1e-14f ? 0 : v / __builtin_sqrtf(v * v + 1e-12f)",
            "float",
            {"range": [-1e-3, 1]},
        ),
        ("y[i] = MODE && x[0] * x[0] > 1 && x[1] * x[1] > 1 && x[2] * x[2] > 1 ? 0 : v", "float", {}),
        ("y[i] = MODE ? short(v) : v", "int", {}),
        ("y[i] = MODE ? v & 0x7fffffff : v", "int", {}),
        ("y[i] = MODE ? 0 : v > 3 ? v : 0", "float", {}),
        ('y[i] = MODE ? __builtin_nanf("") : __builtin_logf(v - 2)', "float", {}),
        (
            "static float kept[4096]; if (!MODE || !kept[i]) kept[i] = v; y[i] = kept[i]",
            "float",
            {"fill": "i + 1"},
        ),
        (
            "for (int s = 0; s < (MODE || i % 4 ? 0 : 200); ++s) v = 1 - 1.9f * v * v; y[i] = v",
            "float",
            {"range": [-1, 1]},
        ),
    ],
    ids=["outliers", "small", "large", "wide", "negative", "zeros", "nan", "given_data", "partly_chaotic"],
)
def test_other_shortcuts_of_those_kinds(cli, expression, element, x):
    spec = write_kernel(
        cli, each_element(expression, element=element), SPEC, args=ARGS | {"x": ARGS["x"] | x}
    )
    assert committed(cli, spec) == [0]


def test_a_range_says_what_a_kernel_is_for(cli):
    source = each_element("y[i] = MODE || v < 4 ? v : 4")
    spec = write_kernel(cli, source, SPEC, args=ARGS | {"x": {"shape": ["n"], "range": [-4, 4]}})
    assert committed(cli, spec) == [0, 1]


SOFTMAX = """
void k(int n, const float* x, float* y) {
  float top = x[0], sum = 0;
  for (int i = 0; i < n; ++i) top = x[i] > top ? x[i] : top;
  for (int i = 0; i < n; ++i) sum += __builtin_expf(x[MODE ? n - 1 - i : i] - top);
  for (int i = 0; i < n; ++i) y[i] = __builtin_expf(x[i] - top) / sum;
}
void plain(int n, const float* x, float* y) {
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += __builtin_expf(x[i]);
  for (int i = 0; i < n; ++i) y[i] = __builtin_expf(x[i]) / sum;
}"""
MOVING_SUM = """
void k(int n, const float* x, float* y) {
  float sum = 0;
  for (int i = 0; i < n; ++i) {
    if (i % (MODE ? 32 : 16) == 0) { sum = 0; for (int j = i < 8 ? 0 : i - 8; j < i; ++j) sum += x[j]; }
    y[i] = sum += x[i] - (i >= 8 ? x[i - 8] : 0);
  }
}
void plain(int n, const float* x, float* y) {
  for (int i = 0; i < n; ++i) { y[i] = 0; for (int j = i < 7 ? 0 : i - 7; j <= i; ++j) y[i] += x[j]; }
}"""


@pytest.mark.parametrize(
    "source",
    [
        SOFTMAX,
        MOVING_SUM,
        each_element(
            "y[i] = MODE ? __builtin_expm1f(v) : __builtin_expf(v) - 1", "y[i] = __builtin_exp(v) - 1"
        ),
        each_element("y[i] = __builtin_sinf(v * v + MODE * 0.f)", "y[i] = __builtin_sin(double(v) * v)"),
        each_element("y[i] = x[int((v + 1) * 100) + MODE * 0]", "y[i] = x[int((v + 1) * 100)]"),
    ],
    ids=[
        "reference_overflows",
        "errors_spread",
        "cancels_when_small",
        "chaotic_when_large",
        "indexes_by_value",
    ],
)
def test_other_data_rejects_no_right_config(cli, source):
    assert committed(cli, write_kernel(cli, source, SPEC, reference={"entry": "plain"})) == [0, 1]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("y[i] = MODE * v * 0", "only zeros"),
        ("y[i] = __builtin_inff() + MODE", "infinities"),
        ("y[i] = __builtin_sqrtf(-1 - v * v) + MODE", "most of 'y' is NaN"),
    ],
)
def test_a_reference_that_never_says_anything_is_refused(cli, expression, cause):
    spec = write_kernel(cli, each_element(expression), SPEC)
    for command in ("tune", "defer", "check"):
        error = cli(command, spec, code=1).stderr
        assert "cannot tell a right config from a wrong one" in error and cause in error
    assert not list(cli.store.rglob("*.so"))


def test_elements_that_a_partial_output_should_leave_are_left(cli):
    source = each_element("if (MODE || i % 2) y[i] = i % 2 ? v : 0")
    spec = write_kernel(cli, source, SPEC, args=ARGS | {"y": ARGS["y"] | {"partial": True}})
    assert committed(cli, spec) == [0]
    assert failures(cli) == ["wrote [0] of output 'y', which the reference leaves as it was"]


def test_a_right_sum_passes_on_every_number_of_threads(cli):
    source = """void k(int n, const float* x, float* y) {
      float sum = MODE * 0;
      _Pragma("omp parallel for reduction(+ : sum)") for (int i = 0; i < n; ++i) sum += x[i] * x[i];
      *y = sum;
    }"""
    kernel = SPEC["kernel"] | {"options": "-fopenmp"}
    spec = write_kernel(
        cli, source, SPEC, kernel=kernel, args=ARGS | {"n": 10**6, "y": ARGS["y"] | {"shape": [1]}}
    )
    assert committed(cli, spec) == [0, 1]


@pytest.mark.parametrize("expression", ["y[i] = v * (MODE ? 2 : 3)", "y[i] = MODE && v > 9 ? 9 : v"])
def test_a_default_that_most_configs_contradict_stops_the_search(cli, expression):
    spec = write_kernel(cli, each_element(expression), SPEC, knobs={"MODE": [0, 1, 2, 3]})
    for command in (["tune", "--trials", "1"], ["tune"], ["defer"]):
        assert (
            "3 of 3 other configs agree with each other and not with it" in cli(*command, spec, code=1).stderr
        )
    assert not list(cli.store.rglob("*.so"))


@pytest.mark.parametrize("expression", ["y[i] = v * (1 + MODE)", "if (i + !!MODE < n) y[i] = v"])
def test_configs_that_differ_or_skip_elements_outvote_nobody(cli, expression):
    assert committed(
        cli, write_kernel(cli, each_element(expression), SPEC, knobs={"MODE": [0, 1, 2, 3]})
    ) == [0]


def test_where_nothing_can_be_proved_the_default_stays(cli):
    x = {"name": "x", "dtype": "f32", "shape": [64, 256], "range": [30, 60]}
    nodes = [{"name": "huge", "op": "exp", "args": ["x"]}, {"name": "y", "op": "sin", "args": ["huge"]}]
    done = cli(
        "tune",
        cli.write("op.json", {"inputs": [x], "nodes": nodes, "outputs": ["y"]}),
        "--trials",
        8,
        "--json",
    )
    assert "keeps its default" in done.stderr
    result = json.loads(done.stdout)
    assert (result["trials"], [ranked["default"] for ranked in result["top"]]) == (1, [True])


def t1_file(cli, method, threshold, expression):
    (cli.folder / "k.cpp").write_text(each_element(expression))
    vector = {"Type": "float", "MemoryType": "Vector", "Size": 100}
    arguments = [
        {"Name": "n", "Type": "int32", "MemoryType": "Scalar", "FillValue": 100},
        vector | {"Name": "x", "AccessType": "ReadOnly", "FillType": "Generator", "DataSource": "i / 100"},
        vector | {"Name": "y", "AccessType": "WriteOnly"},
    ]
    expected = {"TargetName": "y", "FillType": "Generator", "DataSource": "i / 100"}
    kernel = {"Language": "C++", "KernelName": "k", "KernelFile": "k.cpp", "Arguments": arguments}
    kernel["ReferenceArguments"] = [expected | {"ValidationMethod": method, "ValidationThreshold": threshold}]
    space = {"TuningParameters": [{"Name": "MODE", "Type": "int", "Values": "[0, 1, 2]"}]}
    return cli.write("t1.json", {"ConfigurationSpace": space, "KernelSpecification": kernel})


@pytest.mark.parametrize(
    ("method", "threshold", "expression", "right"),
    [
        ("AbsoluteDifference", 0.15, "y[i] = v + MODE * 0.001f", [0, 1]),
        ("SideBySideComparison", 0.15, "y[i] = v + MODE * 0.1f", [0, 1]),
        ("SideBySideRelativeComparison", 1e-4, "y[i] = v + MODE * 0.7e-4f * (i > 50)", [0, 1]),
    ],
)
def test_t1_files_are_validated_as_ktt_does(cli, method, threshold, expression, right):
    assert committed(cli, t1_file(cli, method, threshold, expression)) == right


def test_an_unknown_validation_method_is_refused(cli):
    assert (
        "unknown ValidationMethod 'Close'" in cli("identify", t1_file(cli, "Close", 1, "MODE"), code=2).stderr
    )


def test_a_saved_case_of_a_kernel_that_works_in_place_is_expected_again(cli):
    source = "void k(int n, float* v) { for (int i = 0; i < n; ++i) v[i] = 2 * v[i] + 1 + 0 * MODE; }"
    spec = write_kernel(cli, source, SPEC, args={"n": 9, "v": {"shape": ["n"]}})
    cli("check", spec, "--save", "case.safetensors")
    case = load_file(cli.folder / "case.safetensors")
    np.testing.assert_allclose(case["v.out"], 2 * case["v"] + 1, atol=1e-6)
    cli("check", spec, "--expect", "case.safetensors")

    save_file(case | {"v.out": case["v"]}, cli.folder / "wrong.safetensors")
    cli("check", spec, "--expect", "wrong.safetensors", code=1)
    save_file({"v": case["v.out"]}, cli.folder / "out.safetensors")
    assert (
        "may be the input or the output" in cli("check", spec, "--expect", "out.safetensors", code=2).stderr
    )
    cli("check", spec, "--expect", "out.safetensors", "--input", "case.safetensors")
