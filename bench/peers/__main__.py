"""Times autotune beside PyTorch eager, torch.compile, ONNX Runtime and JAX, or beside Halide and TVM."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import autotune

from . import autotune_side, report
from .contest import Contest
from .graph import read_graph
from .side import Case

ROOT = Path(__file__).resolve().parents[2]
PHASES = ["compile", "tune", "time", "report"]
PEERS = ["torch", "onnxruntime", "jax"]
TUNERS = ["halide", "tvm"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/peers/run", description=__doc__)
    add = parser.add_argument
    add(
        "ops", nargs="*", default=["ops"], help="graph files, folders, or names under configs/ (default: ops)"
    )
    add("--threads", type=int, nargs="+", default=[1, 2])
    add("--cache", choices=["hot", "cold"], nargs="+", default=["hot"], help="cold rotates through buffers")
    add("--phase", choices=PHASES, nargs="+", default=PHASES[1:], help="compile only warms the peers' caches")
    add("--peers", choices=PEERS + TUNERS, nargs="*", default=PEERS)
    add("--budget", type=float, default=10, help="seconds of search for each op (default: 10)")
    add("--seconds", type=float, default=1.5, help="of timing for each op (default: 1.5)")
    add(
        "--dim", action="append", default=[], metavar="T=512", help="a symbol's value (default: its greatest)"
    )
    add("--out", type=Path, default=ROOT / "build/peers", help="for the results, which later runs add to")
    add("--store", type=Path, help="autotune's (default: OUT/store)")
    add("--caches", type=Path, help="for the peers' compiled code (default: OUT/caches)")
    arguments = parser.parse_args()
    if not all(1 <= threads <= len(os.sched_getaffinity(0)) for threads in arguments.threads):
        parser.error(
            f"--threads takes numbers from 1 to {len(os.sched_getaffinity(0))}, this process's cores"
        )
    arguments.store = arguments.store or arguments.out / "store"
    arguments.caches = (arguments.caches or arguments.out / "caches").resolve()
    return arguments


def op_files(words: list[str]) -> Iterator[Path]:
    for word in words:
        places = [
            Path(word),
            ROOT / "configs" / word,
            *sorted(ROOT.glob(f"configs/*/{Path(word).name}.json")),
        ]
        path = next((place for place in places if place.exists()), None)
        if path is None:
            raise SystemExit(f"{word} is not a file, a folder, or the name of one under configs/")
        yield from sorted(path.glob("*.json")) if path.is_dir() else [path]


def cases(arguments: argparse.Namespace, threads: int, caches: list[str]) -> Iterator[Case]:
    dims = {name: int(size) for name, size in (dim.split("=") for dim in arguments.dim)}
    for path in list(op_files(arguments.ops)):
        for cache in caches:
            yield Case(read_graph(path.resolve(), dims), threads, cache, arguments.store, arguments.budget)


def build(contest: Contest, case: Case) -> dict[str, str]:
    import torch

    from . import reference

    torch.set_num_threads(1)  # leaves no thread spinning
    inputs = reference.sample_inputs(case.graph)
    return contest.build(case, (inputs, reference.expected_outputs(case.graph, inputs)))


def compile_peers(arguments: argparse.Namespace, threads: int) -> None:
    with closing(Contest([f"{peer}_side" for peer in arguments.peers], threads, arguments.caches)) as contest:
        for case in cases(arguments, threads, ["hot"]):
            print(f"compiled {case.graph.path.stem}, {threads} thr", build(contest, case) or "", flush=True)


def tune_ops(arguments: argparse.Namespace, threads: int) -> None:
    for case in cases(arguments, threads, arguments.cache):
        (result,) = autotune_side.tune(case).results
        if not result["cached"]:
            print(
                f"tuned {case.graph.path.stem}, {threads} thr, {case.cache}: {result['trials']} trials",
                flush=True,
            )


def time_ops(arguments: argparse.Namespace, threads: int, results: dict[str, Any]) -> bool:
    """False if a kernel of ours could not be timed."""
    all_timed = True
    modules = [f"{name}_side" for name in ("autotune", *arguments.peers)]
    with closing(Contest(modules, threads, arguments.caches)) as contest:
        results["versions"] |= contest.versions()
        for case in cases(arguments, threads, arguments.cache):
            graph, left_out = case.graph, build(contest, case)
            key = {
                "suite": graph.path.parent.name,
                "op": graph.path.stem,
                "threads": threads,
                "cache": case.cache,
            }
            results["rows"] = [row for row in results["rows"] if not key.items() <= row.items()]
            for side, why in left_out.items():
                print(f"{graph.path.stem}: left out {side}: {why}", file=sys.stderr)
            if any(side.startswith(("autotune", "default")) for side in left_out):
                all_timed = False
            else:
                product = any(node.op == "matmul" for node in graph.operations)
                facts = {"bytes": graph.bytes, "product": product, "sizes": graph.sizes, "left_out": left_out}
                results["rows"].append({**key, **facts, "sides": contest.time(case, arguments.seconds)})
                print(report.one_line(results["rows"][-1]), flush=True)
            (arguments.out / "results.json").write_text(json.dumps(results) + "\n")
    return all_timed


def write_report(folder: Path, results: dict[str, Any]) -> None:
    (folder / "results.md").write_text(report.markdown(results))
    for cache in {row["cache"] for row in results["rows"]}:
        report.draw_chart([row for row in results["rows"] if row["cache"] == cache], folder / f"{cache}.png")
    print(f"wrote {folder}/results.md, with results.json and a chart beside it")


def cpu_name() -> str:
    facts = dict(
        line.split("\t:", 1) for line in Path("/proc/cpuinfo").read_text().splitlines() if "\t:" in line
    )
    facts = {name.strip(): value.strip() for name, value in facts.items()}
    return f"{facts.get('model name', os.uname().machine)} (family {facts.get('cpu family', 'unknown')})"


def main() -> int:
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    saved = arguments.out / "results.json"
    results = (
        json.loads(saved.read_text()) if saved.exists() else {"cpu": cpu_name(), "versions": {}, "rows": []}
    )
    all_timed = True
    for threads in arguments.threads:
        if "compile" in arguments.phase:
            compile_peers(arguments, threads)
        if {"tune", "time"} & set(arguments.phase):  # never while the peers compile
            tune_ops(arguments, threads)
        if "time" in arguments.phase:
            all_timed &= time_ops(arguments, threads, results)
    if "report" in arguments.phase:
        write_report(arguments.out, results)
    return 0 if all_timed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except autotune.Error as error:
        sys.exit(f"error: {error}")
