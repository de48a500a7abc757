"""What makes a committed result, or a final config file, too little for an answer."""

import sqlite3
from contextlib import closing

import pytest
from kernel_specs import SCALE_SOURCE, trial_count, write_kernel

ONE = ("--threads", 1, "--topn", 1)
MANY_CONFIGS = {"knobs": {"UNROLL": [1], "BLOCK": [256, 16, 32, 48, 64, 80, 96, 112, 128]}}
WRONG_AT_64 = SCALE_SOURCE.replace("2 * x[i]", "(BLOCK == 64 ? 3 : 2) * x[i]")


def searches(cli):
    """The strategy, the seed and the count of trials of each."""
    with closing(sqlite3.connect(cli.store / "search.db")) as log:
        return log.execute(
            "SELECT strategy, seed, (SELECT count(*) FROM results WHERE run = runs.id AND stage = 'search') "
            "FROM runs ORDER BY id"
        ).fetchall()


def is_cached(cli, op, *options):
    return cli.json("tune", op, *ONE, *options)[-1]["cached"]


def test_a_new_strategy_or_seed_gets_trials_of_its_own_once(cli):
    op = write_kernel(cli, **MANY_CONFIGS)
    random, seeded = ("--strategy", "random", "--trials", 1), ("--seed", 2**64 - 1, "--trials", 1)
    for options in [("--trials", 2), random, seeded]:
        assert not is_cached(cli, op, *options)
    for options in [(), random, seeded, ("--strategy", "model", "--seed", 0), ("--trials", 4)]:
        assert is_cached(cli, op, *options)
    assert not is_cached(cli, op, "--strategy", "random", "--trials", 2)
    assert searches(cli) == [("model", 0, 2), ("random", 0, 1), ("model", -1, 1), ("random", 0, 1)]


def test_a_spec_that_raises_its_own_limit_is_searched_further(cli):
    assert not is_cached(cli, write_kernel(cli, trials=2), "--trials", 1)
    assert is_cached(cli, write_kernel(cli, trials=2))
    assert not is_cached(cli, write_kernel(cli, trials=3))
    assert is_cached(cli, write_kernel(cli, trials=3))
    assert trial_count(cli) == 3


def test_a_longer_timeout_retries_the_configs_that_ran_out_of_time(cli):
    source = "#include <unistd.h>\n" + SCALE_SOURCE.replace(
        "{\n", "{\n  if (BLOCK == 64) for (;;) pause();\n", 1
    )
    op = write_kernel(cli, source, knobs={"UNROLL": [1], "BLOCK": [256, 64]})
    for timeout, cached in [("300ms", False), ("200ms", True), ("400ms", False), ("400ms", True)]:
        assert is_cached(cli, op, "--trials", 2, "--timeout", timeout) == cached
    assert [trial["status"] for trial in cli.json("log")].count("timeout") == 2


@pytest.fixture
def build(cli):
    def build(*options, code=0):
        command = ["compile", "kernel/spec.json", "--output-file", "k.so", "--config-file", "config", *ONE]
        return cli(*command, *options, code=code) if code else cli.json(*command, *options)[0]

    write_kernel(cli)
    return build


def test_a_final_config_file_stands_only_for_the_search_that_wrote_it(cli, build):
    search = ("--search", "--trials", 1)
    assert build(*search)["origin"] == "rank:1"
    assert build(*search, "--store", "empty")["origin"] == build("--threads", 2)["origin"] == "file"
    assert not (cli.folder / "empty").exists()
    assert "another target" in build("--target", "cpu:x86-64", code=2).stderr

    write_kernel(cli, SCALE_SOURCE + "// edited\n")
    assert "other sources" in build(code=2).stderr
    for change in [(), ("--seed", 1), ("--force-unknown",)]:
        assert [build(*search, *change)["origin"] for _ in range(2)] == ["rank:1", "file"]


def test_what_select_takes_from_a_store_is_tied_to_its_op(cli, build):
    cli("tune", "kernel/spec.json", *ONE, "--trials", 1)
    cli("select", cli.store, "--config-file", "config")
    assert build("--search")["origin"] == "file"
    write_kernel(cli, WRONG_AT_64)
    assert "other sources" in build(code=2).stderr


def test_a_config_file_that_names_no_op_must_prove_right_to_spare_a_search(cli, build):
    text = '1\n{"BLOCK":64,"UNROLL":1} # 950.5\n# tuned for speed\n'
    (cli.folder / "config").write_text(text)
    assert build("--search")["config"] == {"BLOCK": 64, "UNROLL": 1}
    assert (cli.folder / "config").read_text() == text and not cli.json("show")

    write_kernel(cli, WRONG_AT_64)
    assert build("--search", "--trials", 1)["config"]["BLOCK"] == 256
