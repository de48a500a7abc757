"""Shows how the generated sources differ between two versions of autotune. Exits 1 if they do.

    python bench/diff_sources.py main build/bin/autotune

Each side is an `autotune` binary, or a commit, which is built first under build-commits/.
"""

import argparse
import difflib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from command import ROOT

TARGETS = ["cpu:x86-64", "cpu:x86-64-v3", "cpu:x86-64-v4", "cuda:sm_90"]

Texts = dict[str, str]


def binary_of(side: str) -> Path:
    if Path(side).is_file():
        return Path(side).resolve()
    named = subprocess.run(
        ["git", "rev-parse", "--verify", "--quiet", f"{side}^{{commit}}"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    if named.returncode != 0:
        raise SystemExit(f"{side} is neither a file nor a commit")
    commit = named.stdout.strip()
    source = ROOT / "build-commits" / commit
    if not source.exists():
        subprocess.run(["git", "clone", "--quiet", "--shared", "--no-checkout", ROOT, source], check=True)
    subprocess.run(["git", "checkout", "--quiet", "--detach", commit], cwd=source, check=True)
    subprocess.run(["./dev", "build"], cwd=source, stdout=sys.stderr, check=True)
    return source / "build/bin/autotune"


def graphs() -> Iterator[tuple[str, str]]:
    """Each one's name and text."""
    for folder in ("configs/ops", "configs/held_out", "configs/products", "tests/driver/cli/regressions"):
        for path in sorted((ROOT / folder).glob("*.json")):
            yield f"{path.parent.name}/{path.stem}", path.read_text()
    for case in map(json.loads, (ROOT / "tests/driver/cli/hard_cases.jsonl").read_text().splitlines()):
        yield f"hard/{case['name']}", json.dumps(case["op"])


def generated(binary: Path, graph: str, target: str, config: str) -> Texts:
    """The files of the build folder. They are written first, so a compiler that fails saves time."""
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--target", target, "--config", config, "--threads", "4", "--store", "store"]
        done = subprocess.run(
            [binary, "compile", "-", *options, "--output-path", "kept"],
            input=graph,
            cwd=scratch,
            env=os.environ | {"AUTOTUNE_CXX": "false"},
            capture_output=True,
            text=True,
        )
        folder = next(Path(scratch).glob("kept/*/"), None)
        if folder is None:
            raise SystemExit(f"{binary} wrote no sources for {target}:\n{done.stderr}")
        return {
            str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()
        }


def changes(label: str, old: Texts, new: Texts) -> Iterator[tuple[str, str]]:
    """The name and diff of each file that both have and that changed. Headers are the same in all builds."""
    for file in sorted(old.keys() & new.keys()):
        name = file if file.startswith("include/") else f"{label}/{file}"
        before, after = (texts[file].splitlines(keepends=True) for texts in (old, new))
        if before != after:
            yield name, "".join(difflib.unified_diff(before, after, f"old/{name}", f"new/{name}", n=1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("--only", default="", help="the graphs whose names start with this, such as ops/rope")
    parser.add_argument("--target", default=",".join(TARGETS), help="a list (default: %(default)s)")
    parser.add_argument("--configs", type=int, default=2, help="the default, then random ones (default: 2)")
    parser.add_argument("--names", action="store_true", help="list the files that differ, with no diff")
    arguments = parser.parse_args()

    binaries = [binary_of(arguments.old), binary_of(arguments.new)]
    configs = ["default", *(f"random:{seed}" for seed in range(1, arguments.configs))]
    chosen = [graph for graph in graphs() if graph[0].startswith(arguments.only)]
    builds = list(product(chosen, arguments.target.split(","), configs))

    def compare(build: tuple[tuple[str, str], str, str]) -> dict[str, str]:
        (name, graph), target, config = build
        old, new = (generated(binary, graph, target, config) for binary in binaries)
        return dict(changes(f"{name}/{target}/{config}", old, new))

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(compare, builds))
    diffs = {name: diff for result in results for name, diff in result.items()}
    for name, diff in diffs.items():
        print(name if arguments.names else diff)
    differing = sum(any(not name.startswith("include/") for name in result) for result in results)
    print(f"{differing} of {len(builds)} builds differ")
    return 1 if diffs else 0


if __name__ == "__main__":
    sys.exit(main())
