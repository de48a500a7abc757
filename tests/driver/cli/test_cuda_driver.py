"""How the commands and the runtime use NVIDIA's driver, seen through a double of it."""

import ctypes
import re
import sqlite3
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from cuda_ops import emulate, reduced
from product_ops import graph, linear, node, tensor
from safetensors.numpy import save_file

SCALE = graph([tensor("x", [4096])], [node("y", "mul", "x", 2)], name="scale")
LOOK_UP = graph(
    [tensor("x", [70000]), tensor("i", [8], "i64")],
    [
        node("total", "sum", "x"),
        node("picked", "index_select", "x", "i", dim=0),
        node("y", "add", "picked", "total"),
    ],
    name="look_up",
)


@pytest.fixture
def gpu(cli):
    return emulate(cli, FAKE_CUDA_LOG=cli.folder / "calls")


def calls_by_process(cli):
    calls = defaultdict(list)
    for line in (cli.folder / "calls").read_text().splitlines():
        process, call = line.split(" ", 1)
        calls[process].append(call.strip())
    (cli.folder / "calls").unlink()
    return list(calls.values())


def trials(cli):
    with sqlite3.connect(cli.store / "search.db") as log:
        return log.execute("select config, status from trials where stage = 'search'").fetchall()


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


@pytest.mark.skipif(has_driver(), reason="this machine has NVIDIA's driver")
@pytest.mark.parametrize("target", ["cuda", "cuda:sm_90"])
def test_no_gpu_is_exit_3_and_nothing_is_timed(cli, target):
    assert "libcuda.so.1" in cli("tune", cli.write("op.json", SCALE), "--target", target, code=3).stderr
    assert not list(cli.store.rglob("*.so"))


@pytest.mark.parametrize(
    ("variables", "target", "message"),
    [
        ({"FAKE_CUDA_FAIL": "cuInit 100"}, "cuda", "CUDA_ERROR_NO_DEVICE"),
        ({"FAKE_CUDA_FAIL": "cuMemAlloc_v2 2"}, "cuda", "CUDA_ERROR_OUT_OF_MEMORY"),
        ({"FAKE_CUDA_SM": 80}, "cuda:sm_90", "Emulated GPU is sm_80"),
        ({"FAKE_CUDA_SM": 100}, "cuda:sm_90a", "sm_90a code does not run here"),
        ({"FAKE_CUDA_SM": 120}, "cuda:sm_100f", "sm_100f code does not run here"),
        ({"FAKE_NVRTC_MINOR": 1}, "cuda:sm_80", "cannot load PTX from NVRTC 13.1"),
        ({"FAKE_CUDA_SM": 70}, "cuda", "it has sm_75, sm_80"),
        ({"FAKE_CUDA_VERSION": 12040}, "cuda", "driver is for CUDA 12"),
        ({"AUTOTUNE_NVRTC": "missing.so"}, "cuda", "missing.so"),
    ],
)
def test_what_the_machine_lacks_is_named(cli, variables, target, message):
    emulate(cli, **variables)
    assert message in cli("tune", cli.write("op.json", SCALE), "--target", target, code=3).stderr


@pytest.mark.parametrize(
    "target", ["cuda:", "cuda:90", "cuda:sm_", "cuda:sm_90x", "cuda:sm_-1", "cuda:sm_80a", "cuda:sm_90f"]
)
def test_a_misspelt_target_is_bad_usage(cli, target):
    assert "cuda:sm_90" in cli("tune", cli.write("op.json", SCALE), "--target", target, code=2).stderr


def test_a_whole_tune(gpu):
    op = gpu.write("op.json", SCALE)
    [result] = gpu.json("tune", op, "--target", "cuda", "--trials", 3, "--topn", 1)
    assert result["target"] == "cuda:sm_90"
    assert result["trials"] == 3
    assert not any(result["failed"].values())

    parent, worker = calls_by_process(gpu)
    assert not any("Ctx" in call for call in parent)
    names = " ".join(call.split()[0] for call in worker)
    assert re.match(r"cuInit .*cuDevicePrimaryCtxRetain cuCtxPushCurrent_v2 ", names)
    assert any(call.startswith("cuLaunchKernel scale_stage_0_unaligned") for call in worker)
    # Nothing but launches lies between two events, and a timed batch follows a flush of twice the L2 cache.
    spans = re.findall(r"cuEventRecord (.*?) cuEventRecord cuEventSynchronize cuEventElapsedTime", names)
    assert {name for span in spans for name in span.split()} == {
        "cuLaunchKernel",
        "cuModuleLoadData",
        "cuModuleGetFunction",
        "cuFuncGetAttribute",
    }
    assert "\ncuMemsetD8Async 65536\ncuEventRecord\ncuLaunchKernel" in "\n".join(worker)

    assert gpu.json("tune", op, "--target", "cuda", "--trials", 3, "--topn", 1)[0]["cached"]
    with sqlite3.connect(gpu.store / "search.db") as log:
        assert any('"registers":32' in line for line in log.iterdump())


def test_short_kernels_are_timed_in_batches_beside_a_copy(gpu):
    [result] = gpu.json("bench", gpu.write("op.json", SCALE), "--target", "cuda", "--num-iterations", 100)
    assert "copy" in result["floor_loop"]
    assert result["cache"] == "cold"
    assert re.search(
        r"cuEventRecord\n(cuLaunchKernel scale_stage_0 .*\n){4}cuEventRecord",
        "\n".join(calls_by_process(gpu)[1]),
    )


def test_a_fault_costs_one_candidate_and_its_worker(gpu):
    gpu.env["FAKE_CUDA_FAIL"] = "cuLaunchKernel 700 threads=64 "
    op = gpu.write("op.json", SCALE)
    results = gpu(
        "check", op, "--target", "cuda", "--config", "default,BLOCK=64", "--config", "default", code=1
    )
    assert results.stdout.count("CUDA_ERROR_ILLEGAL_ADDRESS") == 1
    _, faulted, replacement = calls_by_process(gpu)
    assert "threads=64" in faulted[-1]
    assert any(call.startswith("cuLaunchKernel") for call in replacement)


def test_candidates_that_spill_are_pruned_unrun(gpu):
    gpu.env["FAKE_NVRTC_SPILLS"] = "AT_KERNEL(64)"
    gpu(
        "tune",
        gpu.write("op.json", SCALE),
        "--target",
        "cuda",
        "--trials",
        6,
        "--topn",
        1,
        "--strategy",
        "exhaustive",
    )
    spilling = [status for config, status in trials(gpu) if '"BLOCK":64' in config.replace(" ", "")]
    assert set(spilling) == {"compile"}
    assert not any("threads=64 " in call for calls in calls_by_process(gpu) for call in calls)


def test_large_shared_memory_is_asked_for_and_a_later_gpu_gets_ptx(gpu):
    op = gpu.write("op.json", linear(128, 128, 64, "f16"))
    gpu("check", op, "--target", "cuda:sm_80", "--config", "default,TILE_M=128,TILE_N=128,TILE_K=64")
    worker = calls_by_process(gpu)[1]
    assert "cuModuleLoadData ptx" in worker
    assert any(call.startswith("cuFuncSetAttribute 8") for call in worker)


def test_empty_tensors_launch_nothing(gpu):
    op = gpu.write("op.json", reduced("sum", ["M", 8], 1, symbols={"M": {"min": 0, "max": 9}}))
    gpu("check", op, "--target", "cuda", "--configs", 1, "--dim", "M=0")
    assert not any("cuLaunchKernel" in call for calls in calls_by_process(gpu) for call in calls)


def test_a_bad_index_is_an_error(gpu):
    save_file({"x": np.ones(70000, np.float32), "i": np.arange(8) * 10000}, gpu.folder / "in")
    op = gpu.write("op.json", LOOK_UP)
    assert (
        "out of range"
        in gpu("run", op, "--target", "cuda", "--input", "in", "--output", "out", code=1).stderr
    )


SERVE = """
import sys
from pathlib import Path
import numpy as np, pytest
from gpu_kernel import GpuKernel, dense_tensor

kernel = GpuKernel(Path(sys.argv[1]), Path(sys.argv[2]), "look_up")
# The double's GPU reads host memory.
x, i, y = np.ones(70000, np.float32), np.arange(8), np.zeros(8, np.float32)
inputs = [dense_tensor(x.ctypes.data, "f32", x.shape), dense_tensor(i.ctypes.data, "i64", i.shape)]
outputs = [dense_tensor(y.ctypes.data, "f32", y.shape)]
kernel.run(inputs, outputs, 0x51)
kernel.check_finished_runs()
assert (y == 70001).all()

i[3] = -1
kernel.run(inputs, outputs, 0x51)
with pytest.raises(RuntimeError, match="status 1: .*out of range"):
    kernel.check_finished_runs()
kernel.check_finished_runs()

inputs[0].device_id = 1
with pytest.raises(RuntimeError, match="status 2: input 'x' is on GPU 1"):
    kernel.run(inputs, outputs, 0x51)
inputs[0].device_type = 1
with pytest.raises(RuntimeError, match="status 2: input 'x' is on the CPU"):
    kernel.run(inputs, outputs, 0x51)
kernel.close()
"""


def serve(gpu):
    library = gpu.binary.parents[1] / "lib/libautotune_runtime.so"
    environment = gpu.env | {"PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, "-c", SERVE, library, gpu.store]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_runtime_uses_the_callers_stream_never_waits_and_cleans_up(gpu):
    gpu("tune", gpu.write("op.json", LOOK_UP), "--target", "cuda", "--trials", 1, "--topn", 1)
    calls_by_process(gpu)
    done = serve(gpu)
    assert done.returncode == 0, done.stderr

    [calls] = calls_by_process(gpu)
    queued = [call for call in calls if "stream=" in call]
    assert {call.split()[0] for call in queued} == {
        "cuLaunchKernel",
        "cuMemAllocFromPoolAsync",
        "cuMemFreeAsync",
    }
    assert [call.split()[2] for call in queued if "FromPool" in call] == ["anew", "again"]
    assert all(call.endswith("stream=0x51") for call in queued)
    assert not any("Synchronize" in call or "Memcpy" in call for call in calls)
    assert calls.count("cuModuleLoadData cubin") == 1
    assert calls.count("cuCtxPushCurrent_v2") == calls.count("cuCtxPopCurrent_v2")
    assert calls[-1] == "cuDevicePrimaryCtxRelease_v2 live=0"


@pytest.mark.parametrize(
    ("target", "server", "refusal"),
    [
        ("cuda:sm_90", {"FAKE_CUDA_VERSION": 13000}, None),
        ("cuda:sm_90", {"FAKE_CUDA_VERSION": 12080}, "driver is for CUDA 12.8, and cannot load machine code"),
        ("cuda:sm_90", {"FAKE_CUDA_VERSION": 13000, "FAKE_CUDA_SM": 100}, "cannot load PTX from NVRTC 13.1"),
        ("cuda:sm_90", {"FAKE_CUDA_VERSION": 13010, "FAKE_CUDA_SM": 100}, None),
        ("cuda:sm_90a", {}, None),
        ("cuda:sm_90a", {"FAKE_CUDA_VERSION": 13010, "FAKE_CUDA_SM": 100}, "is for cuda:sm_90a"),
    ],
)
def test_a_build_that_the_server_cannot_load_is_refused_when_it_is_opened(gpu, target, server, refusal):
    gpu.env["FAKE_NVRTC_MINOR"] = "1"
    gpu("tune", gpu.write("op.json", LOOK_UP), "--target", target, "--trials", 1, "--topn", 1)
    done = serve(emulate(gpu, **server))
    assert (done.returncode == 0) == (refusal is None), done.stderr
    assert refusal is None or (refusal in done.stderr and "in __init__" in done.stderr)
