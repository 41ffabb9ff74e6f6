"""The fixtures and marks of all the folders here. The helpers that they share are in `system`."""

import os
import pathlib
import random
import shutil
import sys
import tempfile

import pytest

sys.path.append(str(pathlib.Path(__file__).resolve().parent / "system"))
pytest.register_assert_rewrite("query_checks")

from disks import keep_mounts_private  # noqa: E402
from harness import World  # noqa: E402
from pki import TOKENS, Authority, write_tokens  # noqa: E402
from profiling import Profiler  # noqa: E402
from skips import missing  # noqa: E402


def is_worker(config):
    """Whether pytest-xdist runs other tests beside this process's."""
    return hasattr(config, "workerinput")


def pytest_configure(config):
    if is_worker(config) and os.geteuid() == 0:
        keep_mounts_private()


def pytest_collection_modifyitems(config, items):
    if is_worker(config):
        items.sort(key=lambda item: item.get_closest_marker("long") is None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        missing("root, to mount or to change user or namespace")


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
