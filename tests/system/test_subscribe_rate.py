"""A subscriber's `rate`. The bucket refills meanwhile, so these bound it by the time that passed;
tests/unit/server/test_throttle.c has the exact figures."""

import json
import time

import pytest

from test_subscribe import PATH, WebSocket, both_transports, subscribe
from wire import T0, Link, batch_pb2, losses, numbered, numbers, records, store


def account_for(stream, count):
    """Reads until `count` events are sent or skipped, and returns the messages."""
    messages = []
    while count > 0:
        messages.append(stream.message())
        assert messages[-1].get("skipped") != 0
        count -= len(messages[-1]["events"]) + messages[-1].get("skipped", 0)
    assert count == 0
    return messages


def events_of(messages):
    return [event for message in messages for event in message["events"]]


def sealed_server(world, events):
    server = world.server(roll_size="1KiB")
    store(server, events, [{"name": "last", "time": 0}])
    server.await_sealing()
    assert server.segments()[0]["sealed"]
    return server


@both_transports
def test_a_short_backlog_comes_whole(server, transport):
    store(server, *(numbered(50 * i, 50) for i in range(20)))
    messages = account_for(subscribe(server, transport, from_="0", rate=200), 1000)
    assert numbers(events_of(messages)) == list(range(1000))


@both_transports
def test_a_large_batch_is_sampled_evenly_and_the_rest_is_counted(server, transport):
    stream = subscribe(server, transport, rate=20, q="value>=1000")
    # Of the bucket's 100 tokens, 2 are kept for urgent events.
    store(server, numbered(0, 10800))
    got = numbers(events_of(account_for(stream, 9800)))
    assert got == list(range(got[0], 10800, 100)) and 1000 <= got[0] < 1100


def test_losses_and_unfinished_spans_are_preferred(server):
    events = numbered(0, 5000)
    events[7] = {"kind": "loss", "name": "pool_full", "value": 3}
    events[8] = {"kind": "span", "dur": 5, "unfinished": True}
    stream = server.subscribe(rate=1)
    store(server, events)
    got = events_of(account_for(stream, 5000))
    assert len(got) == 4 and losses(got) == [("pool_full", 3)]
    assert sum("unfinished" in event for event in got) == 1
    # The fifth token was kept for this.
    store(server, [{"kind": "loss", "name": "spool_full", "value": 9}])
    assert losses(events_of(account_for(stream, 1))) == [("spool_full", 9)]


@pytest.mark.parametrize("rate", [3, 400, 1000000])
def test_events_picked_from_sealed_blocks_are_whole(world, rate):
    events = numbered(0, 40000)
    for n, event in enumerate(events):
        event.update(name="ab"[n % 2], host=f"web{n % 7}", stack=[f"f{n % 5}"], id=f"{n + 1:x}",
                     attrs={"n": n, "text": f"t{n}", **({"rare": 1.5} if n % 3 else {})})
    server = sealed_server(world, events)
    wanted = {"q": "name=a n>=10", "from_": "2027-01-15T08:00:00.000001Z"}
    expected = {event["value"]: event for event in server.events(**wanted)}
    got = events_of(account_for(server.subscribe(rate=rate, **wanted), len(expected)))
    assert len(got) >= min(5 * rate - max(rate // 10, 1), len(expected))
    assert got == [expected[number] for number in sorted(set(numbers(got)))]


@pytest.mark.parametrize("first", [0, 20001])
def test_a_history_without_a_filter_is_counted_exactly(world, first):
    server = sealed_server(world, numbered(0, 60000))
    store(server, *(numbered(60000 + 10 * i, 10) for i in range(5)))
    stream = server.subscribe(rate=1, from_=f"2027-01-15T08:00:00.{first:09}Z")
    assert min(numbers(events_of(account_for(stream, 60050 - first)))) >= first


def test_a_block_with_a_damaged_column_comes_as_one_loss(world):
    server = sealed_server(world, numbered(0, 5000, padding=8))
    path, = server.data.rglob(server.segments()[0]["name"])
    server.stop()
    data = bytearray(path.read_bytes())
    offset, size, _ = max(records(data), key=lambda record: record[1])
    data[offset + size // 2] ^= 1
    path.write_bytes(data)
    server.start()
    got = events_of(account_for(server.subscribe(rate=10, from_="2020-01-01"), 1))
    assert losses(got) == [("segment_corrupt", 5000)]


def test_the_sum_is_exact_when_each_message_is_followed_by_a_resume(server):
    """The picks of a batch fill several messages, so cursors fall inside it."""
    store(server, *(numbered(1500 * i, 1500, padding=400) for i in range(3)))
    start, counted, skipped = {"from_": "0"}, 0, 0
    while counted < 4500:
        with WebSocket(server, rate=100, **start) as stream:
            stream.message()
            message = stream.message()
        before, start = counted, {"cursor": message["cursor"]}
        skipped += message.get("skipped", 0)
        counted += len(message["events"]) + message.get("skipped", 0)
        assert all(before <= number < counted for number in numbers(message["events"]))
        if counted < 4500:
            assert numbers(server.subscribe(**start).take(1))[0] == counted
    assert counted == 4500 and skipped > 0


@both_transports
def test_many_frames_make_few_messages_and_the_last_count_arrives(server, transport):
    began = time.monotonic()
    stream = subscribe(server, transport, rate=1)
    with Link(server) as link:
        for i in range(200):
            link.store(numbered(10 * i, 10))
    messages = account_for(stream, 2000)
    seconds = time.monotonic() - began
    assert 4 <= len(events_of(messages)) <= 5 + seconds
    assert sum(not message["events"] for message in messages) <= 2 + 11 * seconds


def test_a_stopping_server_sends_the_count_that_it_held_back(server):
    stream = server.subscribe(rate=1)
    with Link(server) as link:
        for i in range(10):
            link.store(numbered(10 * i, 10))
    server.stop()
    account_for(stream, 100)


def test_the_protobuf_form_counts_too(server):
    store(server, [{"time": T0}] * 1000)
    with WebSocket(server, format="proto", from_="0", rate=2) as stream:
        first, second = (batch_pb2.Delivery.FromString(stream.receive()) for _ in range(2))
    assert not first.HasField("skipped") and second.skipped == 991
    assert [batch_pb2.Batch.FromString(one).count for one in second.batches] == [9]


def test_a_bad_rate_is_refused(server):
    for rate in ["0", "-1", "1000001", "1.5", "fast"]:
        status, body = server.request(PATH, rate=rate)
        assert status == 400 and "from 1 to 1000000" in json.loads(body)["error"]["message"]
