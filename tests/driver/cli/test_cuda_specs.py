"""CUDA kernels that users write, and T1 files: compiled by NVRTC, and run on the double of the driver."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from cuda_ops import ROOT, emulate, find_in_toolkit
from kernel_specs import QUICKLY, searched, write_kernel
from safetensors.numpy import save_file

NVRTC = find_in_toolkit("lib*/libnvrtc.so.1?")

FILTER = """
#ifndef kernel_tuner
#define block_size_x 1
#endif
__constant__ float weights[8];
__global__ void filter(float* out, float* in, const float* bias, int n) {
  for (int t = 0; t < tile_size; ++t) {
    const int i = (blockIdx.x * block_size_x + threadIdx.x) * tile_size + t;
    if (i < n - (tile_size == 4)) out[i] = in[i] * weights[0] + in[i + 1] * weights[1] + bias[i];
  }
}
"""


def vector(name, access, size, **fill):
    return {"Name": name, "Type": "float", "MemoryType": "Vector", "AccessType": access, "Size": size, **fill}


def t1_file(cli, **changes):
    parameters = [
        {"Name": "block_size_x", "Type": "int", "Values": "[2**i for i in range(5, 7)]", "Default": 64},
        {"Name": "tile_size", "Type": "int", "Values": "[1] + list(range(3, 4 + 1))", "Default": [1]},
        {"Name": "taps", "Type": "int", "Values": "[2]"},
    ]
    condition = "tile_size == 1 if block_size_x // 64 else 1 < tile_size <= 4"
    kernel = {
        "Language": "CUDA",
        "KernelName": "filter",
        "KernelFile": "filter.cu",
        "CompilerOptions": ["-std=c++17", "-O3"],
        "LocalSize": {"X": "block_size_x"},
        "GlobalSize": {"X": "1"},
        "ProblemSize": [200],
        "GridDivX": ["block_size_x", "tile_size"],
        "Stream": None,
        "Arguments": [
            vector("result", "WriteOnly", "ProblemSize[0]", FillType="Constant", FillValue=0),
            vector(
                "signal",
                "ReadOnly",
                "ProblemSize[0] + max(taps) - 1",
                FillType="Generator",
                DataSource="i * 0.5",
            ),
            vector("weights", "ReadOnly", 2, FillType="Constant", FillValue=2, MemoryType="Symbol"),
            vector("bias", "ReadOnly", 200, FillType="BinaryRaw", DataSource="bias.bin"),
            {"Type": "int32", "MemoryType": "Scalar", "FillValue": 200},
        ],
        "ReferenceArguments": [
            {"Name": "r", "TargetName": "result", "FillType": "Generator", "DataSource": "2 * i + 1 + i % 7"}
        ],
    }
    (cli.folder / "filter.cu").write_text(FILTER)
    (np.arange(200, dtype="f4") % 7).tofile(cli.folder / "bias.bin")
    space = {"TuningParameters": parameters, "Conditions": [{"Parameters": [], "Expression": condition}]}
    return cli.write("t1.json", {"ConfigurationSpace": space, "KernelSpecification": kernel | changes})


@pytest.fixture
def gpu(cli):
    # With no toolkit to read, Clang takes a tenth of the time.
    return emulate(cli, CUDA_HOME=cli.folder)


def test_a_t1_file_is_tuned_and_its_results_are_t4(gpu):
    gpu.env["FAKE_NVRTC_VARIABLE"] = "weights"
    (result,) = gpu.json("tune", t1_file(gpu), *QUICKLY)
    assert (result["name"], result["target"][:4], result["reference"]) == ("filter", "cuda", "outputs")
    results = json.loads(gpu("log", "--format", "t4").stdout)["results"]
    assert results[0]["configuration"] == {"block_size_x": 64, "tile_size": 1, "taps": 2}
    verdicts = {one["configuration"]["tile_size"]: one["invalidity"] for one in results}
    assert verdicts == {1: "correct", 3: "correct", 4: "correctness"}


def test_an_empty_list_of_grid_divisors_means_the_block_size(gpu):
    def op_id(divisors):
        return gpu.json("identify", t1_file(gpu, GridDivX=divisors))[0]["op_id"]

    assert op_id([]) == op_id(None) != op_id([1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Language": "Vulkan"}, "only CUDA, OpenCL, C and C++"),
        ({"KernelFile": "gone.cu"}, "gone.cu: No such file"),
        ({"Arguments": []}, "takes 4 arguments, and 0 are listed"),
        ({"Arguments": [vector("x", "ReadOnly", "9**9**9")]}, "outgrows 64 bits"),
        ({"Arguments": [vector("x", "ReadOnly", "len(range(10**12))")]}, "too many steps"),
        (
            {"Arguments": [vector("x", "ReadOnly", 1, FillType="Script")]},
            "Arguments[0]: the FillType 'Script'",
        ),
    ],
)
def test_a_mistake_in_a_t1_file_is_named(gpu, changes, message):
    assert message in gpu("identify", t1_file(gpu, **changes), code=2).stderr


def test_the_transpose_matches_its_host_reference(gpu):
    folder = shutil.copytree(ROOT / "configs/kernels", gpu.folder / "kernel")
    spec = json.loads((folder / "transpose.json").read_text())
    spec["args"] |= {"rows": 37, "columns": 70}
    (result,) = gpu.json("check", gpu.write("kernel/transpose.json", spec), "--configs", "2")
    assert (result["ok"], result["checked"]) == (True, 2)
    assert "is a CUDA kernel" in gpu("tune", "kernel/transpose.json", "--target", "cpu", code=2).stderr


def test_a_launch_follows_the_tiling_with_no_recompile(gpu):
    source = """
    #include "tiling.h"
    __global__ void twice(const float* x, float* y, Tiling t) {
      const int first = blockIdx.x * t.span;
      for (int i = first + threadIdx.x; i < first + t.span && i < t.n; i += blockDim.x) y[i] = 2 * x[i];
    }"""
    base = {
        "kernel": {"source": "k.cu", "entry": "twice"},
        "tiling": {"header": "tiling.h", "struct": "Tiling", "host": "plan"},
        "knobs": {"span": [64, 128, 4096]},
        "grid": ["blocks"],
        "block": ["span // 2"],
        "args": {"x": {"shape": ["n"]}, "y": {"shape": ["n"], "write_only": True}, "n": 300},
    }
    spec = write_kernel(gpu, source, base)
    (spec.parent / "tiling.h").write_text(
        "struct Tiling { int span, n, blocks; };\n"
        "inline void plan(Tiling* t) { t->blocks = (t->n + t->span - 1) / t->span; }"
    )
    gpu("tune", spec, *QUICKLY)
    assert {span: found[0] for span, found in searched(gpu, "span").items()} == {
        64: "ok",
        128: "ok",
        4096: "crash",
    }
    assert sum(record["compile_seconds"] > 0 for record in gpu.json("log", "--stage", "search")) == 1


def test_numbers_come_from_the_caller_by_value(gpu):
    source = """struct Shift { double by; int sign; };
    __global__ void one(float a, float* y, Shift shift) {
      y[threadIdx.x] = (BAKED ? 1.5f : a) * y[threadIdx.x] + shift.sign * shift.by;
    }"""
    numbers = {"a": {"value": 1.5, "runtime": True}, "shift.by": {"runtime": True}, "shift.sign": -1}
    spec = one_block(gpu, source, knobs={"BAKED": [0, 1]}, args={"y": {"shape": [32]}} | numbers)
    gpu("tune", spec, *QUICKLY)
    assert gpu.json("show")[0]["top"][0]["config"] == {"BAKED": 0}
    save_file(
        {"a": np.array(3, np.float32), "y": np.ones(32, np.float32), "shift.by": np.array(0.5)},
        gpu.folder / "in",
    )
    gpu("run", spec, "--input", "in", "--output", "y.npy")
    assert (np.load(gpu.folder / "y.npy") == 2.5).all()
    inputs = gpu.json("identify", spec)[0]["signature"]["inputs"]
    assert [one["name"] for one in inputs if one.get("on_host")] == ["a", "shift.by"]


def one_block(cli, source, options=(), **keys):
    base = {
        "kernel": {"source": "k.cu", "entry": "one", "options": list(options)},
        "grid": [1],
        "block": [32],
    }
    return write_kernel(cli, source, base | {"args": {"y": {"shape": [32], "write_only": True}}} | keys)


@pytest.mark.parametrize("own_floats", [1, 5000])
def test_shared_memory_may_grow_from_one_launch_to_the_next(gpu, own_floats):
    source = f"""__global__ void one(float* y, int KB) {{
      __shared__ float own[{own_floats}];
      float* asked = (float*)at::shared_memory();
      if (threadIdx.x == 0) own[0] = asked[KB * 256 - 1] = 2;
      __syncthreads();
      y[threadIdx.x] = own[0] + asked[KB * 256 - 1];
    }}"""
    spec = one_block(gpu, source, knobs={"KB": [32, 64, 128, 256]}, shared_bytes="KB * 1024")
    gpu("tune", spec, *QUICKLY)
    statuses = {size: found[0] for size, found in searched(gpu, "KB").items()}
    assert statuses == {32: "ok", 64: "ok", 128: "ok", 256: "crash"}
    assert sum(record["compile_seconds"] > 0 for record in gpu.json("log", "--stage", "search")) == 1


@pytest.mark.needs(NVRTC, "the CUDA toolkit")
def test_a_suffixed_architecture_in_the_options_narrows_the_target(cli):
    source = (
        """__global__ void one(float* y) { asm volatile("wgmma.fence.sync.aligned;"); y[threadIdx.x] = 1; }"""
    )
    cli.env["AUTOTUNE_NVRTC"] = str(NVRTC)
    build = ("--output-file", "k.so", "--target")
    assert "wgmma" in cli("compile", one_block(cli, source), *build, "cuda:sm_90", code=1).stderr
    cli("compile", one_block(cli, source), *build, "cuda:sm_90a")
    for options in (["-arch=sm_90a"], ["-arch", "compute_90a"]):
        spec = one_block(cli, source, options)
        assert cli.json("compile", spec, *build, "cuda:sm_90")[0]["target"] == "cuda:sm_90a"
    assert "use the target cuda:sm_90a" in cli("compile", spec, *build, "cuda:sm_100", code=2).stderr
    spec = one_block(cli, "__global__ void one(float* y) { *y = 1; }", ["-arch=sm_86"])
    assert cli.json("compile", spec, *build, "cuda:sm_90")[0]["target"] == "cuda:sm_90"
    assert "ask for sm_86" in cli("compile", spec, *build, "cuda:sm_80", code=2).stderr


PUBLIC_FORMS = Path(__file__).with_name("cuda_forms")


@pytest.mark.needs(NVRTC and find_in_toolkit("include/**/cub/cub.cuh"), "the CUDA toolkit")
@pytest.mark.parametrize(
    "name", ["unused.cu", "cub.cu", *(path.name for path in sorted(PUBLIC_FORMS.glob("*.json")))]
)
def test_forms_from_public_code_compile(cli, name):
    shutil.copytree(PUBLIC_FORMS, cli.folder, dirs_exist_ok=True)
    cli.env["AUTOTUNE_NVRTC"] = str(NVRTC)
    spec = cli.write("spec.json", cli.json("init", name)[0]) if name.endswith(".cu") else name
    [result] = cli.json("compile", spec, "--target", "cuda:sm_90", "--output-file", "k.so")
    assert result["resources"]["registers"] > 0


@pytest.mark.needs(NVRTC and find_in_toolkit("include/cuda_fp16.h"), "the CUDA toolkit")
def test_nvrtc_compiles_a_template_that_includes_headers(cli):
    source = """
    #include <cuda_fp16.h>
    #include <cmath>
    #include <cstdint>
    template <int Count> __global__ void widen(const __half2* x, float4* y, __half scale, Index n) {
    #pragma unroll UNROLL
      for (int i = 0; i < n; ++i) y[i * Count].x = std::sqrt(__half2float(x[i].x * scale));
    }
    __host__ void helper() {}"""
    base = {
        "kernel": {"source": "k.cu", "entry": "widen<UNROLL>", "options": ["-include", "index.h"]},
        "knobs": {"UNROLL": [4]},
        "grid": [1],
        "block": [32],
        "args": {"x": {"shape": [8]}, "y": {"shape": [32]}, "scale": 1.5, "n": 8},
    }
    cli.env["AUTOTUNE_NVRTC"] = str(NVRTC)
    options = [
        "--soc-version",
        "cuda:sm_90",
        "--stage",
        "device",
        "--output-file",
        "k.cubin",
        "--compile-options=-O3",
    ]
    spec = write_kernel(cli, source, base)
    (spec.parent / "index.h").write_text("#include <cstdint>\nusing Index = uint32_t;\n")
    (result,) = cli.json("compile", spec, *options)
    assert result["resources"]["registers"] > 0
    assert b"_Z5widenILi4EEvPK7__half2P6float46__halfj" in (cli.folder / "k.cubin").read_bytes()
