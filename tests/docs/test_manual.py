"""The manual builds, its links lead somewhere, and its tutorials do what they say."""

import re
import subprocess
import sys

import pytest
from tutorial import ROOT, follow, readers_environment


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return readers_environment(tmp_path_factory.mktemp("installed"))


@pytest.mark.parametrize("path", sorted(ROOT.glob("docs/tutorials/*.md")), ids=lambda path: path.stem)
def test_a_tutorial_prints_what_its_page_shows(path, environment, tmp_path):
    outputs = follow(path.read_text(), tmp_path, environment)
    assert outputs
    for output in outputs:
        if output.words:
            assert output.words in output.shown, output.commands
            assert output.words in output.printed, output.commands
        else:
            assert output.printed == output.shown, output.commands


def test_the_site_builds_in_strict_mode(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert "Architecture" in (tmp_path / "architecture/index.html").read_text()


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_links_from_outside_the_site_lead_to_a_file_and_a_heading(name):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", (ROOT / name).read_text())
    assert links
    for file, anchor in links:
        target = ROOT / (file or name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in anchors, file
