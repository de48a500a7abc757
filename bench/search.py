"""Scores the search strategies on recorded spaces, and prints Markdown tables.

    python bench/search.py SPACE...                  # cold, after 50, 100 and 200 trials
    python bench/search.py --noise 0.1 SPACE...      # the strategy sees blurred times
    python bench/search.py --warm SPACE...           # each space warm from each other one

A score is the optimum's time over that of the best config found, as a mean over the seeds.
"""

import argparse
import itertools
import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

BINARY = os.environ.get("AUTOTUNE_BIN", str(Path(__file__).parents[1] / "build/bin/autotune"))

Run = dict[str, Any]


def autotune(*arguments: object) -> list[Run]:
    output = subprocess.run(
        [BINARY, *map(str, arguments), "--json"], check=True, stdout=subprocess.PIPE
    ).stdout
    return [json.loads(line) for line in output.splitlines()]


def replay(space: Path, options: argparse.Namespace, *more: object) -> list[Run]:
    limits = ("--trials", max(options.trials), "--repeats", options.seeds, "--noise", options.noise)
    return autotune("replay", space, "--details", *limits, *more)


def score(run: Run, trials: int) -> float:
    best_ns = run["history_ns"][:trials][-1]
    return float(run["optimum_ns"] / best_ns) if best_ns else 0.0


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(label: str, trials: list[int]) -> None:
    print_row(label, *(f"{count} trials" for count in trials), "ms a proposal")
    print_row(*["---"] * (len(trials) + 2))


def print_scores(label: str, groups: list[list[Run]], trials: list[int]) -> None:
    """Each group is one space's runs. The error is the standard error that the seeds leave."""
    cells = []
    for count in trials:
        scores = [[score(run, count) for run in runs] for runs in groups]
        error = sum(stdev(one) ** 2 / len(one) for one in scores) ** 0.5 / len(scores)
        cells.append(f"{fmean(map(fmean, scores)):.3f} ± {error:.3f}")
    proposal = fmean(run["propose_seconds"] / run["trials"] for runs in groups for run in runs)
    print_row(label, *cells, f"{proposal * 1e3:.2f}")


def compare_strategies(options: argparse.Namespace) -> None:
    print_header("Strategy", options.trials)
    for strategy in options.strategies:
        groups = [replay(space, options, "--strategy", strategy) for space in options.spaces]
        print_scores(strategy, groups, options.trials)
        for space, runs in zip(options.spaces, groups, strict=True):
            if options.each:
                print_scores(f"{strategy} on {space.name}", [runs], options.trials)


def write_reversed(space: Path, path: Path) -> Path:
    """The most misleading log there is: the space's own, with its ranking upside down."""
    records = autotune("log", "--from", space)
    path.write_text(
        json.dumps([one | {"time_ns": one["time_ns"] and 1e12 / one["time_ns"]} for one in records])
    )
    return path


def compare_starts(options: argparse.Namespace) -> None:
    print_header("Start", options.trials)
    print_scores("cold", [replay(space, options) for space in options.spaces], options.trials)
    pairs = itertools.permutations(options.spaces, 2)
    print_scores(
        "warm", [replay(space, options, "--warm-start", log) for space, log in pairs], options.trials
    )
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "reversed.json"
        misled = [
            replay(space, options, "--warm-start", write_reversed(space, log)) for space in options.spaces
        ]
    print_scores("misled", misled, options.trials)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("spaces", nargs="+", type=Path, metavar="SPACE", help="any file that replay reads")
    parser.add_argument("--trials", nargs="+", type=int, default=[50, 100, 200])
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--strategies", nargs="+", default=["random", "anneal", "model"])
    parser.add_argument("--noise", type=float, default=0)
    parser.add_argument("--warm", action="store_true", help="compare cold, warm and misled starts")
    parser.add_argument("--each", action="store_true", help="add a row for each space")
    options = parser.parse_args()
    if options.seeds < 2 or (options.warm and len(options.spaces) < 2):
        parser.error("it takes at least two seeds, and with --warm two spaces")
    (compare_starts if options.warm else compare_strategies)(options)


if __name__ == "__main__":
    main()
