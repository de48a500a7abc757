"""`log`, `select` and `replay`, on logs of every format."""

import csv
import gzip
import io
import itertools
import json
import sqlite3

import pytest

FAILED = "1.79769e+308"
KNOBS = {"block": [16, 32, 48, 64, 96, 128], "unroll": [1, 2, 4, 8], "layout": ["row", "col"], "fixed": [7]}
BEST = {"block": 64, "unroll": 4, "layout": "col", "fixed": 7}


def milliseconds(config):
    if config["block"] * config["unroll"] > 800:
        return None
    return (
        1 + abs(config["block"] - 64) / 64 + abs(config["unroll"] - 4) / 8 + (config["layout"] == "row") / 4
    )


def configs():
    return [dict(zip(KNOBS, values, strict=True)) for values in itertools.product(*KNOBS.values())]


def kernel_tuner_cache():
    entries = {
        ",".join(map(str, c.values())): c
        | {"time": milliseconds(c) or "CompilationFailedConfig", "compile_time": 5}
        for c in configs()
    }
    return {"kernel_name": "=k", "tune_params_keys": list(KNOBS), "tune_params": KNOBS, "cache": entries}


def t4_results():
    # A failed result may still carry a small time and "correctness": 1.
    results = [
        {
            "configuration": c,
            "times": {"compilation": 5},
            "invalidity": "correct" if milliseconds(c) else "compile",
            "correctness": 1,
            "measurements": [{"name": "time", "value": (milliseconds(c) or 0.001) / 1000, "unit": ""}],
        }
        for c in configs()
    ]
    return {"results": results, "metadata": {"timeunit": "seconds"}}


def replay(cli, path, *options):
    (result,) = cli.json("replay", path, *options)
    return result


def select(cli, text, *options):
    (cli.folder / "log.txt").write_text(text)
    printed = cli("select", "log.txt", "--config-file", "best.txt", *options).stdout.splitlines()
    return printed, (cli.folder / "best.txt").read_text()


@pytest.mark.parametrize("strategy", ["model", "random", "exhaustive", "anneal"])
def test_replay_spends_its_trials_and_no_more_than_the_space(cli, strategy):
    space = cli.write("space", kernel_tuner_cache())
    assert replay(cli, space, "--strategy", strategy, "--trials", 20)["trials"] == 20
    whole = replay(cli, space, "--strategy", strategy, "--trials", 1000)
    assert (whole["trials"], whole["failed"], whole["config"]) == (48, 2, BEST)
    assert whole["best_ns"] == whole["optimum_ns"] == 1e6
    assert not cli.store.exists()


def test_every_format_of_a_space_replays_alike(cli):
    space = cli.write("space", kernel_tuner_cache())
    options = ("--trials", 14, "--seed", 3)
    expected = replay(cli, space, *options)
    text = space.read_text()
    forms = [gzip.compress(text.encode()), text.encode("utf-16"), json.dumps(t4_results()).encode()]
    forms.append((text[:-2] + ",\n").encode())  # as an interrupted Kernel Tuner leaves it
    forms.append(text.replace('"CompilationFailedConfig"', "NaN").encode())
    forms.append(text.replace('"CompilationFailedConfig"', "1e20").encode())
    forms += [
        cli("log", "--from", space, "--format", f).stdout.encode() for f in ("t4", "csv", "json", "jsonl")
    ]
    for form in forms:
        (cli.folder / "other").write_bytes(form)
        result = replay(cli, "other", *options)
        assert result["config"] == expected["config"]
        assert result["best_ns"] == pytest.approx(expected["best_ns"])
        assert result["failed"] == expected["failed"]


def test_a_warm_start_tries_the_other_logs_winner_first(cli):
    space, other = cli.write("space", kernel_tuner_cache()), cli.write("other", t4_results())
    assert replay(cli, space, "--trials", 1, "--warm-start", other)["config"] == BEST


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'{"cache": {"1": {"a": 1, "time": }}}', "line 1"),
        (b'{"cache": {"1": {"a": 1, "time": 1}}}', "tune_params"),
        (b'{"inputs": []}', "has no trials"),
        (gzip.compress(b"a=1 # 2\n" * 100)[:-9], "cut short"),
        (b"a=1 # 2\nb=1 # 3\n", "different knobs"),
        (b"a=1 # 1,5\n", "plain number"),
        (b'{"results": [{"configuration": {}, "invalidity": "fine"}]}', "unknown invalidity"),
        (b"config,time_ns\na=1,5 ms\n", "row 2"),
        (b"[" * 1000, "nesting past the limit"),
        (b"SQLite format 3\0" + b"x" * 200, "not a database"),
    ],
)
def test_a_bad_space_is_refused_with_its_cause(cli, content, cause):
    (cli.folder / "space").write_bytes(content)
    assert cause in cli("replay", "space", code=2).stderr


def test_bytes_that_are_not_utf8_are_replaced_in_every_format(cli):
    (cli.folder / "log").write_bytes(b"A\x8a=1 # 3\n")
    for form in ("csv", "json", "t4", "text"):
        assert "A\ufffd" in cli("log", "--from", "log", "--format", form).stdout


def test_select_ranks_a_text_log_and_skips_every_kind_of_failure(cli):
    text = f"a # 30\nb # {FAILED}\nc # nan\nd #\ne\nf # -1\r\n\n1 2 # 3 # 1.50e1\nh # 20\ndefault # 25\n"
    assert select(cli, text, "--topn", 2) == (["1 2 # 3 # 1.50e1", "h # 20"], "1\n1 2 # 3 # 1.50e1\n")
    assert len(select(cli, text, "--topn", 0)[0]) == len(select(cli, text, "--topn", 99)[0]) == 4
    assert select(cli, text, "--provisional")[1].startswith("0\n")


@pytest.mark.parametrize(
    ("text", "winner"),
    [
        ("a # 5\ndefault # 5\n", "default # 5"),
        (f"a # nan\ndefault # {FAILED}\n", f"default # {FAILED}"),
        (f"a # 9\ndefault # {FAILED}\n", "a # 9"),
        ("a # 1\na # nan\ndefault # 5\n", "default # 5"),
        ('{"a": "#"} # 1\n{"a": 2} # 5\n', '{"a": "#"} # 1'),
        ("[1, 2] # 1\n[3, 4] # 5\n", "[1, 2] # 1"),
    ],
)
def test_select_keeps_the_default_unless_something_correct_beats_it(cli, text, winner):
    assert select(cli, text)[1] == f"1\n{winner}\n"


@pytest.mark.parametrize("log", [kernel_tuner_cache(), t4_results()])
def test_select_reads_other_tools_logs(cli, log):
    config, time = select(cli, json.dumps(log))[1].splitlines()[1].rsplit("#", 1)
    assert (json.loads(config), float(time)) == (BEST, 1e6)


def test_select_loses_nothing_on_bad_input(cli):
    select(cli, "a # 1\n")
    cli("select", "log.txt", "--config-file", "log.txt", code=2)
    cli("select", "missing", "--config-file", "best.txt", code=2)
    assert (cli.folder / "log.txt").read_text() == "a # 1\n"
    assert (cli.folder / "best.txt").read_text() == "1\na # 1\n"


def test_csv_holds_no_formula(cli):
    text = cli("log", "--from", cli.write("space", kernel_tuner_cache()), "--format", "csv").stdout
    assert {row["op_name"] for row in csv.DictReader(io.StringIO(text))} == {"'=k"}


def test_the_log_of_a_search_in_every_format(cli):
    assert cli("log").stdout == ""
    assert not cli.store.exists()
    inputs = [{"name": "x", "dtype": "f32", "shape": [64, 256]}]
    for name in ("exp", "neg"):
        nodes = [{"name": "y", "op": name, "args": ["x"]}]
        op = cli.write(f"{name}.json", {"name": name, "inputs": inputs, "nodes": nodes, "outputs": ["y"]})
        (result,) = cli.json("tune", op, "--trials", 4, "--topn", 1, "--threads", 1)
    view = sqlite3.connect(cli.store / "search.db").execute(
        "SELECT stage, config, status, time_ns FROM trials WHERE op_key = ?", [result["key"]]
    )
    rows = [(stage, json.loads(config), status, time) for stage, config, status, time in view]
    records = cli.json("log", op)
    assert [(r["stage"], r["config"], r["status"], r["time_ns"]) for r in records] == rows
    assert all(record["samples_ns"] for record in records)
    assert json.loads(cli("log", "neg", "--format", "json").stdout) == records
    assert cli.json("log", "--from", cli.write("records", records)) == records
    assert len(cli("log", result["key"]).stdout.splitlines()) == len(rows) + 2

    lines = cli("log", op, "--format", "text").stdout.splitlines()
    assert (
        len(lines) == len(json.loads(cli("log", op, "--format", "t4").stdout)["results"]) == result["trials"]
    )
    assert json.loads(lines[-1].rsplit("#", 1)[0]) == records[0]["config"]
    assert "several ops" in cli("log", "--format", "text", code=2).stderr
    cli("log", "absent", code=1)

    fastest = min(time for stage, _, _, time in rows if stage == "search")
    (cli.folder / "zipped").write_bytes(gzip.compress((cli.store / "search.db").read_bytes()))
    for space in (cli.store, cli.store / "search.db", "zipped"):
        assert replay(cli, space, "--op", "neg")["best_ns"] == fastest
