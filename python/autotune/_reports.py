"""The reports on what the torch.compile backend did: each as data, and that as text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from . import _history
from ._history import GraphRecord, StepRecord, TracerEvent

Data = dict[str, Any]

_MOST_MODULES = 2


@dataclass(frozen=True)
class Window:
    """A stretch of the history."""

    compiled: list[GraphRecord]
    #: Each graph that was compiled or ran in it, with its runs.
    runs: Mapping[GraphRecord, int]
    events: list[TracerEvent]
    details: bool

    @staticmethod
    def whole(details: bool) -> "Window":
        graphs = list(_history.graphs)
        return Window(graphs, {one: one.runs for one in graphs}, _history.events_so_far(), details)

    def steps(self) -> Iterator[StepRecord]:
        return (step for graph in self.runs for step in graph.steps)


def _is_fused(step: StepRecord) -> bool:
    return step.fallback is None


def _commonest(counts: Counter[str]) -> dict[str, int]:
    return dict(counts.most_common())


def _listed(counts: Mapping[str, int], indent: str) -> list[str]:
    return [f"{indent}{count:5}  {name}" for name, count in counts.items()]


def _modules(steps: Iterable[StepRecord]) -> list[str]:
    return list(dict.fromkeys(step.module for step in steps if step.module))


def _modules_text(data: Data) -> list[str]:
    modules = data.get("modules", [])
    more = f" and {len(modules) - _MOST_MODULES} more" if len(modules) > _MOST_MODULES else ""
    return [f"           in module {', '.join(modules[:_MOST_MODULES])}{more}"] if modules else []


def _compile_count(window: Window) -> Data:
    made = [step for graph in window.compiled for step in graph.steps if step.origin in ("compiled", "tuned")]
    return {
        "graphs": len(window.compiled),
        "compiles": len(made),
        "by_op": _commonest(Counter(step.name for step in made)),
        "by_source": _commonest(Counter(step.source for step in made)),
    }


def _compile_count_text(data: Data) -> list[str]:
    lines = [f"fused ops compiled: {data['compiles']}; graphs traced: {data['graphs']}"]
    for title, key in (("by op", "by_op"), ("by source line", "by_source")):
        lines += [f"  {title}", *_listed(data[key], "  ")] if data[key] else []
    return lines


def _fallback_reason(window: Window) -> Data:
    groups: dict[tuple[str, str], list[StepRecord]] = {}
    for step in window.steps():
        if step.fallback is not None:
            groups.setdefault((step.name, step.fallback), []).append(step)
    reasons = [
        {
            "op": op,
            "reason": reason,
            "count": len(steps),
            "sources": _commonest(Counter(step.source for step in steps)),
            "modules": _modules(steps),
        }
        for (op, reason), steps in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
    return {"count": sum(map(len, groups.values())), "reasons": reasons}


def _fallback_reason_text(data: Data) -> list[str]:
    lines = [f"left to PyTorch: {data['count']}"]
    for group in data["reasons"]:
        lines.append(f"  {group['count']:5}  {group['op']}: {group['reason']}")
        lines += [f"           at {source}" for source in group["sources"]] + _modules_text(group)
    return lines


def _events(kind: str, window: Window) -> Data:
    found = [{"reason": one.reason, "source": one.source} for one in window.events if one.kind == kind]
    return {"count": len(found), "events": found}


def _events_text(title: str, data: Data) -> list[str]:
    return [f"{title}: {data['count']}", *(f"  {one['source']}: {one['reason']}" for one in data["events"])]


def _subgraph_info(window: Window) -> Data:
    fused = list(filter(_is_fused, window.steps()))
    uses = Counter(step.op_id for step in fused)
    subgraphs = [
        {
            "name": step.name,
            "op_id": step.op_id,
            "uses": uses[step.op_id],
            "nodes": len(step.ops),
            "inputs": [operand.text for operand in step.inputs],
            "modules": _modules(other for other in fused if other.op_id == step.op_id),
        }
        | ({"ops": step.ops, "graph": step.graph} if window.details else {})
        for step in {step.op_id: step for step in fused}.values()
    ]
    return {"count": len(fused), "distinct": len(subgraphs), "subgraphs": subgraphs}


def _node_text(node: Data) -> str:
    keys = [f"{key}={value}" for key, value in node.items() if key not in ("name", "op", "args")]
    return f"{node['name']} = {node['op']}({', '.join([*map(str, node['args']), *keys])})"


def _subgraph_info_text(data: Data) -> list[str]:
    lines = [f"fused ops: {data['count']}; distinct: {data['distinct']}"]
    for one in data["subgraphs"]:
        inputs = ", ".join(one["inputs"]) or "nothing"
        nodes = "1 node" if one["nodes"] == 1 else f"{one['nodes']} nodes"
        lines.append(f"  {one['uses']:5}  {one['name']}: {nodes} on {inputs}")
        lines += _modules_text(one)
        if graph := one.get("graph"):
            lines += [f"           {_node_text(node)}" for node in graph["nodes"]]
            lines.append(f"           return {', '.join(output['name'] for output in graph['outputs'])}")
    return lines


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", "\\n")
    return f'"{escaped}"'


def _dot_of(graph: GraphRecord) -> Iterator[str]:
    prefix = f"g{graph.number}"
    yield f"  subgraph cluster_{prefix} {{"
    yield f"    label={_quoted(f'graph {graph.number} ({graph.kind})')};"
    yield f'    {prefix}_in [label="inputs", shape=oval]; {prefix}_out [label="outputs", shape=oval];'
    readers = [(f"{prefix}_{index}", step.inputs) for index, step in enumerate(graph.steps)]
    for (name, _), step in zip(readers, graph.steps, strict=True):
        label = step.name if _is_fused(step) else f"{step.name}\n(PyTorch)"
        colour = "lightblue" if _is_fused(step) else "lightgrey"
        yield f"    {name} [label={_quoted(label)}, tooltip={_quoted(step.source)}, fillcolor={colour}];"
    for name, operands in [*readers, (f"{prefix}_out", graph.results)]:
        for operand in operands:
            if not operand.is_weight:  # they would bury the picture
                source = f"{prefix}_{'in' if operand.producer is None else operand.producer}"
                yield f"    {source} -> {name} [label={_quoted(operand.text)}];"
    yield "  }"


def _subgraph_relation(window: Window) -> Data:
    lines = [
        "digraph autotune {",
        "  node [shape=box, style=filled, fillcolor=white];",
        *(line for g in window.runs for line in _dot_of(g)),
        "}",
    ]
    return {"graphs": len(window.runs), "dot": "\n".join(lines) + "\n"}


def _subgraph_relation_text(data: Data) -> list[str]:
    files = data.get("files")
    return [
        f"graphs: {data['graphs']}",
        *([f"  {path}" for path in files] if files else data["dot"].splitlines()),
    ]


def _rate(hits: int, total: int) -> Data:
    return {"hits": hits, "total": total, "rate": hits / total if total else None}


def _hit_rate(window: Window) -> Data:
    origins = [step.origin for graph in window.compiled for step in graph.steps if step.origin]
    produced = total = 0
    for graph, runs in window.runs.items():
        operands = [
            one for step in filter(_is_fused, graph.steps) for one in step.inputs if not one.is_weight
        ]
        total += runs * len(operands)
        produced += runs * sum(
            one.producer is not None and _is_fused(graph.steps[one.producer]) for one in operands
        )
    hits = sum(origin in ("store", "shared") for origin in origins)
    return {"cache": _rate(hits, len(origins)), "inputs": _rate(produced, total)}


def _hit_rate_text(data: Data) -> list[str]:
    def text(rate: Data) -> str:
        return f"{rate['hits']} of {rate['total']}" + (f" ({rate['rate']:.1%})" if rate["total"] else "")

    return [f"kernels from the cache: {text(data['cache'])}; inputs from a fused op: {text(data['inputs'])}"]


REPORTS: dict[str, tuple[Callable[[Window], Data], Callable[[Data], list[str]]]] = {
    "compile_count": (_compile_count, _compile_count_text),
    "fallback_reason": (_fallback_reason, _fallback_reason_text),
    "subgraph_info": (_subgraph_info, _subgraph_info_text),
    "subgraph_relation": (_subgraph_relation, _subgraph_relation_text),
    "hit_rate": (_hit_rate, _hit_rate_text),
    "graph_breaks": (partial(_events, "graph_break"), partial(_events_text, "graph breaks")),
    "recompiles": (partial(_events, "recompile"), partial(_events_text, "functions traced again")),
}
