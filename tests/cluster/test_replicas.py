"""One node of NATS that has been apart from the others misleads no server."""

import contextlib

import pytest
import websockets

from harness import wait_for
from wire import Link, Source, numbered, numbers


def store_in_the_end(server, events):
    """As a collector does, which sends a frame until it is acknowledged."""
    def try_storing():
        with contextlib.suppress(websockets.ConnectionClosed), Link(server) as link:
            link.up(frame=frame)
            link.await_ack(source)
            return True
        return False

    source = Source()
    frame = source.frame(events)
    wait_for(try_storing, "an acknowledgement")


def test_a_server_leaves_a_node_that_is_cut_off_from_the_others(cluster, own_nats):
    [server] = cluster(1, own_nats, partitions=1)
    [node] = [node for node in own_nats.nodes if node.monitor("varz")["connections"]]
    node.to_peers.silence()
    store_in_the_end(server, numbered(0, 1))
    server.await_ready()
    assert numbers(server.events()) == [0]


def test_no_server_reads_what_a_leader_logged_just_before_it_died(cluster, own_nats):
    """That node keeps the message, in place of the first that the next leader acknowledges."""
    servers = cluster(2, own_nats, partitions=1)
    stream = f"{servers.name}-0"
    store_in_the_end(servers[0], numbered(0, 1))
    former = servers.leader(0)
    former.to_peers.silence()
    with pytest.raises(TimeoutError):
        own_nats.exchange(f"{servers.name}.log.0", b"never committed", former)
    former.kill()
    former.to_peers.refuse()
    for number in range(1, 6):
        store_in_the_end(servers[number % 2], numbered(number, 1))
    former.to_peers.mend()
    former.start()

    def check_newcomers():
        for _ in range(3):
            newcomer = servers.add()
            newcomer.await_ready()
            assert numbers(newcomer.events()) == list(range(6))
            newcomer.stop()

    def is_leading():
        if servers.leader(0) is not former:
            own_nats.api(f"STREAM.LEADER.STEPDOWN.{stream}")
        return servers.leader(0) is former

    check_newcomers()
    wait_for(is_leading, "the former leader to lead again")
    servers.await_trimming()
    check_newcomers()
    for server in servers[:2]:
        server.await_ready()
        assert numbers(server.events()) == list(range(6))
