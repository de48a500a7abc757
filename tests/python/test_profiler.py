"""The profiler's files, from processes that it is turned on in."""

import csv
import json
import os
import subprocess
import sys
from collections import defaultdict

import pytest
from perfetto_queries import HAS_PERFETTO, query_trace

from autotune._command import PROGRAM

START = """
import os, sys, threading
import numpy as np, autotune
from autotune import profiler
kernel = autotune.load("layer.0/Affine", store=sys.argv[1], threads=1)
x, weight = np.ones((4, 24), np.float32), np.ones((24, 40), np.float32)
"""


@pytest.fixture
def serve(affine, affine_store, tmp_path):
    def run(script, **settings):
        variables = {"DIR": tmp_path / "profile"} | settings
        environment = os.environ | {
            f"AUTOTUNE_PROFILE_{name}": str(value) for name, value in variables.items()
        }
        environment |= {"TMPDIR": str(tmp_path), "AUTOTUNE_PENDING": "0", "RANK": "3"}
        command = [sys.executable, "-c", START + script, affine_store]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done

    return run


def read(folder, ending):
    [path] = folder.rglob(f"*.{ending}")
    return json.loads(path.read_text()) if ending.endswith("json") else path.read_text()


def tracks_of(trace):
    """Each track's slices by its name, once they are seen to nest."""
    events = trace["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    tracks, open_ends = defaultdict(list), defaultdict(list)
    for event in sorted((e for e in events if e["ph"] == "X"), key=lambda e: (e["ts"], -e["dur"])):
        begin, ends = round(event["ts"] * 1000), open_ends[event["tid"]]
        while ends and ends[-1] <= begin:
            ends.pop()
        ends.append(begin + round(event["dur"] * 1000))
        assert ends[-1] == min(ends)
        tracks[names[event["tid"]], event["tid"]].append(event)
    return tracks


def counter(trace, name):
    return [e["args"]["value"] for e in trace["traceEvents"] if e["ph"] == "C" and e["name"] == name]


def test_steps_scopes_threads_buffers_and_failures(serve, tmp_path):
    name = '=SUM(1) "quoted"\n\\'
    serve(
        f"""
bound = kernel.prepare(weight=weight)
other = threading.Thread(target=bound, args=[np.ones((256, 24), np.float32)])
other.start(), other.join()
try:
    bound(x, out=[x, None])
except autotune.BadInputError:
    pass
with profiler.scope("whole"):
    for step in range(5):
        with profiler.scope({name!r}):
            bound(x), bound(x)
        profiler.step()
assert not profiler.is_on()
""",
        ACTIVE_STEPS=3,
        RUN_ID="night/1",
    )
    folder = tmp_path / "profile"
    summary, trace = read(folder, "summary.json"), read(folder, "trace.json")
    stem = f"night_1.runtime.rank3.pid{summary['pid']}"
    endings = ("summary.csv", "summary.json", "summary.txt", "trace.json")
    assert sorted(path.name for path in folder.iterdir()) == [f"{stem}.{ending}" for ending in endings]

    [op] = summary["ops"]
    assert (op["name"], op["calls"], op["failures"], summary["steps"]) == ("layer.0/Affine", 8, 1, 3)
    assert {(one["shapes"], one["calls"]) for one in op["shapes"]} == {
        ("f32[4,24] f32[24,40] -> f32[4,40] i64[4]", 6),
        ("f32[256,24] f32[24,40] -> f32[256,40] i64[256]", 1),
    }
    assert op["bytes"] == (6 * 4 + 256) * (24 * 4 + 40 * 4 + 8) + 7 * 24 * 40 * 4
    scopes = {span["name"]: span for span in summary["spans"] if span["kind"] == "scope"}
    assert scopes["whole"]["self_ns"] == scopes["whole"]["total_ns"] - scopes[name]["total_ns"]
    assert 0 < summary["busy_ns"] < summary["busy_with_gaps_ns"] < summary["wall_ns"]
    assert {"kind": "output", "bytes": 256 * 40 * 4, "live": False}.items() <= next(
        buffer for buffer in summary["largest_buffers"] if buffer["kind"] == "output"
    ).items()

    rows = {row["name"]: row for row in csv.DictReader(read(folder, "summary.csv").splitlines(keepends=True))}
    assert rows["'" + name]["calls"] == "3"
    assert "f32[256,24]" in read(folder, "summary.txt")

    tracks = tracks_of(trace)
    assert sorted(name.split()[0] for name, _ in tracks) == ["host", "host", "steps"]
    assert counter(trace, "failures") == [0, 1]
    assert counter(trace, "pending work") == [0] + [1, 0] * 7
    assert max(counter(trace, "live buffer bytes")) == summary["peak_buffer_bytes"]
    phases = [event["ph"] for event in trace["traceEvents"]]
    assert phases.count("b") == phases.count("e") >= 14


def test_switches_and_the_limit_on_events(serve, tmp_path):
    done = serve(
        "for _ in range(50): kernel(x, weight)",
        RECORD_SHAPES=0,
        MEMORY="off",
        MAX_EVENTS=10,
        ACTIVE_STEPS="x",
    )
    assert "AUTOTUNE_PROFILE_ACTIVE_STEPS takes a whole number" in done.stderr
    summary, trace = read(tmp_path, "summary.json"), read(tmp_path, "trace.json")
    assert (summary["ops"][0]["calls"], summary["dropped_events"], summary["largest_buffers"]) == (50, 40, [])
    assert "f32[" not in json.dumps([summary, trace])
    assert not counter(trace, "live buffers")


def test_no_profile_overwrites_another(serve, tmp_path):
    serve(
        """
kernel(x, weight)
assert profiler.flush() == profiler.flush()
if os.fork() == 0:
    kernel(x, weight), kernel(x, weight)
    sys.exit()
os.wait()
with profiler.profile(os.environ["AUTOTUNE_PROFILE_DIR"]):
    kernel(x, weight), kernel(x, weight), kernel(x, weight)
""",
        RUN_ID="same",
    )
    summaries = [json.loads(path.read_text()) for path in tmp_path.rglob("*.summary.json")]
    assert sorted(summary["ops"][0]["calls"] for summary in summaries) == [1, 2, 3]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
@pytest.mark.parametrize("imports", ["early", "late"])
def test_a_multiprocessing_child_writes_its_profile(tmp_path, method, imports):
    script = tmp_path / "children.py"
    script.write_text(f"""
{"import autotune" if imports == "early" else ""}
import multiprocessing

def work():
    from autotune import profiler
    with profiler.scope("in the child"):
        pass

if __name__ == "__main__":
    child = multiprocessing.get_context("{method}").Process(target=work)
    child.start(), child.join()
    assert child.exitcode == 0
""")
    environment = os.environ | {"AUTOTUNE_PROFILE_DIR": str(tmp_path / "profile")}
    subprocess.run([sys.executable, script], env=environment, check=True, timeout=120)
    assert [span["name"] for span in read(tmp_path, "summary.json")["spans"]] == ["in the child"]


def test_a_failed_export_leaves_an_error_file_and_the_program_unharmed(serve, tmp_path):
    (tmp_path / "file").touch()
    assert "not exported" in serve("kernel(x, weight)", DIR=tmp_path / "file/profile").stderr
    assert "Not a directory" in read(tmp_path, "error.txt")

    serve("""
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))
for _ in range(500): kernel(x, weight)
""")
    assert "too large" in read(tmp_path / "profile", "error.txt")
    assert read(tmp_path / "profile", "summary.json")["ops"][0]["calls"] == 500
    assert not list(tmp_path.rglob("*.trace.json"))


def test_the_tuner_and_a_kernels_threads_have_worker_tracks(serve, tmp_path):
    op = {
        "name": "wide",
        "inputs": [{"name": "x", "dtype": "f32", "shape": [512, 1024]}],
        "nodes": [{"name": "y", "op": "exp", "args": ["x"]}],
        "outputs": ["y"],
    }
    environment = os.environ | {"AUTOTUNE_PROFILE_DIR": str(tmp_path / "tuner")}
    command = [PROGRAM, "-", "--trials=1", "--topn=1", "--threads=2", "--store", tmp_path / "store"]
    subprocess.run(command, input=json.dumps(op), text=True, env=environment, check=True)
    summary, trace = read(tmp_path / "tuner", "summary.json"), read(tmp_path / "tuner", "trace.json")
    assert summary["component"] == "tuner"
    parts = {"wide", "reference", "compile", "verify", "time", "final round", "commit"}
    assert parts <= {span["name"] for span in summary["spans"]}
    assert {"compile worker", "run worker"} <= {name for name, _ in tracks_of(trace)}
    assert max(counter(trace, "pending work")) == 1

    serve(f"autotune.load('wide', store={str(tmp_path / 'store')!r}, threads=2)(np.ones((512, 1024), 'f'))")
    tracks = tracks_of(read(tmp_path / "profile", "trace.json"))
    [worker] = (events for (name, _), events in tracks.items() if name == "worker thread")
    assert [(event["name"], event["cat"]) for event in worker] == [("wide", "tasks")]


@pytest.mark.needs(HAS_PERFETTO, "Node, and `pip install perfetto viztracer`")
def test_perfetto_reads_every_event(serve, tmp_path):
    serve("""
for _ in range(3):
    with profiler.scope('a "scope"'):
        kernel(x, weight), kernel(x, weight)
    profiler.step()
""")
    [trace] = tmp_path.rglob("*.trace.json")
    complaints, slices, counters = query_trace(
        trace,
        "select name from stats where severity in ('error', 'data_loss') and value > 0",
        "select category, depth, count(*) as n from slice where category != 'buffer' group by 1, 2",
        "select distinct name from counter_track order by 1",
    )
    assert complaints == []
    assert sorted(slices) == [("op", 1, 6), ("scope", 0, 3), ("step", 0, 3)]
    names = ("failures", "live buffer bytes", "live buffers", "pending ops", "pending work")
    assert counters == [(f"{name} value",) for name in names]


def test_a_pending_op_counts_the_calls_with_a_misaligned_tensor(serve, tmp_path):
    serve("""
def placed(like, offset):
    room = np.zeros(like.nbytes + 128, np.uint8)
    return np.ndarray(like.shape, like.dtype, room, -room.ctypes.data % 64 + offset)
x = np.ones((40, 24), np.float32)
out = [placed(y, 0) for y in kernel(placed(x, 16), weight)]
for offset in (0, 16, 0, 16):
    kernel(placed(x, offset), weight, out=out)
""")
    [pending] = read(tmp_path / "profile", "summary.json")["pending"]
    assert (pending["calls"], pending["misaligned_calls"], pending["cold_input_calls"]) == (5, 3, 0)


def test_stacks_tell_the_callers_of_one_op_apart(serve, tmp_path):
    serve("def one(): kernel(x, weight)\ndef other(): kernel(x, weight)\none(), one(), other()", STACKS=1)
    (op,) = read(tmp_path / "profile", "summary.json")["ops"]
    assert {row["stack"].split()[0]: row["calls"] for row in op["shapes"]} == {"one": 2, "other": 1}
