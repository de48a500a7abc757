"""A rehearsal of bench/gpu.py from its packed copy, on the emulator, with the system's g++ and no LLVM."""

import json
import math
import shutil
import subprocess
import sys
import tarfile

import pytest
from cuda_ops import EXHAUSTIVE, ROOT, emulate

CHECKS = ["streams", "dlpack", "callers_graph", "model", "torch_compile", "random_1", "peeled_with_bias"]
TIMED = ["adamw", "attention_bf16", "conv_bias_relu", "int8_linear", "matmul_bf16"]


@pytest.fixture
def packed(cli):
    script = [sys.executable, ROOT / "bench/gpu.py"]
    subprocess.run(
        [*script, "pack", cli.folder / "made"], env=cli.env | {"AUTOTUNE_BIN": cli.binary}, check=True
    )
    return (cli.folder / "made").rename(cli.folder / "moved")


def rehearse(cli, *options, host="host", **variables):
    (cli.folder / host).mkdir(exist_ok=True)
    environment = emulate(cli).env | {"AUTOTUNE_CXX": "g++", "TMPDIR": cli.folder / host, "PYTHONPATH": ""}
    command = [
        sys.executable,
        "moved/bench/gpu.py",
        "--rehearse",
        "--budget=0",
        "--configs=1",
        "--output=out",
    ]
    done = subprocess.run(
        [*command, *options], cwd=cli.folder, env=environment | variables, capture_output=True, text=True
    )
    ran = [
        line.split()[2].rstrip(",")
        for line in done.stdout.splitlines()
        if line.startswith(("ok ", "FAILED "))
    ]
    return done.returncode, ran


def failures(cli):
    with tarfile.open(cli.folder / "out/results.tar.gz") as archive:
        results = {
            one.name: json.load(archive.extractfile(one)) for one in archive if one.name.endswith(".json")
        }
    return {name: result["log"] for name, result in results.items() if not result["ok"]}


def test_the_pack_is_small_and_its_workloads_overflow_the_cache(cli, packed):
    assert sum(path.stat().st_size for path in packed.rglob("*")) < 64 << 20
    assert not [path for path in packed.rglob("*") if path.is_symlink() or "clang" in path.name]
    assert all(".abi3." in path.name for path in (packed / "build/python/autotune").glob("*.so"))
    for path in (packed / "cases/large").iterdir():
        [op] = cli.json("identify", path)
        moved = sum(
            math.prod(map(int, tensor["shape"])) * int(tensor["dtype"].lstrip("bfiu")) // 8
            for tensor in op["signature"]["inputs"] + op["signature"]["outputs"]
        )
        computes = any(word in path.read_text() for word in ("matmul", "conv2d")) and path.stem != "gemv"
        assert moved >= 200e6 or computes or path.stem == "rms_norm_decode", path.stem


def test_every_kind_of_job_passes_and_gives_a_table(cli, packed):
    chosen = () if EXHAUSTIVE else ("--ops", *CHECKS, "long_sum", *TIMED)
    code, ran = rehearse(cli, "--seconds=3000", *chosen)
    assert failures(cli) == {}
    assert code == 0 and set(ran) >= {*CHECKS, *TIMED}
    assert sorted(path.name for path in (cli.folder / "out").iterdir()) == ["figures.md", "results.tar.gz"]
    figures = (cli.folder / "out/figures.md").read_text()
    assert all(f"| `{name}` |" in figures for name in TIMED) and "Speed of cuBLAS" in figures


def test_a_bad_op_ends_only_its_job_and_the_run_resumes_on_another_host(cli, packed):
    jobs = ("--ops", "pairs", "ragged_vector", "transposed_odd")
    assert rehearse(cli, *jobs, "--seconds=0") == (4, [])
    (packed / "cases/check/pairs.json").rename(cli.folder / "pairs.json")
    (packed / "cases/check/pairs.json").write_text("{")
    code, ran = rehearse(cli, *jobs[:3])
    assert (code, sorted(ran), list(failures(cli))) == (1, list(jobs[1:3]), ["results/check/pairs.json"])

    shutil.copy(cli.folder / "out/results.tar.gz", cli.folder / "earlier.tar.gz")
    assert rehearse(cli, *jobs, "--resume=earlier.tar.gz", host="other") == (1, ["transposed_odd"])
    (cli.folder / "pairs.json").replace(packed / "cases/check/pairs.json")
    assert rehearse(cli, *jobs, "--again", host="other") == (0, ["pairs"])
    (packed / "build/bin/property_tests").write_text("#!/bin/sh\necho so far\nsleep 600\n")
    assert rehearse(cli, "--ops=random_1", "--seconds=20", host="stuck") == (1, ["random_1"])
    assert list(failures(cli).values()) == ["so far\n\nIt was stopped after 10 s."]
    assert rehearse(cli, host="bare", FAKE_CUDA_FAIL="cuInit 100") == (3, [])
