"""The table of ATen ops that can be written as graph nodes. The rules_* modules fill it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from .._front_end import Role

aten = torch.ops.aten
prims = torch.ops.prims

Write = TypeVar("Write", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    role: Role
    #: Takes a Writer and the op's arguments. Gives a value, or a sequence of them.
    write: Callable[..., Any]
    #: The positions of a product's matrices.
    factors: tuple[int, ...] = ()
    #: It is a convolution or a pool, and so fastest with its channels last.
    has_windows: bool = False


RULES: dict[Any, Rule] = {}


def rule(
    role: Role, *targets: Any, factors: tuple[int, ...] = (), has_windows: bool = False
) -> Callable[[Write], Write]:
    def register(write: Write) -> Write:
        RULES.update(dict.fromkeys(targets, Rule(role, write, factors, has_windows)))
        return write

    return register
