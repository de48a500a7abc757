"""How kernels use memory, as the emulator counts it in a few blocks of the full grid."""

import json
import subprocess

import pytest
from attention_ops import CAUSAL, attention
from cuda_ops import WORKLOADS, reduced, watch
from kernel_specs import write_kernel
from product_ops import graph, linear, node, tensor

ARCHITECTURES = ["sm_80", "sm_90", "sm_100"]


def traffic(cli, op, architecture="sm_90"):
    """The counts of each kernel of the op's default."""
    watch(cli, FAKE_CUDA_SAMPLE=1, FAKE_CUDA_SM=architecture[3:])
    cli("compile", op, "--target", f"cuda:{architecture}", "--output-file", "op.so")
    subprocess.run(
        [cli.binary.parents[1] / "tests/emulator/launch_once", cli.folder / "op.so"], env=cli.env, check=True
    )
    kernels = [json.loads(line) for line in (cli.folder / "traffic").read_text().splitlines()]
    (cli.folder / "traffic").unlink()
    assert kernels and all(counts["bytes"] > 0 for counts in kernels)
    return kernels


@pytest.mark.parametrize("path", WORKLOADS, ids=lambda path: path.stem)
def test_a_workload_is_coalesced_and_free_of_conflicts(cli, path):
    for architecture in ARCHITECTURES:
        for counts in traffic(cli, path, architecture):
            assert counts["sectors"] <= 1.01 * counts["least_sectors"]
            assert counts["conflicts"] == 0


TENSOR_CORE_OPS = {
    "plain": linear(2048, 2048, 128, "bf16"),
    "turned": linear(2048, 2048, 128, "f16", a_transposed=True, b_transposed=True),
    "attention": attention(256, 256, "bf16", groups=(2, 4), widths=(128, 128), between=CAUSAL),
}


@pytest.mark.parametrize("name", TENSOR_CORE_OPS)
def test_tensor_cores_are_fed_without_conflicts(cli, name):
    [counts] = traffic(cli, cli.write("op.json", TENSOR_CORE_OPS[name]))
    assert counts["wavefronts"] > 0 == counts["conflicts"]
    assert counts["barriers"] <= 6 * counts["blocks"]  # one for each of four steps, and two for the results


ODD_ROWS = {
    "softmax": reduced("softmax", [256, 32003], 1, "bf16"),
    "sum_in_pieces": reduced("sum", [3, 1000003], 1, "f16"),
    "columns": reduced("sum", [1024, 32003], 0, "bf16"),
    "one_row_product": linear(1, 32003, 512, "f16"),
    "weighted": graph(
        [tensor("x", [256, 32003], "bf16"), tensor("w", [32003], "bf16")], [node("y", "rms_norm", "x", "w")]
    ),
    "padded": graph(
        [tensor("x", [256, 32008], "bf16")],
        [node("used", "slice", "x", dim=1, start=0, end=32003), node("y", "softmax", "used", dim=1)],
    ),
    "kept": reduced("softmax", [4096, 1001], 1),
    "scaled": graph(
        [tensor("x", [256, 32003], "bf16"), tensor("s", [256, 1], "bf16")], [node("y", "mul", "x", "s")]
    ),
}


@pytest.mark.parametrize("name", ODD_ROWS)
def test_odd_rows_move_in_wide_accesses(cli, name):
    counts = traffic(cli, cli.write("op.json", ODD_ROWS[name]))[0]
    assert counts["wide_bytes"] > 0.9 * counts["bytes"]


@pytest.mark.parametrize(
    ("stride", "sectors", "conflicts"), [(1, 8, 0), (2, 12, 2), (32, 36, 62), (33, 36, 0)]
)
def test_the_counts_of_one_warp_at_a_stride(cli, stride, sectors, conflicts):
    source = """__global__ void turn(const float* x, float* y) {
      __shared__ float tile[33 * 32];
      tile[threadIdx.x * STRIDE] = x[threadIdx.x * STRIDE];
      __syncthreads();
      y[threadIdx.x] = tile[(31 - threadIdx.x) * STRIDE];
    }"""
    base = {
        "kernel": {"source": "k.cu", "entry": "turn"},
        "knobs": {"STRIDE": [stride]},
        "grid": [1],
        "block": [32],
        "args": {"x": {"shape": [33 * 32]}, "y": {"shape": [32], "write_only": True}},
    }
    [counts] = traffic(cli, write_kernel(cli, source, base))
    assert (counts["sectors"], counts["least_sectors"]) == (sectors, 8)
    assert (counts["conflicts"], counts["wavefronts"], counts["barriers"]) == (conflicts, conflicts + 2, 1)
