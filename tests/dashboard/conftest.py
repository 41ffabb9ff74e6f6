"""One Chromium serves all the tests. Each has its own server, and so its own origin."""

import importlib.util
import pathlib
import sys

import pytest

SYSTEM = pathlib.Path(__file__).resolve().parents[1] / "system"
sys.path.append(str(SYSTEM))

from browser import Browser  # noqa: E402

spec = importlib.util.spec_from_file_location("system_conftest", SYSTEM / "conftest.py")
system = importlib.util.module_from_spec(spec)
spec.loader.exec_module(system)
world, chance, server, collector = system.world, system.chance, system.server, system.collector


@pytest.fixture(scope="session")
def chromium():
    browser = Browser()
    yield browser
    browser.close()


@pytest.fixture
def page(world, chromium):
    """Fails a test that leaves an error or a warning in the console."""
    yield chromium
    try:
        chromium.screenshot(world.path / "last.png")
        assert chromium.console() == []
    finally:
        chromium.reset()
