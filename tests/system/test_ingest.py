"""The collectors' link, spoken byte by byte."""

import asyncio
import contextlib
import time

import pytest

from harness import SANITIZED, descriptors, memory_kib, wait_for
from wire import Link, Source, batch, frame, link_pb2, losses, numbered, numbers


def up(**fields):
    return link_pb2.Up(**fields).SerializeToString()


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1:]


STREAM = b"s" * 16
GOOD = frame(STREAM, 1, 0, numbered(900, 3))
BAD_MESSAGES = {
    "text": ("hello", 1003, "binary"),
    "garbage": (b"\xff" * 100, 1007, "not a tailrace.Up"),
    "oversize": (bytes(3 << 20), 1009, "1MiB"),
    "oversize in pieces": ([bytes(300_000)] * 4, 1009, "1MiB"),
    "oversize frame": (up(frame=bytes(1_000_001)), 1009, "limit of 1000000"),
    "empty frame": (up(frame=b""), 1007, "shorter than its header"),
    "cut frame": (up(frame=GOOD[:-1]), 1007, "length"),
    "magic": (up(frame=flipped(GOOD, 0)), 1007, "magic"),
    "checksum": (up(frame=flipped(GOOD, 100)), 1007, "checksum"),
    "newer frame": (up(frame=frame(STREAM, 1, 0, numbered(900, 1), version=2)), 1007,
                    "upgrade the server: frame has version 2, and this Tailrace reads version 1"),
    "out of order": (up(frame=frame(STREAM, 5, 0, numbered(900, 1))), 1002, "out of order"),
    "sequence 0": (up(frame=frame(STREAM, 0, 0, numbered(900, 1))), 1007, "sequence 0"),
    "second hello": (up(hello={"host": "x"}), 1002, "Hello"),
    "short stream id": (up(skip={"stream": b"x", "next_sequence": 1}), 1007, "stream id"),
    "wordy": (up(skip={"stream": STREAM, "next_sequence": 9, "cause": "x" * 300}), 1009, "255"),
}


def test_a_bad_message_gets_a_clear_close_and_hurts_no_other_link(server):
    stored = 0
    with Link(server, host="good") as good:
        for name, (message, code, words) in BAD_MESSAGES.items():
            with Link(server, host=name) as bad:
                bad.up(frame=bad.source.frame(numbered(stored, 1)))
                bad.send(message)
                got_code, reason = bad.await_close()
                assert got_code == code and words in reason, (name, got_code, reason)
                assert bad.marks == {bad.source.stream: 1}, name
                assert not bad.refusals
            good.store(numbered(stored + 1, 1))
            stored += 2
    assert numbers(server.events()) == list(range(stored))
    assert "closing the link from checksum: frame has the wrong checksum" in server.log()


def test_a_link_must_begin_with_a_sound_hello(server):
    for message, code in [(up(frame=GOOD), 1002), (up(hello={"host": "x" * 256}), 1009)]:
        with Link(server, hello=False) as link:
            link.send(message)
            assert link.await_close()[0] == code
    assert server.events() == []
    assert server.get("/api/v1/hosts") == {"hosts": []}


def test_a_frame_refused_for_good_becomes_a_loss_and_blocks_nothing(server):
    with Link(server) as link:
        source = link.source
        link.up(frame=source.frame(numbered(0, 2)))
        link.up(frame=source.frame(numbered(2, 3), body=b"\x08\x03junk"))
        code, reason = link.await_close()
        assert code == 1007 and "refused frame 2" in reason
        assert [(r.stream, r.sequence) for r in link.refusals] == [(source.stream, 2)]
    with Link(server, host="db7") as link:
        link.source = source
        link.up(skip={"stream": source.stream, "next_sequence": 3, "next_tally": 5, "cause": "no"})
        link.store(numbered(5, 1))
    assert numbers(server.events()) == [0, 1, 5]
    assert losses(server.events("host=db7")) == [("no", 3)]


def test_frames_sent_on_two_links_at_once_and_after_a_crash_are_stored_once(server):
    source = Source()
    frames = [source.frame(numbered(10 * i, 10)) for i in range(200)]
    for _ in range(2):
        with Link(server) as one, Link(server) as other:
            for data in frames:
                one.up(frame=data)
                other.up(frame=data)
            one.await_ack(source)
            other.await_ack(source)
        assert numbers(server.events()) == list(range(2000))
        server.kill()
        server.start()


def test_pieces_unknown_fields_and_several_parts_in_one_message_are_taken(server):
    with Link(server, hello=False) as link:
        source = link.source
        source.sequence = 40
        link.up(hello={"host": "web1"}, skip={"stream": source.stream, "next_sequence": 41},
                frame=source.frame(numbered(0, 1)))
        unknown = b"\x7a\x03new"
        link.send(unknown)
        link.send(b"")
        link.send(up(frame=source.frame(numbered(1, 1))) + unknown)
        whole = up(frame=source.frame(numbered(2, 1000, padding=400)))
        link.send([whole[:1], whole[1:200_000], b"", whole[200_000:]])
        link.await_ack(source)
    events = server.events()
    assert numbers(events) == list(range(1002)) and not losses(events)


def test_a_sender_that_never_reads_its_acks_is_stored_in_bounded_memory(world):
    server = world.server(keep_size="8MiB")
    events = numbered(0, 100, padding=8000)
    body = frame(STREAM, 1, 0, events)[80:]
    with Link(server) as link:
        for _ in range(200):
            link.up(frame=link.source.frame(events, body=body))
        link.await_ack(link.source)
    assert server.get("/api/v1/hosts")["hosts"][0]["events"] == 20000
    assert SANITIZED or memory_kib(server.pid, "VmHWM") < 60 * 1024


@pytest.mark.long
def test_a_link_that_takes_longer_over_a_frame_than_any_keep_alive_hears_and_is_kept(server):
    with Link(server) as link:
        rest = link.begin(numbered(0, 100, padding=100))
        link.socket.pong = lambda _: asyncio.sleep(0)  # No pong can pass a half-sent message.
        deadline = time.monotonic() + 33
        while time.monotonic() < deadline:
            assert link.down() == link_pb2.Down()
            link.write(rest[:10])
            rest = rest[10:]
        link.write(rest)
        link.await_ack(link.source)
    assert numbers(server.events()) == list(range(100))


@pytest.mark.root
def test_a_link_that_waits_for_the_disk_hears_from_the_server(world):
    world.run(["mkfs.ext4", "-q", world.path / "image", "32M"])
    disk = world.mount("disk", "-o", "loop", world.path / "image")
    with Link(world.server(data=disk / "data")) as link:
        world.run(["fsfreeze", "--freeze", disk])
        try:
            link.up(frame=link.source.frame(numbered(0, 1)))
            assert link.down() == link_pb2.Down()
        finally:
            world.run(["fsfreeze", "--unfreeze", disk])
        link.await_ack(link.source)


@pytest.mark.long
def test_links_that_stall_in_a_message_take_bounded_memory_and_give_way(server):
    events = numbered(0, 120, padding=8000)
    body = batch(events)
    with contextlib.ExitStack() as stack:
        # Connecting comes first, since it may take as long as a message may stall.
        for link in [stack.enter_context(Link(server, host="stalled")) for _ in range(120)]:
            link.write(link.begin(events, body=body)[:-1])
            stack.callback(link.socket.transport.abort)  # It cannot say goodbye in mid-message.
        with Link(server) as healthy:
            healthy.store(numbered(120, 1))
            assert "stalled while" not in server.log(), "a small frame waits for nobody"
            healthy.store(events)
        assert "closing the link from stalled: its message stalled" in server.log()
        assert SANITIZED or memory_kib(server.pid, "VmHWM") < 100 * 1024
    assert numbers(server.events()) == list(range(121))


def test_more_half_received_messages_than_fit_at_once_all_finish(server):
    events = numbered(0, 120, padding=8000)
    body = batch(events)
    with contextlib.ExitStack() as stack:
        links = [stack.enter_context(Link(server)) for _ in range(100)]
        rests = [link.begin(events, body=body) for link in links]
        for link, rest in reversed(list(zip(links, rests))):
            link.write(rest)
        for link in links:
            link.await_ack(link.source)
    assert server.get("/api/v1/hosts")["hosts"][0]["events"] == 12000


def test_acks_of_many_streams_on_one_link_all_arrive(server):
    sources = [Source() for _ in range(3000)]
    with Link(server) as link:
        for source in sources:
            link.up(skip={"stream": source.stream, "next_sequence": 1})
        while len(link.marks) < len(sources):
            link.down()
    assert server.segments() == []


def test_closed_links_leave_no_descriptors(server):
    before = descriptors(server.pid)
    for _ in range(30):
        with Link(server) as link:
            link.send("bad")
    wait_for(lambda: descriptors(server.pid) == before, "the descriptors to be closed")
