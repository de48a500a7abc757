"""A decoder through InferenceSession, beside ONNX Runtime and llama.cpp: a prompt, and one more token."""

import argparse
import json
import statistics
import subprocess
import tempfile
from functools import partial
from typing import Any

import numpy as np

from command import print_row
from model_sides import Inputs, Run, Side, session_of, time_in_turns


def decoder_feed(session: Any, new: int, cached: int, head_size: int = 64) -> Inputs:
    """Its caches are empty. Exporters may leave the size of a head open."""
    tokens = {
        "input_ids": np.arange(cached, cached + new)[None] * 37 % 1000,
        "attention_mask": np.ones((1, cached + new), np.int64),
        "position_ids": np.arange(cached, cached + new)[None],
        "token_type_ids": np.zeros((1, new), np.int64),
    }
    return {
        one.name: tokens[one.name]
        if one.name in tokens
        else np.zeros((1, one.shape[1], 0, head_size), np.float32)
        for one in session.get_inputs()
    }


def open_decoder(library: str, head_size: int, model: str, store: str, threads: int) -> Run:
    """It takes the numbers of new and of cached tokens, and gives the last logits."""
    session = session_of(library, model, store, threads)
    pasts = [one.name.replace("present", "past_key_values") for one in session.get_outputs()[1:]]
    feeds: dict[tuple[int, int], Inputs] = {}

    def run(step: Inputs) -> Any:
        key = new, cached = step["new"], step["cached"]
        if key not in feeds:
            feeds[key] = decoder_feed(session, new, cached, head_size)
            if cached:
                presents = session.run(None, decoder_feed(session, cached, 0, head_size))[1:]
                feeds[key] |= zip(pasts, presents, strict=True)
        return session.run(None, feeds[key])[0][0, -1].copy()

    return run


def llama_seconds(gguf: str, step: Inputs, threads: int) -> float:
    """Of a prompt it computes only the last logits, where an ONNX model gives them all."""
    prompt, tokens = (0, 8) if step["cached"] else (step["new"], 0)
    sizes = ["-p", prompt, "-n", tokens, "-d", step["cached"], "-t", threads, "-r", 2, "-fa", 1]
    printed = subprocess.run(
        ["llama-bench", "-m", gguf, "-o", "json", *map(str, sizes)], capture_output=True, check=True
    )
    return float(min(json.loads(printed.stdout)[0]["samples_ns"]) / 1e9 / max(tokens, 1))


def compare(sides: list[Side], step: Inputs, threads: int, arguments: argparse.Namespace) -> list[str]:
    error = np.abs(np.subtract(*(side.turn(step)[0] for side in sides))).max()
    rounds = [
        [seconds for (seconds,) in time_in_turns(sides, step, 1)]
        + [llama_seconds(gguf, step, threads) for gguf in arguments.gguf]
        for _ in range(arguments.rounds)
    ]
    ours, *peers = zip(*rounds, strict=True)
    gains = [f"{statistics.median(np.divide(peer, ours)):.2f}" for peer in peers]
    return [f"{1e3 * statistics.median(ours):.1f}", *gains, f"{error:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an export by Optimum, or by ONNX Runtime's model builder")
    parser.add_argument("--gguf", nargs="*", default=[], help="the same for llama-bench, from the PATH")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--contexts", nargs="+", type=int, default=[40, 1000])
    parser.add_argument("--head-size", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    peers = [f"{peer} over ours" for peer in ["ONNX Runtime", *arguments.gguf]]
    print_row("Threads", "New tokens", "Cached", "Ours (ms)", *peers, "Largest difference", header=True)
    for threads in arguments.threads:
        with tempfile.TemporaryDirectory() as store:
            sides = [
                Side(partial(open_decoder, library, arguments.head_size), arguments.model, store, threads)
                for library in ("autotune", "onnxruntime")
            ]
            for new, cached in (step for length in arguments.contexts for step in [(length, 0), (1, length)]):
                print_row(
                    threads, new, cached, *compare(sides, {"new": new, "cached": cached}, threads, arguments)
                )
            for side in sides:
                side.process.kill()


if __name__ == "__main__":
    main()
