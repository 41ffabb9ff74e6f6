"""What anybody can do to the port, with no token: odd, long and slow heads, and many sockets."""

import ctypes
import ctypes.util
import itertools
import json
import select
import socket
import time

import pytest

from harness import (PATIENCE_S, SANITIZED, cpu_seconds_in, memory_kib, open_files,
                     raise_file_limit, wait_for)
from wire import Link, numbered, numbers, store

HEALTH = b"GET /healthz HTTP/1.1\r\n\r\n"


def last_answer(client):
    """Its status and its JSON. The server must close after it."""
    with client, client.makefile("rb") as reader:
        head, _, body = reader.read().partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)


def assert_refused(client, status, words):
    got, answer = last_answer(client)
    assert got == status and words in answer["error"]["message"], answer


@pytest.fixture
def cramped(world):
    """With 256 open files, 32 sockets may wait for a request, and 32 stall in an answer."""
    with world.limiting_files(256):
        return world.server()


def names_near_the_librarys():
    library = ctypes.CDLL(ctypes.util.find_library("websockets"))
    library.lws_token_to_string.restype = ctypes.c_char_p
    tokens = itertools.takewhile(lambda token: token is not None,
                                 map(library.lws_token_to_string, itertools.count()))
    known = {token.strip(b": \r\n") for token in tokens}
    near = {name[:size] for name in known for size in range(1, len(name) + 1)}
    meant = {b"content-length", b"transfer-encoding", b"content-encoding", b"host", b"origin",
             b"sec-websocket-origin"}
    return sorted((near | {name + b"-x" for name in known}) - meant)


def test_no_name_of_a_header_hides_the_next_or_passes_for_something_else(server):
    names = names_near_the_librarys()
    assert {b"x-auth", b"if", b"uri-args", b"delete-x"} < set(names)
    for name in names:
        client = server.connect(b"POST /api/v1/import HTTP/1.1\r\n%s: a=b\r\n"
                                b"Content-Length: 1\r\n\r\n{" % name.title())
        status, answer = last_answer(client)
        assert status == 400 and "line 1" in answer["error"]["message"], (name, answer)


@pytest.mark.parametrize("head, status, words", [
    (b"GET / HTTP/1.1\r\nA: " + b"a" * (20 << 20), 431, "limit of 64KiB"),
    (b"GET /?" + b"a&" * 100 + b" HTTP/1.1\r\n\r\n", 400, "limit of about 80 parameters"),
    (b"GET /%zz HTTP/1.1\r\n\r\n", 400, "two hex digits"),
    (b"GET /healthz/%00/.. HTTP/1.1\r\n\r\n", 400, "%00"),
    (b"CONNECT localhost:1 HTTP/1.1\r\nUpgrade: websocket\r\n\r\n", 400, "unknown method"),
    (b"BREW / HTTP/1.1\r\n\r\n", 400, "unknown method"),
    (b"GET /\r\n\r\n", 400, "HTTP/1.1"),
    (b"GET / HTTP/1.1\r\nA\r\nB: c\r\n\r\n", 400, "line 2"),
    (b"GET / HTTP/1.1\r\nA: b\r\n \r\nOrigin: x\r\n\r\n", 400, "line 3"),
    (b"GET / HTTP/1.1\r\nContent-Length : 1\r\n\r\n", 400, "line 2"),
    (b"\x16\x03\x01\x02", 400, "not a request"),
], ids=lambda value: str(value)[:30])
def test_a_head_that_cannot_be_read_is_told_why_and_leaves_no_socket(server, head, status, words):
    before = len(open_files(server.pid))
    assert_refused(server.connect(head), status, words)
    wait_for(lambda: len(open_files(server.pid)) <= before, "the socket to close")


def test_a_head_may_fill_its_limit_come_byte_by_byte_and_have_bare_line_feeds(server):
    start = b"GET /healthz HTTP/1.1\r\nConnection: close\r\n" + b"a1: b\r\n" * 9000 + b"Cookie: "
    full = start.ljust(65536 - 4, b"x") + b"\r\n\r\n"
    assert last_answer(server.connect(full)) == (200, {"status": "ok"})
    client = server.connect()
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in b"\r\nGET /healthz HTTP/1.0\nHost: x\n\n":
        client.sendall(bytes([byte]))
        time.sleep(0.002)
    assert last_answer(client) == (200, {"status": "ok"})


def test_a_head_has_ten_seconds_however_it_trickles(server):
    silent = server.connect()
    first = server.connect(b"GET /healthz HTTP/1.1\r\nA: ")
    second = server.connect(HEALTH)
    wait_for(lambda: b'"ok"' in second.recv(1000), "the first answer")
    second.sendall(b"G")
    deadline = time.monotonic() + PATIENCE_S
    while not select.select([first], [], [], 0.5)[0]:
        assert time.monotonic() < deadline
        first.sendall(b"a")
    for client in [first, second]:
        assert_refused(client, 408, "limit of 10s")
    assert silent.recv(1) == b""


def test_sockets_that_send_no_request_give_way_to_those_that_do(cramped):
    with Link(cramped) as link:
        oldest = cramped.connect(b"GET /")
        for _ in range(80):
            cramped.connect(b"GET /")
        assert cramped.get("/healthz") == {"status": "ok"}
        assert_refused(oldest, 503, "limit of 32 connections")
        link.store(numbered(0, 1))
    store(cramped, numbered(1, 1))
    assert numbers(cramped.events()) == [0, 1]


def test_a_crowd_that_is_larger_than_the_room_for_waiting_is_all_served(cramped):
    clients = [cramped.connect() for _ in range(100)]
    for client in clients:
        client.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
    assert [last_answer(client)[0] for client in clients] == [200] * 100


def test_sockets_that_stall_in_an_answer_give_way(cramped):
    before = len(open_files(cramped.pid))
    for _ in range(100):
        client = cramped.connect(b"POST /healthz HTTP/1.1\r\nContent-Length: 9\r\n\r\n")
        assert b" 405 " in client.recv(1000)
    wait_for(lambda: cramped.get("/healthz") and len(open_files(cramped.pid)) <= before + 33,
             "the stalled sockets to be closed", timeout=30)


def test_the_last_open_files_are_kept_for_the_store(cramped):
    with Link(cramped) as link:
        subscribers = []
        while b" 200 " in (answer := cramped.connect(b"GET /api/v1/subscribe HTTP/1.1\r\n\r\n")
                           .recv(1000)):
            subscribers.append(cramped.world.streams[-1])
        assert b" 503 " in answer and b"limit of 256 open files" in answer
        link.store(numbered(0, 1))
    for subscriber in subscribers:
        subscriber.close()
    wait_for(lambda: len(open_files(cramped.pid)) < 100, "the subscribers to leave")
    assert numbers(cramped.events()) == [0]


def test_subscriptions_are_limited_and_so_is_the_memory_of_all_who_wait(server):
    raise_file_limit()
    request = b"GET /api/v1/subscribe HTTP/1.0\r\n\r\n"
    for _ in range(10):
        for client in [server.connect(request) for _ in range(200)]:
            assert b" 200 " in client.recv(1000)
    assert_refused(server.connect(request), 503, "limit of 2000 subscriptions")
    for _ in range(4000):
        server.connect(b"GET /" + b"a" * 60000)
    assert server.get("/healthz") == {"status": "ok"}
    assert SANITIZED or memory_kib(server.pid, "VmHWM") < 200 << 10


def test_answers_that_nobody_takes_are_limited(server):
    store(server, [{"name": "x" * 100_000}] * 300)
    for _ in range(30):
        answer = server.connect(b"GET /api/v1/events?limit=300 HTTP/1.1\r\n\r\n").recv(1000)
        if b" 200 " not in answer:
            break
    assert b" 503 " in answer and b"limit of 256MiB" in answer
    assert SANITIZED or memory_kib(server.pid, "VmHWM") < 400 << 10
    assert len(server.get("/api/v1/events", limit=1)["events"]) == 1


def test_a_request_behind_an_unread_answer_costs_nothing_and_is_served_next(server):
    store(server, *(numbered(100 * i, 100, padding=4000) for i in range(20)))
    client = server.connect(b"GET /api/v1/events?limit=2000 HTTP/1.1\r\n\r\n"
                            b"POST /api/v1/import HTTP/1.1\r\nContent-Length: 12\r\n\r\n"
                            b'{"name":"a"}')
    select.select([client], [], [], PATIENCE_S)

    wait_for(lambda: cpu_seconds_in(server.pid, 0.2) < 0.002, "the server to rest", timeout=20)
    with client.makefile("rb") as reader:
        answers = reader.read()
    assert answers.count(b"HTTP/1.1 200 ") == 2 and b'"events":1' in answers[-1000:]
