"""What is handed on holds none of a kernel's source, and a store keeps what it needs to tune again."""

import numpy as np
import pytest
from kernel_specs import QUICKLY, SCALE, SCALE_SOURCE, write_kernel
from stores import contents

SECRET = """#if UNROLL == 8
#error secret_in_a_message
#endif
#if 0
#include "unused.h"
#endif
// secret_remark
"""
OPTIONS = [*QUICKLY, "--compile-options=-DKEY=secret_option"]


@pytest.fixture
def spec(cli):
    path = write_kernel(cli, SECRET + SCALE_SOURCE, SCALE | {"knobs": {"UNROLL": [1, 8], "BLOCK": [256]}})
    (path.parent / "unused.h").write_text("// secret_header\n")
    cli("tune", path, *OPTIONS)
    return path


def has_secret(folder):
    return any(b"secret" in data for data in contents(folder).values())


def keeps_source(store):
    return any(b"secret_remark" in path.read_bytes() for path in store.glob("kernels/*/*/manifest.json"))


def test_a_bundle_has_no_source_unless_asked_and_still_serves(cli, spec):
    bundle = cli.folder / "bundle"
    cli("export", "--to", bundle, "--with-source")
    assert keeps_source(bundle)
    cli("tune", write_kernel(cli, name="other"), *QUICKLY, "--trials", 1, "--store", "other")
    cli("export", "--to", bundle, "--store", "other")
    assert not has_secret(bundle) and keeps_source(cli.store)

    cli("export", "--to", "fresh")
    assert not has_secret(cli.folder / "fresh")
    assert not any(str(cli.folder).encode() in data for data in contents(cli.folder / "fresh").values())
    np.save(cli.folder / "x.npy", np.arange(1025, dtype=np.float32))
    cli("run", cli.folder / "kernel/spec.json", "--input", "x.npy", "--output", "y.npy", "--store", bundle)
    assert np.array_equal(np.load(cli.folder / "y.npy"), 2 * np.arange(1025))


def test_a_store_keeps_its_source_or_gets_it_back(cli, spec):
    cli("export", "--to", "bundle")
    for name in ("tuned", "merged"):
        cli("import", "bundle", "--store", name)
        assert not has_secret(cli.folder / name)
    assert cli.json("tune", spec, *OPTIONS, "--store", "tuned")[0]["cached"]
    cli("import", cli.store, "--store", "merged")
    assert keeps_source(cli.folder / "tuned") and keeps_source(cli.folder / "merged")

    next(cli.store.glob("kernels/*/*/*.so")).write_text("damaged")
    assert cli.json("import", "bundle")[0]["results"] == 1
    assert keeps_source(cli.store)


def test_a_report_has_no_source_unless_asked(cli, spec):
    assert "secret" not in cli("report", "--no-floor").stdout
    page = cli("report", "--no-floor", "--with-source").stdout
    assert "secret_remark" in page and "secret_in_a_message" in page


def test_a_profile_has_no_source_and_its_kernel_is_tuned_from_the_spec(cli):
    spec = write_kernel(cli, "// secret\n" + SCALE_SOURCE)
    np.save(cli.folder / "x.npy", np.ones(1025, np.float32))
    cli.env["AUTOTUNE_PROFILE_DIR"] = "profile"
    cli("run", spec, "--input", "x.npy", "--output", "y.npy", "--threads", 1)
    del cli.env["AUTOTUNE_PROFILE_DIR"]
    assert not has_secret(cli.folder / "profile") and has_secret(cli.store)

    elsewhere = ["--profile", "profile", "--store", "elsewhere", "--trials", 1, "--topn", 1]
    assert "its spec" in cli("tune", *elsewhere, code=1).stderr
    assert [one["name"] for one in cli.json("tune", spec, *elsewhere)] == ["scale"]
