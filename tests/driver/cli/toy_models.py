"""Small ONNX models, spelt as exporters spell them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH, HEADS, VOCABULARY, POSITIONS = 16, 2, 50, 40


class Draft:
    """`draft.Add(a, b)` adds a node, and names its output. An operand that is no name is a constant."""

    def __init__(self, opset, seed=0):
        self.opset = opset
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs = [], [], []

    def input(self, name, element_type, shape):
        self.inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape):
        return self.constant(self.random.standard_normal(shape) / np.sqrt(shape[0]))

    def __getattr__(self, op):
        def add(*operands, **attributes):
            names = [one if isinstance(one, str) else self.constant(one) for one in operands]
            name = f"{op.lower()}{len(self.nodes)}"
            self.nodes.append(helper.make_node(op, names, [name], name=name, **attributes))
            return name

        return add

    def unsqueeze(self, x, axes):
        return self.Unsqueeze(x, axes=axes) if self.opset < 13 else self.Unsqueeze(x, axes)

    def size(self, x, axis):
        return self.Gather(self.Shape(x), axis)

    def reshape_rows(self, x, *tail):
        leading = [self.unsqueeze(self.size(x, axis), [0]) for axis in (0, 1)]
        return self.Reshape(x, self.Concat(*leading, list(tail), axis=0))

    def linear(self, x, rows=WIDTH, columns=WIDTH):
        return self.Add(self.MatMul(x, self.weight(rows, columns)), self.weight(columns))

    def norm(self, x):
        if self.opset >= 17:
            return self.LayerNormalization(x, self.weight(WIDTH), self.weight(WIDTH))
        centred = self.Sub(x, self.ReduceMean(x, axes=[-1]))
        spread = self.Sqrt(self.Add(self.ReduceMean(self.Pow(centred, 2.0), axes=[-1]), 1e-5))
        return self.Add(self.Mul(self.Div(centred, spread), self.weight(WIDTH)), self.weight(WIDTH))

    def gelu(self, x):
        if self.opset >= 20:
            return self.Gelu(x)
        return self.Mul(self.Mul(x, self.Add(self.Erf(self.Div(x, 2**0.5)), 1.0)), 0.5)

    def heads(self, x):
        return self.Transpose(self.reshape_rows(self.linear(x), HEADS, -1), perm=[0, 2, 1, 3])

    def mask_bias(self, mask):
        return self.Mul(self.Sub(1.0, self.Cast(self.unsqueeze(mask, [1, 2]), to=TensorProto.FLOAT)), -1e30)

    def attend(self, query, key, value, bias):
        scores = self.Div(self.MatMul(query, self.Transpose(key, perm=[0, 1, 3, 2])), 3.0)
        mixed = self.MatMul(self.Softmax(self.Add(scores, bias), axis=3), value)
        return self.linear(self.reshape_rows(self.Transpose(mixed, perm=[0, 2, 1, 3]), WIDTH))

    def model(self, name="toy", **outputs):
        self.nodes += [helper.make_node("Identity", [value], [label]) for label, value in outputs.items()]
        declared = [helper.make_value_info(label, onnx.TypeProto()) for label in outputs]
        graph = helper.make_graph(self.nodes, name, self.inputs, declared, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)])


def encoder(opset=11, layers=2, seed=0):
    d = Draft(opset, seed)
    ids, mask = (d.input(name, TensorProto.INT64, ["batch", "length"]) for name in ("ids", "mask"))
    positions = d.Gather(d.weight(POSITIONS, WIDTH), d.Range(0, d.size(ids, 1), 1))
    x = embedded = d.norm(d.Add(d.Gather(d.weight(VOCABULARY, WIDTH), ids), positions))
    bias = d.mask_bias(mask)
    for _ in range(layers):
        x = d.norm(d.Add(d.attend(d.heads(x), d.heads(x), d.heads(x), bias), x))
        x = d.norm(d.Add(d.linear(d.gelu(d.linear(x, WIDTH, 24)), 24, WIDTH), x))
    return d.model(hidden=x, embedded=embedded)


def tokens(batch, length):
    mask = np.ones((batch, length), np.int64)
    mask[-1, length // 2 + 1 :] = 0
    return {"ids": np.random.default_rng(1).integers(0, VOCABULARY, (batch, length)), "mask": mask}


def decoder():
    """One layer with a cache. Nothing says that `total` is `past` + `length`."""
    d = Draft(17)
    x = d.input("x", TensorProto.FLOAT, ["batch", "length", WIDTH])
    bias = d.mask_bias(d.input("mask", TensorProto.INT64, ["batch", "total"]))
    keys, values = (
        d.Concat(
            d.input(name, TensorProto.FLOAT, ["batch", HEADS, "past", WIDTH // HEADS]), d.heads(x), axis=-2
        )
        for name in ("keys", "values")
    )
    return d.model(y=d.norm(d.attend(d.heads(x), keys, values, bias)), new_keys=keys, new_values=values)


def perceptron(layers=5, rows="rows", seed=0):
    """A wide first layer, then equal narrow ones."""
    d = Draft(17, seed)
    x = d.Relu(d.linear(d.input("x", TensorProto.FLOAT, [rows, 1024]), 1024, WIDTH))
    for _ in range(layers - 1):
        x = d.Relu(d.linear(x))
    return d.model(y=x)


def convolutional():
    """It declares no shapes between its nodes, and has a random one and one that we lack."""
    d = Draft(17)
    image = d.input("image", TensorProto.FLOAT, [2, 3, 17, 17])
    x = d.Relu(d.Conv(image, d.weight(8, 3, 3, 3), strides=[2, 2], pads=[1, 1, 1, 1]))
    x = d.Relu(d.Add(d.Conv(x, d.weight(8, 8, 3, 3), auto_pad="SAME_UPPER"), x))
    x = d.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
    scores = d.Gemm(
        d.Flatten(d.Dropout(x, d.constant(np.float32(0.5)), d.constant(np.bool_(True)))),
        d.weight(8 * 5 * 5, 10),
    )
    return d.model(scores=scores, other=d.Exp(d.Det(x)))
