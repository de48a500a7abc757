"""Small graphs that between them take every CUDA schedule, and the environments in which tests run them."""

import importlib.util
import json
import os
from pathlib import Path

from product_ops import graph, linear, node, tensor

ROOT = Path(__file__).parents[3]
WORKLOADS = sorted((ROOT / "configs/ops").glob("*.json"))
EXHAUSTIVE = bool(os.environ.get("AUTOTUNE_TEST_EXHAUSTIVE"))


def emulate(cli, **variables):
    """Puts the doubles of NVRTC and of the driver in the command's way."""
    doubles = cli.binary.parents[1] / "tests/emulator"
    (cli.folder / "modules").mkdir(exist_ok=True)
    cli.env |= {
        "LD_LIBRARY_PATH": str(doubles),
        "AUTOTUNE_NVRTC": str(doubles / "libfake_nvrtc.so"),
        "FAKE_CUDA_FOLDER": str(cli.folder / "modules"),
        **{name: str(value) for name, value in variables.items()},
    }
    return cli


def watch(cli, **variables):
    """Emulates with every access watched, so that a race on shared memory is a fault."""
    return emulate(cli, FAKE_CUDA_WATCH=cli.folder / "traffic", **variables)


def find_in_toolkit(pattern):
    """A file of the CUDA toolkit, or of NVIDIA's wheels, which come with PyTorch."""
    roots = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))]
    if wheels := importlib.util.find_spec("nvidia"):
        roots += [folder for place in wheels.submodule_search_locations for folder in Path(place).iterdir()]
    return next((path for root in roots for path in sorted(root.glob(pattern))), None)


# Each size keeps the relations that its workload needs: 320 channels in 32 groups become 20 in 4.
SMALL_SIZES = {
    "adamw": {1048576: 2500},
    "batch_norm_relu": {8: 2, 64: 5, 56: 6},
    "causal_softmax": {12: 2, 256: 24},
    "cross_entropy": {64: 3, 32000: 1200, 31999: 1199},
    "group_norm_silu": {320: 20, 32: 4, 10240: 80},
    "permute_add": {8: 2, 128: 9, 12: 3, 64: 16},
    "rope": {32: 2, 256: 9, 128: 32, 64: 16},
    "sum_of_squares": {4194304: 70000},
}
USUAL_SMALL_SIZES = {128: 12, 512: 7, 768: 40, 1024: 36, 2048: 72, 3072: 88, 4096: 136, 11008: 104}


def small_workload(path):
    sizes = SMALL_SIZES.get(path.stem, USUAL_SMALL_SIZES)
    return json.loads(path.read_text(), parse_int=lambda text: sizes.get(int(text), int(text)))


def reduced(op, shape, dim, dtype="f32", **more):
    return graph([tensor("x", shape, dtype)], [node("y", op, "x", dim=dim)], **more)


def transposed(shape, dtype, **more):
    inputs = [tensor("x", shape, dtype), tensor("z", [*shape[:-2], shape[-1], shape[-2]], dtype)]
    dims = [*range(len(shape) - 2), -1, -2]
    return graph(
        inputs, [node("t", "permute", "x", dims=dims), node("y", "eq", "t", "z")], ["t", "y"], **more
    )


def every_function():
    """Each pointwise op and each kind of reduction, for each width and kind of type."""
    unary = "neg abs sign sqrt rsqrt exp expm1 log log1p sin cos tanh erf sigmoid floor ceil round trunc"
    unary += " isnan gelu silu"
    binary = "add sub mul div floor_divide remainder fmod pow maximum minimum eq ne lt le logical_xor"
    inputs, nodes = [], []
    for dtype in ("f32", "f64", "i64", "i8", "u8"):
        a, b = f"a_{dtype}", f"b_{dtype}"
        inputs += [tensor(a, [3], dtype), tensor(b, [3], dtype, range=[1, 5])]
        nodes += [node(f"{op}_{dtype}", op, a) for op in unary.split()[: None if "f" in dtype else 3]]
        nodes += [node(f"{op}_{dtype}", op, a, b) for op in binary.split()]
        nodes += [node(f"{to}_{dtype}", "cast", b, dtype=to) for to in ("f16", "bf16", "i32", "bool")]
        inputs.append(tensor(f"row_{dtype}", [70], dtype))
        nodes += [node(f"{op}_{dtype}", op, f"row_{dtype}") for op in ("amax", "any")]
    return graph(inputs, nodes, [entry["name"] for entry in nodes])


SIZES = {"M": {"min": 0, "max": 200}, "N": {"min": 1, "max": 200}}
SCHEDULE_OPS = {
    "ragged_vector": graph(
        [tensor("x", [2051], "bf16")], [node("y", "exp", "x")], [{"name": "y", "into": "x"}]
    ),
    "every_function": every_function(),
    "pairs": graph(
        [tensor("x", [35, 10, 2], "f16")],
        [
            node("a", "slice", "x", dim=2, start=0, end=1),
            node("b", "slice", "x", dim=2, start=1, end=2),
            node("y", "cat", "b", "a", dim=2),
        ],
    ),
    "transposed_odd": transposed([2, 67, 45], "i16"),
    "transposed_symbolic": transposed(["M", "N"], "f64", symbols=SIZES),
    "symbolic_rows": reduced("softmax", ["M", "N"], 1, "bf16", symbols=SIZES),
    "long_rows": reduced("log_softmax", [2, 40003], 1),
    "peeled_rows": reduced("softmax", [9, 1003], 1, "bf16"),
    "peeled_planes": reduced("var", [3, 5, 67], [0, 2]),
    "peeled_pieces": reduced("argmax", [3, 9001], 1, "i8"),
    "peeled_open_rows": reduced("log_softmax", [2, "N"], 1, symbols={"N": {"min": 1, "max": 70000}}),
    "peeled_with_bias": graph(
        [tensor("x", [9, 131], "f16"), tensor("b", [131], "f16")],
        [node("y", "add", "x", "b")],
        [{"name": "y", "into": "x"}],
    ),
    "shifted_columns": reduced("amax", [37, 259], 0, "i8"),
    "shifted_neighbours": graph(
        [tensor("x", [9, 131], "bf16"), tensor("w", [128])],
        [
            node("left", "slice", "x", dim=1, start=0, end=128),
            node("right", "slice", "x", dim=1, start=3, end=131),
            node("sum", "add", "left", "right"),
            node("y", "mul", "sum", "w"),
        ],
    ),
    "softmax_down_columns": reduced("softmax", [3, 70, 44], 1),
    "split_columns": reduced("sum", [1031, 68], 0, "f16"),
    "split_argmax": reduced("argmax", [66001], 0, "i8"),
    "two_axes": reduced("var", [9, 5, 28], [0, 2], "f64"),
    "register_tiles": linear(70, 132, 52),
    "thin_rows": linear(3, 20, 600, "bf16", b_transposed=True),
    "tensor_cores": linear(72, 136, 200, "bf16"),
    "tensor_cores_turned": linear(40, 24, 264, "f16", a_transposed=True, b_transposed=True, batch=(2,)),
    "tensor_cores_odd": linear(19, 35, 45, "f16"),
}
