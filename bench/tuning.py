"""What a search reaches and what it costs, on the large workloads that have no product.

speed:  tuned time over the floor, configs tried within the budget, and a cached `tune` beside its search
memory: the peak of all of a search's processes, beside 4x the op's tensors plus 400 MB
"""

import argparse
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

from command import (
    ROOT,
    add_search_options,
    autotune,
    peak_bytes_of,
    print_row,
    seconds_of,
    workload,
    workload_path,
)


def large_workloads() -> list[str]:
    names = sorted(path.stem for path in (ROOT / "configs/ops").glob("*.json"))
    products = {name for name in names if any(node["op"] == "matmul" for node in workload(name)["nodes"])}
    return [name for name in names if name not in products and name != "rms_norm_decode"]


def measure_speed(ops: list[str], threads: int, budget: str, store: Path) -> None:
    print(f"\n{threads} thread(s), {budget} for each op\n")
    print_row(
        "Op",
        "Tuned (us)",
        "Floor (us)",
        "Over floor",
        "Default over tuned",
        "Configs",
        "Cached (ms)",
        header=True,
    )
    over_floor, gains, configs, cached_shares = [], [], [], []
    for name in ops:
        common = (workload_path(name), "--threads", threads, "--store", store)
        [tuned] = autotune("tune", *common, "--budget", budget)
        cached = median(seconds_of("tune", *common, "--budget", budget) for _ in range(5))
        best, default = autotune("bench", *common, "--config", "best", "--config", "default")
        over_floor.append(best["over_floor"])
        gains.append(default["over_first"])
        configs.append(tuned["trials"] - sum(tuned["failed"].values()))
        cached_shares.append(cached / tuned["seconds"])
        times = (f"{best[field] / 1e3:.0f}" for field in ("time_ns", "floor_ns"))
        print_row(
            name, *times, f"{over_floor[-1]:.2f}", f"{gains[-1]:.2f}", configs[-1], f"{cached * 1e3:.1f}"
        )
    print(f"\nOver the floor, geometric mean: {geometric_mean(over_floor):.2f} (target: at most 1.8)")
    print(f"Default over tuned, geometric mean: {geometric_mean(gains):.2f}")
    print(f"Configs verified and timed, median: {median(configs):.0f} (target: at least 150 in 10 s)")
    print(f"Cached `tune` over its search, worst: {max(cached_shares):.2%} (target: at most 1%)")


def measure_memory(ops: list[str], threads: int, budget: str, folder: Path) -> None:
    print(f"\n{threads} thread(s), {budget} for each op\n")
    print_row("Op", "Tensors (MB)", "Peak (MB)", "Limit (MB)", header=True)
    shares = []
    for name in ops:
        common = (workload_path(name), "--threads", threads, "--store", folder / name)
        peak = peak_bytes_of("tune", *common, "--budget", budget) / 1e6
        # The bytes that a call moves are at most those of its tensors, so this errs against us.
        tensors = autotune("bench", *common, "--no-floor", "--num-iterations", 1)[0]["bytes"] / 1e6
        limit = 4 * tensors + 400
        shares.append(peak / limit)
        print_row(name, f"{tensors:.0f}", f"{peak:.0f}", f"{limit:.0f}")
    print(f"\nPeak over the limit, worst: {max(shares):.2f} (target: at most 1)")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("figure", choices=["speed", "memory"])
    add_search_options(parser, large_workloads())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.figure == "memory":
            measure_memory(options.ops, max(options.threads), options.budget, Path(folder))
        else:
            for threads in options.threads:
                measure_speed(options.ops, threads, options.budget, options.store or Path(folder))


if __name__ == "__main__":
    main()
