"""A compiler or worker that is killed from outside says nothing about its config."""

import shutil

import pytest
from kernel_specs import SCALE_SOURCE, write_kernel

ONE = ("--threads", 1, "--topn", 2, "--trials", 2, "--strategy", "exhaustive")
KNOBS = {"UNROLL": [1], "BLOCK": [256, 64, 128]}

# Each kill uses up one file of the folder `kills`.
KILLED_KERNEL = """#include <signal.h>
#include <stdio.h>
#include <unistd.h>
static void maybe_die() {
  char path[4096];
  for (int i = 0; i < 99; ++i) {
    snprintf(path, sizeof path, "%s/%d", "KILLS", i);
    if (unlink(path) == 0) kill(getpid(), SIGNAL);
  }
}
""" + SCALE_SOURCE.replace("{\n", "{\n  if (BLOCK == 64) maybe_die();\n", 1)
KILLED_COMPILER = """#!/bin/sh
for word; do
  case $word in *.cpp) grep -qrs 'define BLOCK 64' "${word%/*/*}" &&
    for kill in KILLS/*; do rm "$kill" && kill -9 $$; done;; esac
done 2>/dev/null
exec COMPILER "$@"
"""


def allow_kills(cli, count):
    shutil.rmtree(cli.folder / "kills", ignore_errors=True)
    (cli.folder / "kills").mkdir()
    for i in range(count):
        (cli.folder / "kills" / str(i)).touch()


def killed_kernel(cli, signal):
    source = KILLED_KERNEL.replace("KILLS", str(cli.folder / "kills")).replace("SIGNAL", signal)
    return write_kernel(cli, source, knobs=KNOBS)


def killed_compiler(cli):
    compiler = shutil.which("clang++-19") or shutil.which("clang++") or pytest.skip("no Clang on PATH")
    script = cli.folder / "cxx"
    text = KILLED_COMPILER.replace("KILLS", str(cli.folder / "kills")).replace("COMPILER", compiler)
    script.write_text(text)
    script.chmod(0o755)
    cli.env["AUTOTUNE_CXX"] = str(script)
    return write_kernel(cli, knobs=KNOBS)


def statuses(cli):
    return [one["status"] for one in cli.json("log", "--stage", "search") if one["config"]["BLOCK"] == 64]


@pytest.fixture(params=["crash", "compile"])
def victim(cli, request):
    return killed_kernel(cli, "SIGKILL") if request.param == "crash" else killed_compiler(cli), request.param


def test_one_kill_costs_nothing(cli, victim):
    allow_kills(cli, 1)
    cli("tune", victim[0], *ONE)
    assert statuses(cli) == ["ok"] and not list((cli.folder / "kills").iterdir())


def test_a_config_that_was_killed_every_time_comes_first_in_the_next_search(cli, victim):
    op, status = victim
    allow_kills(cli, 99)
    cli("tune", op, *ONE)
    allow_kills(cli, 0)
    [result] = cli.json("tune", op, *ONE, "--force")
    assert statuses(cli) == [status, "ok"] and len(result["top"]) == 2
    assert cli.json("select", cli.store)[0]["failed"] == cli.json("replay", cli.store)[0]["failed"] == 0


def test_a_crash_of_its_own_is_not_tried_again(cli):
    op = killed_kernel(cli, "SIGSEGV")
    allow_kills(cli, 1)
    cli("tune", op, *ONE)
    cli("tune", op, *ONE, "--force")
    assert statuses(cli) == ["crash"]
