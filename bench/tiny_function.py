"""What a call of a tiny function costs under torch.compile, beside Inductor and eager PyTorch.

./dev python bench/tiny_function.py
"""

import os
import statistics
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import torch

ROUNDS, CALLS = 101, 500


def tiny(x: Any, y: Any) -> Any:
    return torch.relu(x * 2 + y)


def main() -> None:
    torch.set_num_threads(1)
    x, y = torch.rand(4, 16), torch.rand(4, 16)
    with tempfile.TemporaryDirectory() as store, torch.no_grad():
        os.environ["AUTOTUNE_HOME"] = store
        calls: dict[str, Callable[[], Any]] = {"eager": partial(tiny, x, y)}
        for backend in ("inductor", "autotune"):
            # Each gets its own code object, or one's guards would be tried before the other's.
            own = FunctionType(tiny.__code__.replace(co_name=backend), globals())
            calls[backend] = partial(torch.compile(own, backend=backend), x, y)
            torch.testing.assert_close(calls[backend](), tiny(x, y))
        rounds = [
            {name: timeit.timeit(call, number=CALLS) / CALLS for name, call in calls.items()}
            for _ in range(ROUNDS)
        ]
    for name in calls:
        microseconds = statistics.median(times[name] for times in rounds) * 1e6
        ratio = statistics.median(times[name] / times["inductor"] for times in rounds)
        print(f"{name}: {microseconds:.1f} us, {ratio:.2f} of Inductor's time")


if __name__ == "__main__":
    main()
