"""How the server tells a quiet WebSocket from a dead one."""

import asyncio
import signal
import time

import pytest
import websockets

from test_subscribe import WebSocket, take
from wire import Link, numbered, numbers


def ignore_pings(client):
    pings = []
    client.socket.pong = lambda data: asyncio.sleep(0, pings.append(data))
    return pings


def last_seen(server):
    return {host["host"]: host["last_seen"] for host in server.get("/api/v1/hosts")["hosts"]}


@pytest.mark.long
def test_only_a_link_that_answers_no_ping_is_dropped(server):
    with Link(server, "quiet") as quiet, WebSocket(server, rate=100) as subscriber:
        ignore_pings(subscriber)
        began = time.monotonic()
        with Link(server, "dead") as dead:
            pings = ignore_pings(dead)
            before = last_seen(server)
            with pytest.raises(websockets.ConnectionClosed):
                while time.monotonic() < began + 60:
                    dead.down()
        assert time.monotonic() >= began + 30 and len(pings) == 1
        after = last_seen(server)
        assert after["quiet"] > before["quiet"] and after["dead"] == before["dead"]
        quiet.store(numbered(0, 1))
        assert numbers(take(subscriber, 1)) == [0]


@pytest.mark.long
def test_a_server_that_was_paused_drops_nobody_for_it(server):
    with Link(server) as link, WebSocket(server, rate=100) as subscriber:
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(31)
        server.process.send_signal(signal.SIGCONT)
        time.sleep(0.5)
        link.store(numbered(0, 1))
        assert numbers(take(subscriber, 1)) == [0]
