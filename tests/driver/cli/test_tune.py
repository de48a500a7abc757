"""`tune` and `show`: the cache, failures, interruption, names and buckets."""

import fcntl
import os
import pty
import signal
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

QUICK = ("--trials", 2, "--topn", 1, "--threads", 1)


def scale(name="scale", factor=2.0, shape=(8, 64), **more):
    return {
        "name": name,
        "inputs": [{"name": "x", "dtype": "f32", "shape": list(shape)}],
        "nodes": [{"name": "y", "op": "mul", "args": ["x", factor]}],
        "outputs": ["y"],
        **more,
    }


def logged(cli, where="1"):
    with closing(sqlite3.connect(f"file:{cli.store}/search.db?mode=ro", uri=True, timeout=30)) as database:
        return database.execute(f"SELECT stage, config, status FROM trials WHERE {where}").fetchall()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while True:
        with suppress(sqlite3.OperationalError):
            if condition():
                return
        assert time.monotonic() < deadline
        time.sleep(0.02)


def workers_of(cli):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(cli.temporary) in (process / "cmdline").read_bytes():
                found.append(process.name)
    return found


def test_a_search_is_logged_committed_and_then_cached(cli):
    op = cli.write("op.json", scale("model.layers.0/AddRMSNorm"))
    [first] = cli.json("--topn", 2, "--trials", 5, op)
    assert (first["name"], first["cached"], first["trials"]) == ("model_layers_0_add_rms_norm", False, 5)
    assert first["failed"] == {"compile": 0, "crash": 0, "timeout": 0, "wrong": 0}
    assert [kernel["rank"] for kernel in first["top"]] == [1, 2]
    assert first["best_ns"] == first["top"][0]["time_ns"] <= first["default_ns"]
    for kernel in first["top"]:
        assert kernel["interval_ns"][0] <= kernel["time_ns"] <= kernel["interval_ns"][1]
        assert Path(kernel["library"]).is_relative_to(cli.store / "kernels")
    assert len(logged(cli, f"stage = 'search' AND op_key = '{first['key']}'")) == 5
    assert not list(cli.temporary.iterdir())

    rows = logged(cli)
    cli.env["TMPDIR"] = "/nonexistent"  # so that any compile would fail
    assert cli.json("tune", op) == cli.json("show") == cli.json("show", op) == [first | {"cached": True}]
    assert (
        cli.json("tune", "-", "--topn", 1, "--trials", 4, stdin=op.read_text())[0]["top"] == first["top"][:1]
    )
    assert "(cached)" in cli("tune", op).stdout
    assert logged(cli) == rows


def test_asking_for_more_resumes(cli):
    op = cli.write("op.json", scale())
    cli("tune", op, *QUICK)
    for more, trials in [(("--trials", 3), 3), (("--topn", 2), 3), (("--force", "--trials", 3), 3)]:
        [result] = cli.json("tune", op, "--threads", 1, *more)
        assert (result["cached"], result["trials"]) == (False, trials)
    assert len(result["top"]) == 2
    assert len(logged(cli, "stage = 'search'")) == 3
    assert not cli.json("tune", op, "--threads", 1, "--trials", 3, "--budget", "1h")[0]["cached"]
    assert cli.json("tune", op, "--threads", 1, "--trials", 3, "--budget", "59m", "--force=No")[0]["cached"]


def test_a_longer_ranking_is_filled_and_counts_as_no_search(cli):
    # A softmax has six configs on every CPU; a scale has only four without AVX-512.
    op = cli.write("op.json", scale(nodes=[{"name": "y", "op": "softmax", "args": ["x"], "dim": 1}]))
    assert cli.json("tune", op, "--threads", 1, "--budget", 0)[0]["trials"] == 1
    assert len(cli.json("tune", op, "--threads", 1, "--topn", 6)[0]["top"]) == 6
    assert not cli.json("tune", op, "--threads", 1, "--budget", "1ms", "--topn", 1)[0]["cached"]


def test_a_graph_need_not_declare_its_symbols_and_show_finds_a_sizes_bucket(cli):
    op = cli.write("op.json", scale(shape=("max(rows_2, 1)*2", 8)))
    assert cli.json("identify", op)[0]["signature"]["symbols"] == [{"name": "rows_2", "min": 1, "max": 4096}]
    cli("tune", op, "--trials", 1, "--threads", 1, "--dim", "rows_2=2,64")
    assert [result["dims"] for result in cli.json("show", op, "--dim", "rows_2=50")] == [{"rows_2": 64}]
    misspelt = cli.write("misspelt.json", scale(shape=("t", 8), symbols={"T": {"max": 4}}))
    assert "unknown symbol 't'" in cli("identify", misspelt, code=2).stderr


def test_threads_targets_and_cache_modes_are_tuned_apart(cli):
    op = cli.write("op.json", scale())
    settings = [
        (),
        ("--threads", 2),
        ("--target", "cpu:x86-64"),
        ("--cache", "cold"),
        ("--force_unknown", "true"),
    ]
    results = [cli.json("tune", op, "--trials", 1, "--threads", 1, *one)[0] for one in settings]
    assert len({result["key"] for result in results}) == len(settings)
    assert not any(result["cached"] for result in results)
    for index in (1, 2):
        assert [result["key"] for result in cli.json("show", *settings[index])] == [results[index]["key"]]
        assert {trial["op_key"] for trial in cli.json("log", op, *settings[index])} == {results[index]["key"]}
    cli("show", op, "--target", "cuda", code=1)


def test_a_damaged_library_is_made_again(cli):
    op = cli.write("op.json", scale())
    library = Path(cli.json("tune", op, *QUICK)[0]["top"][0]["library"])
    library.write_bytes(library.read_bytes()[:-9])
    assert "damaged" in cli("show", op, code=1).stderr
    assert not cli.json("tune", op, *QUICK)[0]["cached"]
    assert cli.json("tune", op, *QUICK)[0]["cached"]


def test_names_are_only_labels(cli):
    names = ["fused.add", "fused/add", "", "../../up", "é漢\n*/", "x" * 300, "int", "3d"]
    for index, name in enumerate(names):
        cli.write(f"configs/ops/{index}.json", scale(name, factor=index + 2))
    results = cli.json("--trials", 1, "--output-path", "kept")
    assert [result["name"] for result in results[:2]] == ["fused_add"] * 2
    assert all(result["name"].isidentifier() and result["name"].isascii() for result in results)
    for field in ("library", "folder"):
        assert len({result["top"][0][field] for result in results}) == len(names)
    assert {path.name for path in cli.folder.iterdir()} == {"configs", "kept", "store", "timing.lock", "tmp"}

    [same] = cli.json(cli.write("same.json", scale("Other", factor=2)))
    assert (same["name"], same["cached"], same["key"]) == ("other", True, results[0]["key"])
    assert cli.json("show", "Other") == [same]
    for name, result in [("Other", same), ("fused.add", results[0]), ("fused/add", results[1])]:
        assert {trial["op_key"] for trial in cli.json("log", name)} == {result["key"]}
    assert len({trial["op_key"] for trial in cli.json("log", "fused_add")}) == 2
    assert "fused/add" in cli("show", "fused_add", code=2).stderr


@pytest.mark.parametrize(
    ("header", "status", "message"),
    [
        ("#error no good", "compile", "no good"),
        ("[[gnu::constructor]] static void start() { __builtin_trap(); }", "crash", "signal"),
        (
            '[[gnu::constructor]] static void start() { for (;;) asm volatile(""); }',
            "timeout",
            "still running",
        ),
        ("#define autotune_kernel_v1 other_name", "crash", "is not a"),
    ],
)
def test_when_every_candidate_fails_nothing_is_committed(cli, header, status, message):
    (cli.folder / "fault.h").write_text(header)
    op = cli.write("op.json", scale())
    failed = cli("tune", op, *QUICK, "--timeout", "100ms", "--compile-options", "-include fault.h", code=1)
    assert message in failed.stderr
    assert [row[2] for row in logged(cli)] == [status] * 2
    assert cli.json("show") == []
    assert not list(cli.temporary.iterdir())


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_stopped_search_leaves_nothing_final(cli, stop, code):
    # Hundreds of variants to compile, so that the search cannot end before the signal.
    inputs = [{"name": "x", "dtype": "f32", "shape": [64, 512]}]
    nodes = [{"name": "y", "op": "softmax", "args": ["x"], "dim": 1}]
    op = cli.write("op.json", {"name": "rows", "inputs": inputs, "nodes": nodes, "outputs": ["y"]})
    with cli.start("tune", op, "--budget", "10m", "--strategy", "random", process_group=0) as process:
        try:
            wait_until(lambda: len(logged(cli)) >= 2)
            assert workers_of(cli)
        finally:
            os.killpg(process.pid, stop)
        assert process.wait() == code
    wait_until(lambda: not workers_of(cli) and not list(cli.temporary.iterdir()))
    kept = logged(cli)
    assert {row[2] for row in kept} == {"ok"}
    assert all(result["provisional"] for result in cli.json("show"))

    [result] = cli.json("tune", op, "--trials", len(kept) + 1, "--topn", 1)
    assert (result["cached"], result["trials"]) == (False, len(kept) + 1)
    searched = logged(cli, "stage = 'search'")
    assert searched[: len(kept)] == kept and len(set(searched)) == len(kept) + 1


def test_of_racing_processes_one_searches(cli):
    op = cli.write("op.json", scale())
    processes = [cli.start("tune", op, *QUICK) for _ in range(8)]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 8
    assert sum("(cached)" not in output for output in outputs) == 1


def test_a_search_waits_while_another_times(cli):
    op = cli.write("op.json", scale())
    with open(cli.env["AUTOTUNE_TIMING_LOCK"], "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = cli.start("tune", op, *QUICK)
        assert "waiting" in process.stderr.readline()
        assert logged(cli) == []
    process.communicate()
    assert process.returncode == 0


def test_progress_is_live_on_a_terminal_and_stays_off_standard_output(cli):
    ours, theirs = pty.openpty()
    cli.env["TERM"] = "xterm"
    with cli.start("tune", cli.write("op.json", scale()), *QUICK, stderr=theirs) as process:
        table = process.communicate()[0]
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b" trial" in shown and shown.endswith(b"\r\033[K")
    assert table.splitlines()[1].split() == ["rank", "time", "95%", "interval", "gain", "config"]
    assert "\033" not in table


def test_a_symbol_is_tuned_at_its_powers_of_two_or_where_asked(cli):
    """Its rows are short, so that a busy machine cannot make a result provisional."""
    op = cli.write("op.json", scale(shape=("T", 2), symbols={"T": {"min": 1, "max": 1024}}))
    results = cli.json("tune", op, "--trials", 1)
    assert [result["dims"] for result in results] == [{"T": 2**power} for power in range(11)]
    assert len({result["top"][0]["library"] for result in results}) < len(results)
    asked = cli.json("tune", op, "--trials", 1, "--dim", "T=512", "--dim", "T=300")
    assert [(result["dims"]["T"], result["cached"]) for result in asked] == [(512, True), (300, False)]
    assert len(cli.json("show", op)) == 12
    assert "1 to 1024" in cli("tune", op, "--dim", "T=1025", code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("", 2, "nothing to tune"),
        ("missing.json", 2, "missing.json: No such file"),
        ("benhc op.json", 2, "'bench'"),
        ("op.json --budgte 1", 2, "'--budget'"),
        ("op.json --budget soon", 2, "--budget takes a time"),
        ("op.json --budget", 2, "--budget needs a value"),
        ("op.json --topn -1", 2, "--topn"),
        ("op.json --trials 0", 2, "--trials"),
        ("op.json --threads 0", 2, "--threads"),
        ("op.json --timeout 0", 2, "--timeout"),
        ("op.json --json=maybe", 2, "true or false"),
        ("op.json --strategy psychic", 2, "anneal"),
        ("op.json --target tpu", 2, "cpu:x86-64-v3"),
        ("op.json --dim T=4", 2, "no symbol 'T'"),
        ("op.json --dim 4", 2, "NAME=N"),
        ("op.json --store op.json/store", 3, "op.json"),
        ("compile op.json more.json --output-file a.so", 2, "more.json"),
        ("run --output out", 2, "run needs OP"),
        ("--store store show nothing", 1, "nothing is committed"),
    ],
)
def test_exit_codes(cli, arguments, code, message):
    cli.write("op.json", scale())
    result = cli(*arguments.split(), code=code)
    assert message in result.stderr
    assert result.stdout == ""
