"""The source that goes to NVRTC, run on fibers and held against the reference.

AUTOTUNE_TEST_EXHAUSTIVE=1 tries many more configs and graphs.
"""

import subprocess

import pytest
from attention_ops import OPS as ATTENTION_OPS
from cuda_ops import EXHAUSTIVE, SCHEDULE_OPS, WORKLOADS, emulate, small_workload, watch
from product_ops import OPS, SYMBOLIC_OPS
from test_hard_cases import CASES, REGRESSIONS, write_inputs

CONFIGS = 8 if EXHAUSTIVE else 1
GRAPHS = SCHEDULE_OPS | (OPS | SYMBOLIC_OPS if EXHAUSTIVE else {})


def gpu_for(cli, op):
    """Open sizes are checked at their largest too, which takes long when every access is watched."""
    return emulate(cli) if "symbols" in op and not EXHAUSTIVE else watch(cli)


@pytest.mark.parametrize("path", WORKLOADS, ids=lambda path: path.stem)
def test_workload(cli, path):
    watch(cli)("check", cli.write("op.json", small_workload(path)), "--target", "cuda", "--configs", CONFIGS)


@pytest.mark.parametrize("name", GRAPHS)
def test_schedule(cli, name):
    gpu_for(cli, GRAPHS[name])(
        "check", cli.write("op.json", GRAPHS[name]), "--target", "cuda", "--configs", CONFIGS + 1
    )


@pytest.mark.parametrize("name", ["odd_widths", "window", "flags", "causal_f16", "open_lengths"])
def test_attention_on_tensor_cores(cli, name):
    path = cli.write("op.json", ATTENTION_OPS[name])
    options = ("--dtype", "f16" if name in ("flags", "causal_f16") else "bf16", "--configs", CONFIGS + 1)
    for result in gpu_for(cli, ATTENTION_OPS[name]).json("check", path, "--target", "cuda", *options):
        assert result["ok"]
        assert "ATTENTION_KEYS" in result["configs"][0]["config"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_hard_case(cli, case):
    write_inputs(cli.folder / "in", case)
    emulate(cli, FAKE_NVRTC_OPTIMISE=int((cli.folder / "in").stat().st_size > 1 << 20))
    cli("check", cli.write("op.json", case["op"]), "--input", "in", "--target", "cuda", "--configs", CONFIGS)
    (cli.folder / "in").unlink()


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_graph_that_once_failed(cli, path):
    emulate(cli)("check", path, "--target", "cuda", "--configs", CONFIGS)


def test_random_graphs(cli):
    emulate(cli, AUTOTUNE_TEST_TARGET="cuda")
    cli.env.setdefault("RC_PARAMS", f"seed=1 max_success={500 if EXHAUSTIVE else 15}")
    command = [cli.binary.with_name("property_tests"), "--test-case=*match the reference"]
    done = subprocess.run(command, env=cli.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert list((cli.folder / "modules").glob("*.so"))


@pytest.mark.parametrize(
    ("name", "barrier"),
    [("register_tiles", 0), ("register_tiles", 1), ("transposed_odd", 0), ("peeled_rows", 1)]
    + [("tensor_cores", number) for number in (0, 3, 7, 8)],
)
def test_a_removed_barrier_is_a_race(cli, name, barrier):
    watch(cli, FAKE_CUDA_SKIP=barrier)
    op = cli.write("op.json", SCHEDULE_OPS[name])
    assert "a race on shared memory" in cli("check", op, "--target", "cuda", "--configs", 1, code=1).stdout
