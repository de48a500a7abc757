"""Finds the text that is nearest to a question, with MiniLM. It needs huggingface_hub and tokenizers."""

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import autotune

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUESTION = "How do I make my loop faster?"
TEXTS = [
    "The cat sleeps on the sofa.",
    "Unrolling and vectorising speed up inner loops.",
    "Rain is due at noon.",
]

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_padding()
session = autotune.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))

encoded = tokenizer.encode_batch([QUESTION, *TEXTS])
mask = np.array([one.attention_mask for one in encoded])
feed = {"input_ids": [one.ids for one in encoded], "attention_mask": mask, "token_type_ids": 0 * mask}
(states,) = session.run(None, feed)

vectors = (states * mask[..., None]).sum(axis=1)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
for text, similarity in zip(TEXTS, vectors[1:] @ vectors[0], strict=True):
    print(f"{similarity:5.2f}  {text}")
