"""The models of quantised_models.py, quantised by ONNX Runtime's tools."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from model_sides import Inputs
from vision_models import SHAPES, export

TOKENS = 128


def sample(model: str, seed: int) -> Inputs:
    random = np.random.default_rng(seed)
    if model in SHAPES:
        return {"x": random.standard_normal(SHAPES[model], dtype=np.float32)}
    words = random.integers(1000, 30000, (1, TOKENS))
    return {"input_ids": words, "attention_mask": np.ones_like(words), "token_type_ids": np.zeros_like(words)}


def float_file(model: str, folder: Path) -> Path:
    from huggingface_hub import hf_hub_download

    path = folder / f"{model}.onnx"
    if not path.exists() and model in SHAPES:
        export(model, path)
    elif not path.exists():
        shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    return path


class _Calibration:
    def __init__(self, model: str) -> None:
        self.samples = (sample(model, seed) for seed in range(1, 9))

    def get_next(self) -> Any:
        return next(self.samples, None)


def quantised_file(model: str, method: str, folder: Path) -> Path:
    path = folder / f"{model}_{method}.onnx"
    if path.exists():
        return path
    from onnxruntime import quantization
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    source = float_file(model, folder)
    if method == "dynamic":
        quantization.quantize_dynamic(source, path)
    elif method == "static":
        # Quantising a transformer's masks and norms too would ruin its results.
        kinds = None if model in SHAPES else ["MatMul"]
        unsigned = quantization.QuantType.QUInt8  # ONNX Runtime's fastest activations on x86
        quantization.quantize_static(
            source, path, _Calibration(model), op_types_to_quantize=kinds, activation_type=unsigned
        )
    else:
        level = 4 if method == "4bit_by_int8" else None
        quantiser = MatMulNBitsQuantizer(str(source), block_size=32, is_symmetric=True, accuracy_level=level)
        quantiser.process()
        quantiser.model.save_model_to_file(str(path))
    return path
