"""Subscribers that share their reading of the log each get exactly what they would alone."""

import base64
import json
import pathlib
import signal
import struct

import zstandard

from test_store import RECORD_COLUMN, corrupt_record, files
from wire import T0, Link, batch, batch_pb2, losses, numbered, numbers


def subscribe_at_once(server, all_parameters):
    server.process.send_signal(signal.SIGSTOP)
    clients = [server.connect("GET {} HTTP/1.0\r\n\r\n".format(
        server.address("/api/v1/subscribe", **parameters).removeprefix(server.url)).encode())
        for parameters in all_parameters]
    server.process.send_signal(signal.SIGCONT)
    readers = [client.makefile("rb") for client in clients]
    server.world.streams += readers
    return [(line[5:] for line in reader if line.startswith(b"data:")) for reader in readers]


def values_in(encoded):
    batch = batch_pb2.Batch.FromString(encoded)
    column = batch.value
    size = batch.count * column.width
    planes = zstandard.decompress(column.planes, size) if size else b""
    value = column.origin
    for row in range(batch.count):
        item, = struct.unpack("<Q", planes[row::batch.count].ljust(8, b"\0"))
        value = value + (item >> 1 ^ -(item & 1)) if column.delta else column.origin + item
        yield value


def read(lines, parameters, count):
    """The values of the first `count` matches, less those that are skipped."""
    values = []
    while count > 0:
        if parameters["format"] == "proto":
            delivery = batch_pb2.Delivery.FromString(base64.b64decode(next(lines)))
            got = [value for batch in delivery.batches for value in values_in(batch)]
            skipped = delivery.skipped
        else:
            message = json.loads(next(lines))
            got, skipped = numbers(message["events"]), message.get("skipped", 0)
        values += got
        count -= len(got) + skipped
    assert count == 0
    return values


def test_any_mix_of_filters_forms_rates_and_places_gets_its_own_events(world, chance):
    server = world.server(roll_size="64KiB")
    cursors = {}
    total = 0

    def store_more(link, frames):
        nonlocal total
        for _ in range(frames):
            events = numbered(total, chance.choice([1, 30, 400, 3000]))
            link.store([{**event, "name": f"n{event['value'] % 7}"} for event in events])
            total += len(events)

    with Link(server) as link:
        for _ in range(6):
            cursors[total] = server.subscribe().message()["cursor"]
            store_more(link, 4)
        server.await_sealing()
        wishes = []
        for _ in range(60):
            first, name = chance.choice(list(cursors)), chance.choice([None, *range(7)])
            place = {"cursor": cursors[first]}
            if chance.random() < 0.4:
                first = chance.randrange(total)
                place = {"from_": f"{T0 // 10**9}.{first:09}"}
            rate = {"rate": 50} if chance.random() < 0.3 else {}
            wishes.append((first, name, {"q": "" if name is None else f"name=n{name}", **place,
                                         "format": chance.choice(["json", "proto"]), **rate}))
        streams = subscribe_at_once(server, [parameters for _, _, parameters in wishes])
        store_more(link, 20)
    for lines, (first, name, parameters) in zip(streams, wishes):
        expected = [n for n in range(first, total) if name in (None, n % 7)]
        got = read(lines, parameters, len(expected))
        kept = set(got) if "rate" in parameters else set(expected)
        assert got == [n for n in expected if n in kept], parameters


def live_seconds(server):
    tasks = pathlib.Path(f"/proc/{server.pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks
               if (task / "comm").read_text() == "live\n") / 10**9


def test_forty_subscribers_cost_far_less_than_forty_times_one(server):
    # Costly to decode, and cheap to filter.
    events = [{"name": "a", "attrs": {"text": f"{n}" * 20}} for n in range(5000)]
    body = batch(events)

    def cost_of(count):
        streams = subscribe_at_once(server, [{"q": "kind=counter"}] * count)
        for lines in streams:
            next(lines)
        before = live_seconds(server)
        with Link(server) as link:
            for _ in range(100):
                link.up(frame=link.source.frame(events, body=body))
            link.store(numbered(0, 1))
        assert all(read(lines, {"format": "json"}, 1) == [0] for lines in streams)
        return live_seconds(server) - before

    one = cost_of(1)
    assert cost_of(39) < 20 * one


def test_a_filter_that_stalls_on_some_frames_soon_holds_up_nobody_else(server):
    slow = server.subscribe(q=" or ".join([r'name=~"[ab]+[ac]+\\d"'] * 4))
    quick = server.subscribe(q="value=1")
    with Link(server) as link:
        for _ in range(2):
            link.store(numbered(2, 2000))
            link.store([{"name": "a" * 3000 + f"x{n}", "value": 1} for n in range(100)])
            quick.take(100)
            before = live_seconds(server)
            link.store(numbered(0, 1, name="ac1"))
            slow.take(1)
    # The second time, the slow one still had its work before it when the quick one was served.
    assert live_seconds(server) - before > 0.02


def test_each_is_told_of_a_hole_from_its_own_place_and_in_its_own_range(world):
    server = world.server(roll_size="1KiB")
    with Link(server) as link:
        link.store(*(numbered(100 * n, 100, padding=20) for n in range(3)))
    server.await_sealing()
    corrupt_record(files(server)[1], 1, RECORD_COLUMN)
    starts = [0, 50, 150, 250] * 5
    streams = subscribe_at_once(server, [{"from_": f"{T0 // 10**9}.{n:09}"} for n in starts])
    for lines, start in zip(streams, starts):
        events = []
        while 299 not in numbers(events):
            events += json.loads(next(lines))["events"]
        assert numbers(events) == [n for n in range(start, 300) if not 100 <= n < 200]
        assert losses(events) == [("segment_corrupt", 100)] * (start < 200)
