"""The collector's socket among callers that are not our commands. Any user may be one."""

import contextlib
import resource
import socket
import struct
import subprocess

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


def test_a_caller_that_breaks_the_protocol_is_closed_alone(collector, call):
    for data, words in [(b"GET / HTTP/1.1\r\n\r\n", "not from a nanomsg REQ"),
                        (ASKING + head(4, mark=2), "other than a request"),
                        (ASKING + head(0), "other than a request"),
                        (ASKING + head(2**20 + 1), "limit of 1MiB"),
                        (ASKING + head(2**64 - 1), "limit of 1MiB")]:
        assert is_closed(call(data)) and words in collector.log()
    assert collector.status()["host"] == "web1"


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


@pytest.mark.parametrize("count,data", [(300, ASKING), (40, ASKING + head(2**20) + bytes(1000))],
                         ids=["connections", "bytes"])
def test_the_quietest_give_way_and_an_emit_among_them_loses_nothing(world, server, collector, call,
                                                                    count, data):
    emit = world.spawn([TAILRACE, "emit"], stdin=subprocess.PIPE, bufsize=0)
    stream = server.subscribe(q="kind=counter")
    emit.stdin.write(b'{"kind":"counter","name":"n","value":1}\n')
    stream.take(1)
    before = len(open_files(collector.pid))
    callers = [call(data) for _ in range(count)]
    assert is_closed(callers[0]) and "closing the quietest" in collector.log()
    wait_for(lambda: len(open_files(collector.pid)) < before + count - 5)
    emit.communicate(b'{"kind":"counter","name":"n","value":2}\n', PATIENCE_S)
    collector.flush()
    assert emit.returncode == 0
    assert [event["value"] for event in server.events("kind=counter")] == [1, 2]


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
