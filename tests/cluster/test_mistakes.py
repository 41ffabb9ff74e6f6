"""What a new user gets wrong, and is then told."""

import signal

import pytest

from harness import PATIENCE_S, Daemon, wait_for
from jetstream import Nats
from ports import free_port


def start_waiting(world, command, nats_url):
    options = {"listen": "127.0.0.1:0", "data": world.path / "data", "nats": nats_url,
               "s3": f"http://127.0.0.1:{free_port()}/tests"}
    daemon = Daemon(world, command, options)
    daemon.launch("waiting up to 30s to join the cluster.*\n")
    return daemon


def interrupt(daemon, number):
    process, daemon.process = daemon.process, None
    process.send_signal(number)
    # Left alone, it would wait for 30 s.
    assert process.wait(min(PATIENCE_S, 20)) == 1, daemon.log()


@pytest.mark.parametrize("command, number", [("server", signal.SIGTERM), ("up", signal.SIGINT)])
def test_a_signal_ends_the_wait_to_join(world, command, number):
    daemon = start_waiting(world, command, f"nats://127.0.0.1:{free_port()}")
    interrupt(daemon, number)
    assert "cannot join the cluster 'tailrace': cannot connect to NATS" in daemon.log()
    result = world.tailrace("verify", world.path / "data", check=False)
    assert result.returncode == 1 and "only the caches of a cluster's server" in result.stderr


def test_a_nats_without_jetstream_is_named(world):
    [node] = Nats(world.path, 1).nodes
    (node.path / "nats.conf").write_text(f"listen: 127.0.0.1:{node.port}\n")
    world.afterwards.callback(node.kill)
    node.launch()
    wait_for(lambda: "Server is ready" in node.log(), "NATS to start")
    daemon = start_waiting(world, "server", node.url)
    interrupt(daemon, signal.SIGTERM)
    assert "JetStream may be off" in daemon.log()


def test_a_founding_that_runs_out_of_room_names_the_streams_that_it_leaves(world, s3):
    nats = world.afterwards.enter_context(Nats(world.path, 1))
    # The node may store 1 TiB, which is two of these streams.
    result = world.tailrace("server", "--listen", "127.0.0.1:0", "--nats", nats.urls, "--s3",
                            s3.url("roomless"), "--replicas", "1", "--partitions", "3",
                            "--stream-size", "1200GiB", env=s3.env, check=False)
    assert result.returncode == 2 and "insufficient storage" in result.stderr
    assert "up to 'tailrace-1' stay as they were made, so delete those" in result.stderr
    assert result.stderr.endswith("other settings\n")

    options = {"listen": "127.0.0.1:0", "nats": nats.urls, "s3": s3.url("roomless"), "replicas": 1}
    world.env.update(s3.env)
    retry = Daemon(world, "server", options)
    retry.launch("'tailrace-0' is there already, with other settings")
    for stream in ["tailrace-0", "tailrace-1"]:
        nats.delete_stream(stream)
    wait_for(lambda: "listening on" in retry.log(), "the founding")
    retry.stop()
    alone = Daemon(world, "server", {"listen": "127.0.0.1:0"})
    alone.launch("(?s)has been a cluster server.*listening on")
