"""Where every tool is installed, as in CI, a test that skips for lack of one fails."""

import os

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(found, what): skips without an optional tool, but fails in CI")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        found, what = mark.args
        if not found:
            (pytest.fail if os.environ.get("AUTOTUNE_TEST_HAS_ALL_TOOLS") else pytest.skip)(
                f"it takes {what}"
            )
