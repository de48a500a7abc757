"""Matrix products."""

from typing import Any

from .._front_end import Role
from .rules import aten, rule
from .rules_pointwise import scaled
from .writer import Tensor, Writer


@rule(Role.PRODUCT, aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default, factors=(0, 1))
def _matmul(g: Writer, a: Tensor, b: Tensor) -> str:
    return g.op("matmul", a, b)


@rule(Role.PRODUCT, aten.addmm.default, aten.baddbmm.default, aten.addmv.default, factors=(1, 2))
def _addmm(g: Writer, bias: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
    term = scaled(g, g.op("matmul", a, b), alpha)
    # With a beta of 0, a NaN in the bias is ignored.
    return term if beta == 0 else g.op("add", term, scaled(g, bias, beta))
