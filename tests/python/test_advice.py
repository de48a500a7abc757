"""The mistakes of a new user get an exception that says what to do next."""

import json
import re

import numpy as np
import onnx
import pytest

import autotune

OP = {
    "inputs": [{"name": "x", "dtype": "f32", "shape": [4]}],
    "nodes": [{"name": "y", "op": "neg", "args": ["x"]}],
    "outputs": ["y"],
}


def session(op):
    text = f'<ir_version: 8, opset_import: ["": 17]> g (float[2,2] x) => (float[] y) {{ y = {op} (x) }}'
    return autotune.InferenceSession(onnx.parser.parse_model(text).SerializeToString())


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: autotune.tune(lambda x: -x), "torch.compile"),
        (lambda: autotune.tune([OP]), "one op at a time"),
        (lambda: autotune.tune(json.dumps(OP)), "json.loads"),
        (lambda: autotune.load(json.dumps(OP)), "json.loads"),
        (lambda: autotune.tune(OP, dims=4), '{"T": 512}'),
        (lambda: autotune.tune(OP, inputs=np.ones(4)), "by name"),
        (lambda: autotune.load("absent"), "store=DIR"),
        (lambda: autotune.compile(OP)(np.ones(4)), "astype"),
        (lambda: autotune.compile(OP)(np.ones(5, np.float32)), "tune for its own"),
        (lambda: session("Relu").run(None, [np.ones((2, 2), np.float32)]), "by these names: x"),
        (lambda: session("Det"), "onnx.utils.extract_model"),
    ],
)
def test_an_exception_says_what_to_do(mistake, advice):
    with pytest.raises(autotune.Error, match=re.escape(advice)):
        mistake()
