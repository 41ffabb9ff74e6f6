import tempfile

import pytest

from dotnet import Scenario


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A recording reaches every .NET process of the machine, whichever test has started it."""
    for item in items:
        if "dotnet" in item.fixturenames:
            item.add_marker("alone")


@pytest.fixture(scope="session")
def built_dotnet():
    return Scenario()


@pytest.fixture
def dotnet(world, built_dotnet):
    """The C# scenario. A runtime that is killed leaves its socket behind, so those go with it."""
    with tempfile.TemporaryDirectory(prefix="tailrace-test-", dir="/tmp") as sockets:
        world.env["TMPDIR"] = sockets
        yield built_dotnet
