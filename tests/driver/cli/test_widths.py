"""Rankings, progress and help fit 80 columns, in a pipe and at a terminal."""

import os
import pty
import re
import termios
from contextlib import suppress

import onnx
import toy_models

NAME = "a_product_of_two_matrices_with_a_name_that_is_far_too_long"
PRODUCT = {
    "name": NAME,
    "symbols": {"rows": {"min": 1, "max": 64}},
    "inputs": [
        {"name": "a", "dtype": "f32", "shape": ["rows", 64]},
        {"name": "b", "dtype": "f32", "shape": [64, 64]},
    ],
    "nodes": [{"name": "y", "op": "matmul", "args": ["a", "b"]}],
    "outputs": ["y"],
}
SEARCH = ("--dim", "rows=32", "--trials", 3, "--topn", 3, "--threads", 1)


def at_a_terminal(cli, *arguments):
    """Every line that was ever on the screen."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    cli.env["TERM"] = "xterm"
    printed = b""
    with cli.start(*arguments, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with suppress(OSError):  # when the command has closed its end
            while chunk := os.read(ours, 4096):
                printed += chunk
    os.close(ours)
    return printed.decode().replace("\x1b[K", "").splitlines()


def too_wide(lines):
    return [line for line in lines if len(line) > 80]


def knobs_in(text):
    return dict(re.findall(r"([A-Z_0-9]+)=(\S+)", text))


def test_a_ranking_fits_and_still_tells_every_config(cli):
    op = cli.write("op.json", PRODUCT)
    lines = at_a_terminal(cli, "tune", op, *SEARCH)
    assert not too_wide(lines)
    assert any(re.fullmatch(r"a_product\S*\.\.\. \[.{11}\] \d+ s, \d trial.*", line) for line in lines)

    shown = cli("show", op).stdout
    assert not too_wide(shown.splitlines())
    table, default = shown.split("  default: ")
    rows = re.split(r"\n {5}\d  ", table)[1:]
    (result,) = cli.json("show", op)
    default = knobs_in(re.split(r"\n  \S", default)[0])
    configs = [{knob: str(value) for knob, value in one["config"].items()} for one in result["top"]]
    assert [default | knobs_in(row) for row in rows] == configs

    bench = (
        "bench",
        op,
        "--dim",
        "rows=32",
        "--config",
        "best",
        "--config",
        "default",
        "--num-iterations",
        2,
    )
    assert not too_wide(cli(*bench).stdout.splitlines())


def test_pending_ops_and_a_models_pieces_fit(cli):
    cli("defer", cli.write("op.json", PRODUCT), "--threads", 1)
    done = cli("--trials", 1)
    assert "of the time" in " ".join(done.stderr.split())
    # A warning is for programs too, and keeps to one line in a pipe.
    assert not too_wide(re.findall(r"^(?:autotune: pending|autotune: tuning| ).*", done.stderr, re.MULTILINE))

    onnx.save(toy_models.convolutional(), cli.folder / f"{NAME}.onnx")
    lines = cli("tune", f"{NAME}.onnx", "--trials", 1, code=1).stdout.splitlines()
    assert any("each timed alone" in line for line in lines) and not too_wide(lines)


def test_help_and_errors_fit(cli):
    overview = cli("--help").stdout
    for command in re.findall(r"^  ([a-z][a-z-]+)  ", overview, re.MULTILINE):
        assert not too_wide((overview + cli(command, "--help").stdout).splitlines())
    lines = at_a_terminal(cli, "model_" * 8 + ".json")
    assert len(lines) > 1 and not too_wide(lines)
