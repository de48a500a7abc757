"""`import`: merging stores, bundles and logs."""

import json
import os
import shutil

import pytest
from stores import (
    ADD_BIAS,
    ROW_SUM,
    TRIALS,
    committed,
    contents,
    copy_of,
    flip_bit,
    logged,
    make_newer,
    winning_library,
)


@pytest.fixture
def source(cli):
    return copy_of("store", cli.folder / "source")


def imported(cli, *arguments, **options):
    return [(one["trials"], one["results"]) for one in cli.json("import", *arguments, **options)]


def test_a_store_is_merged_once_into_a_private_one(cli, source):
    before = contents(source)
    assert imported(cli, source, source) == [(TRIALS, 3), (0, 0)]
    assert committed(cli, cli.store) == committed(cli, source)
    assert logged(cli.store) == logged(source)
    assert len(cli.json("show", "layer.0/RowSum", "add_bias")) == 3
    assert contents(source) == before
    assert [path for path in [cli.store, *cli.store.rglob("*")] if path.stat().st_mode & 0o077] == []

    merged = contents(cli.store / "kernels")
    assert imported(cli, source, cli.store, source / "search.db") == [(0, 0)] * 3
    assert (contents(cli.store / "kernels"), logged(cli.store)) == (merged, logged(source))


def test_the_fuller_result_stays_in_either_order(cli, source):
    bundle = copy_of("bundle", cli.folder / "bundle")
    assert imported(cli, bundle, source) == [(0, 3), (TRIALS, 2)]
    assert imported(cli, source, bundle, "--store", "other") == [(TRIALS, 3), (0, 0)]
    assert committed(cli, cli.store) == committed(cli, cli.folder / "other") == committed(cli, source)


def test_buckets_from_several_stores_add_up_and_answer_tune(cli):
    options = ["--trials", 1, "--threads", 1]
    cli("tune", ROW_SUM, *options, "--dim", "T=2", "--store", "first")
    cli("tune", ROW_SUM, *options, "--dim", "T=32", "--store", "second")
    cli("import", "first", "second")
    assert [one["cached"] for one in cli.json("tune", ROW_SUM, *options, "--dim", "T=2,32")] == [True, True]
    # The fixture's op has this name too, and is this op; its other build joins these.
    cli("import", copy_of("bundle", cli.folder / "bundle"))
    assert len(cli.json("show", "layer.0/RowSum")) == 4


def test_racing_imports_lose_nothing_and_double_nothing(cli, source):
    processes = [cli.start("import", source, "--json") for _ in range(8)]
    counts = [json.loads(process.communicate()[0]) for process in processes]
    assert (sum(one["trials"] for one in counts), sum(one["results"] for one in counts)) == (TRIALS, 3)
    assert committed(cli, cli.store) == committed(cli, source)


@pytest.mark.parametrize("form", ["csv", "json", "jsonl"])
def test_a_written_log_comes_back_whole(cli, source, form):
    text = cli("log", "--store", source, "--format", form).stdout
    (cli.folder / "log").write_text(text)
    assert imported(cli, "log", "-", stdin=text) == [(TRIALS, 0), (0, 0)]
    assert logged(cli.store) == logged(source)
    assert imported(cli, "log", "--store", source) == [(0, 0)]


def test_a_log_with_no_key_is_named_after_its_file(cli):
    (cli.folder / "by hand.txt").write_text("A=1 # 10\nA=2 # nan\nA=1 # 12\n")
    assert imported(cli, "by hand.txt", "by hand.txt") == [(3, 0), (0, 0)]
    assert [one["status"] for one in cli.json("log", "by hand")] == ["ok", "crash", "ok"]


@pytest.mark.parametrize(
    "pattern", ["search.db", "kernels", "kernels/*", "kernels/*/*/*.so", "kernels/*/*.bin", "names"]
)
def test_no_link_is_followed_out_of_the_source(cli, source, pattern):
    # What the links lead to is sound, so only refusing them keeps it out.
    for number, path in enumerate(list(source.glob(pattern))):
        path.symlink_to(path.rename(cli.folder / f"outside{number}"))
    [result] = cli.json("import", source, code=1)
    assert any("leads out" in line for line in result["skipped"])
    assert not any(path.is_symlink() for path in cli.store.rglob("*"))
    if pattern == "search.db":
        assert (result["trials"], result["results"]) == (0, 3)
    elif pattern == "names":
        assert not (cli.store / "names").exists()
    else:
        assert cli.json("show", ADD_BIAS, code=1) == []


def test_damage_stays_out_and_a_sound_copy_mends_it(cli, source):
    library = winning_library(cli, source)
    flip_bit(library)
    os.truncate(source / "search.db", 5000)
    [result] = cli.json("import", source, code=1)
    assert (len(result["skipped"]), result["results"]) == (2, 3)
    assert not list(cli.store.rglob(library.name))

    sound = copy_of("store", cli.folder / "sound")
    assert "search.db.damaged" in cli("import", sound, "--store", source).stderr
    assert committed(cli, source) == committed(cli, sound)


@pytest.mark.parametrize("text", [b"SQLite format", b"CREATE TABLE runs", b"is_default INTEGER"])
def test_a_damaged_log_is_set_aside_and_kernels_stay(cli, source, text):
    database = copy_of("store", cli.store) / "search.db"
    flip_bit(database, database.read_bytes().index(text) + 1)
    damaged = database.read_bytes()
    assert committed(cli, cli.store) == committed(cli, source)
    assert imported(cli, source) == [(TRIALS, 0)]
    assert (cli.store / "search.db.damaged").read_bytes() == damaged


def test_damage_that_sqlites_own_check_misses_is_set_aside_too(cli):
    free_page_count = 39
    flip_bit(copy_of("store", cli.store) / "search.db", free_page_count)
    (cli.folder / "log.txt").write_text("".join(f"KNOB={i} # 10\n" for i in range(200)))
    assert "search.db.damaged" in cli("import", "log.txt").stderr
    assert len(logged(cli.store)) == TRIALS + 200


@pytest.mark.parametrize(
    "command", [("import", "source"), ("gc", "--max-size", 0), ("log",), ("report",), ("tune", ADD_BIAS)]
)
def test_a_newer_schema_is_refused_untouched(cli, source, command):
    make_newer(copy_of("store", cli.store))
    before = contents(cli.store)
    assert "newer" in cli(*command, code=3).stderr
    assert {path: data for path, data in contents(cli.store).items() if path.parts[0] != "locks"} == before


def test_what_is_no_source_is_refused(cli, source):
    cli.write("folder/op.json", {})
    assert "neither" in cli("import", "folder", code=2).stderr
    assert "No such file" in cli("import", "absent", code=2).stderr
    cli("import", "folder/op.json", code=2)
    assert not cli.store.exists()
    make_newer(source)
    assert "newer" in cli("import", source / "search.db", code=2).stderr
    shutil.rmtree(source)
    assert (
        "read-only"
        in cli("import", ROW_SUM.parent / "bundle", "--store", copy_of("bundle", source), code=3).stderr
    )
