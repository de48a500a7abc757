"""A session's bundle stays of use."""

import os
from pathlib import Path

import numpy as np
import pytest
from sessions import ramp

import autotune
from autotune import _command

FORMAT_2 = Path(__file__).parent / "format2"


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="its kernels are for x86-64")
def test_it_serves_steps_and_grows_a_cache_with_no_command(monkeypatch):
    monkeypatch.setattr(_command, "PROGRAM", "no-such-command")
    session = autotune.InferenceSession(FORMAT_2 / "decoder.onnx", store=FORMAT_2 / "bundle")
    past = ramp(0, 16)
    for count in (3, 1, 2):
        x = ramp(count, 4)
        present, total, positive = session.run(None, {"x": x, "past": past})
        np.testing.assert_array_equal(present, np.concatenate([past, x @ (ramp(4, 16) % 7 - 3)]))
        np.testing.assert_array_equal(total, present.sum(0))
        np.testing.assert_array_equal(positive, np.nonzero(total > 0))
        assert np.shares_memory(past, present) == (len(past) > 0)
        past = present
