"""OpenCL kernels, on whatever device this machine has: PoCL will do."""

import numpy as np
from kernel_specs import QUICKLY, searched, write_kernel

SOURCE = """
#include "gain.h"
__kernel void parts(__global const float* x, __global float* partial, __local float* staged,
                    int n, float shift) {
#if FAULT == 1
  no such statement;
#endif
  const int own = get_local_id(0), i = get_global_id(0);
  staged[own] = i < n ? GAIN * x[i] + shift : 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (own > 0) return;
  for (int k = 1; k < get_local_size(0); ++k) staged[0] += staged[k];
  partial[get_group_id(0) + (FAULT == 2 ? 1L << 40 : 0)] = staged[0] + (FAULT == 3);
  while (FAULT == 4) ((volatile __global float*)partial)[0] += 1;
}
__kernel void total(__global const float* partial, __global float* y, int count) {
  *y = 0;
  while (count--) *y += partial[count];
}
"""
SPEC = {
    "name": "total",
    "kernel": {"source": "k.cl", "entry": "parts"},
    "grid": ["ceil(n / B)"],
    "block": ["B"],
    "then": [{"entry": "total", "args": {"count": "ceil(n / B)"}, "grid": [1], "block": [1]}],
    "symbols": {"n": {"max": 500}},
    "knobs": {"B": [8], "FAULT": [0]},
    "args": {
        "x": {"shape": ["n"]},
        "partial": {"shape": ["ceil(n / B)"], "scratch": True},
        "staged": {"shape": ["B"]},
        "shift": {"value": 0.5, "runtime": True},
        "y": {"shape": [1], "write_only": True},
    },
    "reference": {"source": "plain.c", "entry": "plain"},
}


def write_opencl(cli, **changes):
    spec = write_kernel(cli, SOURCE, SPEC, **changes)
    (spec.parent / "gain.h").write_text("#define GAIN 2 /* in no bundle */")
    plain = """void plain(const float* x, float* y, int n, float shift) {
      for (*y = 0; n--;) *y += 2 * x[n] + shift;
    }"""
    (spec.parent / "plain.c").write_text(plain)
    return spec


def test_a_sequence_is_tuned_and_serves_from_a_bundle(cli):
    cli.temporary = cli.temporary / "a folder"
    cli.temporary.mkdir()
    cli.env["TMPDIR"] = str(cli.temporary)
    spec = write_opencl(cli, knobs={"B": [8, 32], "FAULT": [0]})
    (result,) = cli.json("tune", spec, "--dim", "n=500", *QUICKLY)
    assert (result["target"], result["trials"], sum(result["failed"].values())) == ("opencl", 2, 0)
    cli("bench", spec, "--dim", "n=500")
    cli("export", "--to", "bundle")
    assert not any(b"no such statement" in path.read_bytes() for path in (cli.folder / "bundle").rglob("*.*"))
    np.save(cli.folder / "x.npy", np.arange(77, dtype="f4"))
    np.save(cli.folder / "shift.npy", np.float32(1))
    cli.env["AUTOTUNE_CXX"] = "no-such-compiler"
    cli(
        "run",
        spec,
        "--store",
        "bundle",
        "--input",
        "x=x.npy",
        "--input",
        "shift=shift.npy",
        "--output",
        "y.npy",
    )
    assert np.load(cli.folder / "y.npy") == 77 * 77


def test_each_failure_is_logged_with_its_cause_and_the_search_goes_on(cli):
    configs = [{"FAULT": fault} for fault in range(5)] + [{"B": 1 << 17, "FAULT": 5}]
    cli("tune", write_opencl(cli, configs=configs), "--dim", "n=64", "--timeout", "1s", *QUICKLY)
    found = searched(cli, "FAULT")
    assert [found[fault][0] for fault in range(6)] == ["ok", "compile", "crash", "wrong", "timeout", "crash"]
    assert "k.cl:6" in found[1][1] and "does not allow this block" in found[5][1]


def test_a_t1_file_may_be_opencl(cli):
    (cli.folder / "k.cl").write_text(
        """__kernel void f(__global float* y, __local float* own) {
          own[get_local_id(0)] = get_global_id(0);
          y[get_global_id(0)] = own[get_local_id(0)] * grid_size_x * B;
        }"""
    )
    vector = {"Name": "y", "Type": "float", "Size": 64, "MemoryType": "Vector", "AccessType": "WriteOnly"}
    kernel = {
        "Language": "OpenCL",
        "KernelName": "f",
        "KernelFile": "k.cl",
        "CompilerOptions": [""],
        "GlobalSizeType": "OpenCL",
        "GlobalSize": {"X": "64"},
        "LocalSize": {"X": "B"},
        "Arguments": [vector, {"Type": "float", "Size": "B", "MemoryType": "Local"}],
        "ReferenceArguments": [{"TargetName": "y", "FillType": "Generator", "DataSource": "64 * i"}],
    }
    space = {"TuningParameters": [{"Name": "B", "Type": "int", "Values": "[8, 16, 32]"}]}
    budget = {"Type": "ConfigurationCount", "BudgetValue": 2}
    t1 = cli.write("t1.json", {"ConfigurationSpace": space, "KernelSpecification": kernel, "Budget": budget})
    (result,) = cli.json("tune", t1, "--topn", 1)
    assert (result["trials"], sum(result["failed"].values())) == (2, 0)


def test_a_missing_device_and_a_graph_are_refused(cli):
    graph = {"inputs": [{"name": "x", "dtype": "f32", "shape": [4]}], "nodes": [], "outputs": ["x"]}
    assert "OpenCL kernel" in cli("tune", cli.write("op.json", graph), "--target", "opencl", code=2).stderr
    cli.env["AUTOTUNE_OPENCL_DEVICE"] = "99"
    assert "AUTOTUNE_OPENCL_DEVICE" in cli("tune", write_opencl(cli), code=3).stderr
    assert not cli.json("doctor")[0]["opencl"]["ok"]
