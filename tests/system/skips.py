"""What becomes of a test that this machine cannot run."""

import os

import pytest


def missing(what):
    """Skips the test, or under TAILRACE_NO_SKIPS fails it."""
    __tracebackhide__ = True  # So that the report names the caller.
    stop = pytest.fail if os.environ.get("TAILRACE_NO_SKIPS") else pytest.skip
    stop(f"needs {what}")
