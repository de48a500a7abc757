"""Nothing serves before it has been verified, or after it has failed."""

import shutil

import numpy as np
import pytest
from kernel_specs import QUICKLY, write_kernel
from safetensors.numpy import load_file, save_file
from stores import FORMAT_1, runs_the_fixture
from test_fooling import CASES, SPEC, N, each_element

WRONG_DEFAULT = each_element("y[i] = v * (MODE ? 2 : 3)", "y[i] = v + v")
PLAIN = {"entry": "plain"}
BROKEN_ROOT = "-D__builtin_elementwise_sqrt=__builtin_elementwise_abs"
ROOT = {
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["T", 40]}],
    "symbols": {"T": {"min": 1, "max": 64}},
    "nodes": [{"name": "y", "op": "sqrt", "args": ["x"]}],
    "outputs": ["y"],
}


def libraries(folder):
    return list(folder.rglob("*.so"))


def run(cli, spec, x, *options, code=0):
    save_file({"x": x}, cli.folder / "in.safetensors")
    done = cli("run", spec, "--input", "in.safetensors", "--output", "out.safetensors", *options, code=code)
    return done.stderr if code else load_file(cli.folder / "out.safetensors")["y"]


def ranked_modes(cli, *options):
    return sorted(one["config"]["MODE"] for result in cli.json("show", *options) for one in result["top"])


def test_a_wrong_default_is_not_deferred_run_or_compiled(cli):
    spec = write_kernel(cli, WRONG_DEFAULT, SPEC, reference=PLAIN)
    cli.env["AUTOTUNE_DISABLE_CPU_FEATURES"] = "avx512f"
    for command in (["defer"], ["defer", "--target", "cpu:x86-64-v4"], ["compile", "--output-file", "k.so"]):
        assert "fails verification" in cli(*command, spec, code=1).stderr
    assert "fails verification" in run(cli, spec, np.ones(N, "f4"), code=1)
    assert not libraries(cli.folder)


def test_a_miscompiled_default_of_a_graph_is_not_deferred(cli):
    error = cli("defer", cli.write("op.json", ROOT), "--compile-options", BROKEN_ROOT, code=1).stderr
    assert "fails verification" in error and not libraries(cli.store)


def test_another_target_never_gets_a_default_that_failed(cli):
    spec = write_kernel(cli, WRONG_DEFAULT, SPEC, reference=PLAIN)
    cli.env["AUTOTUNE_DISABLE_CPU_FEATURES"] = "avx512f"
    cli("tune", spec, *QUICKLY)
    cli("export", "--to", "bundle", "--target", "cpu:x86-64-v4")
    assert ranked_modes(cli, "--store", "bundle") == [1]


@runs_the_fixture
@pytest.mark.parametrize("has_log", [True, False])
def test_a_wrong_default_that_an_earlier_release_deferred_is_not_exported(cli, has_log):
    shutil.copytree(FORMAT_1 / "fooled", cli.store)
    if not has_log:
        (cli.store / "search.db").unlink()
    assert (
        "'triple' (MODE=0) for cpu:x86-64 fails verification"
        in cli("export", "--to", "bundle", code=1).stderr
    )
    assert [result["name"] for result in cli.json("show", "--store", "bundle")] == ["soft_limit"]


@runs_the_fixture
def test_check_withdraws_a_shortcut_that_an_earlier_release_committed(cli):
    shutil.copytree(FORMAT_1 / "fooled", cli.store)
    spec, x = CASES / "soft_limit.json", np.full(8192, 100, "f4")
    assert run(cli, spec, x)[0] == 100
    assert "is withdrawn" in cli("check", spec, code=1).stderr
    assert run(cli, spec, x)[0] == pytest.approx(4 + np.log(97))


# Modes 1 to 3 are wrong for one value, which no sample has.
NEEDLE = each_element("y[i] = MODE % 4 && v == 42 ? 0 : v + v", "y[i] = v + v")


@pytest.fixture
def needle(cli):
    spec = write_kernel(cli, NEEDLE, SPEC, reference=PLAIN, knobs={"MODE": [1, 2, 0, 3]})
    cli("tune", spec, *QUICKLY, "--trials", "3", "--topn", "0", "--strategy", "exhaustive")
    assert ranked_modes(cli) == [0, 1, 2]
    np.save(cli.folder / "x.npy", np.full(N, 42, "f4"))
    return spec


def test_what_fails_a_check_stops_serving_and_no_search_brings_it_or_its_kin_back(cli, needle):
    cli("check", needle, "--input", "x.npy", "--config", "MODE=1", "--threads", "1", code=1)
    assert ranked_modes(cli) == [0]
    cli("tune", needle, *QUICKLY, "--topn", "0", "--force")
    assert ranked_modes(cli) == [0]
    assert "has failed `autotune check`" in cli("defer", needle, "--threads", "2", code=1).stderr


def test_it_stops_serving_from_a_bundle_too(cli, needle):
    cli("export", "--to", "bundle")
    cli("check", needle, "--input", "x.npy", "--store", "bundle", code=1)
    assert ranked_modes(cli, "--store", "bundle") == [0]
    assert run(cli, needle, np.full(N, 42, "f4"), "--store", "bundle")[0] == 84


def test_a_withdrawal_reaches_an_older_bundle_and_no_import_undoes_it(cli, needle):
    cli("export", "--to", "bundle")
    cli("check", needle, "--input", "x.npy", "--config", "MODE=1", "--threads", "1", code=1)
    cli("import", "bundle")
    assert ranked_modes(cli) == [0]
    cli("export", "--to", "bundle")
    assert ranked_modes(cli, "--store", "bundle") == [0]


def test_a_mistake_in_the_expected_outputs_withdraws_nothing(cli, needle):
    np.save(cli.folder / "y.npy", np.zeros(N, "f4"))
    cli("check", needle, "--expect", "y.npy", code=1)
    assert ranked_modes(cli) == [0, 1, 2]
