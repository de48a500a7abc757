"""The models, with their published weights, and an input for each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Model:
    repository: str
    loader: str
    batch: int
    #: Tokens in each sequence; 0 for an image.
    length: int


MODELS = {
    "minilm": Model("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", 8, 128),
    "distilgpt2": Model("distilbert/distilgpt2", "AutoModelForCausalLM", 1, 128),
    "smollm2": Model("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM", 1, 128),
    "vit": Model("google/vit-base-patch16-224", "AutoModelForImageClassification", 1, 0),
}


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Takes tensors by position, and gives the logits or the hidden states."""

    def __init__(self, model: Any, names: list[str], fixed: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.names, self.fixed = model, names, fixed

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.fixed)[0]


def load(spec: Model, dtype: str) -> tuple[Any, tuple[Any, ...]]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    loader: Callable[..., Any] = getattr(transformers, spec.loader).from_pretrained
    model = loader(spec.repository, dtype=DTYPES[dtype]).eval()
    # Copied out of the file's mapping, whose alignment and page size would otherwise decide some timings.
    for weight in model.parameters():
        weight.data = weight.data.clone()

    random = torch.Generator().manual_seed(0)
    if spec.length == 0:
        side = model.config.image_size
        inputs = {"pixel_values": torch.randn(spec.batch, 3, side, side, generator=random).to(DTYPES[dtype])}
    else:
        ids = torch.randint(1000, 20000, (spec.batch, spec.length), generator=random)
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        inputs["attention_mask"][1::2, spec.length * 3 // 4 :] = 0
    fixed = {"use_cache": False} if "Causal" in spec.loader else {}
    return FirstOutput(model, list(inputs), fixed).eval(), tuple(inputs.values())
