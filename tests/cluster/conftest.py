"""One NATS of three nodes and one S3 serve all tests. Each test's cluster has its own name."""

import pytest

from clusters import Cluster
from jetstream import Nats
from pki import Authority
from seaweed import SECRET_KEY, Seaweed


@pytest.fixture(scope="session")
def nats(tmp_path_factory):
    with Nats(tmp_path_factory.mktemp("nats")) as nats:
        yield nats


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """It has TLS too, and the key id `reader` may not write."""
    authority = Authority(tmp_path_factory.mktemp("s3-tls"))
    reader = {"name": "reader", "actions": ["Read", "List"],
              "credentials": [{"accessKey": "reader", "secretKey": SECRET_KEY}]}
    with Seaweed(tmp_path_factory.mktemp("s3"), authority.issue("IP:127.0.0.1"), [reader]) as s3:
        s3.authority = authority
        yield s3
    for volume in s3.path.glob("*.dat"):
        volume.unlink()


@pytest.fixture
def own_nats(world):
    """For a test that harms it. cluster(nats=own_nats) uses it."""
    return world.afterwards.enter_context(Nats(world.path, is_relayed=True))


@pytest.fixture
def cluster(request, world, s3):
    """cluster(3, roll_size="1MiB") starts so many servers with these flags, and returns their
    Cluster. Nodes of NATS that the test leaves dead or paused are brought back after it."""
    def start(count=3, nats=None, **options):
        made = Cluster(world, nats or request.getfixturevalue("nats"), s3, **options)
        world.afterwards.callback(made.remove_objects if nats else made.remove)
        for _ in range(count):
            made.add()
        return made

    return start
