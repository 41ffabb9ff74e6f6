"""What the deployment tests share. Each of these is slow to make, so it is made once."""

import pathlib
import shutil
import tempfile

import pytest

from containers import Image
from harness import ROOT
from hosts import Network
from tools import make_debian_root, run


@pytest.fixture(scope="session")
def scratch():
    """Unlike pytest's own directories, it is not kept: it grows to gigabytes."""
    path = pathlib.Path(tempfile.mkdtemp(prefix="tailrace-deploy-"))
    yield path
    run("rm", "-rf", "--one-file-system", path)


@pytest.fixture(scope="session")
def repository(scratch):
    """The git URL of the work tree as it is now, committed or not."""
    git = ["git", "--git-dir", scratch / "tailrace.git", "--work-tree", ROOT,
           "-c", "user.name=tests", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    run("git", "init", "--bare", scratch / "tailrace.git")
    run(*git, "add", "--all")
    run(*git, "commit", "--no-verify", "--message", "The work tree")
    return (scratch / "tailrace.git").as_uri()


@pytest.fixture(scope="session")
def clone(scratch, repository):
    run("git", "clone", repository, scratch / "a clone")
    return scratch / "a clone"


@pytest.fixture(scope="session")
def debian(scratch):
    """A tar file of a Debian root with nothing but apt."""
    return make_debian_root(scratch / "debian.tar")


@pytest.fixture(scope="session")
def image(scratch, debian, clone):
    image = Image(scratch / "buildah")
    try:
        image.build(debian, clone)
        yield image
    finally:
        image.remove()
        shutil.rmtree(image.storage)


@pytest.fixture
def network(world):
    network = Network(world)
    yield network
    network.close()


@pytest.fixture
def host(network):
    return network.add_host("host")
