"""Stores and bundles are found by op ids, so `op_ids.json` holds those that release 0.1.0 gave.

If one changes, mend the code, not the value. Only a wrong expansion may change, and goes in MENDED.
"""

import json
from collections import defaultdict
from pathlib import Path

import onnx
import pytest
import toy_models
from test_hard_cases import CASES
from test_onnx import NODE_TESTS, is_covered, parse

ROOT = Path(__file__).parents[3]
RELEASED = json.loads((Path(__file__).parent / "op_ids.json").read_text())
MENDED = {"Clip-13": "367de45d7682cd0dae2c66d19135094d"}  # a missing bound let infinity through

NEWER_OPS = {
    "Attention": "y = Attention <is_causal = 1> (x, x, x, mask)",
    "Gelu": 'h = Gelu (x)  y = Gelu <approximate = "tanh"> (h)',
    "GroupNormalization": "y = GroupNormalization <num_groups = 2> (x, w, w)",
    "Mish": "y = Mish (x)",
    "RMSNormalization": "y = RMSNormalization (x, w)",
    "RotaryEmbedding": "y = RotaryEmbedding (x, angle, angle)",
}


def graphs(cli):
    for folder in ("ops", "held_out", "products"):
        for path in sorted((ROOT / "configs" / folder).glob("*.json")):
            yield f"{folder}/{path.stem}", path
    for case in CASES:
        yield f"hard/{case['name']}", cli.write("op.json", case["op"])


def saved(cli, model):
    onnx.save(model, cli.folder / "model.onnx")
    return "model.onnx"


def models(cli):
    for opset in (11, 17, 20):
        yield f"encoder_{opset}", saved(cli, toy_models.encoder(opset))
    yield "decoder", saved(cli, toy_models.decoder())
    yield "perceptron", saved(cli, toy_models.perceptron())
    for op, body in NEWER_OPS.items():
        for t in ("float", "float16"):
            inputs = f"{t}[b,4,3,4] x, {t}[4] w, {t}[b,3,2] angle, bool[3,3] mask"
            yield f"{op}/{t}", saved(cli, parse(23, f"g ({inputs}) => ({t}[b,4,3,4] y) {{ {body} }}"))


def node_tests(cli):
    """ONNX's own tests, as one model for each op and opset, with their inputs of integers as constants."""
    merged = defaultdict(onnx.GraphProto)
    for folder in sorted(NODE_TESTS.iterdir()):
        model = onnx.load(folder / "model.onnx")
        if len(model.graph.node) > 1 or not is_covered(folder, model):
            continue
        [node] = model.graph.node
        for i, value in enumerate(model.graph.input):
            is_integer = value.type.tensor_type.elem_type in (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
            if is_integer or node.op_type in ("Dropout", "OneHot", "Range"):
                model.graph.initializer.append(onnx.load_tensor(folder / f"test_data_set_0/input_{i}.pb"))
                model.graph.initializer[-1].name = value.name
        graph = onnx.compose.add_prefix_graph(model.graph, folder.name + "/")
        merged[node.op_type, model.opset_import[0].version].MergeFrom(graph)
    for (op, opset), graph in merged.items():
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
        yield f"{op}-{opset}", saved(cli, model)


def op_ids(cli, kind):
    released = RELEASED[kind.__name__]
    return {name: cli.json("identify", op)[0]["op_id"] for name, op in kind(cli) if name in released}


@pytest.mark.parametrize("kind", [graphs, models, node_tests])
def test_op_ids_are_those_of_the_first_release(cli, kind):
    found = op_ids(cli, kind)
    released = RELEASED[kind.__name__]
    assert {name: found[name] for name in released} == {
        name: MENDED.get(name, op_id) for name, op_id in released.items()
    }
