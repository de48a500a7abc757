"""The results as a table and a chart."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean, median, quantiles
from typing import Any

Row = dict[str, Any]

PEERS = {
    "eager": "PyTorch eager",
    "inductor": "torch.compile",
    "onnxruntime": "ONNX Runtime",
    "jax": "JAX",
    "halide": "Halide",
    "tvm": "TVM",
}
_LARGE_BYTES = 1 << 20


def _time(row: Row, side: str) -> float:
    return float(median(row["sides"][side]["ns"]))


def _ratios(row: Row, side: str) -> list[float]:
    """The side's time over ours, within each round."""
    pairs = zip(row["sides"][side]["ns"], row["sides"]["autotune"]["ns"], strict=True)
    return [theirs / ours for theirs, ours in pairs]


def _best_peer(row: Row, peers: Iterable[str] = PEERS) -> str | None:
    present = [peer for peer in peers if peer in row["sides"]]
    return min(present, key=lambda peer: median(_ratios(row, peer)), default=None)


def speedup(row: Row, peers: Iterable[str] = PEERS) -> float | None:
    peer = _best_peer(row, peers)
    return median(_ratios(row, peer)) if peer else None


def _present(rows: list[Row]) -> dict[str, str]:
    return {peer: title for peer, title in PEERS.items() if any(peer in row["sides"] for row in rows)}


def _cells(row: Row, peers: Iterable[str]) -> list[str]:
    times = [
        f"{_time(row, s) / 1e3:.{2 if _time(row, s) < 1e4 else 0}f}" if s in row["sides"] else "-"
        for s in ("autotune", "default", *peers)
    ]
    peer = _best_peer(row)
    if peer is None:
        return [row["op"], *times, "-", "-"]
    low, middle, high = quantiles(_ratios(row, peer))
    return [
        row["op"],
        *times,
        f"{PEERS[peer]}, {row['sides'][peer]['spelling']}",
        f"**{middle:.2f}** ({low:.2f} to {high:.2f})",
    ]


def one_line(row: Row) -> str:
    peers = _present([row])
    cells = _cells(row, peers)
    times = ", ".join(
        f"{side} {cell}" for side, cell in zip(("autotune", "default", *peers), cells[1:], strict=False)
    )
    return f"{row['op']}, {row['threads']} thr, {row['cache']}: {cells[-1].replace('*', '')}; us: {times}"


def _summary(rows: list[Row]) -> Iterator[str]:
    def mean(label: str, values: Iterable[float | None]) -> Iterator[str]:
        if known := [value for value in values if value is not None]:
            yield f"- {label}, geometric mean of {len(known)}: **{geometric_mean(known):.2f}**"

    large = [row for row in rows if not row["product"] and row["bytes"] >= _LARGE_BYTES]
    yield from mean("The best peer's time over ours, all ops", map(speedup, rows))
    yield from mean("The same, large ops without a product", map(speedup, large))
    products = [speedup(row, ["onnxruntime", "jax"]) for row in rows if row["product"]]
    yield from mean("The better of ONNX Runtime and JAX over ours, products", products)
    yield from mean("Our default over tuned", (speedup(row, ["default"]) for row in rows))
    if compared := [(value, row["op"]) for row in rows if (value := speedup(row))]:
        yield f"- The worst op: `{min(compared)[1]}`, **{min(compared)[0]:.2f}**"


def _group(row: Row) -> tuple[bool, str, int]:
    return row["cache"] == "cold", row["suite"], row["threads"]


def markdown(results: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    lines = [
        f"{results['cpu']}; {versions}.",
        "Times are medians over shuffled rounds, in microseconds for a call from Python. A ratio is the",
        "best peer's time over ours within a round: its median, then its quartiles.",
    ]
    for (cold, suite, threads), group in groupby(sorted(results["rows"], key=_group), _group):
        rows = sorted(group, key=lambda row: row["op"])
        peers = _present(rows)
        heading = ["Op", "autotune", "Its default", *peers.values(), "Best peer", "Ratio"]
        table = [
            heading,
            ["---", *["--:"] * (2 + len(peers)), "---", "--:"],
            *(_cells(r, peers) for r in rows),
        ]
        lines += [
            "",
            f"## {suite}, {threads} thread{'s' * (threads > 1)}, {'cold' if cold else 'hot'} cache",
            "",
        ]
        lines += [f"| {' | '.join(cells)} |" for cells in table]
        lines += ["", *_summary(rows)]
        lines += [
            f"- Left out of `{r['op']}`: {side}, {why}" for r in rows for side, why in r["left_out"].items()
        ]
    return "\n".join(lines) + "\n"


def draw_chart(rows: list[Row], path: Path) -> None:
    """A panel for each suite, with a bar for each op and thread count."""
    from matplotlib.figure import Figure

    ratios = {(row["suite"], row["op"], row["threads"]): speedup(row) or 0.0 for row in rows}
    suites = {suite: sorted({op for s, op, _ in ratios if s == suite}) for suite, _, _ in ratios}
    counts = sorted({threads for _, _, threads in ratios})
    size = (5.5 * len(suites), 1.2 + 0.3 * max(map(len, suites.values())))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, len(suites), squeeze=False, sharex=True)[0]
    for axes, (suite, ops) in zip(panels, suites.items(), strict=True):
        ops.sort(key=lambda op: -max(ratios.get((suite, op, threads), 0) for threads in counts))
        height = 0.8 / len(counts)
        for index, threads in enumerate(counts):
            places = [place - 0.4 + (index + 0.5) * height for place in range(len(ops))]
            values = [ratios.get((suite, op, threads), 0) for op in ops]
            bars = axes.barh(places, values, height, label=f"{threads} thread{'s' * (threads > 1)}")
            axes.bar_label(bars, [f"{value:.2f}" if value else "" for value in values], fontsize=7, padding=2)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(ops)), ops, parse_math=False)
        axes.set_ylim(len(ops) - 0.5, -0.5)
        axes.set_title(f"{suite}, {rows[0]['cache']} cache", parse_math=False)
        axes.set_xlabel("The best peer's time over autotune's")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)
