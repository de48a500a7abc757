"""`compile`, `run`, `bench` and `doctor`."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

ADD_SUM = {
    "name": "AddSum",
    "symbols": {"T": {"min": 1, "max": 64}},
    "inputs": [
        {"name": "x", "dtype": "f32", "shape": ["2*T+1", 5], "strides": [16, 2]},
        {"name": "b", "dtype": "f32", "shape": [5]},
    ],
    "nodes": [
        {"name": "h", "op": "add", "args": ["x", "b"]},
        {"name": "s", "op": "sum", "args": ["h"], "dim": 1},
    ],
    "outputs": [{"name": "h", "into": "x"}, "s"],
}
PICK = {
    "name": "Pick",
    "inputs": [
        {"name": "table", "dtype": "f32", "shape": [1000, 16]},
        {"name": "rows", "dtype": "i64", "shape": [4]},
    ],
    "nodes": [{"name": "y", "op": "index_select", "args": ["table", "rows"], "dim": 0}],
    "outputs": ["y"],
}
X = np.arange(35, dtype=np.float32).reshape(7, 5)
B = np.arange(5, dtype=np.float32)


def check_add_sum(cli, *arguments):
    save_file({"x": X, "b": B}, cli.folder / "in.safetensors")
    [result] = cli.json(
        "run", cli.write("op.json", ADD_SUM), "--input", "in.safetensors", "--output", "out", *arguments
    )
    outputs = load_file(cli.folder / "out")
    np.testing.assert_array_equal(outputs["h"], X + B)
    np.testing.assert_array_equal(outputs["s"], (X + B).sum(1))
    assert result["dims"] == {"T": 3}
    return result


def test_run_infers_symbols_and_starts_no_search(cli):
    assert check_add_sum(cli)["origin"] == "default"
    random = check_add_sum(cli, "--config", "random:5", "--target", "cpu:x86-64")
    assert random == check_add_sum(cli, "--config", "random:5", "--target", "cpu:x86-64")
    assert not (cli.store / "search.db").exists()
    assert cli.json("show") == []


def test_run_refuses_values_that_a_broadcast_input_cannot_hold(cli):
    inputs = [ADD_SUM["inputs"][0], {"name": "b", "dtype": "f32", "shape": [5], "strides": [0]}]
    op = cli.write("op.json", ADD_SUM | {"inputs": inputs})
    save_file({"x": X, "b": B}, cli.folder / "in")
    assert "share an address" in cli("run", op, "--input", "in", "--output", "out", code=2).stderr


def test_an_output_may_be_in_a_new_folder_behind_a_link_or_standard_output(cli):
    check_add_sum(cli)
    run = ("run", "op.json", "--input", "in.safetensors", "--output")
    cli(*run, "new/folder/out")
    assert (cli.folder / "new/folder/out").read_bytes() == (cli.folder / "out").read_bytes()
    with cli.start(*run, "/dev/stdout") as process:
        assert process.stdout.buffer.read() == (cli.folder / "out").read_bytes()
    (cli.folder / "link").symlink_to("out")
    cli("compile", "op.json", "--output-file", "link")
    assert (cli.folder / "out").read_bytes().startswith(b"\x7fELF")


def test_a_dash_is_standard_input_or_output(cli):
    check_add_sum(cli)
    (cli.folder / "log").write_text("A=2 # 5\nA=1 # 9\n")
    for command in [
        ("run", "op.json", "--input", "-", "--output"),
        ("compile", "op.json", "--output-file"),
        ("check", "op.json", "--configs", 1, "--save"),
        ("select", "log", "--config-file"),
    ]:
        printed = {}
        for name in ["file", "-"]:
            with (
                (cli.folder / "in.safetensors").open() as given,
                cli.start(*command, name, stdin=given) as process,
            ):
                printed[name] = process.stdout.buffer.read()
            assert process.returncode == 0
        assert printed["-"] == (cli.folder / "file").read_bytes()
    assert not (cli.folder / "-").exists()


def test_among_several_ops_a_symbol_need_only_belong_to_one(cli):
    ops = (cli.write("a.json", ADD_SUM), cli.write("b.json", PICK))
    for command in [("check", "--configs", 1), ("bench", "--no-floor", "--num-iterations", 1)]:
        assert [line["dims"] for line in cli.json(*command, *ops, "--dim", "T=2")] == [{"T": 2}, {}]
        assert "no symbol" in cli(*command, *ops, "--dim", "N=2", code=2).stderr


def test_with_no_home_variable_the_store_is_still_the_users(cli):
    cli.env = {}
    assert ".cache/autotune" in cli("show", "no such op", code=1).stderr


def test_run_serves_committed_ranks_and_bundles_without_a_compiler(cli):
    op = cli.write("op.json", ADD_SUM)
    [tuned] = cli.json("tune", op, "--dim", "T=64", "--trials", 3, "--topn", 2)
    cli.env["AUTOTUNE_CXX"] = "no-such-compiler"
    assert check_add_sum(cli)["config"] == tuned["top"][0]["config"]
    assert check_add_sum(cli, "--config", "rank:2", "--threads", 1)["config"] == tuned["top"][1]["config"]
    assert "ends at 2" in cli("compile", op, "--output-file", "a.so", "--config", "rank:3", code=1).stderr

    del cli.env["AUTOTUNE_CXX"]
    (cli.store / "bundle.json").write_text('{"format": 1}')
    assert check_add_sum(cli)["origin"] == "rank:1"
    for command in (("tune",), ("bench",), ("compile", "--output-file", "a.so")):
        assert "bundle" in cli(*command, cli.write("pick.json", PICK), code=1).stderr


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": X}, "'b' is missing"),
        ({"x": X.astype(np.float64), "b": B}, "f64"),
        ({"x": X[:6], "b": B}, "[6, 5]"),
        ({"x": X, "b": B[:4]}, "[4]"),
    ],
)
def test_run_names_the_input_that_does_not_fit(cli, inputs, message):
    arguments = []
    for name, array in inputs.items():
        np.save(cli.folder / f"{name}=.npy", array)
        arguments += ["--input", f"{name}={name}=.npy"]
    assert message in cli("run", cli.write("op.json", ADD_SUM), *arguments, "--output", "out", code=2).stderr


def test_a_kernels_error_is_exit_1_and_writes_nothing(cli):
    save_file(
        {"table": np.zeros((1000, 16), np.float32), "rows": np.array([0, 1, 1000, 2])}, cli.folder / "in"
    )
    assert (
        "index" in cli("run", cli.write("op.json", PICK), "--input", "in", "--output", "out", code=1).stderr
    )
    assert not (cli.folder / "out").exists()


def test_compile_needs_nothing_on_path_and_exports_one_symbol(cli):
    op = cli.write("op.json", PICK)
    cli.env["PATH"] = ""
    cli("compile", op, "--output_file", "new/pick.so")
    library = cli.folder / "new/pick.so"
    assert ctypes.c_int32.in_dll(ctypes.CDLL(str(library)), "autotune_kernel_v1").value == 1
    exported = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True)
    assert exported.split() == ["autotune_kernel_v1"]
    assert not list(cli.temporary.iterdir())
    assert "overwrite" in cli("compile", op, "--output-file", op, code=2).stderr


def test_compile_gives_the_winner_and_rebuilds_one_that_was_tuned_with_other_options(cli):
    op = cli.write("op.json", PICK)
    for options, same in [(("--force-unknown",), False), ((), True)]:
        [winner] = cli.json("tune", op, "--trials", 2, "--topn", 1, "--threads", 1, *options)[0]["top"]
        [result] = cli.json("compile", op, "--output-file", "a.so", "--threads", 1)
        assert result["origin"] == "rank:1"
        assert ((cli.folder / "a.so").read_bytes() == (cli.folder / winner["library"]).read_bytes()) == same


def test_a_kept_build_folder_stands_alone_and_touches_nothing_else(cli):
    mine = cli.write("kept/host/mine.json", "mine")
    [result] = cli.json(
        "compile", cli.write("op.json", PICK), "--output-file", "a.so", "--output-path", "kept"
    )
    folder = cli.folder / result["folder"]
    assert {str(path.relative_to(folder)) for path in folder.glob("[hd]*/*")} == {
        "host/pick_tiling_func.cpp",
        "host/pick_tiling_data.h",
        "device/pick_op_kernel.cpp",
        "device/pick_tiling_data.h",
    }
    assert mine.read_text() == '"mine"'
    sources = list(folder.glob("*/*.cpp"))
    subprocess.run(["clang++-19", "@compile_flags.txt", "-fsyntax-only", *sources], cwd=folder, check=True)


def test_without_the_clang_worker_the_systems_compiler_stands_in(cli):
    workers = cli.folder / "workers"
    workers.mkdir()
    shutil.copy(cli.binary.parents[1] / "libexec/autotune/autotune-worker", workers)
    cli.env["AUTOTUNE_WORKER_DIR"] = str(workers)
    check_add_sum(cli)
    assert not cli.json("doctor")[0]["clang"]["ok"]

    cli.env["PATH"] = ""
    assert "no compiler" in cli("compile", "op.json", "--output-file", "a.so", code=3).stderr
    assert "libclang" in cli("doctor", code=3).stdout


def test_a_target_that_the_machine_lacks_compiles_but_never_runs(cli):
    cli.env["AUTOTUNE_DISABLE_CPU_FEATURES"] = "avx2"
    op = cli.write("op.json", PICK)
    cli("compile", op, "--target", "cpu:x86-64-v4", "--output-file", "a.so")
    assert "avx2" in cli("tune", op, "--target", "cpu:x86-64-v4", code=3).stderr


@pytest.mark.parametrize("cache", ["hot", "cold"])
def test_bench_times_configs_beside_the_floor(cli, cache):
    op = cli.write("op.json", PICK)
    first, second = cli.json(
        "bench",
        op,
        "--config",
        "best",
        "--config",
        "random:1",
        "--threads",
        1,
        "--num_iterations",
        7,
        "--cache",
        cache,
    )
    assert (first["origin"], second["origin"], first["iterations"]) == ("default", "random:1", 7)
    assert first["bytes"] == 2 * 4 * 16 * 4 + 4 * 8  # only the picked rows of the table
    assert first["gb_per_s"] == pytest.approx(first["bytes"] / first["time_ns"])
    assert first["over_first"] == 1
    assert first["floor_ns"] == second["floor_ns"] > 0


def test_bench_rates_a_product_against_the_peak(cli):
    inputs = [{"name": name, "dtype": "f32", "shape": [64, 64]} for name in "ab"]
    op = {"inputs": inputs, "nodes": [{"name": "c", "op": "matmul", "args": ["a", "b"]}], "outputs": ["c"]}
    [result] = cli.json("bench", cli.write("op.json", op), "--num-iterations", 3, "--threads", 1)
    assert result["gflop_per_s"] == pytest.approx(2 * 64**3 / result["time_ns"])
    assert result["peak_ns"] > 0


def test_knobs_can_be_set_by_name(cli):
    op = cli.write("op.json", PICK)
    compile_op = ("compile", op, "--output-file", "a.so", "--config")
    default, random = (cli.json(*compile_op, name)[0]["config"] for name in ("default", "random:2"))
    knob = next(name for name in default if default[name] != random[name])
    assert cli.json(*compile_op, f"{knob}={random[knob]}")[0]["config"] == default | {knob: random[knob]}
    assert "its values are" in cli(*compile_op, f"{knob}=-7", code=2).stderr
    assert knob in cli(*compile_op, "NO_KNOB=1", code=2).stderr
    assert "rank:N" in cli(*compile_op, "rank:0", code=2).stderr


def test_doctor_reports_and_changes_nothing(cli):
    [report] = cli.json("doctor")
    assert all(report[topic]["ok"] for topic in ("cpu", "clang", "workers", "store"))
    assert {"nvrtc", "gpu"} <= report.keys()
    assert not cli.store.exists()
    assert "cannot be written" in cli("doctor", "--store", cli.write("file", 0), code=3).stdout
