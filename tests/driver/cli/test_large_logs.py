"""A large log is read in little memory, and one that is past a limit is refused by that limit."""

import gzip
import json
import struct

import pytest
from stores import logged

DEEP = "[" * 100_000 + "]" * 100_000


@pytest.mark.parametrize(
    "text",
    [
        f'{{"a":{DEEP}}} # 1\n',
        f"a={DEEP} # 1\n",
        f"config,time_ns\na={DEEP},1\n",
        json.dumps({"config": f'{{"a":{DEEP}}}', "time_ns": 1}),
    ],
    ids=["json config", "pairs", "csv", "json in a string"],
)
def test_a_config_that_nests_too_deep(cli, text):
    (cli.folder / "log").write_text(text)
    assert "limit of 64" in cli("import", "log", code=2).stderr


@pytest.mark.parametrize(
    ("start", "filler", "end", "code", "says"),
    [
        ("config,time_ns\n", "\n", "a=7,1\n", 0, '{"a":7}'),
        ("config,time_ns\n", ",,\n", "a=7,1\n", 0, '{"a":7}'),
        ("a=7 # 1\n", "\n", "", 0, "a=7"),
        ("config,time_ns\na", ",", "\n", 2, "columns than the limit"),
        ("config,time_ns\n", "a\n", "", 2, "trials than the limit"),
        ("a=7 # 1\n", "a\n", "", 2, "trials than the limit"),
    ],
)
def test_lines_and_cells_with_little_in_them(cli, start, filler, end, code, says):
    (cli.folder / "log").write_text(start + filler * (24_000_000 // len(filler)) + end)
    returned, printed = cli.in_500_mb("select", "log")
    assert returned == code and says in printed


def test_a_log_that_is_too_large_however_it_is_zipped(cli):
    member = gzip.compress(b"\n" * (32 << 20))
    (cli.folder / "members").write_bytes(member * 96)
    (cli.folder / "stated").write_bytes((member * 96)[:-4] + struct.pack("<I", 3 << 30))
    with open(cli.folder / "plain", "wb") as plain:
        plain.truncate(3 << 30)
    for name in ("members", "stated", "plain"):
        code, printed = cli.in_500_mb("select", name)
        assert code == 2 and "limit for a log, 2 GiB" in printed

    (cli.folder / "within").write_bytes(member * 5 + gzip.compress(b"a=7 # 1\n"))
    assert cli.in_500_mb("select", "within") == (0, "a=7 # 1\n")


def test_a_log_of_many_ops_is_imported_once(cli):
    rows = "".join(f"op{i},key{i},a={a},{a}\n" for a in (1, 2) for i in range(2500))
    (cli.folder / "log.csv").write_text("op_name,op_key,config,time_ns\n" + rows)
    assert [cli.json("import", "log.csv")[0]["trials"] for _ in range(2)] == [5000, 0]
    assert cli.json("import", cli.store, "--store", "other")[0]["trials"] == 5000
    assert logged(cli.folder / "other") == logged(cli.store)
    assert len({row[1] for row in logged(cli.store)}) == 2500
