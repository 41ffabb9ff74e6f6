"""One Chromium serves all the tests. Each has its own server, and so its own origin."""

import pytest

from browser import Browser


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
