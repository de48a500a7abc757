"""What an earlier release wrote stays of use."""

import json

import pytest
from stores import ADD_BIAS, ROW_SUM, TRIALS, committed, contents, copy_of, logged, run, runs_the_fixture

pytestmark = runs_the_fixture


@pytest.mark.parametrize("kind", ["store", "bundle"])
def test_it_serves_with_no_compiler_and_is_left_as_it_was(cli, kind):
    store = copy_of(kind, cli.folder / "old")
    before = contents(store)
    cli.env["AUTOTUNE_CXX"] = "no-such-compiler"
    assert [(one["name"], one["dims"]) for one in committed(cli, store)] == [
        ("add_bias", {}),
        ("layer_0_row_sum", {"T": 4}),
        ("layer_0_row_sum", {"T": 64}),
    ]
    assert run(cli, ADD_BIAS, store) == ("rank:1", "")
    assert run(cli, ROW_SUM, store, "--config", "rank:2") == ("rank:2", "")
    assert len(cli.json("show", "layer.0/RowSum", "--store", store)) == 2
    assert len(cli.json("log", "--store", store)) == (TRIALS if kind == "store" else 0)
    assert contents(store) == before


@pytest.mark.parametrize("kind", ["csv", "json", "jsonl"])
def test_its_log_is_written_to_a_file_as_the_ending_says(cli, kind):
    copy_of("store", cli.store)
    assert cli("log", "--output-file", f"trials.{kind}").stdout == ""
    assert (cli.folder / f"trials.{kind}").read_text() == cli("log", "--format", kind).stdout
    assert len(cli.json("log", "--from", f"trials.{kind}")) == TRIALS


def test_a_stale_result_keeps_its_trials_and_its_winners_are_tried_first(cli):
    copy_of("store", cli.store)
    old_trials = logged(cli.store)
    [old] = cli.json("show", ROW_SUM, "--dim", "T=64")
    options = ["--target", "cpu:x86-64", "--threads", 1, "--dim", "T=64", "--trials", 3, "--topn", 1]
    # The option makes it stale for the release that wrote it too.
    [new] = cli.json("tune", ROW_SUM, *options, "--compile-options", "-DUPGRADED")
    assert (new["cached"], new["key"] == old["key"]) == (False, False)
    assert set(old_trials) < set(logged(cli.store))

    tried = [trial["config"] for trial in cli.json("log", new["key"], "--stage", "search")]
    for config, winner in zip(tried[1:], old["top"][:2], strict=True):
        shared = config.keys() & winner["config"].keys()
        assert shared and {k: config[k] for k in shared} == {k: winner["config"][k] for k in shared}


def test_a_bundle_of_a_later_format_is_neither_imported_nor_added_to(cli):
    copy_of("store", cli.store)
    bundle = copy_of("bundle", cli.folder / "bundle")
    (bundle / "bundle.json").write_text(json.dumps({"builds": [{"format": 1}], "format": 2}))
    before = contents(bundle)
    assert "upgrade" in cli("import", bundle, code=3).stderr
    assert "upgrade" in cli("export", "--to", bundle, code=3).stderr
    assert contents(bundle) == before
