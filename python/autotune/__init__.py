"""Tunes fused tensor ops, and calls their kernels on NumPy, PyTorch and other DLPack arrays."""

import os as _os

from . import _children, profiler
from ._api import Op, compile, load, tune
from ._cluster.api import tune_many
from ._errors import BadInputError, Error, InternalError, NotFoundError, UnavailableError, WorkFailedError
from ._kernel import BucketInfo, Kernel, TensorInfo
from ._native import version as __version__
from ._session import InferenceSession, SessionOptions, set_seed
from ._source import Tuning, tune_source

__all__ = [
    "BadInputError",
    "BucketInfo",
    "Error",
    "InferenceSession",
    "InternalError",
    "Kernel",
    "NotFoundError",
    "Op",
    "SessionOptions",
    "TensorInfo",
    "Tuning",
    "UnavailableError",
    "WorkFailedError",
    "__version__",
    "compile",
    "load",
    "profiler",
    "set_seed",
    "tune",
    "tune_many",
    "tune_source",
]

_children.watch()

if _request := _os.environ.get("AUTOTUNE_COLLECT_INFO"):
    from ._collect import start as _start

    _start(_request)
