"""`report` and `bench --against-log`."""

import csv
import io
import json
import re
from html.parser import HTMLParser

import onnx
import toy_models
from stores import ADD_BIAS, ROW_SUM, contents, copy_of, flip_bit

PANELS = {
    "Best time against trials",
    "Every sample",
    "Which knobs mattered",
    "Roofline",
    "Failures by cause",
    "Where the tuning time went",
    "Graph",
    "The winner's source",
}
MARKUP = "=1+1 </title></pre><script>f(\"'\")</script><img src=x> &amp; '); DROP TABLE runs;--"


class Page(HTMLParser):
    """Checks that tags nest, and that the page needs nothing else and runs nothing."""

    def __init__(self, html):
        super().__init__()
        self.html, self.open, self.texts, self.rows = html, [], {}, []
        self.feed(html)
        assert self.open == []
        assert not re.search(r"\b(nan|inf)\b", "".join(re.findall(r"<[^>]*>", html)))

    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "img", "link", "iframe")
        for name, value in attributes:
            assert name != "src" and not name.startswith("on") and (name != "href" or value.startswith("#"))
        if tag != "meta":
            self.open.append(tag)
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if self.open:
            self.texts.setdefault(self.open[-1], []).append(data)
        if "td" in self.open:
            self.rows[-1][-1] += data

    def row(self, first):
        return next(row for row in self.rows if row[0] == first)


def test_a_page_has_every_part_and_changes_nothing(cli):
    before = contents(copy_of("store", cli.store))
    assert cli.json("report", "--output-file", "out/page.html", "--no-floor") == [
        {"file": "out/page.html", "results": 3}
    ]
    page = Page((cli.folder / "out/page.html").read_text())
    assert page.texts["bdi"][:3] == ["add_bias", "layer.0/RowSum", "layer.0/RowSum"]
    assert all(page.texts["h3"].count(title) == 3 for title in PANELS)
    assert contents(cli.store) == before

    page = Page(cli("report", ROW_SUM, "--no-floor").stdout)
    assert "add_bias" not in page.html
    # At T=64 the first two tie, and the default is third.
    top = [row for row in page.rows if row[0] in "123" and len(row) == 7][-3:]
    assert [(row[1], row[4], row[5][:-1]) for row in top] == [
        ("164 ns", "2", "1.08"),
        ("164 ns", "1", "1.08"),
        ("177 ns", "none", "1.00"),
    ]
    samples = sum(len(trial["samples_ns"]) for trial in cli.json("log", ROW_SUM))
    counts = re.findall(r"(\d+) (?:samples of the search|of the final round)", page.html)
    assert sum(map(int, counts)) == samples


def test_knobs_are_ranked_and_failures_counted_in_a_log_with_nothing_committed(cli):
    trials = [
        {"op_name": "logged", "op_key": "k", "config": {"IDLE": idle, "KEY": key}, "time_ns": 100.0 * key}
        for idle in range(4)
        for key in (1, 3)
    ]
    trials += [
        {
            "op_name": "logged",
            "op_key": "k",
            "config": {"IDLE": i, "KEY": 9},
            "status": status,
            "message": MARKUP,
        }
        for i, status in enumerate(["crash", "crash", "wrong"])
    ]
    cli("import", cli.write("log.json", [{"status": "ok"} | trial for trial in trials]))
    page = Page(cli("report", "logged").stdout)
    assert [(row[0], row[1]) for row in page.rows if row[0] in ("KEY", "IDLE")] == [
        ("KEY", "100%"),
        ("IDLE", "0%"),
    ]
    assert page.row("KEY")[3].split() == ["1", "1.00", "3", "3.00"]
    assert [page.row(cause)[2] for cause in ("compile", "crash", "timeout", "wrong")] == ["0", "2", "0", "1"]
    assert any(MARKUP in text for text in page.texts["pre"])
    assert "not committed" in page.html


def test_names_stay_text_and_the_roof_is_timed(cli):
    op = {
        "name": MARKUP,
        "inputs": [{"name": MARKUP, "dtype": "f32", "shape": [16, 64]}],
        "nodes": [{"name": "<b>", "op": "softmax", "args": [MARKUP], "dim": 1}],
        "outputs": ["<b>"],
    }
    [result] = cli.json(
        "tune", cli.write("op.json", op), "--trials", 2, "--threads", 1, "--output-path", "kept"
    )
    page = Page(cli("report", MARKUP, "--budget", "5m").stdout)
    assert page.texts["bdi"] == [MARKUP]
    assert f"{MARKUP}: f32 [16, 64]" in page.texts["title"]
    assert re.search(r"roof: \d+ GB/s, \d+ GFLOP/s", page.html)
    [source] = (cli.folder / result["top"][0]["folder"]).glob("device/*.cpp")
    assert source.read_text() in page.texts["pre"]

    cli(
        "import",
        cli.write(
            "log.json", [{"op_name": MARKUP, "op_key": "@k", "config": {}, "status": "ok", "time_ns": 1}]
        ),
    )
    last = list(csv.reader(io.StringIO(cli("log", "--format", "csv").stdout)))[-1]
    assert last[:2] == ["'" + MARKUP, "'@k"]
    assert json.loads(cli("log", "--format", "json").stdout)[-1]["op_name"] == MARKUP


def test_a_bundle_a_damaged_log_and_an_empty_store_still_give_a_page(cli):
    assert "Nothing" in Page(cli("report").stdout).texts["p"][0]
    assert "nothing is committed or logged" in cli("report", ROW_SUM, code=1).stderr
    bundle = Page(cli("report", "--store", copy_of("bundle", cli.folder / "bundle")).stdout)
    assert {"Top 2", "Graph", "Failures by cause"} <= set(bundle.texts["h3"])
    flip_bit(copy_of("store", cli.store) / "search.db", 0)
    done = cli("report", "--no-floor")
    assert "lacks its trials" in done.stderr and "Top 3" in Page(done.stdout).texts["h3"]


def test_a_model_lists_its_pieces_and_is_checked_by_them(cli):
    onnx.save(toy_models.perceptron(), cli.folder / "model.onnx")
    *pieces, model = cli.json("tune", "model.onnx", "--dim", "rows=4", "--trials", 1, "--threads", 1)
    page = Page(cli("report", "model.onnx", "--no-floor").stdout)
    assert [page.row(one["name"])[1] for one in model["pieces"]] == [
        str(one["calls"]) for one in model["pieces"]
    ]
    assert page.texts["h3"].count("Graph") == len(pieces)
    assert {one["key"] for one in cli.json("bench", "--against-log")} == {one["key"] for one in pieces}


def test_against_log_passes_a_default_and_needs_something_committed(cli):
    assert "committed" in cli("bench", "--against-log", code=1).stderr
    cli("tune", ADD_BIAS, "--trials", 1, "--threads", 1)
    [lead] = cli.json("bench", "--against-log")
    assert (lead["name"], lead["threads"], lead["lead"]) == ("add_bias", 1, "none")
    assert len(cli.json("bench", ADD_BIAS, ROW_SUM, "--against_log", code=1)) == 1
    cli("bench", ADD_BIAS, "--against-log", "--config", "default", code=2)
    cli("bench", code=2)


# The quick path waits too once $REGRESSED is set, and for twice as long as the default.
NAPPING = """
#include <stdlib.h>
#include <unistd.h>
// <script> stays text
extern "C" void nap(const float* x, float* y) {
  if (!QUICK || getenv("REGRESSED")) usleep(QUICK ? 4000 : 2000);
  for (int i = 0; i < 8; ++i) y[i] = 2 * x[i];
}
"""


def test_a_users_kernel_that_has_lost_its_lead_fails_the_check(cli):
    (cli.folder / "nap.cpp").write_text(NAPPING)
    spec = {
        "name": "nap",
        "kernel": {"source": "nap.cpp", "entry": "nap"},
        "knobs": {"QUICK": [0, 1]},
        "args": {"x": {"shape": [8]}, "y": {"shape": [8], "write_only": True}},
    }
    cli("tune", cli.write("nap.json", spec), "--trials", 2, "--threads", 1)
    (cli.folder / "nap.cpp").unlink()  # the store has it
    check = ["bench", "--against-log", "--num-iterations", 25]
    assert [lead["lead"] for lead in cli.json(*check)] == ["kept"]
    assert any(
        "// <script> stays text" in text for text in Page(cli("report", "--with-source").stdout).texts["pre"]
    )
    cli.env["REGRESSED"] = "1"
    assert "lost its lead" in cli(*check, code=1).stdout
