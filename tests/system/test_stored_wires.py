"""Each end of the link and of the local socket understands what 0.1.0's other end sent."""

import contextlib
import json
import shutil
import struct
import time
import types

import pytest
import websockets

import flying
from harness import wait_for
from stored import story, wires
from stored.kept import FOREVER, like, unpack
from wire import Link, Socket, compile_schemas, link_pb2

[control_pb2] = compile_schemas("control")


@pytest.fixture
def captured(world):
    return unpack("wires", world.path / "wires")


def sent(link, way):
    return [bytes.fromhex(message[way]) for message in link["messages"] if way in message]


def name_of(frame):
    """Its stream and its sequence."""
    return struct.unpack_from("<16sQ", frame, 24)


def frames_in(ups):
    return [up.frame for up in ups if up.frame]


def test_a_server_takes_all_that_an_old_collector_sent(world, server, captured):
    link = captured["link"]
    ups = [link_pb2.Up.FromString(message) for message in sent(link, "up")]
    marks = {}
    with Socket(server.ws_url + link["path"], [link["subprotocol"]]) as socket:
        hello, *later = sent(link, "up")
        socket.send(hello)
        assert link_pb2.Down.FromString(socket.receive()).welcome.gives_orders
        for message in later:
            socket.send(message)
        while marks != dict(map(name_of, frames_in(ups))):
            down = link_pb2.Down.FromString(socket.receive())
            marks.update((ack.stream, ack.sequence) for ack in down.acks)

        [then] = link["hosts"]["hosts"]
        [host] = wait_for(lambda: [each for each in server.get("/api/v1/hosts")["hosts"]
                                   if each["processes"] and "flight" in each], "its reports")
        for member in ["host", "labels", "version", "processes"]:
            assert like(then[member], host[member]) == then[member]
        assert host["flight"]["bytes"] == 64 << 20
        [reading] = [up.clock for up in ups if up.HasField("clock")]
        assert abs(host["clock_offset"] + time.time_ns() - reading.wall_ns) < 3600 * 10**9
        snapshot = flying.await_only(server)
    assert snapshot["trigger"] == "slow" and snapshot["event"].items() >= story.CHECKOUT.items()
    assert server.events("service=jobs", frames="true") == story.SPOOLED
    # The server makes the mark of a trigger itself, and only for a fresh firing.
    assert server.events("not service=jobs not name=trigger") == [
        event for event in link["others"] if event["name"] != "trigger"]


def test_a_server_knows_the_frames_that_an_old_one_took(world):
    unpack("data", world.path)
    [*_, segment] = sorted(world.path.glob("data/segments/*.seg"))
    data = segment.read_bytes()
    start = data.rindex(b"TRFR")
    frame = data[start:start + struct.unpack_from("<I", data, start + 4)[0]]
    server = world.server(keep_for=FOREVER)
    with Link(server) as link:
        link.up(frame=frame)
        link.source.stream, link.source.sequence = name_of(frame)
        link.await_ack(link.source)
    assert server.events("service=jobs", from_=story.LEFT_OPEN[0]["time"],
                         frames="true") == story.LEFT_OPEN


def test_a_collector_follows_all_that_an_old_server_sent(world, captured):
    link = captured["link"]
    spooled = unpack("host", world.path)["frames"]
    old_frames = frames_in(map(link_pb2.Up.FromString, sent(link, "up")))[:spooled]
    welcome, *later = sent(link, "down")
    downs = [link_pb2.Down.FromString(message) for message in later]
    ups = []
    held = {}

    async def replay(socket):
        with contextlib.suppress(websockets.ConnectionClosed):
            async for message in socket:
                up = link_pb2.Up.FromString(message)
                ups.append(up)
                if up.HasField("hello"):
                    await socket.send(welcome)
                elif up.frame == old_frames[-1]:
                    for old, down in zip(later, downs):
                        # A part's receipt follows the part.
                        parts = [each.snapshot for each in down.orders.receipts if each.is_for_part]
                        held.update(dict.fromkeys(parts, old))
                        if not parts:
                            await socket.send(old)
                elif up.frame and up.frame not in old_frames:
                    # The old server never saw this start's stream.
                    ack = dict(zip(["stream", "sequence"], name_of(up.frame)))
                    await socket.send(link_pb2.Down(acks=[ack]).SerializeToString())
                for part in up.notices.parts:
                    await socket.send(held[part.snapshot])

    def has_its_receipts():
        notices = [up.notices for up in ups if up.HasField("notices")]
        parts = {part.snapshot for each in notices for part in each.parts}
        return (int(link["snapshot"]["id"], 16) in parts
                and not notices[-1].firings and not notices[-1].parts)

    with wires.serving(replay, link["subprotocol"]) as url:
        collector = world.collector(types.SimpleNamespace(url=url))
        wait_for(has_its_receipts, "its part of the snapshot, and nothing left to repeat")
        collector.flush()
        status = collector.status()
        collector.stop()
    assert frames_in(ups)[:spooled] == old_frames
    assert [up.clock.probe for up in ups if up.HasField("clock")] == [1]
    assert status["spool"]["frames"] == 0
    assert status["clock_offset"] == [d.clock_offset.ns for d in downs if d.clock_offset.ns][-1]
    assert [each["name"] for each in status["recordings"]] == ["", "cart", "search"]
    assert status["recordings"][2]["categories"] == "all,-cache"


def ask_as_before(collector, command):
    with contextlib.closing(wires.Local.to(collector.run_dir)) as local:
        assert local.their_greeting == wires.ANSWERING
        replies = [control_pb2.Reply.FromString(local.ask(bytes.fromhex(exchange["request"])))
                   for exchange in command["exchanges"]]
    assert [reply.error for reply in replies if reply.error] == []
    return replies[-1]


def test_a_collector_answers_the_requests_of_an_old_client(server, collector, captured):
    local = captured["local"]
    assert ask_as_before(collector, local["emit"]).progress.spooled == 1
    assert ask_as_before(collector, local["flush"]).progress.drained
    status = ask_as_before(collector, local["status"]).status
    assert (status.host, status.events) == ("web1", len(story.LAST_EMITTED))
    collector.flush()
    assert server.events() == story.LAST_EMITTED


def test_a_collector_knows_the_requests_that_an_old_one_took(world, server, captured):
    unpack("host", world.path)
    # Without the spool, only the memo says so.
    shutil.rmtree(world.path / "state/spool")
    collector = world.collector(server)
    assert ask_as_before(collector, captured["local"]["emit"]).progress.spooled == 0


@pytest.mark.parametrize("command", [["emit"], ["flush"], ["status", "--json"]], ids=" ".join)
def test_a_client_takes_the_replies_of_an_old_collector(world, captured, command):
    then = captured["local"][command[0]]
    reply = bytes.fromhex(then["exchanges"][-1]["reply"])
    with wires.answering(world.run_dir, lambda _: reply):
        output = world.tailrace(*command, input='{"name":"deploy"}\n').stdout
    old, new = (json.loads(text or "{}") for text in [then["output"], output])
    # It goes by the client's clock.
    for status in [old, new]:
        status.get("flight", {}).pop("reach", None)
    assert like(old, new) == old
