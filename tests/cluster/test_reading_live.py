"""A subscriber gets each event of every partition once, whichever servers it moves between."""

import base64
import concurrent.futures
import contextlib
import itertools
import json
import struct
import time

import pytest
import websockets
import xxhash

from harness import PATIENCE_S, wait_for
from spread import Spread, await_bucket
from test_reading import READS
from test_subscribe import PATH, WebSocket, subscribe, take
from wire import numbers

COUNTERS = "kind=counter"


def hop(servers, cursor, **parameters):
    """Yields messages, each from the next server and the other transport."""
    for server, transport in zip(itertools.cycle(servers), itertools.cycle(["sse", "websocket"])):
        stream = subscribe(server, transport, cursor=cursor, **parameters)
        first, message = stream.message(), stream.message()
        stream.close()
        assert (first["cursor"], first["events"]) == (cursor, []) and "gap" not in first
        cursor = message["cursor"]
        yield message


def assert_each_once_and_each_host_in_order(events, expected):
    assert sorted(numbers(events)) == expected
    for host in {event["host"] for event in events}:
        own = numbers(event for event in events if event["host"] == host)
        assert own == sorted(own)


def refusal(server, **parameters):
    """The status and the message, which a WebSocket must get too, in place of its upgrade."""
    with concurrent.futures.ThreadPoolExecutor() as pool:
        plain = pool.submit(server.request, PATH, **parameters)
        with pytest.raises(websockets.InvalidStatusCode) as refused:
            WebSocket(server, **parameters)
    status, body = plain.result()
    assert refused.value.status_code == status
    return status, json.loads(body)["error"]["message"]


def assert_moving_gives_each_event_once(servers, spread, start, chance):
    events = []
    for turn, message in enumerate(hop(servers, start, q=COUNTERS)):
        assert "gap" not in message and len(message["cursor"]) <= 62
        events += message["events"]
        for _ in range(2 if turn < 12 else 0):
            spread.store_numbered(chance.randrange(7), chance.randint(1, 200), padding=200)
        if turn >= 12 and len(events) >= spread.count:
            break
    assert_each_once_and_each_host_in_order(events, list(range(spread.count)))


def assert_moving_with_a_rate_counts_each_event_once(servers, spread, start):
    sent, skipped = [], 0
    for message in hop(servers, start, q=COUNTERS, rate=100):
        sent += numbers(message["events"])
        skipped += message.get("skipped", 0)
        if len(sent) + skipped >= spread.count:
            break
    assert len(set(sent)) == len(sent) == spread.count - skipped and sent and skipped


def assert_no_read_is_answered(server):
    asks = {**READS, "segments": {}}
    with concurrent.futures.ThreadPoolExecutor(len(asks)) as pool:
        answers = {route: pool.submit(server.request, f"/api/v1/{route}", **parameters)
                   for route, parameters in asks.items()}
        status, message = refusal(server)
    assert status == 503 and "NATS" in message
    for route, answer in answers.items():
        status, body = answer.result()
        assert status == 503 and "NATS" in json.loads(body)["error"]["message"], (route, body)


def test_a_cut_off_server_sends_its_readers_to_others_between_which_they_may_move(cluster, chance):
    servers = cluster(partitions=7, roll_size="1MiB")
    spread = Spread(servers)
    cut = servers.add()
    servers.servers.remove(cut)
    stream = subscribe(cut, "websocket")
    start = stream.message()["cursor"]
    cut.to_nats.refuse()

    for partition in range(7):
        spread.store_numbered(partition, chance.randint(50, 200), frames=4, padding=200)
    await_bucket(servers)
    assert_moving_gives_each_event_once(servers, spread, start, chance)
    assert_moving_with_a_rate_counts_each_event_once(servers, spread, start)

    assert_no_read_is_answered(cut)
    with pytest.raises(websockets.ConnectionClosed) as closed:
        for _ in range(5):
            assert stream.message() == {"cursor": start, "events": []}
    assert closed.value.rcvd.code == 1013 and "NATS" in closed.value.rcvd.reason


def test_partitions_take_turns_also_for_subscribers_that_read_together(cluster):
    servers = cluster(1, partitions=4)
    spread = Spread(servers)
    # Each of the first three has several messages' worth.
    for partition, frames in enumerate([12, 6, 6, 1]):
        spread.store_numbered(partition, 100, frames, padding=1000)
    streams = {least: servers[0].subscribe(from_="0", q=f"{COUNTERS} value>={least}")
               for least in range(0, 1200, 100)}
    for least, stream in streams.items():
        messages = (m["events"] for m in iter(stream.message, None) if m["events"])
        events = [event for _ in range(8) for event in next(messages)]
        assert {event["host"] for event in events} == set(spread.hosts)
        events += take(stream, spread.count - least - len(events))
        assert_each_once_and_each_host_in_order(events, list(range(least, spread.count)))

    cursor = servers[0].subscribe().message()["cursor"]
    expected = [n for partition in range(4) for n in spread.store_numbered(partition, 2)]
    assert sorted(numbers(next(hop(servers, cursor))["events"])) == expected
    for stream in streams.values():
        assert sorted(numbers(take(stream, 8))) == expected


def one_further(cursor):
    """In the last partition, which must have fewer than 127 events."""
    body = bytearray(base64.urlsafe_b64decode(cursor[2:] + "==")[:-8])
    body[-1] += 1
    body += struct.pack("<Q", xxhash.xxh3_64_intdigest(bytes(body)))
    return cursor[:2] + base64.urlsafe_b64encode(body).decode().rstrip("=")


def test_a_server_that_is_behind_takes_a_newer_cursor_and_starts_now_after_all(cluster):
    servers = cluster(2, partitions=3)
    spread = Spread(servers)
    ahead, behind = servers
    for transport in ["sse", "websocket"]:
        behind.to_nats.silence()
        for partition in range(3):
            spread.store_numbered(partition, 5, server=ahead)
        cursor = ahead.subscribe().message()["cursor"]
        with concurrent.futures.ThreadPoolExecutor() as pool:
            from_now = pool.submit(behind.subscribe)
            pool.submit(lambda: (time.sleep(0.3), behind.to_nats.mend()))
            resumed = subscribe(behind, transport, cursor=cursor)
        expected = spread.store_numbered(1, 2, server=ahead)
        for stream in [from_now.result(), resumed]:
            assert stream.message()["cursor"] == cursor
            assert numbers(take(stream, 2)) == expected

    status, message = refusal(behind, cursor=one_further(ahead.subscribe().message()["cursor"]))
    assert status == 400 and "past the end" in message

    # Those that still wait are told of a stop.
    behind.to_nats.silence()
    with contextlib.closing(behind.connection()) as connection:
        connection.request("GET", PATH)
        assert behind.request("/healthz")[0] == 200
        behind.process.terminate()
        assert connection.getresponse().status == 503
    behind.to_nats.mend()
    assert behind.process.wait(PATIENCE_S) == 0


def test_a_gap_is_told_only_to_those_that_retention_overtook(cluster):
    servers = cluster(2, partitions=2, roll_size="64KiB", keep_size="512KiB")
    spread = Spread(servers)
    early = servers[0].subscribe().message()["cursor"]
    spread.store_numbered(1, 20, frames=40, padding=1000)
    late = servers[0].subscribe().message()["cursor"]
    newest = spread.store_numbered(0, 3)
    await_bucket(servers)

    def settled_reach():
        ours, theirs = (server.get("/api/v1/segments") for server in servers)
        closed_bytes = sum(s["bytes"] for s in ours["segments"] if s["state"] == "closed")
        is_settled = ours["reach"] == theirs["reach"] and closed_bytes <= 512 << 10
        return is_settled and ours["reach"]["removed"] > 0 and ours["reach"]

    reach = wait_for(settled_reach, "retention")
    assert reach["removed"] + reach["events"] == len(spread.events())
    kept = sorted(numbers(servers[0].events()))
    assert kept[0] > 0

    for start, has_gap, expected in [({"cursor": early}, True, kept), ({"from_": "0"}, False, kept),
                                     ({"cursor": late}, False, newest)]:
        stream = servers[1].subscribe(q=COUNTERS, **start)
        assert stream.message().get("gap", False) == has_gap
        events = []
        while len(events) < len(expected):
            message = stream.message()
            assert "gap" not in message
            events += message["events"]
        assert_each_once_and_each_host_in_order(events, expected)
