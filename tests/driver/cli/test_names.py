"""Which op a name gives, as files are tuned, edited, moved, exported and imported."""

import shutil
import signal
import time

import numpy as np
import onnx
import pytest
import toy_models
from onnx import TensorProto
from stores import ROW_SUM, contents, copy_of, runs_the_fixture

QUICK = ("--trials", 1, "--topn", 1, "--threads", 1)


def scale(cli, factor, path="scale.json", name="scale"):
    op = {
        "name": name,
        "inputs": [{"name": "x", "dtype": "f32", "shape": ["T"]}],
        "nodes": [{"name": "y", "op": "mul", "args": ["x", factor]}],
        "outputs": ["y"],
    }
    cli.write(path, op)
    return path


def model(cli, factor, path):
    d = toy_models.Draft(17)
    (cli.folder / path).parent.mkdir(exist_ok=True)
    y = d.Mul(d.input("x", TensorProto.FLOAT, [4]), float(factor))
    onnx.save(d.model("main_graph", y=y), cli.folder / path)
    return path


def tune(cli, path, *options):
    sizes = ("--dim", "T=4") if path.endswith(".json") else ()
    return cli.json("tune", path, *sizes, *QUICK, *options)[-1]["op_id"]


def named(cli, name, store="store"):
    [op_id] = {one["op_id"] for one in cli.json("show", name, "--store", store)}
    return op_id


def assert_shared(cli, name, op_ids, store="store"):
    message = cli("show", name, "--store", store, code=2).stderr
    assert all(op_id in message for op_id in op_ids)


def serve_at_another_size(cli, path):
    np.save(cli.folder / "x.npy", np.ones(900, np.float32))
    cli("run", path, "--input", "x.npy", "--output", "y.npy", "--threads", 1)


def test_models_that_an_exporter_gave_one_name_answer_to_their_files(cli):
    full = tune(cli, model(cli, 2, "full/minilm.onnx"))
    twin = tune(cli, model(cli, 3, "int8/twin.onnx"), "--store", "other")
    cli("export", "--to", "bundle")
    assert named(cli, "main_graph", "bundle") == full
    assert "several ops" in cli("export", "--to", "bundle", "--store", "other").stderr
    cli("import", "other")
    cli("export", "twin", "--to", "only_twin")
    cli("import", "bundle", "--store", "from_bundle")

    assert named(cli, "main_graph", "only_twin") == twin
    assert "several ops" in cli("export", "main_graph", "--to", "refused", code=2).stderr
    for store in ("store", "bundle", "from_bundle"):
        assert_shared(cli, "main_graph", [full, twin], store)
        assert [named(cli, name, store) for name in ("minilm.onnx", "twin", "int8/twin")] == [
            full,
            twin,
            twin,
        ]
        assert not any(cli.folder.name.encode() in data for data in contents(cli.folder / store).values())


def test_two_graphs_with_one_name_are_refused_until_one_is_given_it(cli):
    double, triple = (tune(cli, scale(cli, factor, f"{factor}/scale.json")) for factor in (2, 3))
    assert_shared(cli, "scale", [double, triple])
    tune(cli, "2/scale.json", "--graph-name", "scale")
    assert named(cli, "scale") == double
    tune(cli, "3/scale.json")  # a cache hit claims it too
    assert_shared(cli, "scale", [double, triple])


def test_an_edited_file_keeps_its_name_when_the_store_moves_alone_or_with_it(cli):
    double = tune(cli, scale(cli, 2, "project/scale.json"))
    cli.store.rename(cli.folder / "project/store")
    triple = tune(cli, scale(cli, 3, "project/scale.json"), "--store", "project/store")
    assert named(cli, "scale", "project/store") == triple
    cli("export", "--to", "bundle", "--store", "project/store")

    (cli.folder / "project").rename(cli.folder / "moved")
    assert tune(cli, scale(cli, 2, "moved/scale.json"), "--store", "moved/store") == double
    assert named(cli, "scale", "moved/store") == double
    cli("export", "--to", "bundle", "--store", "moved/store")
    assert named(cli, "scale", "bundle") == double


@pytest.mark.parametrize("route", ["pending", "import", "parcel", "export"])
def test_a_superseded_op_does_not_get_its_name_back(cli, route):
    double = tune(cli, scale(cli, 2))
    serve_at_another_size(cli, "scale.json")
    shutil.copytree(cli.store, cli.folder / "before")
    [packed] = cli.json("pack", "scale.json", "--to", "parcels")
    triple = tune(cli, scale(cli, 3))
    cli("export", "scale", "--to", "bundle")

    if route == "pending":
        assert [one["op_id"] for one in cli.json(*QUICK)] == [double]
    elif route == "import":
        cli(*QUICK, "--store", "before")
        assert cli.json("import", "before")[0]["results"] == 1
    elif route == "parcel":
        cli("tune", f"parcels/{double}/{packed['file']}", "--dim", "T=900", *QUICK)
    cli("export", double, "--to", "bundle")
    assert named(cli, "scale") == named(cli, "scale", "bundle") == triple


def test_a_slow_search_of_an_older_version_does_not_take_the_name(cli):
    with cli.start("tune", scale(cli, 2), "--dim", "T=4", *QUICK, "--trials", 3) as slow:
        try:
            while not any(cli.store.glob("locks/*")):  # by then it has read the file
                assert slow.poll() is None
                time.sleep(0.005)
            slow.send_signal(signal.SIGSTOP)
            cli.env["AUTOTUNE_TIMING_LOCK"] += ".other"
            [triple] = cli.json("defer", scale(cli, 3), "--threads", 1)
        finally:
            slow.send_signal(signal.SIGCONT)
        assert slow.wait(300) == 0
    assert named(cli, "scale") == triple["op_id"]


@runs_the_fixture
def test_a_name_from_the_first_release_moves_to_the_next_op_that_is_tuned_under_it(cli):
    copy_of("store", cli.store)
    new = tune(cli, scale(cli, 2, name="layer.0/RowSum"))
    cli("import", ROW_SUM.parent / "bundle")
    assert named(cli, "layer.0/RowSum") == named(cli, "layer_0_row_sum") == new
