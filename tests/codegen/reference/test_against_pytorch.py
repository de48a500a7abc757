"""The graph builder and the interpreter against PyTorch, for every op and mix of dtypes that it takes."""

import itertools
import json
import math
import os
import subprocess
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

BIN = Path(os.environ.get("AUTOTUNE_BIN", Path(__file__).parents[3] / "build/bin/autotune")).parent
DTYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i64": torch.int64,
    "i32": torch.int32,
    "i16": torch.int16,
    "i8": torch.int8,
    "u8": torch.uint8,
    "bool": torch.bool,
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
REALS = [0.0, 1, -1, 2, -2, 0.5, -0.5, 1.5, 2.5, -3.5, 0.1, -0.3, 7, 19.75, -23.4, 100, 1e-3]
SPECIALS = [math.inf, -math.inf, math.nan]
WHOLES = [0, 1, -1, 2, -2, 3, 5, -7, 8, 100, -100, 127, -128]

torch.set_num_threads(1)


def edge_values(dtype, nonzero=False):
    if dtype.is_floating_point:
        return torch.tensor(REALS + SPECIALS, dtype=torch.float64).to(dtype)
    values = torch.tensor(WHOLES).to(dtype)
    return values[values != 0] if nonzero else values


def random_values(dtype, *shape):
    generator = torch.Generator().manual_seed(sum(shape))
    values = torch.randn(shape, generator=generator, dtype=torch.float64)
    if dtype == torch.bool:
        return values > 0
    return values.to(dtype) if dtype.is_floating_point else (values * 4).long().to(dtype)


class Batch:
    """Many one-node calls in one graph. Those that PyTorch refuses are left out."""

    def __init__(self):
        self.inputs, self.nodes, self.expected = {}, [], {}

    def add(self, op, function, *args, **keys):
        try:
            expected = function(*args)
        except (RuntimeError, TypeError, IndexError):
            return
        operands = [self.operand(arg) for arg in args]
        described = [f"{NAMES[a.dtype]}{list(a.shape)}" if torch.is_tensor(a) else a for a in args]
        name = f"{len(self.nodes)} {op} {described} {keys}"
        self.nodes.append({"name": name, "op": op, "args": operands, **keys})
        self.expected[name] = expected

    def operand(self, arg):
        if not torch.is_tensor(arg):
            return str(arg) if isinstance(arg, float) and not math.isfinite(arg) else arg
        name = f"x{len(self.inputs)}"
        self.inputs[name] = arg.clone().contiguous()
        return name

    def check(self, folder, slack=1):
        assert self.nodes
        inputs = [
            {"name": n, "dtype": NAMES[x.dtype], "shape": list(x.shape)} for n, x in self.inputs.items()
        ]
        (folder / "op.json").write_text(
            json.dumps({"inputs": inputs, "nodes": self.nodes, "outputs": list(self.expected)})
        )
        save_file(self.inputs, folder / "in")
        run = subprocess.run(
            [BIN / "interpret", "op.json", "out", "in"], cwd=folder, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stderr
        results = load_file(folder / "out")
        faults = []
        for name, expected in self.expected.items():
            low, value, high = (results[f"{name}.{part}"] for part in ("low", "value", "high"))
            if fault := find_fault(low, value, high, expected, slack):
                faults.append(f"{name}: {fault}")
        assert not faults, f"{len(faults)} of {len(self.nodes)} differ:\n" + "\n".join(faults[:12])


def find_fault(low, value, high, expected, slack):
    if (value.dtype, value.shape) != (expected.dtype, expected.shape):
        return f"{value.dtype} {list(value.shape)}, not {expected.dtype} {list(expected.shape)}"
    if not expected.is_floating_point():
        wrong = (low != expected) | (high != expected) | (value != expected)
    else:
        tolerance = 4 * slack * torch.finfo(expected.dtype).eps
        low, value, high, expected = low.double(), value.double(), high.double(), expected.double()
        wrong = ~torch.isclose(
            value, expected, rtol=tolerance, atol=tolerance * (slack > 1) + 1e-37, equal_nan=True
        )
        wrong |= torch.where(value.isnan(), ~low.isnan(), (value < low) | ~(value <= high))
        # Bounds that accept too much prove nothing.
        wrong |= value.isfinite() & ~(high - low <= 64 * tolerance * (value.abs() + (slack > 1)) + 1e-37)
    if not wrong.any():
        return None
    at = tuple(wrong.nonzero()[0].tolist())
    return f"at {list(at)} {value[at]} in [{low[at]}, {high[at]}], not {expected[at]}"


def in_f32(function):
    """For composites: between its steps we keep a 16-bit float in f32, which PyTorch does not always do."""

    def widened(*args):
        dtype = function(*args).dtype
        return function(*(a.float() if a.dtype in (torch.float16, torch.bfloat16) else a for a in args)).to(
            dtype
        )

    return widened


UNARY = """neg abs sign sqrt rsqrt reciprocal exp expm1 log log1p sin cos tanh erf sigmoid floor ceil round
trunc isnan logical_not"""
BINARY = """add sub mul div floor_divide remainder fmod pow maximum minimum eq ne lt le gt ge logical_and
logical_or logical_xor"""
DIVISIONS = ("floor_divide", "remainder", "fmod")


@pytest.mark.parametrize("op", UNARY.split())
def test_unary(op, tmp_path):
    batch = Batch()
    for dtype in DTYPES.values():
        batch.add(op, getattr(torch, op), edge_values(dtype))
    batch.check(tmp_path)


def test_cast(tmp_path):
    batch = Batch()
    for source, (name, target) in itertools.product(DTYPES.values(), DTYPES.items()):
        x = edge_values(source)
        if source.is_floating_point and not target.is_floating_point and target != torch.bool:
            x = x[x.isfinite() & ((x > -1) | (target != torch.uint8))]  # the rest is unspecified
        batch.add("cast", lambda x, target=target: x.to(target), x, dtype=name)
    batch.check(tmp_path)


def shared_values(dtype, nonzero):
    """Values that every float dtype holds exactly, so that it does not matter when a promotion rounds."""
    values = edge_values(dtype, nonzero)
    return values.bfloat16().to(dtype) if dtype.is_floating_point else values


def promoted(function):
    """A float result from exact operands, computed wide and rounded once."""

    def wide(a, b):
        result = function(a, b)
        if result.dtype not in (torch.float16, torch.bfloat16):
            return result
        return function(*(x.float() if torch.is_tensor(x) else x for x in (a, b))).to(result.dtype)

    return wide


@pytest.mark.parametrize("op", BINARY.split())
def test_binary(op, tmp_path):
    batch, function = Batch(), promoted(getattr(torch, op))
    for left, right in itertools.product(DTYPES.values(), repeat=2):
        a, b = shared_values(left, False), shared_values(right, op in DIVISIONS)
        batch.add(op, function, a[:, None], b)
        batch.add(op, function, a, b[3])  # a tensor of rank 0 does not widen its own kind
    for dtype, number in itertools.product(DTYPES.values(), [2, 3, 0.5, -1.5, True]):
        if op == "pow" and dtype == torch.bool and number is True:
            continue  # PyTorch has no such kernel, and gets by on a shortcut for an exponent of 1
        batch.add(op, function, shared_values(dtype, False), number)
        batch.add(op, function, number, shared_values(dtype, op in DIVISIONS))
    batch.check(tmp_path)


def test_where_and_clamp(tmp_path):
    batch = Batch()
    for left, right in itertools.product(DTYPES.values(), repeat=2):
        a, b = shared_values(left, False)[:, None], shared_values(right, False)
        batch.add("where", torch.where, random_values(torch.bool, len(a), len(b)), a, b)
        batch.add("clamp", torch.clamp, a, b, b.flip(0))
    for dtype, (low, high) in itertools.product(DTYPES.values(), [(0, 5), (0.5, 2.5), (3, 1), (1, math.inf)]):
        x = edge_values(dtype)
        batch.add("clamp", torch.clamp, x, low, high)
        batch.add("where", torch.where, random_values(torch.bool, len(x)), x, high)
        batch.add("where", torch.where, random_values(torch.bool, len(x)), low, high)
    batch.check(tmp_path)


def test_sources(tmp_path):
    batch = Batch()
    for end in (0, 1, 7):
        batch.add("arange", lambda end=end: torch.arange(end), end=end)
    for (name, dtype), value, shape in itertools.product(
        DTYPES.items(), [0, 3, 2.7, True], [[], [2, 3], [0, 2]]
    ):
        batch.add(
            "full",
            lambda d=dtype, v=value, s=shape: torch.full(s, v, dtype=d),
            shape=shape,
            value=value,
            dtype=name,
        )
    batch.check(tmp_path)


def reduce_in_torch(op, x, dim, keepdim, **keys):
    dims = list(range(x.dim())) if dim is None else dim
    if op == "prod":  # PyTorch takes one dimension at a time
        shape = x.sum(dims, keepdim).shape
        for d in [dims] if isinstance(dims, int) else dims or [0]:
            x = x.prod(d, keepdim=True)
        return x.reshape(shape)
    return getattr(torch, op)(
        x, dim=dim if op.startswith("arg") or x.dim() == 0 else dims, keepdim=keepdim, **keys
    )


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize(
    "op", ["sum", "mean", "prod", "amax", "amin", "any", "all", "var", "argmax", "argmin"]
)
def test_reduction(op, tmp_path):
    batch = Batch()
    variants = [{"correction": 0}, {"correction": 1}] if op == "var" else [{}]
    for dtype, keepdim, keys in itertools.product(DTYPES.values(), [False, True], variants):
        tensors = [random_values(dtype, *shape) for shape in [(2, 3, 5), (3, 1, 2), (2, 0, 3), ()]]
        if dtype.is_floating_point:
            tensors.append(tensors[0].clone())
            tensors[-1][0, 1, 2], tensors[-1][1, 0, 0], tensors[-1][1, 2, 4] = math.nan, math.inf, -math.inf
        for x, dim in itertools.product(tensors, [None, 0, -1, 1, [0, 2], [-1, 1]]):
            given = {"keepdim": keepdim, **keys} | ({} if dim is None else {"dim": dim})
            batch.add(
                op, in_f32(lambda x, d=dim, k=keepdim, o=keys: reduce_in_torch(op, x, d, k, **o)), x, **given
            )
    batch.check(tmp_path, slack=4)


def test_layout_and_indexing(tmp_path):
    batch = Batch()
    for dtype in DTYPES.values():
        x = random_values(dtype, 3, 4, 5)
        for shape in [[60], [5, -1], [2, 2, 15, 1]]:
            batch.add("reshape", lambda x, s=shape: x.reshape(s), x, shape=shape)
        batch.add("expand", lambda x: x.expand(2, -1, 6, 5), x[:, :1], shape=[2, -1, 6, 5])
        batch.add("permute", lambda x: x.permute(-1, 0, 1), x, dims=[-1, 0, 1])
        for start, end, step in [(1, 4, 1), (-3, 99, 2), (0, -1, 3), (4, 2, 1), (-99, 1, 1)]:
            batch.add(
                "slice",
                lambda x, s=slice(start, end, step): x[..., s],
                x,
                dim=-1,
                start=start,
                end=end,
                step=step,
            )
        for pad, value in [([1, 2], 0), ([0, 1, 2, 0], 3), ([-1, 2, 1, -2], 1)]:
            batch.add("pad", lambda x, p=pad, v=value: F.pad(x, p, value=v), x, pad=pad, value=value)
        for other in DTYPES.values():
            parts = (shared_values(dtype, False)[:12].view(3, 4), shared_values(other, False)[:6].view(3, 2))
            batch.add("cat", lambda *parts: torch.cat(parts, -1), *parts, parts[0][:, :0], dim=-1)
        for dim, index_type in itertools.product([0, 1, -1], [torch.int64, torch.int32]):
            index = (random_values(torch.int64, 2, 4, 3) % 3).to(index_type)
            batch.add("gather", lambda x, i, d=dim: x.gather(d, i), x, index, dim=dim)
            batch.add("index_select", lambda x, i, d=dim: x.index_select(d, i), x, index.flatten(), dim=dim)
    batch.check(tmp_path)


def test_matmul(tmp_path):
    batch = Batch()
    shapes = [((5, 7), (7, 6)), ((7,), (7,)), ((7,), (2, 7, 3)), ((2, 5, 7), (7,)), ((2, 1, 3, 4), (3, 4, 5))]
    shapes += [((3, 0), (0, 2)), ((70, 9), (9, 20))]
    for dtype, (left, right) in itertools.product(list(DTYPES.values())[:-1], shapes):
        a, b = random_values(dtype, *left), random_values(dtype, *right)
        batch.add("matmul", in_f32(torch.matmul), a, b)
        if dtype.is_floating_point and left == (5, 7):
            a[0, 0], a[1, 1], b[2, 2], b[1, 3] = math.nan, math.inf, -math.inf, 0
            batch.add("matmul", in_f32(torch.matmul), a, b)
    batch.check(tmp_path, slack=8)


def test_composites(tmp_path):
    batch = Batch()
    for dtype in DTYPES.values():
        edges, x = edge_values(dtype), random_values(dtype, 3, 4, 9)
        edges = edges[~edges.isinf()] if dtype.is_floating_point else edges
        for op in ("relu", "silu", "softplus", "gelu"):
            batch.add(op, in_f32(getattr(F, op)), edges)
        batch.add("gelu", in_f32(lambda x: F.gelu(x, approximate="tanh")), edges, approximate="tanh")
        for op, dim in itertools.product(["softmax", "log_softmax"], [0, 1, -1]):
            batch.add(op, in_f32(lambda x, op=op, dim=dim: getattr(F, op)(x, dim)), x, dim=dim)
        for count in range(3):
            parameters = [x[0, 0], x[1, 1]][:count]
            batch.add(
                "layer_norm",
                in_f32(lambda x, *p: F.layer_norm(x, [9], *p, eps=1e-3)),
                x,
                *parameters,
                eps=1e-3,
            )
            batch.add("layer_norm", in_f32(lambda x, *p: F.layer_norm(x, [9], *p)), x, *parameters)
            batch.add(
                "rms_norm", in_f32(lambda x, *p: F.rms_norm(x, [9], *p, eps=1e-3)), x, *parameters, eps=1e-3
            )
    batch.check(tmp_path, slack=4)
