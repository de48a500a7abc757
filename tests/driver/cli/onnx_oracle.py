"""ONNX's reference evaluator as the judge of one node at a time."""

import math

import ml_dtypes
import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
FLOATS = [np.dtype(np.float32), np.dtype(np.float64), *HALVES]


def names(text):
    return set(text.split())


# These only choose among their operands' elements, or change a sign.
PICKING = names(
    """Abs Neg Identity Where Max Min Clip Relu ReduceMax ReduceMin GlobalMaxPool Reshape Flatten Squeeze
    Unsqueeze Transpose Concat Split Slice Expand Tile Pad DepthToSpace SpaceToDepth Gather GatherElements
    GatherND Trilu OneHot"""
)
# Their results jump, so they see a 16-bit value as it would be stored.
TESTING = names(
    """Equal Less LessOrEqual Greater GreaterOrEqual IsInf IsNaN Sign Floor Ceil Round Mod ArgMax ArgMin
    Hardmax ThresholdedRelu"""
)
# IEEE arithmetic fixes every bit of their results.
EXACT = PICKING | TESTING | names("Add Sub Mul Div Sqrt Reciprocal Cast PRelu EyeLike DynamicQuantizeLinear")
# ONNX leaves open which zero they give.
EITHER_ZERO = names("Max Min Clip Relu ReduceMax ReduceMin GlobalMaxPool Sign")
# ONNX has them compute in f32, whatever their operands are.
STASHING = names("LayerNormalization RMSNormalization GroupNormalization")
# They subtract terms of their own, so their error is not relative to a small result.
CANCELLING = names("""Gelu LogSoftmax ReduceLogSumExp HardSigmoid HardSwish SoftmaxCrossEntropyLoss""")


def widened(x):
    return x.astype(np.float64) if x is not None and x.dtype in FLOATS else x


def has_negative_zero(x):
    return x is not None and x.dtype in FLOATS and np.signbit(x[x == 0]).any()


def same_value(a, b):
    return (a == b) | ((a != a) & (b != b))


def same_bits(a, b):
    return same_value(a, b) & ((a != 0) | (np.signbit(a) == np.signbit(b)))


# Where the evaluator departs from ONNX's text.


def clip(evaluate, x, low=None, high=None):
    """A missing bound is the last finite value."""
    if x.dtype in FLOATS:
        largest = np.array(ml_dtypes.finfo(x.dtype).max, x.dtype)
        low, high = -largest if low is None else low, largest if high is None else high
    return evaluate(x, low, high)


def erf(evaluate, x):
    """An f64 result has more than the precision of f32."""
    return [np.vectorize(math.erf, otypes=[np.float64])(widened(x)).astype(x.dtype)]


def slice_(evaluate, x, starts, ends, axes, steps):
    """A backward slice from before the first element starts at that element."""
    return evaluate(x, np.maximum(starts, -np.array(x.shape)[axes]), ends, axes, steps)


def prelu(evaluate, x, slope):
    """0 is not below 0."""
    return [np.where(x == 0, x, evaluate(x, slope)[0])]


def hard_swish(evaluate, x):
    """Its slope is 1/6, and not the nearest f32."""
    return [(widened(x) * np.clip(widened(x) / 6 + 0.5, 0, 1)).astype(x.dtype)]


def power(evaluate, x, y):
    """NumPy takes a root for one exponent of 0.5, which differs at -0 and -inf."""
    shape = np.broadcast_shapes(x.shape, y.shape)
    twice = (np.stack([np.broadcast_to(one, shape)] * 2) for one in (x, y))
    return [evaluate(*twice)[0][0]]


def gelu(evaluate, x):
    """An f64 result has constants of more than the precision of f32."""
    wide = widened(x)
    if evaluate.__self__.attributes.get("approximate") == "tanh":
        step = np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3))
    else:
        (step,) = erf(None, np.asarray(wide / math.sqrt(2)))
    return [(wide / 2 * (1 + step)).astype(x.dtype)]


def log_softmax(evaluate, x, *others):
    """It subtracts the maximum, so +inf makes its whole row NaN."""
    return evaluate(np.where(x == np.inf, np.nan, x).astype(x.dtype), *others)


def in_operands_type(evaluate, x, *others):
    """NumPy widens a sum of integers."""
    return [evaluate(x, *others)[0].astype(x.dtype)]


CORRECTIONS = {"Clip": clip, "Erf": erf, "Slice": slice_, "PRelu": prelu, "HardSwish": hard_swish}
CORRECTIONS |= {"Pow": power, "Gelu": gelu, "LogSoftmax": log_softmax, "SoftmaxCrossEntropyLoss": log_softmax}
CORRECTIONS |= dict.fromkeys(["ReduceSumSquare", "ReduceL1"], in_operands_type)


class Oracle:
    """One node. Its operands are arrays, and None for any that it leaves out."""

    def __init__(self, op, attributes, outputs, opset):
        self.op, self.attributes, self.outputs, self.opset = op, attributes, outputs, opset

    def evaluate(self, *operands):
        inputs = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
        feeds = {name: x for name, x in zip(inputs, operands, strict=True) if name}
        outputs = [f"y{i}" for i in range(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(self.op, inputs, outputs, **self.attributes)],
            "node",
            [value_info(name, x.dtype, x.shape) for name, x in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
        )
        # The evaluator lacks the versions before 19, which differ only in taking fewer types.
        opset = max(self.opset, 19) if self.op == "DequantizeLinear" else self.opset
        return ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)

    def __call__(self, operands):
        correction = CORRECTIONS.get(self.op)
        results = correction(self.evaluate, *operands) if correction else self.evaluate(*operands)
        return [np.asarray(y) for y in results]

    def has_one_answer(self, operands, result):
        if result.dtype not in FLOATS:
            return True
        if self.op == "Cast" and result.dtype in HALVES:  # it may round to f32 on the way
            return np.can_cast(operands[0].dtype, np.float32)
        return self.op in EXACT and not (self.op in EITHER_ZERO and any(map(has_negative_zero, operands)))

    def accepts(self, operands, index, expected, actual):
        """For each element of a result, whether it is right."""
        if self.has_one_answer(operands, expected):
            return same_bits(actual, expected)
        if self.op in EITHER_ZERO:
            return same_value(actual, expected)
        if self.op == "Cast":
            return same_bits(actual, expected) | (
                actual == operands[0].astype(np.float32).astype(actual.dtype)
            )

        wide = [widened(x) for x in operands]
        truth, found = widened(self(wide)[index]), widened(actual)
        rounded = widened(truth.astype(actual.dtype))
        stored = ml_dtypes.finfo(actual.dtype)
        computed = np.finfo(np.float32 if actual.dtype in HALVES or self.op in STASHING else actual.dtype)
        scale = np.abs(truth) + (self.op in CANCELLING)
        allowed = float(stored.eps) * np.abs(truth) + 16 * float(computed.eps) * scale
        allowed += max(float(stored.smallest_subnormal), 100 * float(computed.tiny))

        def is_close():
            return same_value(found, rounded) | (np.isfinite(truth) & (np.abs(found - truth) <= allowed))

        if not is_close().all():
            allowed = allowed + 64 * self.sensitivity(wide, index, truth, float(computed.eps))
        right = is_close()
        if self.op == "Pow" and actual.dtype != np.float64:
            right = right & ((found == truth) | (rounded != truth) | (truth != truth))
        if self.op == "ReduceSum":
            right = right & ((found != 0) | (truth != 0) | same_bits(found, truth))
        return right

    def sensitivity(self, operands, index, truth, eps):
        """How far the result moves when the operands are off by a rounding."""
        rng = np.random.default_rng(0)

        def shaken(x):
            if x is None or x.dtype != np.float64 or self.op == "Pow":
                return x
            return np.asarray(x * (1 + eps * rng.standard_normal(x.shape)))

        moves = [np.abs(self([shaken(x) for x in operands])[index] - truth) for _ in range(8)]
        return np.nan_to_num(moves, nan=0, posinf=0).max(axis=0)


def value_info(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
