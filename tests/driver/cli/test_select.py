"""`select` on logs that are cut short, and on other tools' units, objectives and verdicts."""

import json

import pytest


def result(block, milliseconds, objectives=None, **measured):
    measurements = [{"name": name, "value": value, "unit": unit} for name, (value, unit) in measured.items()]
    record = {"configuration": {"B": block}, "times": {"runtimes": [milliseconds]}, "invalidity": "correct"}
    return record | {"correctness": 1, "measurements": measurements, "objectives": objectives or ["time"]}


def t4(cli, *results, **head):
    return cli.write("t4.json", head | {"results": results})


def winner(cli, log, *options):
    best = cli.json("select", log, *options)[0]["top"][0]
    return json.loads(best["config"])["B"], best["time"]


@pytest.mark.parametrize(
    "text",
    [
        '{"B":1} # 900\n{"B":16} # 700\n{"B":12} # 1.79769e+308\n',
        "B=1 # 700\nB=16 # 900.5\n",
        "config,time_ns\nB=1,700\nB=16,9000\n",
        "config,time_ns,status,message\nB=1,700,ok,\nB=16,5,wrong,\n",
    ],
)
def test_wherever_a_last_line_is_cut_it_neither_wins_nor_bans_the_winner(cli, text):
    log = cli.folder / "log"
    for end in range(text.rindex("\n", 0, -1) + 1, len(text) + 1):
        log.write_text(text[:end])
        with cli.start("select", log, "--json") as process:
            printed, error = process.communicate()
        if process.returncode == 0:
            assert json.loads(printed)["top"][0]["time"] == 700, text[:end]
        else:
            assert process.returncode == 2 and ("cut short" in error or "unknown status" in error), error


def test_a_last_line_with_no_end_counts_if_it_loses_and_waits_if_the_log_is_growing(cli):
    (cli.folder / "log").write_text('{"B":1} # 700\n{"B":2} # 900')
    assert cli.json("select", "log")[0]["default_time"] == 900
    (cli.folder / "log").write_text('{"B":1} # 700\n{"B":2} # 90')
    assert winner(cli, "log", "--provisional") == (1, 700)
    assert "cut short" in cli("import", "log", code=2).stderr


@pytest.mark.parametrize("correctness", [0, False, "0", 0.5])
def test_a_result_that_t4_calls_incorrect_never_wins(cli, correctness):
    log = t4(cli, result(1, 2), result(2, 1) | {"correctness": correctness})
    assert winner(cli, log) == (1, 2e6)
    assert [trial["status"] for trial in cli.json("log", "--from", log)] == ["ok", "wrong"]


@pytest.mark.parametrize(
    ("record", "head"),
    [
        (result(1, 50, ["TotalDuration"], TotalDuration=(50, "Microseconds")), {}),
        (result(1, 0.05, time=(50, "us")), {}),
        (result(1, 50), {"Metadata": {"TimeUnit": "Microseconds"}}),
        (result(1, 50, ["kernel_time"]), {"metadata": {"timeunit": "microseconds"}}),
    ],
)
def test_t4_times_have_their_unit(cli, record, head):
    log = t4(cli, record, **head)
    assert winner(cli, log) == (1, 50_000)
    assert cli.json("log", "--from", log)[0]["samples_ns"] == [50_000]


@pytest.mark.parametrize(
    ("name", "unit", "values"),
    [("energy", "J", (9, 1)), ("nvml_energy", "", (9, 1)), ("GFLOP/s", "", (1, 9)), ("rate", "GB/s", (1, 9))],
)
def test_the_logs_objective_picks_the_winner(cli, name, unit, values):
    log = t4(cli, *(result(i, i, [name], **{name: (value, unit)}) for i, value in enumerate(values, 1)))
    assert winner(cli, log) == (2, 2e6)
    assert winner(cli, log, "--minimize", "time") == (1, 1e6)
    cli("log", "--from", log, "--format", "t4", "--output-file", "again.json")
    assert winner(cli, "again.json") == (2, 2e6)


def test_a_kernel_tuner_cache_has_an_objective_too(cli):
    entries = {str(i): {"B": i, "time": i, "GFLOPS/W": i} for i in (1, 2)}
    log = cli.write("cache.json", {"tune_params": {"B": [1, 2]}, "objective": "GFLOPS/W", "cache": entries})
    assert winner(cli, log) == (2, 2e6)


@pytest.mark.parametrize("objectives", [["score"], ["time", "score"]])
def test_an_objective_is_not_guessed(cli, objectives):
    log = t4(cli, *(result(i, i, objectives, score=(-i, "")) for i in (1, 2)))
    assert "--maximize" in cli("select", log, code=2).stderr
    assert [winner(cli, log, goal, "score")[0] for goal in ("--maximize", "--minimize")] == [1, 2]
    assert "'score'" in cli("select", log, "--minimize", "scone", code=2).stderr
    assert "energy" in cli("select", t4(cli, result(1, 1, ["energy"])), code=2).stderr
