"""Sources and specs that the tests of users' kernels share."""

import sqlite3

SCALE_SOURCE = """
void scale(const float* x, float* y, int n) {
  for (int start = 0; start < n; start += BLOCK) {
#pragma unroll UNROLL
    for (int i = start; i < start + BLOCK && i < n; ++i) y[i] = 2 * x[i];
  }
}
void scale_reference(const float* x, float* y, int n) {
  for (int i = 0; i < n; ++i) y[i] = x[i] + x[i];
}
"""
SCALE = {
    "name": "scale",
    "kernel": {"source": "k.cpp", "entry": "scale"},
    "knobs": {"UNROLL": [1, 8], "BLOCK": [256, 64]},
    "constraints": ["BLOCK % (16 * UNROLL) == 0"],
    "args": {"x": {"shape": [1025]}, "y": {"shape": [1025], "write_only": True}, "n": 1025},
    "reference": {"entry": "scale_reference"},
}
QUICKLY = ["--budget", "60s", "--trials", "50", "--topn", "1", "--threads", "1"]


def write_kernel(cli, source=SCALE_SOURCE, base=SCALE, **changes):
    """Writes the source and its spec. A change of None drops that key."""
    spec = {key: value for key, value in (base | changes).items() if value is not None}
    path = cli.write("kernel/spec.json", spec)
    (path.parent / spec["kernel"]["source"]).write_text(source)
    return path


def searched(cli, knob):
    """The status and message of each value of the knob."""
    records = cli.json("log", "--stage", "search")
    return {record["config"][knob]: (record["status"], record["message"]) for record in records}


def trial_count(cli):
    with sqlite3.connect(cli.store / "search.db") as log:
        return log.execute("select count(*) from trials where stage = 'search'").fetchone()[0]
