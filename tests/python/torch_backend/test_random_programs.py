"""A few random programs from fixed seeds. docs/design/testing.md says how to run more."""

import differential
import pytest
import torch
from random_programs import Program

from autotune._torch.rules import RULES, Rule

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_random_programs_match_eager():
    assert differential.run(1, 40) == {"right": 40}


def test_a_wrong_rule_is_found_and_its_program_shrunk(monkeypatch):
    tanh = torch.ops.aten.tanh.default
    monkeypatch.setitem(RULES, tanh, Rule(RULES[tanh].role, lambda g, x: g.op("erf", x)))
    program = Program(0, False, False, False, arguments={"a": "data(call, [n], f32)"})
    program.statements, program.results = ["v0 = a * 2", "v1 = a.tanh()"], ["v0", "v1"]
    (difference,) = differential.differences([program], "autotune")
    assert difference.startswith("v1 of call 0 has")
    assert differential.shrunk(program, difference)[0].statements == ["v1 = a.tanh()"]
