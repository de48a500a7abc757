"""The ways to run a model. Each is made ready, with its first call done, and then takes no arguments."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

_INDUCTOR_SETTINGS: dict[str, dict[str, Any]] = {
    "inductor": {},
    "freezing": {"freezing": True},
    "max-autotune": {"freezing": True, "max_autotune": True},
}


def _onnxruntime(model: Any, inputs: tuple[Any, ...], path: Path) -> Callable[[], Any]:
    import onnxruntime

    if not path.exists():
        torch.onnx.export(model, inputs, path, dynamo=True, external_data=False, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads spin within a run, as by default, but leave the cores to the next side after it.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feeds = {wanted.name: given.numpy() for wanted, given in zip(session.get_inputs(), inputs, strict=False)}
    return lambda: torch.from_numpy(session.run(None, feeds)[0])


def make_side(
    side: str, model: Any, inputs: tuple[Any, ...], label: str, arguments: argparse.Namespace
) -> Callable[[], Any]:
    if side == "onnxruntime":
        return _onnxruntime(model, inputs, arguments.caches / f"{label}.onnx")
    function = model
    if side == "autotune":
        options = {"budget": arguments.budget, "store": arguments.caches / "store"}
        function = torch.compile(model, backend="autotune", options=options, dynamic=False)
    elif side != "eager":
        function = torch.compile(model, options=_INDUCTOR_SETTINGS[side], dynamic=False)
    if side in ("freezing", "max-autotune"):
        # Dynamo reads this setting too, before the options apply.
        with torch._inductor.config.patch(freezing=True):
            function(*inputs)
    function(*inputs)
    return lambda: function(*inputs)
