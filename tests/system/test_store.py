"""Rolling, retention, recovery and a full disk, on a real server."""

import datetime
import os
import re
import stat

import pytest
import websockets

from disks import disk_usage, take_room
from harness import wait_for
from wire import RECORD_FRAME, T0, Link, losses, numbered, numbers, records, store

RECORD_COLUMN = 35


def segments(server):
    return server.get("/api/v1/segments")["segments"]


def files(server):
    return sorted((server.data / "segments").iterdir())


def fill(server, frames, first=0):
    """Frames of 10 events and about 10 KiB."""
    store(server, *(numbered(first + 10 * i, 10, padding=1000) for i in range(frames)))


def corrupt_record(path, number, kind=RECORD_FRAME):
    data = bytearray(path.read_bytes())
    offset, size, _ = [record for record in records(data) if record[2] == kind][number]
    data[offset + size // 2] ^= 0x40
    path.write_bytes(data)


def test_segments_roll_by_size_under_one_naming_scheme_and_are_private(world):
    server = world.server(roll_size="64KiB")
    fill(server, 40)
    server.await_sealing()
    listed = segments(server)
    assert [s["name"] for s in listed] == [path.name for path in files(server)]
    assert [s["state"] for s in listed] == ["closed"] * (len(listed) - 1) + ["active"]
    assert len(listed) >= 6 and sum(s["events"] for s in listed) == 400
    for segment, path in zip(listed, files(server)):
        assert re.fullmatch(r"\d{20}\.seg", path.name) and int(path.stem) == segment["position"]
        assert segment["bytes"] == path.stat().st_size <= 64 << 10
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o77 == 0 for path in server.data.rglob("*"))
    assert numbers(server.events()) == list(range(400))
    world.tailrace("verify", server.data)


def test_an_idle_segment_rolls_by_age_and_then_nothing_is_written(world):
    server = world.server(roll_every="200ms")
    marks = (server.data / "marks").read_bytes()
    fill(server, 1)
    wait_for(lambda: (server.data / "marks").read_bytes() != marks, "the roll")
    server.await_sealing()
    assert [s["state"] for s in segments(server)] == ["closed"]
    before = {path: path.stat().st_mtime_ns for path in server.data.rglob("*")}

    # Another server with the same setting is the clock: it rolls three times meanwhile.
    clock = world.server(data=world.path / "clock", roll_every="200ms")
    for _ in range(3):
        fill(clock, 1)
        wait_for(lambda: segments(clock)[-1]["state"] == "closed", "a roll")
    assert {path: path.stat().st_mtime_ns for path in server.data.rglob("*")} == before


def test_the_whole_directory_stays_within_keep_size(world):
    server = world.server(roll_size="64KiB", keep_size="1MiB")
    with Link(server) as link:
        for i in range(250):
            link.store(numbered(10 * i, 10, padding=1000))
            assert disk_usage(server) <= 1 << 20
    assert disk_usage(server) > 800 << 10
    kept = numbers(server.events())
    assert kept[0] > 0 and kept == list(range(kept[0], 2500))

    server.stop()
    server.start(keep_size="256KiB")
    assert disk_usage(server) <= 256 << 10
    assert numbers(server.events())[-1] == 2499


def test_keep_for_empties_an_idle_store_and_it_still_knows_what_it_had(world):
    server = world.server(keep_for="500ms")
    with Link(server) as link:
        source, first = link.source, link.source.frame(numbered(0, 10))
        link.up(frame=first)
        link.await_ack(source)
    wait_for(lambda: not files(server), "retention")
    server.kill()
    server.start(keep_for="1h")
    with Link(server) as link:
        link.source = source
        link.up(frame=first)
        link.store(numbered(10, 10))
    assert numbers(server.events()) == list(range(10, 20))
    assert segments(server)[0]["position"] == 10


def test_a_directory_that_another_server_holds_is_refused(world, server):
    second = world.tailrace("server", "--data", server.data, "--listen", "127.0.0.1:0", check=False)
    assert second.returncode == 1 and "in use by another server" in second.stderr
    fill(server, 1)


@pytest.mark.parametrize("option", ["--roll-size", "--keep-size", "--roll-every", "--keep-for"])
def test_a_limit_of_zero_is_refused_by_name(world, option):
    result = world.tailrace("server", "--listen", "127.0.0.1:0", option, "0", check=False)
    assert result.returncode == 2 and option in result.stderr


def test_a_torn_tail_is_cut_and_costs_nothing(world, server):
    fill(server, 3)
    server.kill()
    path = files(server)[0]
    path.write_bytes(path.read_bytes() + path.read_bytes()[100:5000])
    assert "torn" in world.tailrace("verify", server.data, check=False).stdout
    server.start()
    fill(server, 1, first=30)
    assert [event.get("value") for event in server.events()] == list(range(40))
    assert "torn tail" in server.log()
    world.tailrace("verify", server.data)


def test_corrupt_segments_never_stop_start_up_and_the_books_balance(world):
    server = world.server(roll_size="64KiB")
    fill(server, 60)
    server.await_sealing()
    listed = segments(server)
    server.kill()
    paths = files(server)
    corrupt_record(paths[0], 1, RECORD_COLUMN)
    os.truncate(paths[2], 15000)
    paths[4].unlink()
    paths[6].write_bytes(os.urandom(30000))
    corrupt_record(paths[-1], -1)
    (server.data / "marks").write_bytes(b"nonsense")
    # The sealed ones are a single block each. The last was open, and loses only its frame.
    lost = {**{i: listed[i]["events"] for i in [0, 2, 4, 6]}, len(paths) - 1: 10}
    assert world.tailrace("verify", server.data, check=False).returncode == 1

    server.start()
    fill(server, 1, first=600)
    events = server.events()
    in_order = [("segment_corrupt", count) for count in lost.values()]
    assert sorted(losses(events)) == sorted(in_order)
    assert len(set(numbers(events))) == len(numbers(events)) == 610 - sum(lost.values())
    streamed = server.subscribe(from_="0").take(len(events))
    assert (numbers(streamed), losses(streamed)) == (numbers(events), in_order)
    damage = {i: s["damage"]["lost"] for i, s in enumerate(segments(server)) if "damage" in s}
    assert damage == lost
    assert segments(server)[4]["state"] == "missing"
    assert all(paths[i].name in server.log() for i in lost)


def test_damage_under_a_running_server_is_found_by_its_readers(world):
    server = world.server(roll_size="64KiB")
    fill(server, 20)
    server.await_sealing()
    listed = segments(server)
    corrupt_record(files(server)[1], 1, RECORD_COLUMN)
    files(server)[2].unlink()
    corrupt_record(files(server)[-1], 0)
    lost = [listed[1]["events"], listed[2]["events"], 10]
    streamed = server.subscribe(from_="0").take(200 - sum(lost) + 3)
    assert losses(streamed) == [("segment_corrupt", count) for count in lost]
    assert streamed[listed[0]["events"]]["kind"] == "loss"
    assert server.events("kind=loss") == [event for event in streamed if event["kind"] == "loss"]
    assert [s["damage"]["lost"] for s in segments(server) if "damage" in s] == lost
    [group] = server.get("/api/v1/stats", q="kind=counter")["groups"]
    assert (group["count"], server.get("/api/v1/stats")["lost"]) == (200 - sum(lost), sum(lost))


def test_damage_to_a_column_that_ranking_does_not_read_still_gives_a_whole_answer(server):
    store(server, numbered(0, 300, name="old"))
    server.stop()
    store(server.start(), numbered(300, 300, name="new", padding=8))
    server.stop()
    server.start().await_sealing()
    corrupt_record(files(server)[1], -1, RECORD_COLUMN)
    answer = server.get("/api/v1/events", q="kind=counter", limit=100)
    assert numbers(answer["events"]) == list(range(299, 199, -1)) and answer["lost"] == 300


def test_damage_to_a_draft_costs_nothing_once_it_is_found(server):
    store(server, numbered(0, 20000))
    draft = wait_for(lambda: next(server.data.rglob("*.draft"), None), "the draft")
    wait_for(lambda: draft.stat().st_size > 0, "its first block")
    with open(draft, "r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(bytes([draft.read_bytes()[-1] ^ 1]))
    assert numbers(server.events()) == list(range(20000))
    server.stop()
    server.start().await_sealing()
    assert numbers(server.events()) == list(range(20000))


def test_strings_that_recur_from_block_to_block_are_shared(server, chance):
    texts = [chance.randbytes(1000).hex() for _ in range(600)]
    events = [{"time": T0 + n, "attrs": {"sql": chance.choice(texts)}} for n in range(30000)]
    store(server, events, events, events, events)
    [frames] = segments(server)
    server.stop()
    server.start().await_sealing()
    assert segments(server)[0]["bytes"] < 0.7 * frames["bytes"]
    assert len(server.get("/api/v1/values", field="sql")["values"]) == 600


def test_a_segment_that_sealing_would_swell_stays_as_it_is_and_costs_no_other(world):
    server = world.server(keep_size="4MiB")
    store(server, numbered(0, 1000))
    server.stop()
    events = [{"time": T0 + n, "attrs": {f"k{n % 5000}": n}} for n in range(30000)]
    store(server.start(), events)
    server.stop()
    store(server.start(), numbered(1000, 1000))
    server.stop()
    server.start()
    wait_for(lambda: segments(server)[-1]["sealed"], "sealing")
    assert [(s["events"], s["sealed"]) for s in segments(server)] == [
        (1000, True), (30000, False), (1000, True)]
    assert "less room as they are" in server.log()


def minute(number):
    """In Unix seconds, and in the past."""
    return T0 // 10**9 - 10**8 + 60 * number


@pytest.mark.parametrize("damage, roll_size, lost_minute", [
    ("corrupt", "1MiB", 3), ("corrupt while open", "1MiB", 3), ("missing", "1KiB", 3),
    ("missing", "1KiB", 6), ("truncated", "1KiB", 0), ("truncated", "1KiB", 3),
    ("truncated", "1KiB", 6)])
def test_every_range_that_meets_a_hole_gets_its_loss(world, damage, roll_size, lost_minute):
    server = world.server(roll_size=roll_size)
    store(server, *(numbered(10 * i, 10, padding=100, time=minute(i) * 10**9) for i in range(7)))
    (server.kill if damage == "corrupt while open" else server.stop)()
    if damage == "missing":
        files(server)[lost_minute].unlink()
    elif damage == "truncated":
        os.truncate(files(server)[lost_minute], 200)
    else:
        corrupt_record(files(server)[0], lost_minute)

    start, end = minute(lost_minute) - 10, minute(lost_minute) + 10
    for _ in range(2):  # The second start reads the index that the first one wrote.
        server.start()
        for bounds in [{}, {"from_": start}, {"to": end}, {"from_": start, "to": end}]:
            events = server.events(limit=7, **bounds)
            assert losses(events) == [("segment_corrupt", 10)], bounds
            [text] = [event["time"] for event in events if event["kind"] == "loss"]
            time = datetime.datetime.fromisoformat(text[:19] + "+00:00").timestamp()
            assert bounds.get("from_", minute(-1)) <= time < bounds.get("to", minute(8)), bounds
        assert losses(server.subscribe(from_=start).take(1)) == [("segment_corrupt", 10)]
        far = {"to": minute(-1)} if lost_minute > 0 else {"from_": minute(2)}
        assert not losses(server.events(**far))
        server.stop()


def send_until_refused(server, first):
    """Returns the link's source, the frame that was turned down, and its first number."""
    with Link(server) as link:
        for number in range(first, first + 10000, 10):
            data = link.source.frame(numbered(number, 10, padding=1000))
            link.up(frame=data)
            try:
                link.await_ack(link.source)
            except websockets.ConnectionClosed as closed:
                assert closed.rcvd.code == 1011 and "No space left" in closed.rcvd.reason
                return link.source, data, number
    pytest.fail("the disk never filled")


@pytest.mark.root
def test_a_full_disk_acknowledges_nothing_and_heals_when_there_is_room(world):
    disk = world.tmpfs("disk", "1m")
    (disk / "other").write_bytes(bytes(700 << 10))
    server = world.server(data=disk / "data", roll_size="64KiB")
    source, refused, number = send_until_refused(server, 0)
    assert numbers(server.events()) == list(range(number))

    server.kill()
    # The next start would delete it, and so find room.
    for draft in server.data.rglob("*.draft"):
        draft.unlink()
    take_room(disk)
    server.start()
    assert numbers(server.events()) == list(range(number))
    assert send_until_refused(server, number)[2] == number

    (disk / "other").unlink()
    with Link(server) as link:
        link.source = source
        link.up(frame=refused)
        link.store(numbered(number + 10, 10))
    assert [event["value"] for event in server.events()] == list(range(number + 20))
    assert "works again" in server.log()
    server.stop()
    world.tailrace("verify", server.data)


@pytest.mark.root
def test_retention_frees_a_disk_too_full_for_the_marks(world):
    disk = world.tmpfs("disk", "1m")
    server = world.server(data=disk / "data")
    fill(server, 10)
    take_room(disk)
    server.kill()
    server.start(keep_for="100ms")
    wait_for(lambda: not files(server), "retention")
    server.kill()
    server.start(keep_for="1h")
    fill(server, 1)
    assert segments(server)[0]["position"] == 100


@pytest.mark.root
def test_a_frame_whose_sync_fails_is_neither_acknowledged_nor_shown(world):
    # The image is sparse, so a write succeeds in the page cache and only its sync finds no room.
    backing = world.tmpfs("backing", "16m")
    world.run(["mkfs.ext4", "-q", "-b", "4096", backing / "image", "64M"])
    server = world.server(data=world.mount("disk", "-o", "loop", backing / "image") / "data")
    with Link(server) as link:
        link.store(numbered(0, 10))
        take_room(backing)
        link.up(frame=link.source.frame(numbered(10, 100, padding=1000)))
        assert link.await_close()[0] == 1011
        assert link.marks == {link.source.stream: 1}
    assert "cannot sync" in server.log()
    assert numbers(server.events()) == list(range(10))


def test_segments_say_how_far_back_the_store_reaches(world):
    server = world.server(roll_size="16KiB", keep_size="256KiB", keep_for="1h")
    assert server.get("/api/v1/segments")["reach"] == {
        "events": 0, "removed": 0, "bytes": 0, "keep_size": 256 << 10, "keep_for": 3600 * 10**9}
    store(server, *(numbered(10 * i, 10, padding=500) for i in range(200)))

    def agrees():
        answer, events = server.get("/api/v1/segments"), server.events()
        return answer["reach"] == {
            **answer["reach"], "first_time": events[0]["time"], "last_time": events[-1]["time"],
            "events": len(events), "removed": 2000 - len(events),
            "bytes": sum(segment["bytes"] for segment in answer["segments"])} and len(events) < 2000

    wait_for(agrees, "retention to settle")


def test_an_old_import_does_not_make_the_store_seem_to_reach_further(world):
    server = world.server(roll_every="1m")
    server.import_events([{"name": "old", "time": "2001-01-01T00:00:00Z"}])
    answer = server.get("/api/v1/segments")
    since, arrival = (datetime.datetime.fromisoformat(time[:19]) for time in (
        answer["reach"]["since"], answer["segments"][0]["last_arrival"]))
    assert arrival - since == datetime.timedelta(minutes=1)
    assert answer["reach"]["first_time"].startswith("2001")
