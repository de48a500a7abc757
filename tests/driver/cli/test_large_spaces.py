"""A space of a billion configs, most of whose first ones break a constraint."""

import pytest
from kernel_specs import SCALE_SOURCE, write_kernel

NAMES = "ABCDEFGHJ"
SOURCE = f"constexpr int kAll = {' + '.join(NAMES)}, BLOCK = 64, UNROLL = 1;\n{SCALE_SOURCE}"
KNOBS = {name: list(range(10)) for name in NAMES}


@pytest.mark.parametrize("strategy", ["model", "exhaustive"])
def test_it_is_searched_from_its_first_allowed_config(cli, strategy):
    op = write_kernel(cli, SOURCE, knobs=KNOBS, constraints=["A > J"])
    cli("tune", op, "--trials", 3, "--topn", 1, "--threads", 1, "--strategy", strategy)
    configs = [trial["config"] for trial in cli.json("log", "--stage", "search")]
    assert configs[0] == dict.fromkeys(NAMES, 0) | {"A": 1}
    assert [config["A"] > config["J"] for config in configs] == [True] * 3


def test_it_is_refused_if_it_has_none(cli):
    op = write_kernel(cli, SOURCE, knobs=KNOBS, constraints=["A > J", "J > A"])
    assert "no config" in cli("tune", op, code=2).stderr
