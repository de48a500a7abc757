"""The environment may say how to tune and compile, and nothing else."""

import pytest
from kernel_specs import write_kernel
from stores import TRIALS, committed, copy_of


@pytest.mark.parametrize("variable", ["AUTOFUSE_FLAGS", "AUTOFUSE_DFX_FLAGS"])
@pytest.mark.parametrize("flag", ["--max_size=1", "--max-age=0"])
def test_it_cannot_empty_a_store(cli, variable, flag):
    before = committed(cli, copy_of("store", cli.store))
    cli.env[variable] = flag
    assert "ignored" in cli("gc").stderr
    assert committed(cli, cli.store) == before


def test_it_cannot_overwrite_a_file_or_hide_results(cli):
    before = committed(cli, copy_of("store", cli.store))
    mine = cli.write("mine.json", "precious")
    (cli.folder / "log").write_text("a # 1\n")
    cli.env["AUTOFUSE_FLAGS"] = (
        "--output_file=mine.json;--config_file=mine.json;--to=elsewhere;--from=log;--threads=77;--topn=1"
    )
    assert len(cli.json("log")) == TRIALS
    cli("select", "log")
    cli("export", code=2)
    cli("compile", write_kernel(cli), code=2)
    cli("export", "--to", "bundle")
    assert mine.read_text() == '"precious"' and not (cli.folder / "elsewhere").exists()
    assert committed(cli, cli.store) == before
    assert [len(one["top"]) for one in committed(cli, "bundle")] == [len(one["top"]) for one in before]


def test_it_sets_options_of_tuning(cli):
    cli.env["AUTOFUSE_FLAGS"] = "--trials=2; --threads=1; --topn=1; --strategy=random"
    [result] = cli.json("tune", write_kernel(cli))
    assert (result["trials"], result["threads"], len(result["top"])) == (2, 1, 1)
