"""Attention's cases, and each runtime's best ways to compute them. A side makes its own inputs."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from model_sides import Run


@dataclass(frozen=True)
class Case:
    heads: int
    key_heads: int
    queries: int
    keys: int
    width: int
    causal: bool = False

    def inputs(self) -> list[Any]:
        random = np.random.default_rng(0)
        shared = (1, self.key_heads, self.keys, self.width)
        return [
            random.standard_normal(shape, np.float32)
            for shape in ((1, self.heads, self.queries, self.width), shared, shared)
        ]


CASES = {
    "encoder_128": Case(12, 12, 128, 128, 64),
    "encoder_197": Case(12, 12, 197, 197, 64),
    "encoder_512": Case(12, 12, 512, 512, 32),
    "encoder_1500": Case(6, 6, 1500, 1500, 64),
    "cross_77": Case(8, 8, 4096, 77, 40),
    "cross_1500": Case(6, 6, 32, 1500, 64),
    "causal_512": Case(9, 3, 512, 512, 64, causal=True),
    "causal_2048": Case(4, 1, 2048, 2048, 128, causal=True),
    "causal_4096": Case(2, 2, 4096, 4096, 64, causal=True),
    "unmasked_4096": Case(2, 2, 4096, 4096, 64),
    "causal_8192": Case(2, 2, 8192, 8192, 64, causal=True),
    "decode_1000": Case(12, 12, 1, 1000, 64),
    "decode_4000": Case(9, 3, 1, 4000, 64),
    "decode_16000": Case(32, 8, 1, 16000, 128),
}


def one_node_model(op: str, tensors: dict[str, Any], outputs: dict[str, Any], **attributes: Any) -> bytes:
    """A tensor that is None is an input that is left out."""
    from onnx import helper

    def described(named: dict[str, Any]) -> list[Any]:
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(one.dtype), one.shape)
            for name, one in named.items()
            if one is not None
        ]

    domain = "" if op == "Attention" else "com.microsoft"
    names = [name if one is not None else "" for name, one in tensors.items()]
    node = helper.make_node(op, names, list(outputs), domain=domain, **attributes)
    graph = helper.make_graph([node], "attention", described(tensors), described(outputs))
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def standard_model(case: Case) -> bytes:
    q, k, v = case.inputs()
    return one_node_model("Attention", {"q": q, "k": k, "v": v}, {"y": q}, is_causal=int(case.causal))


def open_ours(name: str, files: str, threads: int) -> Run:
    import autotune

    model, store = json.loads(files)
    kernel, tensors = autotune.load(model, store=store, threads=threads), CASES[name].inputs()
    return lambda _: kernel(*tensors)[0][0, -1, -1]


def open_torch(name: str, _files: str, threads: int) -> Run:
    import torch

    torch.set_num_threads(threads)
    case = CASES[name]
    q, k, v = map(torch.from_numpy, case.inputs())
    if case.queries == 1:  # a group's heads as rows read their keys once
        q = q.view(1, case.key_heads, -1, case.width)
    attend = torch.nn.functional.scaled_dot_product_attention
    return lambda _: attend(q, k, v, is_causal=case.causal, enable_gqa=True).numpy()[0, -1, -1]


def session_of(model: bytes, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def open_standard(name: str, _files: str, threads: int) -> Run:
    session = session_of(standard_model(CASES[name]), threads)
    feeds = dict(zip("qkv", CASES[name].inputs(), strict=True))
    return lambda _: session.run(None, feeds)[0][0, -1, -1]


def by_token(tensor: Any) -> Any:
    return np.ascontiguousarray(tensor.swapaxes(1, 2)).reshape(1, tensor.shape[2], -1)


def open_contributed(name: str, _files: str, threads: int) -> Run:
    """MultiHeadAttention, or for a decoder GroupQueryAttention with its cache updated in place."""
    from onnxruntime import OrtValue

    case = CASES[name]
    q, k, v = case.inputs()
    tensors, outputs = {"q": by_token(q), "k": k, "v": v}, {"y": np.empty_like(by_token(q))}
    op, heads = "MultiHeadAttention", {"num_heads": case.heads}
    if case.causal or case.queries == 1:
        op, heads["kv_num_heads"] = "GroupQueryAttention", case.key_heads
        tensors |= {"k": by_token(k[:, :, -case.queries :]), "v": by_token(v[:, :, -case.queries :])}
        tensors |= {"past_k": k, "past_v": v, "lengths": np.array([case.keys - 1], np.int32)}
        tensors["total"] = np.array(case.keys, np.int32)
        outputs |= {"present_k": k, "present_v": v}
    session = session_of(one_node_model(op, tensors, outputs, **heads), threads)
    binding = session.io_binding()
    values = {key: OrtValue.ortvalue_from_numpy(one) for key, one in (tensors | outputs).items()}
    for key in tensors:
        binding.bind_ortvalue_input(key, values[key])
    for key in outputs:
        binding.bind_ortvalue_output(key, values[key.replace("present", "past")])

    def run(_: Any) -> Any:
        session.run_with_iobinding(binding)
        return values["y"].numpy()[0, -1, -case.width :]

    return run
