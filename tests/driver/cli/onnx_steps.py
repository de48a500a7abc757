"""The steps that random ONNX programs are made of. Each adds a node or a few that read the value `x`."""

import numpy as np
from onnx_oracle import FLOATS, HALVES, widened
from onnx_programs import BOOL, DTYPES, INTEGERS, Program, require, schema_of, type_number

STEPS = []
# A step that spells sizes out cannot take symbols, and one that makes new sizes of them must come last.
FIXED_SIZES, NEW_SIZES = set(), set()
F32, I64 = np.dtype(np.float32), np.dtype(np.int64)


def step(weight, *kinds):
    def register(function):
        STEPS.extend([function] * weight)
        for kind in kinds:
            kind.add(function)
        return function

    return register


def random_program(seed, opset, symbolic):
    p = Program(seed, opset, symbolic)
    known = schema_of("Cast", opset)[1][0]  # no step would suit another
    dtype = p.choose([one for one in [F32] * 5 + FLOATS * 2 + DTYPES if one in known])
    p.input(p.numbers(dtype, p.shape(p.choose([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4]))))
    steps_left = p.between(1, 6)
    while steps_left:
        chosen = p.choose(STEPS)
        if symbolic and chosen in FIXED_SIZES:
            continue
        latest = p.values()[-1] if p.nodes else p.inputs[0]
        if p.attempt(chosen, latest if p.chance(0.8) else p.choose(p.values())):
            steps_left = 0 if symbolic and chosen in NEW_SIZES else steps_left - 1
    p.finish()
    return p


def one_of(p, text):
    return p.choose(text.split())


def axis_of(p, x):
    require(x.ndim > 0)
    return p.between(-x.ndim, x.ndim - 1)


def axes_of(p, x):
    require(x.ndim > 0)
    return [int(axis) - p.choose([0, x.ndim]) for axis in p.rng.permutation(x.ndim)[: p.between(1, x.ndim)]]


def shape_within(p, shape):
    """A shape that broadcasts to this one."""
    if p.chance(0.4):
        return list(shape)
    return [1 if p.chance(0.4) else size for size in shape[p.between(0, len(shape)) :]]


def partner(p, x, dtype=None):
    """A value that broadcasts with x: an earlier one, a copy of x, or a new one."""
    dtype = dtype or x.dtype
    earlier = [y for y in p.values() if y.dtype == dtype and broadcast_together(x, y)]
    if earlier and p.chance(0.35):
        return p.choose(earlier)
    if dtype == x.dtype and p.chance(0.1):
        return p.input(x.array.copy())
    shape = shape_within(p, x.shape)
    if p.chance(0.15):
        shape = [p.choose([2, 3, 9]) if size == 1 else size for size in [1, *x.shape]]
    return p.fresh(dtype, shape)


def broadcast_together(x, y):
    return all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))


def require_moderate(*values, finite=False):
    """Whether a sum of squares overflows or vanishes depends on how it is computed."""
    for x in values:
        if x.dtype in FLOATS:
            sizes = np.abs(widened(x.array))
            require(not finite or np.isfinite(sizes).all())
            sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
            require(((sizes > 1e-15) & (sizes < 1e15)).all())


def rows(x, least_rank=1):
    require(x.dtype in FLOATS and x.ndim >= least_rank and x.size > 0)
    require_moderate(x)


# Pointwise


@step(10)
def exact_unary(p, x):
    p.add(one_of(p, "Abs Neg Sqrt Reciprocal Floor Ceil Round Sign IsNaN Not Relu Identity"), x)


@step(8)
def smooth_unary(p, x):
    require(x.dtype in FLOATS)
    functions = "Exp Log Sin Cos Tan Tanh Sinh Cosh Asinh Acosh Atanh Erf Sigmoid"
    p.add(one_of(p, f"{functions} Softplus Softsign Mish HardSwish"), x)


@step(4)
def activation(p, x):
    require(x.dtype in FLOATS)
    alpha = p.choose([0.25, 1.0, 2.0])
    op, attributes = p.choose(
        [
            *((op, {"alpha": alpha}) for op in ["Elu", "Celu", "Selu", "LeakyRelu", "ThresholdedRelu"]),
            ("HardSigmoid", {"alpha": alpha, "beta": 0.25}),
            ("Gelu", {"approximate": one_of(p, "none tanh")}),
        ]
    )
    p.add(op, x, **attributes)


@step(1)
def prelu(p, x):
    p.add("PRelu", x, p.fresh(x.dtype, shape_within(p, x.shape), mild=True))


@step(22)
def arithmetic(p, x):
    op = one_of(p, "Add Add Sub Sub Mul Mul Mul Div Div Mod Max Min")
    a, b = p.choose([(x, y := partner(p, x)), (y, x)])
    if op in ("Div", "Mod") and x.dtype in INTEGERS:
        require((b.array != 0).all())
    p.add(op, a, b, **({"fmod": int(x.dtype in FLOATS or p.chance(0.5))} if op == "Mod" else {}))


@step(3)
def difference_of_products(p, x):
    y = partner(p, x)
    p.add("Sub", p.add("Mul", x, y), p.add("Mul", p.input(x.array.copy()), y))


@step(3)
def power(p, x):
    exponents = [0, 1, 2, 3, 4, 5, *([-1, -2, 0.5, -0.5, 1.5] if x.dtype in FLOATS else [])]
    if x.dtype in FLOATS and p.chance(0.4):
        p.add("Pow", *p.choose([(x, y := partner(p, x)), (y, x)]))
    else:
        p.add("Pow", x, p.given(p.rng.choice(exponents, shape_within(p, x.shape)).astype(x.dtype)))


@step(1)
def variadic(p, x):
    others = [p.fresh(x.dtype, shape_within(p, x.shape)) for _ in range(p.between(0, 3))]
    require_moderate(x, *others)
    p.add(one_of(p, "Sum Mean Max Min"), x, *others)


@step(7)
def comparison(p, x):
    p.add(one_of(p, "Equal Less LessOrEqual Greater GreaterOrEqual And Or Xor"), x, partner(p, x))


@step(2)
def is_inf(p, x):
    p.add("IsInf", x, detect_positive=p.between(0, 1), detect_negative=p.between(0, 1))


@step(4)
def where(p, x):
    condition = x if x.dtype == BOOL else partner(p, x, BOOL)
    a = partner(p, x, p.choose(DTYPES)) if x.dtype == BOOL else x
    b = partner(p, a)
    require(broadcast_together(condition, b))
    p.add("Where", condition, a, b)


@step(3)
def clip(p, x):
    bounds = [p.fresh(x.dtype, []) if p.chance(0.6) else None for _ in range(2)]
    require(all(bound is None or bound.array == bound.array for bound in bounds))
    p.add("Clip", x, *bounds)


@step(8)
def cast(p, x):
    dtype = p.choose([F32, F32, *DTYPES])
    if x.dtype in FLOATS and dtype in INTEGERS:
        wide, limits = widened(x.array), np.iinfo(dtype)
        require(((wide > 0.99 * limits.min - 0.9) & (wide < 0.99 * limits.max)).all())
    p.add("Cast", x, to=type_number(dtype))


@step(2)
def quantise(p, x):
    require(x.dtype == F32 and x.size > 0)
    require((np.abs(x.array) < 1e7).all())  # the evaluator goes through int32
    if p.chance(0.3):
        return p.add("DynamicQuantizeLinear", x, outputs=3)
    attributes = {"axis": axis_of(p, x)} if p.opset >= 13 and p.chance(0.5) else {}
    shape = [x.shape[axis] for axis in attributes.values()]
    scale = p.given(p.rng.choice([0.02, 0.5, 2, 41], shape).astype(F32))
    zero = p.fresh(np.dtype(p.choose([np.uint8, np.int8])), shape)
    p.add(
        "DequantizeLinear", p.add("QuantizeLinear", x, scale, zero, **attributes), scale, zero, **attributes
    )


# Reductions


@step(14)
def reduce(p, x):
    kinds = "Sum Sum Sum Max Max Min Prod L1 SumSquare"
    kind = one_of(p, f"{kinds} Mean Mean L2 LogSum LogSumExp" if x.dtype in FLOATS else kinds)
    axes = axes_of(p, x) if p.chance(0.8) else None
    require(
        x.size > 0 or kind in ("Sum", "Prod", "L1", "SumSquare") or (p.opset >= 18 and kind in ("Max", "Min"))
    )
    if kind not in ("Max", "Min"):
        require_moderate(x)
    if kind == "Prod" and x.dtype in FLOATS:
        exponents = np.nan_to_num(np.abs(np.log2(np.abs(widened(x.array)))), posinf=0)
        require((exponents.sum(axes and tuple(axes)) < 120).all())
    p.add(f"Reduce{kind}", x, axes=axes, keepdims=p.between(0, 1))


@step(3)
def position_of_extreme(p, x):
    require(x.size > 0)
    last = {"select_last_index": p.between(0, 1)} if p.opset >= 12 else {}
    p.add(one_of(p, "ArgMax ArgMin"), x, axis=axis_of(p, x), keepdims=p.between(0, 1), **last)


@step(4)
def softmax(p, x):
    require(x.size > 0 and p.opset >= 13)
    p.add(one_of(p, "Softmax Softmax LogSoftmax Hardmax"), x, axis=axis_of(p, x))


@step(1)
def running_sum(p, x):
    require_moderate(x)
    require(x.size <= 500)
    p.add("CumSum", x, np.array(axis_of(p, x)), exclusive=p.between(0, 1), reverse=p.between(0, 1))


@step(1)
def global_pool(p, x):
    rows(x, 3)
    p.add(one_of(p, "GlobalAveragePool GlobalMaxPool"), x)


@step(3)
def normalisation(p, x):
    rows(x, 2)

    def parameters(shape, count):
        return [p.fresh(x.dtype, shape, mild=True) for _ in range(count)]

    axis, channels = axis_of(p, x), x.shape[1:2]
    match one_of(p, "layer layer rms batch instance lp lrn"):
        case "layer":
            p.add("LayerNormalization", x, *parameters(x.shape[axis:], p.between(1, 2)), axis=axis)
        case "rms":
            p.add("RMSNormalization", x, *parameters(x.shape[axis:], 1), axis=axis)
        case "batch":
            require(p.opset >= 14)
            variance = p.given(np.abs(p.numbers(x.dtype, channels, mild=True)))
            p.add("BatchNormalization", x, *parameters(channels, 3), variance)
        case "instance":
            require(x.ndim >= 3)
            p.add("InstanceNormalization", x, *parameters(channels, 2))
        case "lp":
            p.add("LpNormalization", x, axis=axis, p=p.between(1, 2))
        case "lrn":
            require(x.dtype != np.float64)  # the evaluator sums in f32
            p.add("LRN", x, size=p.between(1, 4), alpha=0.5)


@step(1)
def loss(p, x):
    rows(x, 2)
    labels = p.given(p.rng.integers(0, x.shape[1], x.shape[:1] + x.shape[2:]))
    weights = [p.given(p.rng.uniform(0.5, 2, x.shape[1]).astype(x.dtype))] * p.between(0, 1)
    op = one_of(p, "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
    ignored = {"ignore_index": 1} if p.chance(0.3) else {}
    p.add(op, x, labels, *weights, reduction=one_of(p, "none sum mean"), **ignored)


# Products


@step(4)
def product(p, x):
    require(x.ndim > 0)
    depth, width = x.shape[-1], p.shape(1)
    other = p.fresh(
        x.dtype, p.choose([[depth], [depth, *width], [*shape_within(p, x.shape[:-2]), depth, *width]])
    )
    require_moderate(x, other)
    if x.dtype in (np.uint8, np.int8):
        p.add("MatMulInteger", x, other, *(p.fresh(x.dtype, []) for _ in range(p.between(0, 2))))
    else:
        p.add("MatMul", x, other)


@step(1)
def gemm(p, x):
    require(x.ndim == 2 and x.dtype in FLOATS)
    flip_a, flip_b, [width] = p.between(0, 1), p.between(0, 1), p.shape(1)
    height, depth = x.shape[:: 1 - 2 * flip_a]
    b, c = (
        p.fresh(x.dtype, [depth, width][:: 1 - 2 * flip_b]),
        p.fresh(x.dtype, shape_within(p, [height, width])),
    )
    require_moderate(x, b, c)
    p.add(
        "Gemm", x, b, c, transA=flip_a, transB=flip_b, alpha=p.choose([1.0, -0.5]), beta=p.choose([1.0, 2.0])
    )


@step(1)
def einsum(p, x):
    require(0 < x.ndim <= 4)
    sizes = dict(zip("abcd", x.shape, strict=False)) | {"z": p.shape(1)[0]}

    def some_of(letters):
        return "".join(p.rng.permutation(sorted(letters))[: p.between(0, len(letters))])

    left, right = "abcd"[: x.ndim], some_of(sizes)
    other = p.fresh(x.dtype, [sizes[letter] for letter in right], mild=True)
    require(x.dtype not in HALVES)  # the sums before the product are rounded
    require_moderate(x, finite=True)
    p.add("Einsum", x, other, equation=f"{left},{right}->{some_of({*left, *right})}")


@step(1, FIXED_SIZES)
def attention(p, x):
    require(x.ndim == 4 and x.dtype in FLOATS and x.dtype not in HALVES and x.size > 0)
    require((np.abs(x.array) < 50).all())
    batch, heads, length, width = x.shape
    groups, keys = p.choose([1, heads]), p.choose([1, length, length + 3])
    k, v = (p.fresh(x.dtype, [batch, groups, keys, size], mild=True) for size in (width, p.between(1, 9)))
    mask = p.choose([None, p.fresh(p.choose([BOOL, x.dtype]), [length, keys], mild=True)])
    p.add("Attention", x, k, v, mask, is_causal=p.between(0, 1), softcap=p.choose([0.0, 0.0, 4.0]))


# Layout


@step(4)
def transpose(p, x):
    require(x.ndim > 1)
    p.add("Transpose", x, perm=p.rng.permutation(x.ndim).tolist())


@step(4, FIXED_SIZES)
def reshape(p, x):
    require(x.size > 0)
    shape, rest = [], x.size
    for _ in range(p.between(0, 3)):
        shape.append(p.choose([size for size in range(1, 70) if rest % size == 0]))
        rest //= shape[-1]
    p.add("Reshape", x, shape=p.rng.permutation([*shape, p.choose([rest, -1])]))


@step(1, NEW_SIZES)
def flatten(p, x):
    require(x.size > 0)
    p.add("Flatten", x, axis=axis_of(p, x))


@step(2)
def unit_axis(p, x):
    if 1 in x.shape and p.chance(0.7):
        p.add("Squeeze", x, axes=[x.shape.index(1)])
    else:
        p.add("Unsqueeze", x, axes=[p.between(-x.ndim - 1, x.ndim)])


@step(5, NEW_SIZES)
def slice_(p, x):
    axes = axes_of(p, x)
    require(x.size > 0)

    def bound(axis):
        return p.choose([p.between(-x.shape[axis] - 2, x.shape[axis] + 2), 0, -1, 2**63 - 1, -(2**63)])

    for _ in range(p.choose([1, 9, 9, 9])):  # most bounds leave nothing
        starts, ends = [bound(axis) for axis in axes], [bound(axis) for axis in axes]
        steps = [p.choose([1, 1, 1, 2, 3, 9, -1, -1, -2]) for _ in axes]
        if all(range(x.shape[a])[b:e:s] for a, b, e, s in zip(axes, starts, ends, steps, strict=True)):
            break
    p.add("Slice", x, starts=starts, ends=ends, axes=axes, steps=steps)


@step(4, NEW_SIZES)
def concat(p, x):
    axis, parts = axis_of(p, x), [x]
    for _ in range(p.between(1, 3)):
        shape = list(x.shape)
        shape[axis] = p.shape(1)[0]
        alike = [y for y in p.values() if (y.dtype, y.shape) == (x.dtype, x.shape)]
        parts.insert(p.between(0, len(parts)), p.choose(alike) if p.chance(0.4) else p.fresh(x.dtype, shape))
    p.add("Concat", *parts, axis=axis)


@step(1, FIXED_SIZES)
def split(p, x):
    axis = axis_of(p, x)
    first = p.between(0, x.shape[axis])
    p.add("Split", x, split=[first, x.shape[axis] - first], axis=axis, outputs=2)


@step(3, NEW_SIZES)
def pad(p, x):
    require(x.ndim > 0 and x.size > 0)
    mode = one_of(p, "constant constant edge reflect" + " wrap" * (p.opset >= 19))
    amounts = np.array([p.choose([0, 0, 1, 2, 5]) for _ in range(2 * x.ndim)])
    require(mode != "reflect" or (amounts < np.tile(x.shape, 2)).all())
    p.add(
        "Pad",
        x,
        amounts,
        *([p.fresh(x.dtype, [])] if mode == "constant" and p.chance(0.6) else []),
        mode=mode,
    )


@step(1, NEW_SIZES)
def tile(p, x):
    require(x.ndim > 0)
    p.add("Tile", x, repeats=[p.between(1, 3) for _ in x.shape])


@step(2)
def expand(p, x):
    p.add("Expand", x, shape=[p.choose([1, 3, 9]) if size == 1 else 1 for size in [1, *x.shape]])


@step(1, FIXED_SIZES)
def blocks(p, x):
    require(x.ndim == 4 and x.size > 0)
    if x.shape[1] % 4 == 0:
        p.add("DepthToSpace", x, blocksize=2, mode=one_of(p, "DCR CRD"))
    else:
        require(x.shape[2] % 2 == x.shape[3] % 2 == 0)
        p.add("SpaceToDepth", x, blocksize=2)


# Indexing


@step(4)
def gather(p, x):
    axis = axis_of(p, x)
    require(x.size > 0)

    def indices(shape, dtypes=(np.int64, np.int32)):
        return p.given(p.rng.integers(-x.shape[axis], x.shape[axis], shape).astype(p.choose(dtypes)))

    match one_of(p, "rows rows elements nd"):
        case "rows":
            p.add("Gather", x, indices([p.choose([1, 2, 5, 17]) for _ in range(p.between(0, 2))]), axis=axis)
        case "elements":
            shape = list(x.shape)
            shape[axis] = p.choose([1, 3, 19])
            p.add("GatherElements", x, indices(shape), axis=axis)
        case "nd":
            sizes = np.array(x.shape[: p.between(1, x.ndim)])
            p.add("GatherND", x, p.given(p.rng.integers(-sizes, sizes, [p.between(1, 5), len(sizes)])))


@step(1)
def triangle(p, x):
    require(x.ndim >= 2)
    p.add("Trilu", x, p.given(np.array(p.between(-3, 3))), upper=p.between(0, 1))


@step(1)
def one_hot(p, x):
    require(x.dtype in (np.int64, np.int32))
    values = p.fresh(p.choose(DTYPES), [2])
    p.add("OneHot", x, np.array(p.choose([1, 4, 9])), values, axis=p.between(-x.ndim - 1, x.ndim))
