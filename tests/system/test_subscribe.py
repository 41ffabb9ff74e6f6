"""Subscriptions over WebSocket and SSE."""

import base64
import json
import os
import random
import re
import subprocess
import sys
import urllib.parse

import pytest
import websockets

from harness import ROOT, SANITIZED, cpu_seconds_in, descriptors, memory_kib, wait_for
from wire import T0, Link, Socket, batch, batch_pb2, numbered, numbers, store

PATH = "/api/v1/subscribe"


class WebSocket(Socket):
    def __init__(self, server, subprotocols=None, **parameters):
        super().__init__(server.address(PATH, **parameters).replace("http", "ws", 1), subprotocols)

    def message(self):
        return json.loads(self.receive())


def subscribe(server, transport, **parameters):
    if transport == "sse":
        return server.subscribe(**parameters)
    stream = WebSocket(server, **parameters)
    server.world.streams.append(stream)
    return stream


def take(stream, count):
    events = []
    while len(events) < count:
        events += stream.message()["events"]
    return events


def sse_fields(server, headers=None, **parameters):
    """Yields each message's fields."""
    connection = server.connection()
    target = PATH + "?" + urllib.parse.urlencode(parameters)
    connection.request("GET", target, headers=headers or {})
    response = connection.getresponse()
    assert response.getheader("Content-Type") == "text/event-stream"
    while True:
        yield dict(line.decode().strip().split(": ", 1) for line in iter(response.readline, b"\n"))


both_transports = pytest.mark.parametrize("transport", ["sse", "websocket"])


@both_transports
def test_a_subscription_starts_now_with_a_cursor_and_follows_the_filter(server, transport):
    store(server, numbered(0, 10))
    stream = subscribe(server, transport, q="value>=5 and value!=12")
    first = stream.message()
    assert first["events"] == [] and first["cursor"] and "gap" not in first
    store(server, numbered(10, 2), numbered(12, 1), numbered(13, 1))
    assert numbers(take(stream, 3)) == [10, 11, 13]


@both_transports
def test_reconnecting_with_the_cursor_gives_each_event_once_as_a_query_does(world, transport):
    server = world.server(roll_size="256KiB")
    rng = random.Random(5)
    wanted = {"q": "name=a or value<100", "from_": "2027-01-15T08:00:00.000001Z"}
    stream = subscribe(server, transport, **wanted)
    seen, cursor, stored = [], stream.message()["cursor"], 0

    def reconnect_and_read():
        nonlocal stream, cursor
        stream.close()
        stream = subscribe(server, transport, q=wanted["q"], cursor=cursor)
        for _ in range(2):
            message = stream.message()
            seen.extend(message["events"])
            cursor = message["cursor"]

    for turn in range(12):
        events = numbered(stored, rng.choice([1, 40, 12000]), padding=8)
        for event in events:
            event.update(name=rng.choice("ab"), time=T0 + rng.randrange(5000))
        events[-1].update(name="a", time=T0 + 1000)
        stored += len(events)
        store(server, events)
        if turn % 4 == 3:
            server.kill()
            server.start()
        reconnect_and_read()
    expected = sorted(server.events(**wanted), key=lambda event: event["value"])
    while len(seen) < len(expected):
        reconnect_and_read()
    assert len(expected) > 10000 and seen == expected


def test_last_event_id_resumes_and_overrides_the_first_url(server):
    store(server, numbered(0, 3))
    messages = sse_fields(server, **{"from": "0"})
    start, last = next(messages), next(messages)
    assert last["id"] == json.loads(last["data"])["cursor"]
    store(server, numbered(3, 1))
    messages = sse_fields(server, {"Last-Event-ID": last["id"]}, cursor=start["id"])
    next(messages)
    assert numbers(json.loads(next(messages)["data"])["events"]) == [3]


def open_without_reading(server, transport):
    upgrade = ("Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
               f"Sec-WebSocket-Key: {'A' * 22}==\r\n") if transport == "websocket" else ""
    head = f"GET {PATH}?from=0 HTTP/1.1\r\nHost: 127.0.0.1\r\n{upgrade}\r\n"
    client = server.connect(head.encode())
    assert re.match(rb"HTTP/1.1 (101|200)", client.recv(12))


@both_transports
def test_one_that_never_reads_slows_nobody_grows_no_memory_and_pins_no_file(world, transport):
    server = world.server(keep_size="8MiB")
    for _ in range(4):
        open_without_reading(server, transport)
    reader = server.subscribe(q="name=probe")
    bulk = numbered(0, 20000, padding=8)
    body = batch(bulk)

    def flood(link, rounds):
        for number in range(rounds):
            link.up(frame=link.source.frame(bulk, body=body))
            link.store(numbered(number, 1, name="probe"))
            assert numbers(reader.take(1)) == [number]

    with Link(server) as link:
        flood(link, 20)
        before_kib = memory_kib(server.pid)
        flood(link, 80)  # 200 MB of JSON for each of them.
    assert SANITIZED or memory_kib(server.pid) - before_kib < 8 * 1024
    fds = f"/proc/{server.pid}/fd"
    assert not [fd for fd in os.listdir(fds) if "deleted" in os.path.realpath(f"{fds}/{fd}")]


@both_transports
def test_a_subscriber_that_pauses_goes_on_where_it_was_in_messages_under_1_mib(server, transport):
    stream = subscribe(server, transport)
    store(server, *(numbered(i * 3000, 3000, padding=250) for i in range(8)))
    store(server, numbered(24000, 1, padding=100_000), numbered(24001, 1, padding=450_000))
    events = []
    while len(events) < 24002:
        message = stream.message()
        assert len(json.dumps(message, separators=",:")) < 1 << 20
        events += message["events"]
    assert numbers(events) == list(range(24002))


def test_a_reader_that_retention_overtook_is_told_of_the_gap_once(world):
    server = world.server(keep_size="256KiB")
    cursor = server.subscribe().message()["cursor"]
    store(server, *(numbered(10 * i, 10, padding=1000) for i in range(60)))
    kept = numbers(server.events())
    stream = server.subscribe(cursor=cursor)
    assert stream.message()["gap"] is True
    events = []
    while numbers(events[-1:]) != kept[-1:]:
        message = stream.message()
        assert "gap" not in message and message["events"]
        events += message["events"]
    # Sealing needs room, so one more segment may have gone in between.
    first = numbers(events)[0]
    assert 0 < kept[0] <= first <= numbers(server.events())[0]
    assert numbers(events) == list(range(first, 600))
    assert "gap" not in server.subscribe(from_="0").message()


@pytest.mark.long
def test_a_quiet_subscription_gets_fresh_cursors_and_a_silent_link_is_closed(server):
    streams = [subscribe(server, transport, q="nmae=x") for transport in ("sse", "websocket")]
    firsts = [stream.message() for stream in streams]
    with Link(server, hello=False) as silent:
        store(server, numbered(0, 5))
        for stream, first in zip(streams, firsts):
            message = stream.message()
            assert message["events"] == [] and message["cursor"] != first["cursor"]
            assert "nmae" in message["warnings"][0]
        assert silent.await_close() == (1008, "no Hello came within 10s")


def test_bad_parameters_are_the_same_400_on_both_transports(world, server):
    other = world.server(data=world.path / "other")
    foreign = other.subscribe().message()["cursor"]
    for parameters, words in [({"cursor": "abc"}, "not a cursor"),
                              ({"cursor": foreign}, "another store"),
                              ({"q": "dur>"}, "column"), ({"from_": "soon"}, "from"),
                              ({"format": "xml"}, "json or proto"), ({"to": "now"}, "unknown")]:
        status, body = server.request(PATH, **parameters)
        assert status == 400 and words in json.loads(body)["error"]["message"]
        with pytest.raises(websockets.InvalidStatusCode, match="400"):
            WebSocket(server, **parameters)
    with pytest.raises(websockets.InvalidStatusCode, match="400"):
        WebSocket(server, subprotocols=["chat"])
    with WebSocket(server, subprotocols=["chat", "tailrace.v1"]) as stream:
        assert stream.socket.subprotocol == "tailrace.v1" and stream.message()["cursor"]


def test_subscribers_that_leave_are_let_go_at_once(server):
    before = descriptors(server.pid)
    for transport in ["sse", "websocket"] * 10:
        stream = subscribe(server, transport)
        stream.message()
        stream.close()
    wait_for(lambda: descriptors(server.pid) == before, "the sockets to close", timeout=8)


def test_unfiltered_protobuf_is_the_senders_own_batch_on_both_transports(server):
    events = numbered(0, 100)
    store(server, events)
    with WebSocket(server, format="proto", from_="0") as stream:
        over_websocket = [stream.receive(), stream.receive()]
    messages = sse_fields(server, format="proto", **{"from": "0"})
    assert [base64.b64decode(next(messages)["data"]) for _ in range(2)] == over_websocket
    assert batch_pb2.Delivery.FromString(over_websocket[1]).batches == [batch(events)]


def count_protobuf_events(server, least):
    messages, count = sse_fields(server, format="proto", **{"from": "0"}), 0
    while count < least:
        data = next(messages)["data"]
        assert len(data) < 1 << 20
        delivery = batch_pb2.Delivery.FromString(base64.b64decode(data))
        count += sum(batch_pb2.Batch.FromString(one).count for one in delivery.batches)
    return count


def test_a_batch_too_large_for_base64_is_split(server):
    store(server, numbered(0, 900, padding=1000))
    assert count_protobuf_events(server, 900) == 900


def seal(server):
    server.stop()
    server.start().await_sealing()


def test_sealed_blocks_come_whole_in_messages_under_1_mib_in_both_formats(server):
    # So many strings are each block's own, and too much for one message.
    events = numbered(0, 40000, padding=60)
    store(server, *(events[first:first + 4000] for first in range(0, len(events), 4000)))
    seal(server)
    streams = [subscribe(server, "sse", from_="0") for _ in range(2)]
    for stream in streams:
        assert [(event["value"], event["attrs"]) for event in take(stream, len(events))] == [
            (event["value"], event["attrs"]) for event in events]
    assert count_protobuf_events(server, len(events)) == len(events)


@pytest.mark.parametrize("is_sealed", [False, True])
@pytest.mark.parametrize("q", ["", "name!=drop"])
def test_the_python_client_in_the_docs_decodes_the_protobuf_form(world, server, q, is_sealed):
    page = (ROOT / "docs" / "subscribe.md").read_text()
    (world.path / "client.py").write_text(re.search(r"```python\n(.*?)```", page, re.S).group(1))
    (world.path / "batch.proto").write_bytes((ROOT / "proto" / "batch.proto").read_bytes())
    world.run(["protoc", "--python_out=.", "batch.proto"], cwd=world.path)

    rng = random.Random(1)
    values = [-2**63, 2**63 - 1, 0, -1.5, True, False, "grüß", ""]
    events = [{"time": T0 + 1000 * n - rng.randrange(3000), "host": f"web{n % 3}",
               "name": rng.choice(["keep", "é", "drop"]),
               **rng.choice([{"kind": "span", "dur": rng.randrange(2**50)}, {"kind": "mark"},
                             {"kind": "counter", "value": rng.choice(values[:4])}]),
               **rng.choice([{}, {"attrs": {"a": rng.choice(values), "n": n}}])}
              for n in range(3000)]
    store(server, events[:1], events[1:2000], events[2000:])
    if is_sealed:
        seal(server)
    url = server.address(PATH, format="proto", from_="0", q=q).replace("http", "ws", 1)
    client = world.spawn([sys.executable, "client.py", url], cwd=world.path, stdout=subprocess.PIPE)
    expected = [event for event in events if not q or event["name"] != "drop"]
    assert [json.loads(client.stdout.readline()) for _ in expected] == expected


def test_bytes_after_a_request_for_sse_are_ignored_and_the_server_rests(server):
    def is_resting():
        return cpu_seconds_in(server.pid, 0.2) == 0

    with server.connect(f"GET {PATH} HTTP/1.0\r\n\r\n\r\n".encode()) as client:
        with client.makefile("rb") as lines:
            messages = (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))
            assert next(messages)["events"] == []
            wait_for(is_resting, "the server to rest", timeout=20)

            # More than the sockets hold, so that the server has unsent bytes.
            store(server, *(numbered(100 * i, 100, padding=4000) for i in range(20)))
            wait_for(is_resting, "the sockets to fill", timeout=20)
            client.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            wait_for(is_resting, "the server to rest again", timeout=20)
            got = []
            while len(got) < 2000:
                got += numbers(next(messages)["events"])
    assert got == list(range(2000))
