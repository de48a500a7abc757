"""Speaks English with a Piper voice: speak.py TEXT SPEECH.wav. It needs huggingface_hub and espeak-ng."""

import json
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import autotune

REPOSITORY, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

voice = json.loads(Path(hf_hub_download(REPOSITORY, VOICE + ".json")).read_bytes())
session = autotune.InferenceSession(hf_hub_download(REPOSITORY, VOICE))

espeak = ["espeak-ng", "-q", "--ipa", "-v", voice["espeak"]["voice"], "--", sys.argv[1]]
phonemes = " ".join(subprocess.run(espeak, capture_output=True, check=True, text=True).stdout.split())
numbers = voice["phoneme_id_map"]
ids = [numbers[one][0] for one in f"^_{'_'.join(phonemes)}_$" if one in numbers]
scales = [voice["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
(samples,) = session.run(None, {"input": [ids], "input_lengths": [len(ids)], "scales": scales})

with wave.open(sys.argv[2], "wb") as speech:
    speech.setparams((1, 2, voice["audio"]["sample_rate"], 0, "NONE", ""))
    speech.writeframes((32767 * samples.clip(-1, 1)).astype(np.int16).tobytes())
