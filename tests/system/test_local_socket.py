"""The collector's socket among callers that are not our commands. Any user may be one."""

import contextlib
import resource
import select
import socket
import struct
import subprocess
import time

import pytest

from harness import PATIENCE_S, TAILRACE, cpu_seconds, open_files, wait_for
from importing import message

ASKING = b"\0SP\0\0\x30\0\0"
ANSWERING = b"\0SP\0\0\x31\0\0"
STATUS = message({3: 1})


def head(size, mark=1):
    return struct.pack(">BQ", mark, size)


def request(number, body):
    return head(4 + len(body)) + struct.pack(">I", 1 << 31 | number) + body


def read_reply(file):
    mark, size, number = struct.unpack(">BQI", file.read(13))
    assert mark == 1
    return number ^ 1 << 31, file.read(size - 4)


def is_closed(caller):
    with contextlib.suppress(ConnectionResetError):
        while caller.recv(4096):
            pass
    return True


@pytest.fixture
def call(collector):
    """Connects, and sends those bytes."""
    with contextlib.ExitStack() as callers:
        def connect(data):
            caller = callers.enter_context(socket.socket(socket.AF_UNIX))
            caller.connect(str(collector.run_dir / "collector.sock"))
            caller.settimeout(PATIENCE_S)
            caller.sendall(data)
            return caller

        yield connect


def restart_with_open_files(collector, count):
    collector.stop()
    with collector.world.limiting_files(count):
        collector.start()


def greeted(caller):
    assert caller.recv(8) == ANSWERING
    return caller


def readable(callers):
    return select.select(callers, [], [], 0)[0]


def ask(caller, body):
    caller.sendall(request(1, body))
    with caller.makefile("rb") as file:
        return read_reply(file)[1]


# Each has a collector of its own, since the log holds back a warning that repeats.
@pytest.mark.parametrize("data,words", [(b"GET / HTTP/1.1\r\n\r\n", "not from a nanomsg REQ"),
                                        (ASKING + head(4, mark=2), "other than a request"),
                                        (ASKING + head(0), "other than a request"),
                                        (ASKING + head(2**20 + 1), "limit of 1MiB"),
                                        (ASKING + head(2**64 - 1), "limit of 1MiB")],
                         ids=["greeting", "mark", "empty", "large", "vast"])
def test_a_caller_that_breaks_the_protocol_is_closed_alone(collector, call, data, words):
    assert is_closed(call(data)) and words in collector.log()
    assert collector.status()["host"] == "web1"


def test_a_request_that_is_vast_once_decoded_is_told_the_limit(call):
    assert b"limit of 16MiB decoded" in ask(greeted(call(ASKING)), message({1: b""}) * 500_000)


def test_requests_are_answered_in_order_however_they_are_cut_and_read(collector, call):
    caller = call(b"")
    for byte in ASKING + request(0, b"\xff"):
        caller.send(bytes([byte]))
    # Their replies are more than the socket holds, and wait while another caller is served.
    caller.sendall(b"".join(request(number, STATUS) for number in range(1, 1001)))
    assert collector.status()["host"] == "web1"
    with caller.makefile("rb") as file:
        assert file.read(8) == ANSWERING
        replies = [read_reply(file) for _ in range(1001)]
    assert [number for number, _ in replies] == list(range(1001))
    assert b"malformed" in replies[0][1] and all(b"web1" in body for _, body in replies[1:])


def test_past_32_mib_the_quietest_large_request_gives_way(collector, call):
    idle = greeted(call(ASKING))
    large = []
    for _ in range(31):
        large.append(greeted(call(ASKING + head(2**20))))
    large.append(greeted(call(ASKING + head(2**20 - 4096))))
    assert collector.status()["host"] == "web1"
    assert readable([idle, *large]) == []
    call(ASKING + head(8192))
    assert is_closed(large[0]) and "limit of 32MiB" in collector.log()
    assert b"web1" in ask(idle, STATUS)
    assert readable(large[1:]) == []


def test_past_a_quarter_of_the_open_files_a_newcomer_waits_for_a_quiet_caller(collector, call):
    restart_with_open_files(collector, 128)
    start = time.monotonic()
    callers = [greeted(call(ASKING)) for _ in range(32)]
    assert b"web1" in ask(callers[0], STATUS)
    before = cpu_seconds(collector.pid)
    newcomer = greeted(call(ASKING))
    assert time.monotonic() - start >= 1.5
    assert cpu_seconds(collector.pid) - before < 0.5
    assert b"web1" in ask(newcomer, STATUS)
    assert readable(callers) == [callers[1]] and is_closed(callers[1])
    assert "limit of 32 connections" in collector.log()


def test_more_emits_than_connections_store_each_event_once(world, server, collector):
    restart_with_open_files(collector, 128)
    stream = server.subscribe(q="kind=counter")
    emits = [world.spawn([TAILRACE, "emit"], stdin=subprocess.PIPE, bufsize=0) for _ in range(80)]
    for turn in range(3):
        for number, emit in enumerate(emits):
            emit.stdin.write(b'{"kind":"counter","name":"n","value":%d}\n' % (80 * turn + number))
        stream.take(80)
    wait_for(lambda: "socket:" not in " ".join(open_files(emits[0].pid).values()),
             "an idle emit to hang up")
    for emit in emits:
        emit.stdin.close()
    assert [emit.wait(PATIENCE_S) for emit in emits] == [0] * 80
    collector.flush()
    assert sorted(event["value"] for event in server.events("kind=counter")) == list(range(240))


def test_an_overdue_request_is_repeated_on_a_new_connection(world):
    with socket.socket(socket.AF_UNIX) as listener, contextlib.ExitStack() as links:
        listener.bind(str(world.run_dir / "collector.sock"))
        listener.listen()
        listener.settimeout(PATIENCE_S)
        flush = world.spawn([TAILRACE, "flush"])
        bodies = []
        while len(bodies) < 2:
            link = links.enter_context(listener.accept()[0])
            link.settimeout(PATIENCE_S)
            if link.recv(8) == ASKING:  # Otherwise it only looked whether we listen.
                link.sendall(ANSWERING)
                number, body = read_reply(links.enter_context(link.makefile("rb")))
                bodies.append(body)
        assert bodies[0] == bodies[1]
        link.sendall(request(number, message({3: {4: 1}})))
        assert flush.wait(PATIENCE_S) == 0


def test_a_lack_of_descriptors_is_no_busy_loop_and_passes(server, collector, call):
    wait_for(lambda: "connected to" in collector.log())
    limits = resource.prlimit(collector.pid, resource.RLIMIT_NOFILE)
    # Not so few that poll() would refuse its list.
    resource.prlimit(collector.pid, resource.RLIMIT_NOFILE, (8, limits[1]))
    caller = call(ASKING)
    wait_for(lambda: "cannot take a connection" in collector.log())
    before = cpu_seconds(collector.pid)
    caller.settimeout(0.5)
    with pytest.raises(TimeoutError):
        caller.recv(8)
    assert cpu_seconds(collector.pid) - before < 0.1
    resource.prlimit(collector.pid, resource.RLIMIT_NOFILE, limits)
    assert collector.status()["host"] == "web1"
    assert caller.recv(8) == ANSWERING


def test_something_else_in_the_sockets_place_is_named(world, server):
    (world.run_dir / "collector.sock").mkdir()
    result = world.tailrace("collector", "--url", server.url, check=False)
    assert result.returncode == 1
    assert "cannot listen on 'collector.sock' in the run directory: Is a directory" in result.stderr
