"""CUDA kernels from Python, through the double of the driver. gpu_scenes.py has what each process does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from autotune._command import PROGRAM

DOUBLES = Path(PROGRAM).resolve().parents[1] / "tests/emulator"
pytestmark = pytest.mark.skipif(not DOUBLES.is_dir(), reason="the doubles are only in a build tree")


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")

    def run(scene, **variables):
        environment = os.environ | {
            "AUTOTUNE_HOME": str(folder / "store"),
            "LD_LIBRARY_PATH": str(DOUBLES),
            "AUTOTUNE_NVRTC": str(DOUBLES / "libfake_nvrtc.so"),
            "FAKE_CUDA_FOLDER": str(folder),
            "FAKE_CUDA_LOG": str(folder / scene),
        }
        command = [sys.executable, Path(__file__).with_name("gpu_scenes.py"), scene]
        subprocess.run(command, env=environment | variables, check=True, timeout=300)
        return [line.split(" ", 1)[1].strip() for line in (folder / scene).read_text().splitlines()]

    run("tune")
    return run


def launch_streams(calls):
    return [call.rpartition("stream=")[2] for call in calls if call.startswith("cuLaunchKernel")]


def test_outputs_are_on_the_gpu_and_of_the_inputs_library(play):
    calls = play("any_library")
    assert launch_streams(calls) == ["0x0", "0x51", "0x52", "0x0"]
    # Once for a consumer on another stream, and once for `synchronize`.
    assert [call for call in calls if "Synchronize" in call] == [
        "cuStreamSynchronize stream=0x51",
        "cuStreamSynchronize stream=0x0",
    ]
    assert calls[-1] == "cuDevicePrimaryCtxRelease_v2 live=0"


def test_prepare_copies_its_constants_on_the_gpu(play):
    assert play("prepared")[-1] == "cuDevicePrimaryCtxRelease_v2 live=0"


def test_a_number_that_a_kernel_takes_by_value_comes_from_the_host(play):
    assert play("by_value")[-1] == "cuDevicePrimaryCtxRelease_v2 live=0"


def test_pytorch_gives_the_stream_and_the_outputs(play):
    calls = play("pytorch")
    assert launch_streams(calls) == ["0x77", "0x51"]
    assert not any("Synchronize" in call or "cuMemAlloc_v2" in call for call in calls)


def test_the_torch_backend_launches_on_the_current_stream(play):
    *verifying, first, second = launch_streams(play("torch_compile"))
    assert (set(verifying), first, second) == ({"0x0"}, "0x77", "0x77")


def test_each_stream_has_a_track_on_the_hosts_clock(play, tmp_path):
    calls = play("streams", AUTOTUNE_PROFILE_DIR=str(tmp_path))
    assert calls[-1] == "cuDevicePrimaryCtxRelease_v2 live=0"
    names = [call.split()[0] for call in calls]
    assert "cuLaunchKernel" not in names[names.index("cuEventSynchronize") :]

    [trace], [summary] = (
        [json.loads(path.read_text()) for path in tmp_path.glob(f"*.{kind}.json")]
        for kind in ("trace", "summary")
    )
    events = sorted(trace["traceEvents"], key=lambda event: event.get("ts", 0))
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    on_host, on_gpu = ([event for event in events if event.get("cat") == kind] for kind in ("op", "device"))
    assert len(on_host) == 4  # the last was captured into a graph, and has no time
    assert [tracks[event["tid"]] for event in on_gpu] == [
        f"GPU 0 stream {s}" for s in ("0x51", "0x52", "0x51")
    ]
    for asked, ran in zip(on_host, on_gpu, strict=False):
        assert asked["ts"] <= ran["ts"] <= on_host[0]["ts"] + summary["wall_ns"] / 1000
    assert summary["ops"][0]["device_ns"] == sum(round(event["dur"] * 1000) for event in on_gpu) > 0
