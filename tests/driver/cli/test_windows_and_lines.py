"""Convolutions, pools, resizing, scans, scatters and sorts in graph JSON, against PyTorch and the reference.

Most of a command's time is fixed, so each family is one graph with an output for each case.
"""

import os
import zlib

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from cuda_ops import emulate
from safetensors.torch import load_file, save_file

CONFIGS = 12 if os.environ.get("AUTOTUNE_TEST_EXHAUSTIVE") == "1" else 2
DTYPES = {
    torch.float32: "f32",
    torch.bfloat16: "bf16",
    torch.float64: "f64",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.bool: "bool",
}
RANDOM = torch.Generator().manual_seed(0)
INF, NAN = float("inf"), float("nan")


def real(*shape):
    return torch.randn(shape, generator=RANDOM)


def image(*shape):
    """With its channels last."""
    return real(*shape).movedim(1, -1).contiguous().movedim(-1, 1)


def weight(*shape):
    return torch.nn.Parameter(real(*shape), requires_grad=False)


def below(end, *shape):
    return torch.randint(end, shape, generator=RANDOM)


def case(op, *tensors, **keys):
    return op, tensors, keys


def in_pytorch(op, tensors, keys):
    x, *rest = tensors
    name = op.removesuffix("_indices")
    if op.endswith("_weight"):
        return getattr(torch.nn.grad, op)(x, grad_output=rest[0], **keys)
    if name in ("sort", "argsort", "topk"):
        is_down = keys.get("descending", keys.get("largest", name == "topk"))
        dim = keys.get("dim", -1)
        result = x.sort(dim=dim, descending=is_down, stable=True)[op in ("argsort", "topk_indices")]
        return result.narrow(dim, 0, keys.get("k", x.shape[dim]))
    if name != op:
        return getattr(F, name)(x, return_indices=True, **keys)[1]
    if op.startswith(("scatter", "index_")):
        return getattr(x, op)(keys["dim"], *rest, **{key: keys[key] for key in keys if key != "dim"})
    return (
        x.unfold(**keys) if op == "unfold" else getattr(F if hasattr(F, op) else torch, op)(*tensors, **keys)
    )


SPECIAL = torch.tensor([[1, NAN, -INF, 3, INF, -0.0, 0, 3, NAN, -INF], [-INF] * 4 + [2, 2, -1, INF, 5, 2]])
FAMILIES = {
    "convolutions": [
        case("conv2d", real(2, 3, 17, 14), weight(20, 3, 7, 7), real(20), stride=2, padding=3),
        case("conv2d", image(1, 40, 9, 8), weight(24, 40, 3, 3), stride=[2, 1], padding=[1, 0]),
        case("conv2d", real(1, 12, 11, 11), real(18, 4, 3, 2), dilation=[2, 3], groups=3, padding="same"),
        case("conv2d", image(2, 16, 6, 7), weight(9, 16, 1, 1), stride=2),
        case("conv2d", image(1, 16, 6, 7), weight(2, 16, 3, 3), padding=1),
    ],
    "other_ranks": [
        case("conv1d", real(5, 33), weight(17, 5, 4), padding="same"),
        case("conv3d", real(1, 2, 5, 6, 7), weight(8, 2, 2, 3, 3), padding=1, stride=[1, 2, 1]),
        case("conv2d", real(1, 8, 6, 6).bfloat16(), real(16, 8, 3, 3).bfloat16(), padding=1),
        case("unfold", real(3, 11), dimension=1, size=4, step=3),
    ],
    "winograd": [
        case("conv2d", image(2, 35, 9, 11), weight(37, 35, 3, 3), real(37), padding=1),
        case("conv2d", real(1, 64, 14, 12), weight(64, 32, 3, 3), groups=2),
    ],
    "depthwise": [
        case("conv2d", image(2, 19, 9, 30), weight(19, 1, 3, 3), real(19), padding=1, groups=19),
        case("conv2d", image(1, 16, 7, 7), weight(16, 1, 7, 7), padding=3, groups=16),
        case("conv2d", image(1, 16, 12, 45), weight(16, 1, 3, 3), padding=20, dilation=[1, 20], groups=16),
        case("conv2d", real(1, 5, 10, 37), weight(10, 1, 3, 5), padding=2, stride=2, groups=5),
        case("conv1d", real(2, 9, 40), real(9, 1, 9), padding=4, groups=9),
    ],
    "transposed_and_gradients": [
        case("conv_transpose2d", image(1, 16, 5, 6), weight(16, 8, 2, 2), real(8), stride=2),
        case(
            "conv_transpose2d",
            real(2, 4, 5, 4),
            real(4, 3, 3, 4),
            stride=[2, 3],
            padding=1,
            output_padding=1,
            groups=2,
        ),
        case("conv_transpose1d", real(2, 3, 11), real(3, 2, 45), stride=4, padding=7),
        case("conv_transpose1d", real(1, 3, 9), real(3, 6, 3), stride=2, dilation=3, padding=2),
        case("conv_transpose2d", real(1, 4, 5, 5), weight(4, 6, 3, 3), padding=[0, 3], groups=2),
        case(
            "conv2d_weight",
            real(2, 6, 9, 8),
            real(2, 10, 5, 4),
            weight_size=[10, 3, 3, 3],
            stride=2,
            padding=1,
            groups=2,
        ),
    ],
    "pools": [
        case("max_pool2d", image(1, 24, 13, 28), kernel_size=3, stride=2, padding=1),
        case("max_pool2d", real(2, 3, 9, 41), kernel_size=3, stride=2, padding=1, dilation=2, ceil_mode=True),
        case("max_pool1d_indices", SPECIAL, kernel_size=3, stride=2, padding=1),
        case("max_pool2d_indices", real(1, 3, 6, 7), kernel_size=[2, 3], ceil_mode=True),
        case("avg_pool2d", image(1, 8, 7, 9), kernel_size=3, stride=2, padding=1, count_include_pad=False),
        case("avg_pool1d", real(2, 3, 8), kernel_size=3, padding=1, ceil_mode=True),
        case("avg_pool3d", real(2, 4, 5, 6), kernel_size=2, divisor_override=3),
        case("lp_pool2d", real(1, 2, 7, 7), norm_type=2, kernel_size=3, ceil_mode=True),
        case("adaptive_avg_pool2d", real(1, 3, 10, 7), output_size=[5, 3]),
        case("adaptive_max_pool2d_indices", real(1, 3, 5, 7), output_size=[7, 3]),
    ],
    "sampling": [
        case("interpolate", image(1, 8, 3, 5), scale_factor=2),
        case("interpolate", real(1, 2, 7, 5), size=[4, 13], mode="nearest-exact"),
        case("interpolate", real(1, 2, 7, 5), scale_factor=[1.7, 0.6], mode="bilinear"),
        case("interpolate", real(1, 2, 4, 5), size=[9, 3], mode="bicubic", align_corners=True),
        case("grid_sample", real(2, 3, 4, 5), real(2, 3, 6, 2), align_corners=False),
        case(
            "grid_sample",
            real(1, 2, 4, 5),
            real(1, 3, 6, 2),
            mode="bicubic",
            padding_mode="reflection",
            align_corners=False,
        ),
        case(
            "grid_sample",
            real(1, 2, 3, 4, 5),
            real(1, 2, 2, 3, 3),
            mode="nearest",
            padding_mode="border",
            align_corners=True,
        ),
    ],
    "lines": [
        case("cumsum", real(3, 500), dim=1),
        case("cumsum", below(2, 40, 21).bool(), dim=0),
        case("cumprod", real(9, 35), dim=0),
        case("logcumsumexp", SPECIAL, dim=1),
        case("scatter", real(4, 6), torch.tensor([[2, 0, 3], [1, 3, 0]]), real(3, 4), dim=0),
        case("scatter_add", real(3, 5), below(5, 3, 50), real(3, 50), dim=1),
        case("scatter_reduce", real(7), below(5, 30), real(30), dim=0, reduce="mean", include_self=False),
        case("scatter_reduce", real(7), below(5, 30), real(30), dim=0, reduce="amin", include_self=False),
        case("index_add", real(6, 37), below(6, 20), real(20, 37), dim=0),
        case("sort", SPECIAL),
        case("argsort", SPECIAL.double()),
        case("argsort", torch.cat([below(50, 2, 700), torch.arange(700).expand(2, 700)], 1), descending=True),
        case("argsort", real(2, 3000)),
        case("argsort", SPECIAL, descending=True),
        case("argsort", below(4, 30, 3).int(), dim=0),
        case("topk_indices", real(3, 900).bfloat16(), k=7),
        case("topk", real(40, 3), k=2, dim=0, largest=False),
    ],
    "pointwise": [
        case("atan", torch.cat([SPECIAL[0], real(200) * 3])),
        case("asin", torch.linspace(-1.25, 1.25, 41)),
        case("acos", torch.linspace(-1.25, 1.25, 41)),
        case("bitwise_xor", below(1000, 30) - 500, below(1000, 30).int()),
        case("bitwise_not", below(1000, 30).int()),
    ],
}


def graph_of(cases):
    inputs, nodes = {}, []
    for number, (op, tensors, keys) in enumerate(cases):
        own = {f"x{number}_{at}": tensor for at, tensor in enumerate(tensors)}
        inputs |= own
        nodes.append({"name": f"y{number}", "op": op, "args": list(own), **keys})
    specs = [
        {
            "name": name,
            "dtype": DTYPES[x.dtype],
            "shape": x.shape,
            "strides": x.stride(),
            "constant": isinstance(x, torch.nn.Parameter),
        }
        for name, x in inputs.items()
    ]
    return {"inputs": specs, "nodes": nodes, "outputs": [node["name"] for node in nodes]}, inputs


def save(cli, inputs):
    save_file(
        {name: x.detach().contiguous().clone() for name, x in inputs.items()}, cli.folder / "in.safetensors"
    )
    return "in.safetensors"


def require_pytorchs_results(cli, cases, *options):
    graph, inputs = graph_of(cases)
    cli(
        "run",
        cli.write("op.json", graph),
        "--input",
        save(cli, inputs),
        "--output",
        "out.safetensors",
        *options,
    )
    outputs = load_file(cli.folder / "out.safetensors")
    for number, one in enumerate(cases):
        expected = in_pytorch(*one)
        limits = {"rtol": 1e-5, "atol": 5e-5} if expected.dtype == torch.float32 else {}
        torch.testing.assert_close(
            outputs[f"y{number}"],
            expected,
            equal_nan=True,
            **limits,
            msg=lambda text, at=number: f"case {at}: {text}",
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_means_what_pytorch_does(cli, family):
    require_pytorchs_results(cli, FAMILIES[family])


@pytest.mark.parametrize("family", FAMILIES)
def test_configs_match_the_reference(cli, family):
    op = cli.write("op.json", graph_of(FAMILIES[family])[0])
    cli("check", op, "--configs", CONFIGS, "--threads", 2, "--seed", zlib.crc32(family.encode()))


@pytest.mark.parametrize("family", FAMILIES)
def test_in_the_cuda_emulator(cli, family):
    emulate(cli)(
        "check", cli.write("op.json", graph_of(FAMILIES[family])[0]), "--target", "cuda", "--configs", 1
    )


def test_winograd_is_the_default_and_keeps_infinities(cli):
    x = image(1, 32, 8, 8)
    x[0, 3, 2, 5], x[0, 9, 6, 1] = INF, NAN
    one = case("conv2d", x, weight(32, 32, 3, 3), padding=1)
    graph, inputs = graph_of([one])
    [result] = cli.json("compile", cli.write("op.json", graph), "--output-file", "op.so")
    assert result["config"]["PRODUCT_PACK"] == 4
    assert in_pytorch(*one).isinf().sum() == 9 * 32
    cli("check", "op.json", "--input", save(cli, inputs), "--configs", 1)


def symbolic(op, channels, weights=None, **keys):
    inputs = [{"name": "x", "dtype": "f32", "shape": ["N", "H", "W", channels]}]
    if weights:
        inputs.append({"name": "w", "dtype": "f32", "shape": weights, "constant": True})
    nodes = [
        {"name": "planes", "op": "permute", "args": ["x"], "dims": [0, 3, 1, 2]},
        {"name": "result", "op": op, "args": ["planes", "w"][: len(inputs)], **keys},
        {"name": "y", "op": "permute", "args": ["result"], "dims": [0, 2, 3, 1]},
    ]
    symbols = {"N": {"min": 0, "max": 8}, "H": {"min": 1, "max": 64}, "W": {"min": 1, "max": 64}}
    return {"symbols": symbols, "inputs": inputs, "nodes": nodes, "outputs": ["y"]}


@pytest.mark.parametrize(
    "graph",
    [
        symbolic("conv2d", 32, [32, 32, 3, 3], padding=1),
        symbolic("conv2d", 9, [9, 1, 5, 5], padding="same", stride=2, groups=9),
        symbolic("conv_transpose2d", 8, [8, 8, 3, 3], stride=2),
        symbolic("avg_pool2d", 8, kernel_size=3, stride=2, padding=1, ceil_mode=True),
        symbolic("adaptive_max_pool2d", 8, output_size=3),
        symbolic("cumsum", 8, dim=2),
    ],
    ids=lambda graph: graph["nodes"][1]["op"],
)
def test_sizes_may_be_symbols(cli, graph):
    for sizes in ((2, 9, 40), (1, 1, 2), (0, 3, 3)):
        dims = [f"--dim={name}={size}" for name, size in zip("NHW", sizes, strict=True)]
        cli("check", cli.write("op.json", graph), "--configs", 1, *dims)


@pytest.mark.parametrize(
    ("one", "cause"),
    [
        (case("conv2d", real(1, 2, 3, 9), real(4, 2, 5, 5)), "a window of 5 is larger than dim 2"),
        (case("conv1d", real(1, 2, 9), real(4, 2, 3), stride=0), "the stride is 0"),
        (case("conv1d", real(1, 5, 9), real(4, 2, 3), groups=2), "2 groups do not divide dim 1"),
        (case("conv1d", real(1, 4, 9), real(4, 3, 3)), "has 4 channels"),
        (case("max_pool2d", real(1, 2, 9, 9), kernel_size=[2, 2, 2]), "takes one number or 2"),
        (case("topk", real(4), k=5), "5 elements cannot be taken"),
    ],
)
def test_an_impossible_op_is_refused_by_name(cli, one, cause):
    message = cli("identify", cli.write("op.json", graph_of([one])[0]), code=2).stderr
    assert "'y0'" in message
    assert cause in message


@pytest.mark.parametrize("index", [-1, 4])
def test_a_scatter_refuses_an_index_outside(cli, index):
    graph, inputs = graph_of([case("scatter_add", real(4), torch.tensor([1, index]), real(2), dim=0)])
    done = cli(
        "run", cli.write("op.json", graph), "--input", save(cli, inputs), "--output", "out.npy", code=1
    )
    assert "index" in done.stderr


def test_a_long_running_sum_loses_nothing(cli):
    graph, inputs = graph_of([case("cumsum", torch.full((2_000_000,), 0.1), dim=0)])
    cli("run", cli.write("op.json", graph), "--input", save(cli, inputs), "--output", "out.npy")
    assert np.load(cli.folder / "out.npy")[-1] == np.float32(2_000_000 * float(np.float32(0.1)))
