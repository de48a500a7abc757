import enum
from collections.abc import Sequence

TYPICAL_SIZE: int

class Role(enum.Enum):
    INPUT = 0
    CONSTANT = 1
    FOREIGN = 2
    SOURCE = 3
    VIEW = 4
    MOVE = 5
    POINTWISE = 6
    REDUCTION = 7
    PRODUCT = 8

class WriteWatch:
    @staticmethod
    def start(address: int, size: int, /) -> WriteWatch | None: ...
    def is_unchanged(self) -> bool: ...

def partition(
    nodes: Sequence[tuple[Role, Sequence[int], float, bool]], /
) -> list[tuple[list[int], list[int]]]: ...
def identify(graph: str, /) -> tuple[str, str]: ...
def is_bundle(store: bytes, /) -> bool: ...
def remark(store: bytes, op_id: str, name: str, /) -> str | None: ...
def put_remark(store: bytes, op_id: str, name: str, text: str, /) -> None: ...
