"""What the tests of InferenceSession share."""

import numpy as np
import onnx
from onnx import numpy_helper


def ramp(*shape):
    """1, 2, 3..."""
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def parse(text, opset=19, **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> {text}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def results(session, **feed):
    return [output.tolist() for output in session.run(None, feed)]


def op_count(session):
    """Of those that it has used."""
    return len(session._native.refresh())
