"""An S3 that stands in for the user's own."""

import subprocess

from harness import wait_for
from tools import seaweedfs

S3_KEYS = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "only/for+the/tests/5c1d0e7a9b3f"}


def start_s3(world, address, enter=()):
    """On port 8333, in a network namespace: that of `world`, or the one that the command `enter`
    leads to. Returns a function that waits until it answers."""
    directory = world.path / "s3"
    directory.mkdir()
    sockets = world.path / "s3-sockets"
    sockets.mkdir()
    # It has no setting for where most of its sockets go.
    world.spawn([*enter, "bwrap", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev",
                 "--bind", sockets, "/tmp", "--bind", directory, "/srv",
                 "--ro-bind", seaweedfs(), "/opt", "--chdir", "/srv",
                 "/opt/bin/weed", "server", "-dir=/srv", "-ip=127.0.0.1", "-master.peers=none",
                 "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=64",
                 "-s3", f"-s3.ip.bind={address}"],
                env=S3_KEYS, stderr=subprocess.DEVNULL)
    ask = [*enter, "curl", "--fail", "--noproxy", "*", f"http://{address}:8333/healthz"]
    return lambda: wait_for(lambda: world.run(ask, check=False).returncode == 0, "S3")
