"""A search's winner in its author's own build, and the searches of a graph compiler's sources."""

import ctypes
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from kernel_specs import QUICKLY, trial_count, write_kernel

EXAMPLE = Path(__file__).parents[3] / "examples/graph_compiler"
GIVEN = [
    "compile",
    "--tiling-def",
    "negate_tiling_data.h",
    "--host-tiling",
    "tiling.cpp",
    "--kernel",
    "kernel.cpp",
]
GIVEN += ["--output-file", "negate.so"]
LEVELS = {
    "kernel": {"source": "k.c", "entry": "flip", "options": ["${FLAGS}"]},
    "knobs": {"LEVEL": [1, 2, 3], "stride": [4], "FLAGS": ["-O2 -g"]},
    "args": {"x": {"shape": ["n"]}, "y": {"shape": ["n"]}},
    "symbols": {"n": {"max": 4}},
    "objective": {"minimize": "abs(LEVEL - n)"},
}
FLIP = """void flip(int n, int stride, const float* x, float* y) {
  while (n--) y[n] = -x[n] + 0 * LEVEL * stride;
}"""


def printed_by(cli, body, *flags):
    (cli.folder / "main.c").write_text(
        f'#include <stdio.h>\n#include "best.h"\n{FLIP}\nint main(void) {{ {body}; }}\n'
    )
    command = ["clang-19", "-std=c99", "-Wall", "-Werror", "-pedantic", *flags, "main.c"]
    subprocess.run(command, cwd=cli.folder, check=True)
    return subprocess.run([cli.folder / "a.out"], capture_output=True, check=True, text=True).stdout


def test_a_header_has_the_winner(cli):
    spec = write_kernel(cli, FLIP, LEVELS, symbols=None, args=LEVELS["args"] | {"n": 3})
    emit = ["compile", spec, "--emit", "header", "--output-file", "best.h"]
    body = 'printf("%d %d %s", LEVEL, FLIP_stride, FLIP_COMPILE_OPTIONS)'
    assert cli.json(*emit)[0]["origin"] == "default"
    assert printed_by(cli, body) == "1 4 -O2 -g"
    cli(*emit, "--search", *QUICKLY)
    assert printed_by(cli, body) == "3 4 -O2 -g"


def test_a_header_picks_a_bucket_by_size(cli):
    spec = write_kernel(cli, FLIP, LEVELS)
    cli("tune", spec, *QUICKLY)
    cli("compile", spec, "--emit", "header", "--output-file", "best.h", "--threads", 1)
    body = 'printf("%d:", LEVEL); for (int n = 1; n < 6; ++n) printf("%lld", flip_LEVEL(flip_bucket(n)))'
    assert printed_by(cli, body) == "3:12333"
    assert printed_by(cli, body, "-DFLIP_BUCKET=1") == "2:12333"


def test_a_header_is_refused_for_a_wrong_default(cli):
    spec = write_kernel(cli, reference={"outputs": {"y": {"fill": 7}}})
    cli("compile", spec, "--emit", "header", "--output-file", "best.h", code=1)
    assert not (cli.folder / "best.h").exists()


def planned_block(cli):
    path = shutil.copy(cli.folder / "negate.so", cli.folder / f"{len(os.listdir(cli.folder))}.so")
    tiling = (ctypes.c_int * 3)(100, 7, 0)
    ctypes.CDLL(str(path)).plan_negate(tiling)
    return tiling[1]


@pytest.fixture
def example(cli):
    shutil.copytree(EXAMPLE, cli.folder, dirs_exist_ok=True)
    return cli


def test_the_two_steps_of_the_example(cli):
    env = cli.env | {"PATH": f"{cli.binary.parent}:{os.environ['PATH']}"}
    subprocess.run([EXAMPLE / "run.sh"], cwd=cli.folder, env=env, check=True)
    lines = [line.split(" # ") for line in (cli.folder / "search.txt").read_text().splitlines()]
    blocks = [json.loads(config)["block"] for config, _ in lines]
    assert (
        sorted(blocks[:5]) == [1, 4, 16, 64, 1024] and blocks[4] == blocks[-1] == 1 and len(blocks) in (7, 8)
    )
    assert planned_block(cli) == json.loads(min(lines[5:], key=lambda line: float(line[1]))[0])["block"]


def test_a_spec_names_the_ranges_and_a_config_file_then_stands_for_the_search(example):
    spec = json.loads((EXAMPLE / "spec.json").read_text())
    example.write("spec.json", spec | {"knobs": {"block": "range(2, 6)"}, "objective": {"maximize": "block"}})
    for _ in range(2):
        done = example(*GIVEN, "--search", "--spec", "spec.json", "--config-file", "best", *QUICKLY)
        assert (planned_block(example), trial_count(example)) == (5, 4)
    assert "tuning" not in done.stderr


def test_candidates_alone_may_give_the_sizes(example):
    (example.folder / "candidates.txt").write_bytes(
        b'\xef\xbb\xbfn=100 block=3 # 12\r\n\r\n{"n": 100, "block": 9}'
    )
    example(*GIVEN, "--search", "--candidates", "candidates.txt", *QUICKLY)
    assert planned_block(example) in (3, 9) and trial_count(example) == 2


def test_a_tiling_is_passed_as_text_and_the_same_sources_come_from_the_cache(example):
    with (example.folder / "kernel.cpp").open("a") as kernel:
        kernel.write('extern "C" const NegateTiling fixed AUTOTUNE_TILING;')
    origins = [example.json(*GIVEN, "--tiling", f"block={n} n=50")[0]["origin"] for n in (6, 8, 6)]
    assert origins == ["given", "given", "cache"]
    assert list((ctypes.c_int * 3).in_dll(ctypes.CDLL(str(example.folder / "negate.so")), "fixed")) == [
        50,
        6,
        0,
    ]
    (example.folder / "negate_tiling_data.h").write_text("broken")
    example(*GIVEN, "--tiling", "block=6 n=50", code=1)


def test_quotes_keep_spaces_and_the_host_may_have_the_old_string_abi(example):
    (example.folder / "my folder").mkdir()
    (example.folder / "my folder/extra.h").write_text("#include <string>")
    source = """#include <extra.h>
    std::string name() { return A B; }
    extern "C" int size() { return name().size(); }"""
    (example.folder / "tiling.cpp").write_text(source)
    options = """-I"my folder" '-DA="a; b"' -DB="c" -D_GLIBCXX_USE_CXX11_ABI=0"""
    example(*GIVEN, "--stage", "host", "--compile-options", options)
    host = ctypes.CDLL(str(example.folder / "negate.so"))
    assert host.size() == 5 and hasattr(host, "_Z4namev")


@pytest.mark.parametrize(
    ("log", "options", "winner"),
    [
        ("a # 1\nb # 2\nc # 3\nd # 9\na # 6\nb # 5\nd # 9\n", [], "b"),
        ("a # 1\nb # 2\nc # 3\nd # 9\nc # 4\nd # 9\n", [], "a"),
        ("a # 1\nb # 2\nc # 3\nd # 9\nc # 4\nd # 9\n", ["--last", 2], "c"),
        ("a # 1\nb # nan\nd # 9\na # 6\nb # 5\nd # 9\n", [], "a"),
    ],
)
def test_the_winner_comes_from_the_lines_that_were_timed_again(cli, log, options, winner):
    assert cli.json("select", "-", *options, stdin=log)[0]["config"] == winner


def test_ktts_results_are_read(cli):
    results = [
        {"Configuration": [{"Name": "B", "Value": b}], "Status": status, "TotalDuration": time}
        for b, status, time in [(1, "Ok", 100.0), (2, "Ok", 50.0), (3, "ValidationFailed", 1.0)]
    ]
    path = cli.write("ktt.json", {"Metadata": {"TimeUnit": "Microseconds"}, "Results": results})
    assert cli("select", path).stdout.splitlines() == ['{"B":2} # 50000', '{"B":1} # 100000']
