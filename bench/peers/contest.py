"""Times the sides in shuffled, interleaved rounds.

Each library has its own process, which is stopped while another is timed: an idle thread pool spins, and
would take cores from the next side.
"""

import os
import pickle
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .side import Case
from .worker import Key

_LEAST_ROUNDS = 5


class Worker:
    def __init__(self, module: str, threads: int, caches: Path) -> None:
        environment = {
            "TORCHINDUCTOR_CACHE_DIR": str(caches / "inductor"),
            **os.environ,
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "PEERS_JAX_CACHE": str(caches / "jax"),
            "JAX_PLATFORMS": "cpu",
            "OPENBLAS_NUM_THREADS": "1",
            "TF_CPP_MIN_LOG_LEVEL": "3",
            # Freed memory is kept, in huge pages as NumPy's arrays are: nobody pays page faults.
            "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"
            ":glibc.malloc.arena_max=1:glibc.malloc.hugetlb=1",
        }
        cores = map(str, sorted(os.sched_getaffinity(0))[:threads])
        self.module = module
        self.process: Any = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.worker", module, *cores],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )

    def send(self, method: str, *args: Any) -> None:
        self.process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):  # receive() reports a worker that has ended
            pickle.dump((method, args), self.process.stdin)
            self.process.stdin.flush()

    def receive(self) -> Any:
        try:
            reply = pickle.load(self.process.stdout)
        except EOFError:
            raise SystemExit(
                f"the worker for {self.module} ended with status {self.process.wait()}"
            ) from None
        self.process.send_signal(signal.SIGSTOP)
        return reply

    def ask(self, method: str, *args: Any) -> Any:
        self.send(method, *args)
        return self.receive()


def _last_level_cache_bytes() -> int:
    sizes = [path.read_text() for path in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")]
    return max((int(size.strip().rstrip("K")) << 10 for size in sizes), default=32 << 20)


class Contest:
    def __init__(self, modules: list[str], threads: int, caches: Path) -> None:
        self.workers = [Worker(module, threads, caches) for module in modules]
        self.owners: dict[Key, Worker] = {}

    def close(self) -> None:
        for worker in self.workers:
            worker.process.kill()
            worker.process.wait()

    def ask_all(self, method: str, *args: Any) -> list[Any]:
        for worker in self.workers:
            worker.send(method, *args)
        return [worker.receive() for worker in self.workers]

    def versions(self) -> dict[str, str]:
        names = [worker.module.removesuffix("_side") for worker in self.workers]
        return dict(zip(names, self.ask_all("version"), strict=True))

    def build(self, case: Case, data: object) -> dict[str, str]:
        """Compiles and checks every spelling. Returns why any cannot be timed."""
        with tempfile.NamedTemporaryFile(prefix="peers-") as file:
            pickle.dump(data, file)
            file.flush()
            # In turn, since a side may time kernels to choose among them.
            replies = [worker.ask("build", case, Path(file.name)) for worker in self.workers]
        self.owners = {
            key: worker
            for worker, problems in zip(self.workers, replies, strict=True)
            for key, problem in problems.items()
            if problem is None
        }
        return {
            f"{key[0]} ({key[1]})": text for problems in replies for key, text in problems.items() if text
        }

    def one_round(self, keys: list[Key]) -> dict[Key, float]:
        return {key: self.owners[key].ask("time", key) for key in random.sample(keys, len(keys))}

    def best_spellings(self) -> list[Key]:
        """One for each side. These rounds are not reported, so that choosing flatters nobody."""
        sides = [side for side, _ in self.owners]
        best = self.one_round(list(self.owners))
        for _ in range(2):
            fastest = {side: min(t for key, t in best.items() if key[0] == side) for side in sides}
            close = [key for key, seconds in best.items() if seconds < 2 * fastest[key[0]]]
            rivals = [key for key in close if sum(other[0] == key[0] for other in close) > 1]
            best |= {key: min(seconds, best[key]) for key, seconds in self.one_round(rivals).items()}
        return [
            min((key for key in best if key[0] == side), key=best.__getitem__)
            for side in dict.fromkeys(sides)
        ]

    def time(self, case: Case, seconds: float) -> dict[str, Any]:
        """Each side's spelling, and its time in each round."""
        if case.cache == "cold":
            graph = case.graph
            rotated = graph.bytes - sum(node.bytes for node in graph.inputs if node.keys.get("constant"))
            self.ask_all("rotate", min(max(2, -(-3 * _last_level_cache_bytes() // max(rotated, 1))), 4096))
        start = time.monotonic()
        keys = self.best_spellings()
        rounds: list[dict[Key, float]] = []
        while len(rounds) < _LEAST_ROUNDS or time.monotonic() - start < seconds:
            rounds.append(self.one_round(keys))
        return {
            key[0]: {"spelling": key[1], "ns": [round(times[key] * 1e9) for times in rounds]} for key in keys
        }
