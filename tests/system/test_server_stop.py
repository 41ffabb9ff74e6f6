"""On SIGTERM the server finishes what it has taken, and says goodbye."""

import ctypes
import json
import os
import socket
import time

import pytest
import websockets

from harness import open_files, wait_for
from wire import Link, Socket, numbered, numbers, store

GOING_AWAY = 1001
SYS_PIDFD_GETFD = 438


@pytest.fixture(params=["server", "secure_server"])
def either(request):
    return request.getfixturevalue(request.param)


def test_all_that_is_stored_has_been_acknowledged(either):
    with Link(either) as link:
        frames = [link.source.frame(numbered(100 * i, 100)) for i in range(300)]
        for frame in frames:
            link.up(frame=frame)
        either.process.terminate()
        assert link.await_close() == (GOING_AWAY, "it is stopping")
    either.stop()
    acknowledged = link.marks.get(link.source.stream, 0)
    assert numbers(either.start().events()) == list(range(100 * acknowledged))


def test_a_subscriber_that_is_behind_still_gets_all(either):
    with Socket(either.ws_url + "/api/v1/subscribe", ssl=either.context,
                extra_headers=either.headers()) as subscriber:
        subscriber.receive()
        store(either, *(numbered(100 * i, 100, padding=100) for i in range(50)))
        either.process.terminate()
        got = []
        with pytest.raises(websockets.ConnectionClosed) as closed:
            while True:
                got += numbers(json.loads(subscriber.receive())["events"])
    assert got == list(range(5000)) and closed.value.rcvd.code == GOING_AWAY


def test_an_import_under_way_may_finish_while_new_requests_are_turned_away(server):
    host, port = server.options["listen"].split(":")

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) == 0

    with server.connect() as idle, server.connect() as upload:
        upload.sendall(b"POST /api/v1/import HTTP/1.1\r\nContent-Length: 12\r\n"
                       b"Expect: 100-continue\r\n\r\n")
        assert b" 100 " in upload.recv(100)
        server.process.terminate()
        wait_for(lambda: not is_listening(), "the port to close")
        idle.sendall(b"GET /readyz HTTP/1.1\r\n\r\n")
        assert b" 503 " in idle.recv(1000)
        upload.sendall(b'{"name":"a"}')
        assert b'"events":1' in upload.makefile("rb").read()
    server.stop()
    assert len(server.start().events("name=a")) == 1


def test_a_client_that_takes_nothing_does_not_hold_the_server(server):
    with Socket(server.ws_url + "/api/v1/subscribe"):
        store(server, [{"name": "x" * 100_000}] * 400)
        server.stop()
    assert len(server.start().events()) == 400


def test_server_sent_events_end_with_their_last_chunk(either):
    stream = either.subscribe()
    stream.message()
    either.stop()
    assert stream.response.read().strip() == b""


def shrink_send_buffers(server):
    """Loopback's would take a whole answer at once. Connections inherit the listener's."""
    process = os.pidfd_open(server.pid)
    for number, target in open_files(server.pid).items():
        if target.startswith("socket:"):
            copy = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, process, number, 0)
            with socket.socket(fileno=copy) as theirs:
                if theirs.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                    theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    os.close(process)


def test_an_answer_that_is_still_in_the_tls_tunnel_arrives_whole(secure_server):
    server = secure_server
    shrink_send_buffers(server)
    store(server, [{"name": "x" * 100_000}])
    plain = socket.socket()
    plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
    plain.connect(("127.0.0.1", int(server.url.rsplit(":", 1)[1])))
    with server.context.wrap_socket(plain, server_hostname="localhost") as client:
        client.sendall(f"GET /api/v1/events HTTP/1.0\r\nAuthorization: Bearer {server.token}"
                       "\r\n\r\n".encode())
        reader = client.makefile("rb")
        assert b" 200 " in reader.readline()
        server.process.terminate()
        time.sleep(0.2)  # A slow reader.
        assert len(json.loads(reader.read().split(b"\r\n\r\n")[1])["events"]) == 1
