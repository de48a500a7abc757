"""The ops that are timed: large enough for an H100, and small enough for the emulator."""

import json
from pathlib import Path
from types import ModuleType

from command import ROOT, Json

# What a workload's numbers become. Each that memory bounds then moves four times an H100's 50 MB of L2, or
# more. The exception is rms_norm_decode, which stands for the cost of a launch.
LARGE_SIZES: dict[str, dict[int, int]] = {
    "adamw": {1048576: 8388608},
    "add_rms_norm": {512: 4096},
    "batch_norm_relu": {8: 160},
    "bias_gelu": {512: 10240},
    "causal_softmax": {12: 512},
    "column_sum": {4096: 81920},
    "conv_bias_relu": {28: 224, 3584: 224 * 128, 100352: 224 * 224 * 128},
    "cross_entropy": {64: 2048},
    "gemv": {4096: 8192},
    "group_norm_silu": {2: 96},
    "int8_linear": {512: 8192},
    "layer_norm": {1024: 40960},
    "linear_gelu": {128: 4096},
    "matmul": {1024: 4096},
    "permute_add": {8: 256},
    "rms_norm_decode": {},
    "rope": {32: 1024},
    "softmax": {4096: 32768},
    "sum_of_squares": {4194304: 67108864},
    "swiglu": {128: 2048},
    "swiglu_bf16": {128: 4096},
    "transpose_scale": {2048: 6144},
}
# Of the workloads that configs/ops lacks.
SMALL_SIZES: dict[str, dict[int, int]] = {
    "conv_bias_relu": {128: 16, 28: 6, 3584: 6 * 16, 100352: 6 * 6 * 16},
    "int8_linear": {512: 20, 1024: 48},
}


def resized(path: Path, sizes: dict[int, int]) -> Json:
    graph: Json = json.loads(path.read_text(), parse_int=lambda text: sizes.get(int(text), int(text)))
    return graph


def workloads(size: str, cuda_ops: ModuleType, attention_ops: ModuleType) -> dict[str, Json]:
    """`size` is "large" or "small". The modules are the tests'."""
    is_large = size == "large"
    graphs = {}
    for name, large in LARGE_SIZES.items():
        [path] = (ROOT / "configs").glob(f"*/{name}.json")
        if is_large or name in SMALL_SIZES:
            graphs[name] = resized(path, large if is_large else SMALL_SIZES[name])
        else:
            graphs[name] = cuda_ops.small_workload(path)
    for name in ("matmul", "linear_gelu"):
        graphs[f"{name}_bf16"] = json.loads(json.dumps(graphs[name]).replace('"f32"', '"bf16"'))
    graphs["odd_softmax_bf16"] = cuda_ops.reduced(
        "softmax", [2048, 32003] if is_large else [3, 203], 1, "bf16"
    )
    tokens, heads, width = (2048, (8, 4), 128) if is_large else (40, (1, 2), 16)
    graphs["attention_bf16"] = attention_ops.attention(
        tokens, tokens, "bf16", groups=heads, widths=(width, width), between=attention_ops.CAUSAL
    )
    return graphs
