"""What is damaged in search.db steers no search."""

import sqlite3
from contextlib import closing

from kernel_specs import write_kernel
from stores import TRIALS, copy_of, logged

ONE = ("--threads", 1, "--topn", 1)


def test_a_flipped_bit_does_not_ban_a_config_or_cost_the_other_trials(cli):
    op = write_kernel(cli, knobs={"UNROLL": [1], "BLOCK": [256, 64]})
    cli("tune", op, *ONE, "--trials", 2, "--strategy", "exhaustive")
    log = cli.store / "search.db"
    # In the table and in its index, since a query may read either.
    log.write_bytes(log.read_bytes().replace(b'search{"BLOCK":64', b'search{"BLOCK":65'))
    assert "damaged" in cli("log", code=3).stderr

    assert "search.db.damaged" in cli("tune", op, *ONE, "--trials", 3).stderr
    tried = [trial["config"]["BLOCK"] for trial in cli.json("log", "--stage", "search")]
    assert sorted(tried) == [64, 256]


def test_the_documented_query_gives_the_same_after_a_log_is_upgraded(cli):
    query = (
        "SELECT config, time_ns FROM trials WHERE stage = 'search' AND status = 'ok' ORDER BY time_ns LIMIT 5"
    )

    def ask():
        with closing(sqlite3.connect(cli.store / "search.db")) as log:
            return log.execute(query).fetchall(), log.execute("PRAGMA user_version").fetchone()[0]

    copy_of("store", cli.store)
    (fastest, version), rows, records = ask(), logged(cli.store), cli.json("log")
    assert cli.json("import", copy_of("store", cli.folder / "same"))[0]["trials"] == 0
    assert (ask(), logged(cli.store), cli.json("log")) == ((fastest, version + 1), rows, records)

    with closing(sqlite3.connect(cli.store / "search.db")) as log:
        log.execute("VACUUM")
    assert len(cli.json("log")) == TRIALS
