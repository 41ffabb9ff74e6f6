"""Disks that fail and then mend. A failed sync leaves pages that can be read, but are not on the
disk, so nothing may rest on them."""

import contextlib
import itertools
import json
import os
import time

import pytest
import websockets

import scenarios
import wire
from disks import FaultyDisk, disk_usage, set_immutable
from harness import PATIENCE_S, flags, wait_for
from scenarios import Paused, assert_each_once, losses, numbers, pools

pytestmark = pytest.mark.root


@pytest.fixture
def disk(world):
    return FaultyDisk(world, "disk")


def test_a_restarted_server_acknowledges_no_frame_that_only_the_cache_has(world, disk):
    server = world.server(data=disk.path / "data")
    source = wire.Source()
    frames = [source.frame(wire.numbered(first, 10, padding=1000)) for first in (0, 10)]
    with wire.Link(server) as link:
        link.up(frame=frames[0])
        wait_for(lambda: link.down().acks)
        [segment] = (server.data / "segments").glob("*.seg")
        synced_bytes = segment.stat().st_size
        synced = (server.data / "synced").read_bytes()
        link.up(frame=frames[1])
        link.await_ack(source)
        server.kill()

    # As if it had been killed between writing the second frame and syncing it.
    tail = segment.read_bytes()[synced_bytes:]
    os.truncate(segment, synced_bytes)
    (server.data / "synced").write_bytes(synced)
    world.run(["sync", "--file-system", segment])
    disk.fail_syncs()
    with open(segment, "ab") as file:
        file.write(tail)
    refusal = world.tailrace("server", *flags(server.options), check=False, timeout=PATIENCE_S)
    assert "cannot sync" in refusal.stderr
    disk.mend_syncs()

    with wire.Link(server.start()) as link:
        link.up(frame=frames[1])
        link.await_ack(source)
    disk.cut_power(server)
    assert wire.numbers(server.start().events()) == list(range(20))
    world.tailrace("verify", server.data)


def test_a_spool_whose_sync_fails_takes_no_more_until_it_is_on_the_disk(world, server, disk):
    server.stop()
    collector = world.collector(server, state=disk.path / "state", flush_every="20ms")
    disk.fail_syncs()
    program = Paused(world, "on_demand", 5000)
    wait_for(lambda: "cannot sync the spool" in collector.log())
    refused = collector.ask("emit", input='{"name":"refused"}\n', check=False)
    assert refused.returncode == 1 and "cannot sync the spool" in refused.stderr
    program.step()
    wait_for(lambda: collector.status()["spool"]["full"])

    disk.mend_syncs()
    wait_for(lambda: not collector.status()["spool"]["full"])
    # The promise is that a frame is synced within two seconds.
    time.sleep(4)
    disk.cut_power(collector)
    server.start()
    assert_each_once(numbers(server, collector.start()), 10000)
    assert losses(server) == {}


def test_a_failing_disk_has_one_file_of_a_backlog_written_again_at_a_time(world, server, disk):
    server.stop()
    collector = world.collector(server, state=disk.path / "state", spool_size="64KiB")
    texts = [os.urandom(4000).hex() for _ in range(4)]
    for text in texts:
        collector.ask("emit", input=json.dumps({"name": "kept", "attrs": {"text": text}}) + "\n")
    collector.kill()

    # As if none of its files had reached the disk.
    contents = {path: path.read_bytes() for path in sorted((disk.path / "state/spool").iterdir())}
    for path in contents:
        os.truncate(path, 0)
    world.run(["sync", "--file-system", disk.path])
    disk.fail_syncs()
    for path, content in contents.items():
        path.write_bytes(content)
        os.utime(path, (0, 0))
    oldest, *others = contents
    collector.start()
    for _ in range(2):
        wait_for(lambda: oldest.stat().st_mtime > 0)
        os.utime(oldest, (0, 0))
    assert others and not any(path.stat().st_mtime for path in others)

    # The others are still due, and nothing is spooled until all are synced.
    disk.mend_syncs()
    wait_for(lambda: collector.ask("emit", input='{"name":"later"}\n', check=False).returncode == 0)
    disk.cut_power(collector)
    server.start()
    collector.start().flush()
    assert [event["attrs"]["text"] for event in server.events("name=kept")] == texts


def test_a_spool_that_cannot_be_synced_is_still_sent(world, server, disk):
    server.stop()
    collector = world.collector(server, state=disk.path / "state", flush_every="20ms")
    disk.fail_syncs()
    program = Paused(world, "on_demand", 5000)
    wait_for(lambda: "cannot sync the spool" in collector.log())
    program.step()
    server.start()
    assert_each_once(numbers(server, collector), 10000)
    assert losses(server) == {}


def test_what_a_full_disk_cost_is_reported_once_through_power_cuts(world, server, disk):
    server.stop()
    collector = world.collector(server, state=disk.path / "state", flush_every="20ms")
    disk.fill()
    scenarios.run(world, "numbered", 1, 500)
    wait_for(lambda: not pools(world.run_dir))
    disk.cut_power(collector)
    disk.make_room()
    server.start()
    for _ in range(2):
        collector.start().flush()
        assert [event["value"] for event in server.events("name=spool_full")] == [500]
        disk.cut_power(collector)


def test_a_segment_that_could_not_be_removed_goes_once_it_can(world, disk):
    server = world.server(data=disk.path / "data", keep_size="256KiB", roll_size="32KiB")
    batches = (wire.numbered(first, 10, padding=1000) for first in itertools.count(0, 10))
    wire.store(server, *itertools.islice(batches, 10))
    server.await_sealing()
    oldest = min((server.data / "segments").glob("*.seg"))
    set_immutable(oldest, True)
    with wire.Link(server) as link, contextlib.suppress(websockets.ConnectionClosed):
        for batch in itertools.islice(batches, 30):
            link.store(batch)
    assert "cannot remove" in server.log()

    set_immutable(oldest, False)
    wire.store(server, *itertools.islice(batches, 30))
    assert not oldest.exists() and disk_usage(server) <= 256 << 10
    server.stop()
    world.tailrace("verify", server.data)
