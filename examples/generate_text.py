"""Greedy decoding with SmolLM2-135M and its cache: generate_text.py MODEL.onnx PROMPT.

The model is an export by Optimum or by ONNX Runtime's model builder, with its tokenizer.json beside it:
    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -o smol -p fp32 -e cpu
"""

import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import autotune

KEY_HEADS, HEAD_SIZE = 3, 64

model, prompt = Path(sys.argv[1]), sys.argv[2]
tokenizer = Tokenizer.from_file(str(model.with_name("tokenizer.json")))
session = autotune.InferenceSession(model)
inputs = [one.name for one in session.get_inputs()]
outputs = [one.name for one in session.get_outputs()]

tokens, seen = tokenizer.encode(prompt).ids, 0
feed: dict[str, np.ndarray] = {
    name: np.zeros((1, KEY_HEADS, 0, HEAD_SIZE), np.float32) for name in inputs if name.startswith("past")
}
for _ in range(32):
    feed |= {"input_ids": np.array([tokens[seen:]]), "attention_mask": np.ones((1, len(tokens)), np.int64)}
    if "position_ids" in inputs:
        feed["position_ids"] = np.arange(seen, len(tokens))[None]
    results = dict(zip(outputs, session.run(None, feed), strict=True))
    seen = len(tokens)
    tokens.append(int(results.pop("logits")[0, -1].argmax()))
    feed |= {name.replace("present", "past_key_values"): cache for name, cache in results.items()}
print(tokenizer.decode(tokens))
