"""What the real NVRTC makes of the generated sources. It needs no GPU."""

import re
import subprocess

import pytest
from attention_ops import CAUSAL, attention
from cuda_ops import EXHAUSTIVE, ROOT, SCHEDULE_OPS, WORKLOADS, find_in_toolkit, reduced
from product_ops import linear
from test_windows_and_lines import FAMILIES, graph_of

NVRTC = find_in_toolkit("lib*/libnvrtc.so.1?")
pytestmark = pytest.mark.needs(NVRTC, "the CUDA toolkit, or NVIDIA's wheels")

ARCHITECTURES = ["sm_80", "sm_90", "sm_100"]
WIDE_LOAD = r"ld\.global(\.nc)?\.(v4\.[bfu]32|v2\.[bu]64)"
SHUFFLE = r"shfl\.sync\.bfly"
SHARED = r"ld\.shared"
ALSO_MEANT = {
    **dict.fromkeys(["add_rms_norm", "causal_softmax", "cross_entropy", "group_norm_silu"], SHUFFLE),
    **dict.fromkeys(["layer_norm", "rms_norm_decode", "softmax", "sum_of_squares"], SHUFFLE),
    **dict.fromkeys(["column_sum", "gemv", "transpose_scale", "linear_gelu", "matmul"], SHARED),
}


def compiled(cli, op, architecture, *options):
    """The compiler's report, and the PTX of the kernels for aligned tensors."""
    cli.env |= {"AUTOTUNE_NVRTC": str(NVRTC), "LD_LIBRARY_PATH": ""}
    [result] = cli.json("compile", op, "--target", f"cuda:{architecture}", "--output-file", "op.so", *options)
    library = (cli.folder / "op.so").read_bytes()
    assert library.count(b"\x7fELF") >= 2  # its own header, and the CUBIN's
    [ptx] = re.findall(rb"\.target " + architecture.encode() + rb"[^\0]*", library)
    entries = ptx.decode().split(".entry ")[1:]
    return result["resources"], "".join(entry for entry in entries if "_unaligned(" not in entry)


@pytest.mark.parametrize("family", ["winograd", "depthwise", "pools", "lines"])
def test_windows_and_lines_compile(cli, family):
    resources, _ = compiled(cli, cli.write("op.json", graph_of(FAMILIES[family])[0]), "sm_90")
    assert resources["registers"] > 0


def test_quantised_products_compile(cli):
    assert "dp4a" in compiled(cli, ROOT / "configs/quantised/int8_linear.json", "sm_80")[1]
    assert compiled(cli, ROOT / "configs/quantised/int4_gemv.json", "sm_80")[0]["registers"] > 0


@pytest.mark.parametrize("path", WORKLOADS, ids=lambda path: path.stem)
def test_workload_has_no_spills_and_the_instructions_meant(cli, path):
    for architecture in ARCHITECTURES:
        resources, ptx = compiled(cli, path, architecture)
        assert resources["registers"] > 0
        assert resources["spill_bytes"] == resources["stack_bytes"] == 0
        assert re.search(WIDE_LOAD, ptx)
        assert re.search(ALSO_MEANT.get(path.stem, ""), ptx)
        if path.stem not in ("cross_entropy", "sum_of_squares"):  # which store one number for each row
            assert set(re.findall(r"st\.global\S*", ptx)) == {"st.global.v4.b32"}


@pytest.mark.parametrize(("dtype", "architecture"), [("f16", "sm_80"), ("bf16", "sm_90"), ("bf16", "sm_100")])
@pytest.mark.parametrize("attends", [False, True])
def test_16_bit_products_use_the_tensor_cores(cli, dtype, architecture, attends):
    op = linear(2048, 2048, 1024, dtype)
    if attends:
        op = attention(2048, 2048, dtype, groups=(2, 4), widths=(128, 128), between=CAUSAL)
    resources, ptx = compiled(cli, cli.write("op.json", op), architecture)
    assert ptx.count(".maxntid") == 1
    assert resources["spill_bytes"] == resources["stack_bytes"] == 0
    for instruction in (
        f"mma.sync.aligned.m16n8k16.row.col.f32.{dtype}.{dtype}.f32",
        "ldmatrix",
        "cp.async.cg",
    ):
        assert instruction in ptx


def test_before_sm_80_they_do_not(cli):
    assert "mma.sync" not in compiled(cli, cli.write("op.json", linear(64, 64, 64, "bf16")), "sm_75")[1]


def test_a_kept_row_is_read_once(cli):
    op = cli.write("op.json", reduced("softmax", [4096, 1024], 1))
    _, ptx = compiled(cli, op, "sm_90", "--config", "default,ROW_THREADS=64")
    assert ptx.count("ld.global") == 4


@pytest.mark.parametrize(
    "name", SCHEDULE_OPS if EXHAUSTIVE else ["every_function", "transposed_symbolic", "split_argmax", "pairs"]
)
def test_other_configs_compile(cli, name):
    compiled(cli, cli.write("op.json", SCHEDULE_OPS[name]), "sm_90", "--config", "random:1")


@pytest.mark.parametrize(
    ("target", "option", "built"),
    [
        ("sm_90", "-arch sm_80", "sm_90"),
        ("sm_90", "--gpu-architecture sm_90a", "sm_90a"),
        ("sm_100f", "-arch=sm_100a", "sm_100a"),
        ("sm_100a", "-arch=sm_100f", "sm_100a"),
    ],
)
def test_the_code_is_for_the_target_that_its_build_names(cli, target, option, built):
    cli.env["AUTOTUNE_NVRTC"] = str(NVRTC)
    options = ("--target", f"cuda:{target}", f"--compile-options={option}", "--output-file", "op.so")
    assert cli.json("compile", WORKLOADS[0], *options)[0]["target"] == f"cuda:{built}"
    assert re.findall(rb"\n\.target (\w+)", (cli.folder / "op.so").read_bytes()) == [built.encode()]


def test_an_unknown_architecture_is_refused_with_the_known_ones(cli):
    cli.env["AUTOTUNE_NVRTC"] = str(NVRTC)
    refusal = cli("compile", WORKLOADS[0], "--target", "cuda:sm_35", "--output-file", "op.so", code=3).stderr
    assert "sm_35" in refusal and "sm_80, " in refusal


HEADERS = [find_in_toolkit(f"include/{name}") for name in ("cuda.h", "nvrtc.h")]


@pytest.mark.needs(all(HEADERS), "cuda.h and nvrtc.h")
def test_our_declarations_agree_with_nvidias_headers():
    includes = [f"-I{path.parent}" for path in HEADERS]
    command = [
        "c++",
        "-std=c++20",
        "-fsyntax-only",
        f"-I{ROOT}",
        *includes,
        ROOT / "tests/driver/cuda/same_abi.cpp",
    ]
    subprocess.run(command, check=True)
