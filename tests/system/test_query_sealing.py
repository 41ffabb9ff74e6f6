"""Readers neither miss nor repeat an event while segments roll, are sealed and are removed."""

import concurrent.futures
import http.client
import json
import os
import re
import time

import pytest

from wire import T0, Link, Source, numbers, store

BLOCK = 16384
# Listings take one event in this many, so that they cross many segments quickly.
STRIDE = 50
SPARSE = "kind=counter"


def spans(chance, first, count):
    """An event's `time`, `dur` and `value` give its position. Its noise resists compression."""
    return [{"kind": "span" if n % STRIDE else "counter", "name": f"n{n % 3}", "time": T0 + n,
             "dur": n, "value": n, "attrs": {"noise": chance.getrandbits(24)}}
            for n in range(first, first + count)]


def run_of(found):
    """The range of positions that a sparse listing covers, which must have no hole or repeat."""
    assert found == list(range(found[0], found[-1] + 1, STRIDE))
    return range(found[0], found[-1] + STRIDE)


def read_stats(server, **parameters):
    answer = server.get("/api/v1/stats", **parameters)
    groups = answer["groups"]
    run = range(min(g["min"] for g in groups), max(g["max"] for g in groups) + 1)
    assert sum(g["count"] for g in groups) == len(run) and answer["lost"] == 0
    assert sum(g["sum"] for g in groups) == (run[0] + run[-1]) * len(run) // 2
    return run


def read_summaries(server):
    return read_stats(server, by="name")


def read_columns(server):
    return read_stats(server, q="noise>=0", of="value")


def read_one_page(server):
    return run_of(numbers(server.events(SPARSE, sort="dur")))


def read_pages(server):
    """The newest first, so that what retention removes between two pages leaves no hole."""
    return run_of(numbers(server.events(SPARSE, sort="-time", limit=300))[::-1])


def read_values(server):
    values = server.get("/api/v1/values", q=SPARSE, field="value", limit=250000)["values"]
    assert {entry["count"] for entry in values} == {1}
    return run_of(sorted(entry["value"] for entry in values))


def read_export(server):
    status, body = server.request("/api/v1/export", format="ndjson", q=SPARSE)
    assert status == 200, body
    return run_of(numbers(map(json.loads, body.splitlines())))


READERS = [read_summaries, read_columns, read_one_page, read_pages, read_values, read_export]


class Traffic:
    def __init__(self, server):
        self.server = server
        self.acknowledged = 0
        self.is_over = False

    def keep_reading(self, read):
        while not self.is_over:
            acknowledged = self.acknowledged
            try:
                run = read(self.server)
            except http.client.IncompleteRead:
                # An export that retention overtakes is cut, so that it cannot pass for whole.
                assert read is read_export and self.server.segments()[0]["position"] > 0
                continue
            oldest = self.server.segments()[0]["position"]
            assert run.start <= oldest and run.stop >= acknowledged, read.__name__

    def keep_resuming(self, cursor, total):
        """Takes one message with each connection."""
        expected = 0
        while expected < (self.acknowledged if self.is_over else total):
            stream = self.server.subscribe(q=SPARSE, cursor=cursor)
            has_gap = stream.message().get("gap")
            while not (message := stream.message())["events"]:
                assert not self.is_over or expected < self.acknowledged
                has_gap = has_gap or message.get("gap")
            stream.close()
            run = run_of(numbers(message["events"]))
            if has_gap or message.get("gap"):
                assert expected <= run.start and expected < self.server.segments()[0]["position"]
            else:
                assert run.start == expected
            expected, cursor = run.stop, message["cursor"]


@pytest.mark.long
@pytest.mark.parametrize("frame_events, frames, options", [
    (200, 300, {"roll_size": "4KiB"}),
    (200, 300, {"roll_size": "4KiB", "keep_size": "128KiB"}),
    (2000, 120, {"roll_size": "200KiB"}),
    (2000, 120, {"keep_size": "500KiB"}),
], ids=["small", "small-removed", "large", "large-removed"])
def test_every_answer_is_one_run_up_to_the_last_ack(world, chance, frame_events, frames, options):
    server = world.server(**options)
    traffic, source = Traffic(server), Source()
    made = [source.frame(spans(chance, n * frame_events, frame_events)) for n in range(frames)]
    cursor = server.subscribe().message()["cursor"]
    with Link(server) as link, concurrent.futures.ThreadPoolExecutor(len(READERS) + 1) as pool:
        def send(number):
            link.up(frame=made[number])
            while link.marks.get(source.stream, 0) <= number:
                link.down()
            traffic.acknowledged = (number + 1) * frame_events

        send(0)
        readers = [pool.submit(traffic.keep_reading, read) for read in READERS]
        readers.append(pool.submit(traffic.keep_resuming, cursor, frames * frame_events))
        try:
            for number in range(1, frames):
                send(number)
        finally:
            traffic.is_over = True
        for reader in readers:
            reader.result()
    server.await_sealing()
    oldest = server.segments()[0]
    assert oldest["sealed"] and (oldest["position"] > 0) == ("keep_size" in options)
    for read in READERS:
        assert read(server) == range(oldest["position"], frames * frame_events)


def test_cursors_and_page_tokens_from_before_sealing_hold_after_it(server, chance):
    total = 3 * BLOCK // 1000 * 1000
    live, cursors = server.subscribe(q=SPARSE), {}
    with Link(server) as link:
        for first in range(0, total, 1000):
            link.store(spans(chance, first, 1000))
            assert run_of(numbers(live.take(1000 // STRIDE))) == range(first, first + 1000)
            cursors[first + 1000] = live.cursor
    pages = {sort: server.get("/api/v1/events", q=SPARSE, sort=sort, limit=400)
             for sort in ["time", "-time", "dur", "-value"]}
    assert [segment["sealed"] for segment in server.segments()] == [False]
    server.stop()
    server.start().await_sealing()
    store(server, spans(chance, total, 1000))
    assert [segment["sealed"] for segment in server.segments()] == [True, False]

    for position, cursor in cursors.items():
        rest = range(position, total + 1000)
        stream = server.subscribe(q=SPARSE, cursor=cursor)
        assert run_of(numbers(stream.take(len(rest) // STRIDE))) == rest
        stream.close()
    for sort, page in pages.items():
        found = numbers(page["events"] + server.events(SPARSE, sort=sort, page=page["next"]))
        assert run_of(found[::-1] if sort[0] == "-" else found) == range(total)


def strays(server):
    names = [str(path.relative_to(server.data)) for path in server.data.rglob("*")]
    return [n for n in names if not re.fullmatch(r"marks|synced|segments(/\d{20}\.seg)?", n)]


def is_sealing(server):
    return any(name.endswith(".draft") for name in os.listdir(server.data / "segments"))


def test_kills_during_sealing_leave_each_event_once_and_no_stray_file(world, chance):
    server, source = world.server(roll_size="50KiB"), Source()
    total = kills = interruptions = 0
    while kills < 12 or interruptions < 6:
        assert kills < 100, "no kill found a seal under way"
        frames = [source.frame(spans(chance, total + 4000 * n, 4000)) for n in range(5)]
        total += 5 * 4000
        with Link(server) as link:
            for frame in frames:
                link.up(frame=frame)
            deadline = time.monotonic() + 1
            while not is_sealing(server) and time.monotonic() < deadline:
                time.sleep(0.0001)
            # On a fast disk, a seal is over within a millisecond.
            if kills % 2 == 0:
                time.sleep(10**chance.uniform(-4, -1.5))
            server.kill()
        kills += 1
        interruptions += is_sealing(server)
        world.tailrace("verify", server.data)
        server.start()
        with Link(server) as link:
            for frame in frames:
                link.up(frame=frame)
            link.await_ack(source)
        assert read_summaries(server) == read_columns(server) == range(total)
    print(f"{interruptions} of {kills} kills found a seal under way")
    server.stop()
    server.start().await_sealing()
    assert strays(server) == [] and not any("damage" in s for s in server.segments())
    for read in READERS:
        assert read(server) == range(total)
    world.tailrace("verify", server.data)
