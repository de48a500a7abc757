"""Transcribes English with Whisper-tiny: transcribe.py SPEECH.wav, of one channel of 16 bits at 16 kHz.

It needs huggingface_hub and transformers.
"""

import sys
import wave

import numpy as np
from huggingface_hub import hf_hub_download
from transformers import WhisperProcessor

import autotune

REPOSITORY = "Xenova/whisper-tiny"
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]

processor = WhisperProcessor.from_pretrained("openai/whisper-tiny")
encoder = autotune.InferenceSession(hf_hub_download(REPOSITORY, "onnx/encoder_model.onnx"))
decoder = autotune.InferenceSession(hf_hub_download(REPOSITORY, "onnx/decoder_model_merged.onnx"))
outputs = [one.name for one in decoder.get_outputs() if one.name.startswith(("logits", "present"))]

with wave.open(sys.argv[1]) as speech:
    samples = np.frombuffer(speech.readframes(speech.getnframes()), np.int16) / 32768
    features = processor(samples, sampling_rate=speech.getframerate(), return_tensors="np").input_features
(states,) = encoder.run(["last_hidden_state"], {"input_features": features})

tokens, seen = processor.tokenizer.convert_tokens_to_ids(PROMPT), 0
feed = {one.name: np.zeros((1, 6, 0, 64), np.float32) for one in decoder.get_inputs() if "past" in one.name}
while tokens[-1] != processor.tokenizer.eos_token_id and len(tokens) < 448:
    step = {"input_ids": [tokens[seen:]], "encoder_hidden_states": states, "use_cache_branch": [seen > 0]}
    results = dict(zip(outputs, decoder.run(outputs, feed | step), strict=True))
    tokens.append(int(results.pop("logits")[0, -1].argmax()))
    # Only the first step gives the encoder's keys and values.
    feed |= {
        n.replace("present", "past_key_values"): c for n, c in results.items() if not seen or "decoder" in n
    }
    seen = len(tokens) - 1
print(processor.decode(tokens, skip_special_tokens=True).strip())
