"""The results so far, as a section for docs/figures.md."""

import json
import statistics
from pathlib import Path

from command import Json

SIDES = {"autotune": "autotune", "eager": "Eager", "compiled": "torch.compile", "copy": "Copy"}
# Below this, a launch costs as much as the bytes do.
LEAST_STREAMED_BYTES = 200e6


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def over_ours(result: Json, side: str) -> float:
    ratio: float = result["ns"][side] / result["ns"]["autotune"]
    return ratio


def is_streamed(result: Json) -> bool:
    return not result["is_product"] and bool(result["bytes"] >= LEAST_STREAMED_BYTES)


def times(timed: dict[str, Json]) -> list[str]:
    heads = ["Op", "MB", *(f"{side}, µs" for side in SIDES.values()), "Over torch.compile", "Of the copy"]
    lines = [row(*heads, "Over the default", "Trials"), "|---" * (len(heads) + 2) + "|"]
    for name, result in timed.items():
        lines.append(
            row(
                f"`{name}`",
                f"{result['bytes'] / 1e6:.0f}",
                *(f"{result['ns'][side] / 1e3:.1f}" for side in SIDES),
                f"{over_ours(result, 'compiled'):.2f}",
                f"{over_ours(result, 'copy'):.0%}" if is_streamed(result) else "",
                f"{result['search']['default_ns'] / result['search']['best_ns']:.2f}",
                f"{result['search']['trials']}{', disturbed' if result['search']['provisional'] else ''}",
            )
        )
    return lines


def targets(timed: dict[str, Json]) -> list[str]:
    mean = statistics.geometric_mean(over_ours(result, "compiled") for result in timed.values())
    lines = [row("Measure", "Target", "Result"), "|---|---|---|"]
    lines.append(row(f"Speed over torch.compile, geometric mean of {len(timed)}", 1.2, f"{mean:.2f}"))
    if shares := [over_ours(result, "copy") for result in timed.values() if is_streamed(result)]:
        found = f"{statistics.geometric_mean(shares):.0%}, and {min(shares):.0%} at the least"
        lines.append(row("Bandwidth of the copy, where memory bounds the op", "90%", found))
    if "matmul_bf16" in timed:
        lines.append(row("Speed of cuBLAS, in bf16", 0.7, f"{over_ours(timed['matmul_bf16'], 'eager'):.2f}"))
    return lines


def table(folder: Path, left: int) -> str:
    machine = json.loads((folder / "machine").read_text())
    results = {
        (path.parent.name, path.stem): json.loads(path.read_text()) for path in sorted(folder.glob("*/*"))
    }
    failed = [f"`{part} {name}`" for (part, name), result in results.items() if not result["ok"]]
    timed = {name: result for (_, name), result in results.items() if "ns" in result}
    lines = [
        "## On a GPU",
        "",
        f"{machine['gpu']['detail']}, and NVRTC {machine['nvrtc']['detail'].split(',')[0]}.",
    ]
    lines.append(f"Jobs: {len(results) - len(failed)} passed, {len(failed)} failed, {left} left.")
    if failed:
        lines.append(f"Failed: {', '.join(failed)}.")
    if timed:
        lines += ["", *times(timed), "", *targets(timed)]
    return "\n".join(lines) + "\n"
