import os
import pathlib
import random
import shutil
import tempfile

import pytest

from dotnet import Scenario
from harness import World
from pki import TOKENS, Authority, write_tokens
from profiling import Profiler

pytest.register_assert_rewrite("query_checks")


def pytest_configure(config):
    config.addinivalue_line("markers", "root: needs root, to mount or to change user or namespace")


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        stop = pytest.fail if os.environ.get("TAILRACE_NO_SKIPS") else pytest.skip
        stop("needs root, to mount or to change user or namespace")


@pytest.fixture
def world(tmp_path):
    run_dir = pathlib.Path(tempfile.mkdtemp(prefix="tailrace-test-", dir="/dev/shm"))
    run_dir.chmod(0o1777)
    world = World(tmp_path, run_dir)
    try:
        yield world
        world.close()
    finally:
        shutil.rmtree(run_dir, ignore_errors=True)


@pytest.fixture
def chance():
    seed = int(os.environ.get("TAILRACE_TEST_SEED", "1"))
    print(f"TAILRACE_TEST_SEED={seed}")
    return random.Random(seed)


@pytest.fixture
def server(world):
    return world.server()


@pytest.fixture
def collector(world, server):
    return world.collector(server)


@pytest.fixture
def authority(world):
    return Authority(world.path)


@pytest.fixture
def secure_server(world, authority):
    """With TLS and the tokens of pki.py. Its methods ask as an admin."""
    server = world.server(tokens=write_tokens(world.path / "tokens"), **authority.issue())
    server.token = TOKENS["admin"]
    server.context = authority.context()
    return server


@pytest.fixture
def profiler(world, server, collector):
    return Profiler(world, server, collector)


@pytest.fixture(scope="session")
def built_dotnet(tmp_path_factory):
    return Scenario(tmp_path_factory.mktemp("dotnet"))


@pytest.fixture
def dotnet(world, built_dotnet):
    """The C# scenario. A runtime that is killed leaves its socket behind, so those go with it."""
    with tempfile.TemporaryDirectory(prefix="tailrace-test-", dir="/tmp") as sockets:
        world.env["TMPDIR"] = sockets
        yield built_dotnet
