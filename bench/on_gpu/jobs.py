"""Runs the jobs that have no result yet, each in a process of its own, until time is up."""

import argparse
import contextlib
import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from command import ROOT

from .pack import MARK
from .table import table

BIN = ROOT / "build/bin"
CASES = ROOT / "cases"
SCENES = ["streams", "dlpack", "callers_graph", "model", "torch_compile"]
PROPERTY_SEEDS = 6
JOB_SECONDS = 240
# The targets need these, so they are timed first.
FIRST_TIMED = ["matmul_bf16", "softmax", "add_rms_norm", "swiglu_bf16", "attention_bf16", "transpose_scale"]
NO_GPU, JOBS_LEFT = 3, 4


@dataclass
class Job:
    part: str
    name: str
    command: list[object]
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def result(self) -> str:
        return f"results/{self.part}/{self.name}.json"


def list_jobs(options: argparse.Namespace, work: Path) -> Iterator[Job]:
    size = "small" if options.rehearse else "large"
    python = [sys.executable, "-m", "on_gpu", size]
    for name in SCENES:
        yield Job("serve", name, [*python, "serve", name])
    yield Job("check", "doctor", [BIN / "autotune", "doctor", "--target", "cuda"])
    for seed in range(1, PROPERTY_SEEDS + 1):
        parameters = f"seed={seed} max_success={2 if options.rehearse else 25}"
        variables = {"AUTOTUNE_TEST_TARGET": "cuda", "RC_PARAMS": parameters}
        yield Job(
            "check", f"random_{seed}", [BIN / "property_tests", "--test-case=*match the reference"], variables
        )
    for path in sorted((CASES / "check").glob("*.json")):
        command: list[object] = [
            BIN / "autotune",
            "check",
            path,
            "--target",
            "cuda",
            "--configs",
            options.configs,
        ]
        if (packed := path.with_suffix(".safetensors.gz")).exists():
            if not (inputs := work / packed.stem).exists():
                inputs.write_bytes(gzip.decompress(packed.read_bytes()))
            command += ["--input", inputs]
        yield Job("check", path.stem, command)
    for name in dict.fromkeys([*FIRST_TIMED, *sorted(path.stem for path in (CASES / size).glob("*.json"))]):
        search = ["--budget", f"{options.budget}s", "--trials", options.trials]
        yield Job("time", name, [*python, "time", CASES / size / f"{name}.json", *search])


def run_job(job: Job, work: Path, deadline: float, most_seconds: float) -> None:
    """A job that the end of the piece cuts short leaves no result, and so starts again in the next."""
    start = time.monotonic()
    if start >= deadline:
        return
    with subprocess.Popen(
        list(map(str, job.command)),
        env=os.environ | job.variables,
        cwd=work,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    ) as process:
        verdict = ""
        try:
            process.communicate(timeout=min(most_seconds, deadline - start))
        except subprocess.TimeoutExpired:
            if deadline - start < most_seconds:
                return
            verdict = f"\nIt was stopped after {most_seconds:g} s."
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output, errors = process.communicate()
    result = {
        "ok": process.returncode == 0,
        "seconds": time.monotonic() - start,
        "log": output + errors + verdict,
    }
    if result["ok"] and job.part == "time":
        figures = json.loads(output.splitlines()[-1])
        faults = figures["search"]["failed"]
        result |= figures | {"ok": faults["crash"] + faults["wrong"] + faults["timeout"] == 0}
    print(
        f"{'ok    ' if result['ok'] else 'FAILED'} {job.part} {job.name}, {result['seconds']:.0f} s",
        flush=True,
    )
    (work / job.result).parent.mkdir(parents=True, exist_ok=True)
    (work / "unfinished" / job.name).write_text(json.dumps(result))
    (work / "unfinished" / job.name).rename(work / job.result)


def set_environment(work: Path) -> None:
    for name, folders in {"LD_LIBRARY_PATH": ["build/lib"], "PYTHONPATH": ["bench", "build/python"]}.items():
        places = [*(str(ROOT / folder) for folder in folders), os.environ.get(name)]
        os.environ[name] = os.pathsep.join(filter(None, places))
    os.environ |= {"AUTOTUNE_BIN": str(BIN / "autotune"), "AUTOTUNE_HOME": str(work / "store")}


def hand_over(work: Path, output: Path, left: int) -> None:
    output.mkdir(parents=True, exist_ok=True)
    (output / "figures.md").write_text(table(work / "results", left))
    with tarfile.open(output / "results.tar.gz", "w:gz") as archive:
        archive.add(work / "results", "results")
        for path in (work / "store").glob("search.db*"):
            archive.add(path, f"store/{path.name}")
    print((output / "figures.md").read_text())


def run_piece(options: argparse.Namespace) -> int:
    deadline = time.monotonic() + options.seconds
    label = (ROOT / MARK).read_text() + ("-rehearsal" if options.rehearse else "")
    work = Path(tempfile.gettempdir()) / f"autotune-gpu-{os.getuid()}-{label}"
    if options.resume and not (work / "results").exists():
        work.mkdir(exist_ok=True)
        subprocess.run(["tar", "-xzf", options.resume.resolve(), "-C", work], check=True)
        if (work / "results/label").read_text() != label:
            shutil.rmtree(work)
            raise SystemExit(f"{options.resume} is from another pack: leave out --resume")
    for folder in ("results", "unfinished"):
        (work / folder).mkdir(parents=True, exist_ok=True)
    (work / "results/label").write_text(label)
    set_environment(work)
    doctor = subprocess.run(
        [BIN / "autotune", "doctor", "--target", "cuda", "--json"], stdout=subprocess.PIPE
    )
    if not all(json.loads(doctor.stdout)[part]["ok"] for part in ("gpu", "nvrtc")):
        subprocess.run([BIN / "autotune", "doctor", "--target", "cuda"])
        return NO_GPU
    (work / "results/machine").write_bytes(doctor.stdout)

    jobs = [job for job in list_jobs(options, work) if job.part in options.parts]
    if unknown := set(options.ops or ()) - {job.name for job in jobs}:
        raise SystemExit(
            f"no job is called {', '.join(sorted(unknown))}: use {' '.join(job.name for job in jobs)}"
        )
    jobs = [job for job in jobs if not options.ops or job.name in options.ops]

    def passed(job: Job) -> bool | None:
        return json.loads((work / job.result).read_text())["ok"] if (work / job.result).exists() else None

    most_seconds = min(JOB_SECONDS, options.seconds / 2)  # so that a job which hangs ends within a piece
    waiting = [job for job in jobs if passed(job) is None or (options.again and not passed(job))]
    with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 2)) as pool:
        list(
            pool.map(
                lambda job: run_job(job, work, deadline, most_seconds),
                [job for job in waiting if job.part != "time"],
            )
        )
    for job in waiting:
        if job.part == "time":  # with nothing beside it
            run_job(job, work, deadline, most_seconds)
    outcomes = list(map(passed, jobs))
    hand_over(work, options.output, outcomes.count(None))
    return JOBS_LEFT if None in outcomes else 0 if all(outcomes) else 1
