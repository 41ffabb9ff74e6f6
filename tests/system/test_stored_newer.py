"""What a newer Tailrace wrote is refused with its name and both versions, and is left as it is."""

import struct
import tarfile

import pytest
import websockets
import xxhash

from harness import ROOT, wait_for
from stored.kept import FOREVER, unpack
from wire import (RECORD_FRAME, RECORD_MAGIC, Link, Socket, batch, link_pb2, numbered, numbers,
                  records, store)

NEWER = 9
SEALED = "segments/00000000000000000000.seg"
LEFT_OPEN = "segments/00000000000000016811.seg"


def with_checksum(data):
    """Of a record or a frame."""
    return data[:8] + struct.pack("<Q", xxhash.xxh3_64_intdigest(data[16:])) + data[16:]


def newer(data):
    """A record or a frame."""
    return with_checksum(data[:16] + struct.pack("<H", NEWER) + data[18:])


def with_newer_frame(record):
    start = record.index(b"TRFR")
    return with_checksum(record[:start] + newer(record[start:]))


def longer(record):
    """Newer, and with 4 KiB of a field that this version does not know."""
    meta = record[32:] + b"\xfa\x07\x80\x20" + bytes(4096)
    lengths = struct.pack("<II", len(meta), 0)
    check = struct.pack("<I", xxhash.xxh3_64_intdigest(lengths) & 0xffffffff)
    return newer(RECORD_MAGIC + record[8:20] + lengths + check + meta)


def rewrite(path, change, only_last_frame=False):
    """Changes its records, and returns what it then holds."""
    data = path.read_bytes()
    found = records(data)
    chosen = [each for each in found if each[2] == RECORD_FRAME][-1:] if only_last_frame else found
    pieces = {each: data[each[0]:each[0] + each[1]] for each in found}
    path.write_bytes(b"".join(change(piece) if each in chosen else piece
                              for each, piece in pieces.items()))
    return path.read_bytes()


def assert_names(text, name, ours=1):
    [line, *_] = [line for line in text.splitlines() if str(name) in line] or [text]
    assert str(name) in line and f"version {NEWER}," in line and f"version {ours}" in line, line
    assert "corrupt" not in text and "damaged" not in text


def assert_refuses(world, command, name, ours=1):
    result = world.tailrace(*command, check=False)
    assert result.returncode == 1
    assert_names(result.stderr, name, ours)


def assert_server_refuses(world, path, ours=1):
    data = world.path / "data"
    assert_refuses(world, ["verify", data], path, ours)
    assert_refuses(world, ["server", "--listen", "127.0.0.1:0", "--keep-for", FOREVER,
                           "--data", data], path, ours)


@pytest.mark.parametrize("name", ["marks", "synced", SEALED, LEFT_OPEN, "rules", "rules.counts",
                                  "recordings", "triggers", "snapshots", "snapshots.recent"])
def test_a_servers_file(world, name):
    unpack("data", world.path)
    path = world.path / "data" / name
    before = rewrite(path, newer)
    assert_server_refuses(world, path, ours=2 if name == SEALED else 1)
    assert path.read_bytes() == before


@pytest.mark.parametrize("change", [newer, with_newer_frame])
def test_a_frame_at_the_end_of_an_open_segment(world, change):
    unpack("data", world.path)
    path = world.path / "data" / LEFT_OPEN
    before = rewrite(path, change, only_last_frame=True)
    assert_server_refuses(world, path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("change", [newer, with_newer_frame])
def test_a_frame_inside_a_closed_segment_which_start_up_does_not_read(world, change):
    with tarfile.open(ROOT / "tests/system/stored/format-1.tar.gz") as archive:
        archive.extractall(world.path / "data")
    [path] = world.path.glob("data/segments/*")
    before = rewrite(path, change, only_last_frame=True)
    assert_refuses(world, ["verify", world.path / "data"], path)
    server = world.server(keep_for=FOREVER)
    status, body = server.request("/api/v1/stats")
    assert status >= 400
    assert_names(body.decode(), path)
    store(server, numbered(0, 3))
    server.stop()
    server.start()
    wait_for(lambda: server.segments()[1]["sealed"], "the sealer to pass it by")
    server.stop()
    assert_names(server.log(), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name, change", [
    ("clock", newer), ("memo", newer), ("memo", longer), ("notices", newer), ("plan", newer),
    ("spool/00000000000000000002.spool", newer)])
def test_a_collectors_file(world, server, name, change):
    unpack("host", world.path)
    path = world.path / "state" / name
    before = rewrite(path, change)
    assert_refuses(world, ["collector", "--url", server.url, "--state", world.path / "state"],
                   path.name if path.suffix else path)
    assert path.read_bytes() == before


def test_a_pool_waits_for_a_newer_collector_and_holds_up_no_other(world, server):
    run_dir = world.path / "run"
    unpack("host", world.path)
    [path] = run_dir.glob("*.pool")
    with open(path, "r+b") as pool:
        pool.seek(8)
        pool.write(struct.pack("<I", NEWER))
    before = xxhash.xxh3_64_digest(path.read_bytes())
    unpack("dotnet", run_dir)
    collector = world.collector(server, run_dir=run_dir, state=world.path / "new")
    collector.flush()
    collector.stop()
    assert_names(collector.log(), path.name)
    assert {event["service"] for event in server.events()} == {"dotnet"}
    assert xxhash.xxh3_64_digest(path.read_bytes()) == before


def test_a_frame_on_the_link_is_neither_taken_nor_refused_for_good(server):
    with Link(server, host="web7") as link:
        link.up(frame=link.source.frame(numbered(0, 1), version=NEWER))
        link.await_close()
    assert link.refusals == [] and not any(link.marks.values())
    assert server.events() == []
    assert_names(server.log(), "from web7")


def test_a_link_is_refused_unless_it_offers_this_version_too(world, server):
    url = server.ws_url + "/api/v1/ingest"
    with pytest.raises(websockets.InvalidStatusCode, match="400"):
        Socket(url, ["tailrace.v2"])
    [line] = [line for line in server.log().splitlines() if "tailrace.v2" in line]
    assert "127.0.0.1" in line and "tailrace.v1" in line
    with Socket(url, ["tailrace.v2", "tailrace.v1"]) as socket:
        assert socket.socket.subprotocol == "tailrace.v1"


def test_fields_that_the_link_has_gained_are_passed_by(server):
    unknown = b"\xfa\x07\x03new"
    with Link(server) as link:
        link.send(unknown)
        frame = link.source.frame(numbered(0, 3), body=batch(numbered(0, 3)) + unknown)
        link.send(link_pb2.Up(frame=frame).SerializeToString() + unknown)
        link.await_ack(link.source)
    assert numbers(server.events()) == [0, 1, 2]


@pytest.mark.parametrize("route, parameter", [("subscribe", "cursor"), ("events", "page")])
def test_a_cursor_or_a_page_token(world, server, route, parameter):
    token = unpack("data", world.path / "old")[parameter]
    status, body = server.request(f"/api/v1/{route}",
                                  **{parameter: f"{token[0]}{NEWER}{token[2:]}"})
    assert status == 400
    assert_names(body.decode(), parameter)
