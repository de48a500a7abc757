"""`gc`: bounding a store by size and by age."""

import fcntl
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from stores import ADD_BIAS, ROW_SUM, TRIALS, committed, contents, copy_of, logged, run, runs_the_fixture

DAY = 86400


@pytest.fixture(autouse=True)
def tuned(cli):
    """row_sum was last used 40 days ago, and add_bias 10."""
    copy_of("store", cli.store)
    for result in cli.json("show"):
        then = time.time() - DAY * (10 if result["name"] == "add_bias" else 40)
        for path in Path(result["top"][0]["library"]).parent.iterdir():
            os.utime(path, (then, then))


def collect(cli, *options):
    [result] = cli.json("gc", *options)
    return [item["name"] for item in result["removed"]], result


def size_of(store):
    return sum(map(len, contents(store).values()))


def test_a_build_that_is_too_old_goes_with_its_trials_and_names(cli):
    assert collect(cli, "--max-age", "6w")[0] == []
    assert collect(cli, "--max-age", "30d")[0] == ["layer.0/RowSum"]
    assert [one["name"] for one in committed(cli, cli.store)] == ["add_bias"]
    assert {row[0] for row in logged(cli.store)} == {"add_bias"}
    assert len(list(cli.store.glob("names/*"))) == len(list(cli.store.glob("kernels/*"))) == 1


def test_reading_a_library_counts_as_use(cli):
    library = next(cli.store.glob("kernels/c9*/*/*.so"))
    os.utime(library, (time.time(), library.stat().st_mtime))
    assert collect(cli, "--max_age", "5 days")[0] == ["add_bias"]


@runs_the_fixture
def test_a_use_counts_where_access_times_do_not_move(cli):
    run(cli, ROW_SUM, cli.store)
    for path in cli.store.glob("kernels/*/*/*"):
        os.utime(path, (time.time() - 40 * DAY, path.stat().st_mtime))
    assert collect(cli, "--max-age", "5d")[0] == ["add_bias"]


@runs_the_fixture
@pytest.mark.parametrize("date", [None, (0, 0)], ids=["cp -r", "a reproducible archive"])
@pytest.mark.parametrize(("used", "unused"), [(ROW_SUM, "add_bias"), (ADD_BIAS, "layer.0/RowSum")])
def test_the_order_of_use_survives_a_copy(cli, used, unused, date):
    cli("import", cli.store, "--store", "new")
    run(cli, used, "new")
    copy = shutil.copytree(cli.folder / "new", cli.folder / "copy", copy_function=shutil.copyfile)
    for path in copy.rglob("*"):
        os.utime(path, date)
    assert collect(cli, "--store", copy, "--max-age", "1h")[0] == []
    assert collect(cli, "--store", copy, "--max-size", 0)[0][0] == unused


def test_the_least_recently_used_go_until_the_store_fits(cli):
    limit = collect(cli)[1]["bytes_after"] - 1000
    assert collect(cli, "--max-size", limit, "--dry-run")[0] == ["layer.0/RowSum"]
    assert len(logged(cli.store)) == TRIALS
    removed, result = collect(cli, "--max-size", limit)
    assert removed == ["layer.0/RowSum"]
    assert result["bytes_after"] == size_of(cli.store) <= limit
    assert collect(cli, "--max-size", "0.001KiB")[0] == ["add_bias"]
    assert logged(cli.store) == list(cli.store.glob("kernels/*")) == list(cli.store.glob("names/*")) == []


def test_with_no_limit_only_litter_goes_and_no_link_is_followed(cli):
    before = set(contents(cli.store))
    build = next(cli.store.glob("kernels/*/*/manifest.json")).parent
    litter = [build / ".tmp-1", build / f"{'0' * 32}.so", build.parent / f"{'0' * 32}.bin"]
    litter += [build.parent / ("1" * 32) / "manifest.json", cli.store / "names" / ("2" * 32) / ("3" * 32)]
    for path in litter:
        cli.write(path, "cut short")
    mine = cli.write("store/notes.json", {})
    outside = cli.write(f"outside/{'4' * 32}/manifest.json", {})
    (cli.store / "kernels" / ("5" * 32)).symlink_to(outside.parents[1])

    assert collect(cli)[0] == []
    assert [path for path in litter if path.exists()] == []
    assert before <= contents(cli.store).keys()
    collect(cli, "--max-size", 0)
    assert mine.exists() and outside.exists()


def test_a_search_in_progress_is_spared(cli):
    [key] = {one["op_key"] for one in cli.json("log", "add_bias")}
    (cli.store / "locks").mkdir()
    with open(cli.store / "locks" / key, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert collect(cli, "--max-size", 0)[0] == ["layer.0/RowSum"]
    assert {row[1] for row in logged(cli.store)} == {key}


def test_trials_with_no_build_are_bounded_too(cli):
    cli("import", cli.store / "search.db", "--store", "trials")
    assert len(collect(cli, "--max-size", 0, "--store", "trials")[0]) == 3
    assert logged(cli.folder / "trials") == []


def test_pending_ops_go_by_their_own_age(cli):
    cli.write("store/pending/ops/some", {})
    then = time.time() - 100 * DAY
    os.utime(cli.write("store/pending/list.json", {"pending": []}), (then, then))
    assert collect(cli, "--max-age", "101d")[0] == []
    assert collect(cli, "--max-age", "99d")[0] == ["pending ops"]
    assert not (cli.store / "pending").exists()


@runs_the_fixture
def test_readers_get_right_answers_while_kernels_come_and_go(cli):
    source = copy_of("store", cli.folder / "source")
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(lambda: [run(cli, op, cli.store)[0] for op in (ROW_SUM, ADD_BIAS) * 5])
        while not reader.done():
            cli("gc", "--max-size", 0)
            cli("import", source)
    assert set(reader.result()) <= {"rank:1", "rank:2", "rank:3", "default"}


def test_what_cannot_be_collected(cli):
    for option, value in (("--max-size", "ten"), ("--max-size", "-1"), ("--max-age", "3 moons")):
        assert option in cli("gc", option, value, code=2).stderr
    assert "read-only" in cli("gc", "--store", copy_of("bundle", cli.folder / "bundle"), code=3).stderr
    assert collect(cli, "--max-size", 0, "--store", "absent")[0] == []
    assert not (cli.folder / "absent").exists()
