"""`export`, and serving from what it writes."""

import json
import os
import stat

import pytest
from cuda_ops import find_in_toolkit
from stores import (
    ADD_BIAS,
    ROW_SUM,
    committed,
    contents,
    copy_of,
    flip_bit,
    run,
    runs_the_fixture,
    winning_library,
)

pytestmark = runs_the_fixture
NVRTC = find_in_toolkit("lib*/libnvrtc.so.1?")


@pytest.fixture(autouse=True)
def tuned(cli):
    copy_of("store", cli.store)


def test_a_bundle_has_what_is_committed_and_can_be_moved(cli):
    expected = committed(cli, cli.store)
    cli("export", "--to", "new/folder")
    bundle = (cli.folder / "new/folder").rename(cli.folder / "moved")
    assert committed(cli, bundle) == expected
    assert run(cli, ADD_BIAS, bundle)[0] == "rank:1"

    index = json.loads((bundle / "bundle.json").read_text())
    listed = {file for build in index["builds"] for file in build["files"]}
    files = contents(bundle)
    assert index["format"] == 1
    assert listed == {str(path) for path in files if path.parts[0] == "kernels"}
    assert sorted(os.listdir(bundle)) == ["bundle.json", "kernels", "names"]
    assert not any(os.fsencode(cli.folder) in data for data in files.values())
    umask = os.umask(0)
    os.umask(umask)
    assert {stat.S_IMODE((bundle / path).stat().st_mode) for path in files} == {0o666 & ~umask}


def test_named_ops_are_added_to_a_bundle_and_cut_to_topn(cli):
    bundle = cli.folder / "bundle"
    bundle.mkdir()
    [build] = cli.json("export", "layer.0/RowSum", "--to", bundle, "--topn", 1)
    assert (build["name"], build["buckets"], build["ranks"]) == ("layer_0_row_sum", 2, 1)
    assert len(list(bundle.rglob("*.so"))) == 2
    assert "bundle" in cli("compile", ADD_BIAS, "--store", bundle, "--output-file", "a.so", code=1).stderr

    renamed = cli.write("renamed.json", json.loads(ROW_SUM.read_text()) | {"name": "other name"})
    cli("export", ADD_BIAS, renamed, "--to", bundle)
    assert [len(one["top"]) for one in cli.json("show", "add_bias", "other_name", "--store", bundle)] == [
        1,
        3,
        3,
    ]


def test_an_op_is_compiled_for_other_targets_and_the_machine_takes_the_best_that_it_can_run(cli):
    builds = cli.json("export", ADD_BIAS, "--to", "bundle", "--target", "cpu:x86-64,cpu:x86-64-v2")
    assert [(one["target"], one["provisional"]) for one in builds] == [
        ("cpu:x86-64", False),
        ("cpu:x86-64-v2", True),
    ]
    cli.env["AUTOTUNE_CXX"] = "no-such-compiler"
    assert run(cli, ADD_BIAS, "bundle", "--target", "cpu:x86-64-v2") == ("rank:1", "")
    cli.env["AUTOTUNE_DISABLE_CPU_FEATURES"] = "sse4.2"
    origin, notes = run(cli, ADD_BIAS, "bundle")
    assert (origin, "lacks: sse4.2" in notes) == ("rank:1", True)


def test_options_that_add_cpu_features_count_as_needing_them(cli):
    cli.env["AUTOTUNE_HOME"] = str(cli.folder / "fresh")
    cli("defer", ADD_BIAS, "--target", "cpu:x86-64", "--compile-options", "-msse4.2 -DKEPT")
    wider, again = cli.json("export", "--to", "bundle", "--target", "cpu:x86-64,cpu:x86-64-v2")
    assert "sse4.2" in wider["features"]
    assert "avx" not in wider["features"] + again["features"]
    [manifest] = (file for file in again["files"] if file.endswith("manifest.json"))
    [bucket] = json.loads((cli.folder / "bundle" / manifest).read_text())["manifest"]["buckets"]
    assert bucket["details"]["compile_options"] == ["-DKEPT"]


def test_a_target_that_cannot_run_here_gets_its_default_and_says_so(cli):
    cli.env["AUTOTUNE_DISABLE_CPU_FEATURES"] = "avx512f"
    assert "cannot run" in cli("export", ADD_BIAS, "--to", "bundle", "--target", "cpu:x86-64-v4").stderr
    [result] = cli.json("show", "--store", "bundle")
    assert (result["target"], [one["default"] for one in result["top"]]) == ("cpu:x86-64-v4", [True])
    assert "lacks" in cli("compile", ADD_BIAS, "--store", "bundle", "--output-file", "a.so", code=1).stderr


@pytest.mark.needs(NVRTC, "the CUDA toolkit, or NVIDIA's wheels")
def test_one_bundle_holds_cpu_and_gpu_kernels(cli):
    cli.env["AUTOTUNE_NVRTC"] = str(NVRTC)
    builds = cli.json(
        "export", ADD_BIAS, "--to", "bundle", "--target", "cuda:sm_90", "--target", "cpu:x86-64"
    )
    assert [one["target"] for one in builds] == ["cpu:x86-64", "cuda:sm_90"]
    [library] = [file for file in builds[1]["files"] if file.endswith(".so")]
    assert b".target sm_90" in (cli.folder / "bundle" / library).read_bytes()
    assert run(cli, ADD_BIAS, "bundle")[0] == "rank:1"


def test_deferred_defaults_are_exported_too(cli):
    cli("defer", ADD_BIAS, "--store", "deferred")
    [build] = cli.json("export", "--store", "deferred", "--to", "bundle")
    assert build["provisional"]
    assert run(cli, ADD_BIAS, "bundle")[0] == "rank:1"


@pytest.mark.parametrize("kind", ["store", "bundle"])
@pytest.mark.parametrize("damage", [flip_bit, lambda path: os.truncate(path, 100), os.unlink])
def test_a_damaged_library_gives_way_to_the_next_rank(cli, kind, damage):
    store = copy_of(kind, cli.folder / "damaged")
    damage(winning_library(cli, store))
    origin, notes = run(cli, ROW_SUM, store)
    assert (origin, "rank 1 of layer_0_row_sum" in notes) == ("rank:2", True)


def test_damage_is_not_exported(cli):
    library = winning_library(cli, cli.store)
    flip_bit(library)
    assert library.name in cli("export", "--to", "bundle", code=1).stderr
    assert not list((cli.folder / "bundle").rglob(library.name))
    assert run(cli, ROW_SUM, "bundle") == ("rank:1", "")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ((), 2, "--to"),
        (("--to", "mine"), 2, "not empty"),
        (("--to", "mine/notes.json"), 2, "is a file"),
        (("--to", "store"), 2, "being exported"),
        (("--to", "bundle", "--target", "tpu"), 2, "unknown target"),
        (("--to", "bundle", "nothing"), 1, "nothing is committed"),
        (("--to", "bundle", "--threads", 7), 1, "--threads 7"),
        (("--to", "bundle", "--store", "empty"), 1, "nothing is committed"),
    ],
)
def test_a_refused_export_writes_nothing(cli, arguments, code, message):
    cli.write("mine/notes.json", {})
    before = sorted(cli.folder.rglob("*"))
    assert message in cli("export", *arguments, code=code).stderr
    assert sorted(cli.folder.rglob("*")) == before
