import tempfile

import pytest

from dotnet import Scenario


@pytest.fixture(scope="session")
def built_dotnet(tmp_path_factory):
    return Scenario(tmp_path_factory.mktemp("dotnet"))


@pytest.fixture
def dotnet(world, built_dotnet):
    """The C# scenario. A runtime that is killed leaves its socket behind, so those go with it."""
    with tempfile.TemporaryDirectory(prefix="tailrace-test-", dir="/tmp") as sockets:
        world.env["TMPDIR"] = sockets
        yield built_dotnet
