"""Matrix products against the reference. `check` runs each config both prepared and not."""

import os
import platform
import zlib
from pathlib import Path

import pytest
from product_ops import OPS, SYMBOLIC_OPS, linear

CONFIGS = 12 if os.environ.get("AUTOTUNE_TEST_EXHAUSTIVE") == "1" else 3
FLAGS = set(Path("/proc/cpuinfo").read_text().split())
IN_PLACE, WIDE, NARROW, PAIRS = (f"default,PRODUCT_PACK={packing}" for packing in range(4))


def check(cli, op, *options):
    """Each op draws other random configs, so that together they cover the space."""
    cli("check", cli.write("op.json", op), "--seed", zlib.crc32(repr((op, options)).encode()), *options)


def default_config(cli, op, *options):
    [result] = cli.json("compile", cli.write("op.json", op), "--output-file", "op.so", *options)
    return result["config"]


@pytest.mark.parametrize("name", OPS)
def test_is_right(cli, name):
    check(cli, OPS[name], "--configs", CONFIGS, "--threads", 2)


@pytest.mark.parametrize("name", ["several_blocks", "prepared"])
def test_smallest_blocks_on_many_tasks(cli, name):
    config = "default,PRODUCT_ROWS=96,PRODUCT_DEPTH=128,PRODUCT_CACHE_KB=32,PRODUCT_COPY_ROWS=1,TASKS=3"
    check(cli, OPS[name], "--config", config, "--threads", 3)


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("few_rows", WIDE),
        ("prepared_transposed", IN_PLACE),
        ("bf16", IN_PLACE),
        ("bf16_odd_depth", NARROW),
        ("prologues_bf16", WIDE),
    ],
)
def test_other_packings(cli, name, config):
    check(cli, OPS[name], "--config", config)


@pytest.mark.skipif(platform.machine() != "x86_64" or "avx2" not in FLAGS, reason="needs AVX2")
@pytest.mark.parametrize("name", ["both_transposed", "one_row", "few_rows_transposed", "f16"])
def test_older_instruction_sets(cli, name):
    check(cli, OPS[name], "--configs", CONFIGS, "--target", "cpu:x86-64-v3,cpu:x86-64")


@pytest.mark.parametrize("name", SYMBOLIC_OPS)
@pytest.mark.parametrize("sizes", [(23, 45, 67), (1, 300, 0)])
def test_run_time_sizes(cli, name, sizes):
    op = SYMBOLIC_OPS[name]
    dims = [f"--dim={symbol}={size}" for symbol, size in zip(op["symbols"], sizes, strict=False)]
    check(cli, op, "--configs", CONFIGS, *dims)


def test_packing_follows_the_shape(cli):
    def packing(*shape, **keys):
        return f"default,PRODUCT_PACK={default_config(cli, linear(*shape, **keys))['PRODUCT_PACK']}"

    assert packing(1, 512, 512) == IN_PLACE
    assert packing(256, 512, 512) == WIDE
    assert packing(1, 512, 512, "f16", constant=True) == NARROW
    assert packing(256, 512, 512, "bf16") == (PAIRS if "avx512_bf16" in FLAGS else WIDE)
