"""One job that needs PyTorch, in a process of its own. A contest prints its figures as its last line."""

import json
import sys
from pathlib import Path

from .contest import contest
from .devices import EmulatedGpu, Gpu
from .serving import SCENES

size, part, name, *rest = sys.argv[1:]
gpu = EmulatedGpu() if size == "small" else Gpu()
if part == "serve":
    SCENES[name](gpu)
else:
    print(json.dumps(contest(gpu, Path(name), rest)))
