"""The collector among bad pools, a bad spool and a bad link."""

import os
import random
import shutil
import signal
import struct
import time

import pytest
import xxhash

import scenarios
import wire
from harness import TAILRACE, memory_kib, wait_for
from scenarios import SCENARIO, Paused, assert_each_once, losses, numbers, pools


def assert_still_collects(world, server, collector):
    service = f"sound-{time.monotonic_ns()}"
    scenarios.run(world, "numbered", 1, 1000, TAILRACE_SERVICE=service)
    assert numbers(server, collector, f"service={service}") == list(range(1000))


def written_ranges(path):
    with open(path, "rb") as file:
        offset = 0
        while True:
            try:
                start = os.lseek(file.fileno(), offset, os.SEEK_DATA)
            except OSError:
                return
            offset = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            yield start, offset


def scribble(path, chance):
    """Mostly near the start of what is written, where the counts and offsets are."""
    ranges = list(written_ranges(path))
    with open(path, "r+b", buffering=0) as file:
        for _ in range(chance.choice([1, 10, 300])):
            start, end = chance.choice(ranges)
            page = chance.randrange(start, end, 4096)
            file.seek(page + chance.randrange(chance.choice([64, 512, 4088])))
            size = chance.choice([1, 2, 8])
            file.write(chance.choice([chance.randbytes(size), b"\xff" * size, bytes(size)]))


def test_scribbled_pools_harm_neither_the_collector_nor_other_programs(world, server):
    seed = int(os.environ.get("TAILRACE_TEST_SEED", "1"))
    print(f"TAILRACE_TEST_SEED={seed}")
    chance = random.Random(seed)
    collector = world.collector(server, flush_every="1h")
    for _ in range(60):
        before = set(pools(world.run_dir))
        program = Paused(world, "open_spans", 600, TAILRACE_POOL_SIZE="1MiB")
        [pool] = set(pools(world.run_dir)) - before
        if chance.random() < 0.5:
            collector.status()
        scribble(pool, chance)
        collector.flush()
        if pool.exists():
            scribble(pool, chance)
        program.kill()
        collector.flush()
    assert_still_collects(world, server, collector)
    # Only one whose version now reads as a newer one may stay.
    assert len(pools(world.run_dir)) <= collector.log().count("upgrade Tailrace")
    lost = losses(server)
    assert lost["pool_corrupt"] > 0 and "frame_refused" not in lost


@pytest.mark.parametrize("size", [0, 100, 1 << 20, -(15 << 20)])
@pytest.mark.parametrize("is_known", [True, False])
def test_a_truncated_pool_is_a_reported_loss(world, server, size, is_known):
    collector = world.collector(server, flush_every="1h")
    if not is_known:
        collector.stop()
    program = Paused(world, "on_demand", 10)
    if is_known:
        collector.flush()
    [pool] = pools(world.run_dir)
    os.truncate(pool, size if size >= 0 else pool.stat().st_size + size)
    program.kill()
    # An empty file is first given the time that a starting program needs to lock it.
    os.utime(pool, (0, 0))
    if not is_known:
        collector.start()
    assert_still_collects(world, server, collector)
    assert pools(world.run_dir) == []
    assert ("pool_corrupt" in losses(server)) == (is_known or size != 0)


def test_links_and_pipes_named_like_pools_are_left_alone(world, server):
    scenarios.run(world, "numbered", 1, 10)
    [pool] = pools(world.run_dir)
    target = world.path / "target"
    world.run(["cp", "--sparse=always", pool, target])
    pool.unlink()
    pool.symlink_to(target)
    os.mkfifo(world.run_dir / ("1" * 16 + ".pool"))
    (world.run_dir / ("2" * 16 + ".pool")).mkdir()
    (world.run_dir / "categories.new").symlink_to(target)
    (world.run_dir / "collector.sock").symlink_to(target)
    before = (target.stat().st_mode, target.read_bytes())

    collector = world.collector(server, flush_every="10ms")
    assert numbers(server, collector) == []
    assert_still_collects(world, server, collector)
    assert (target.stat().st_mode, target.read_bytes()) == before
    assert collector.log().count(f"'{pool.name}', which is not a regular file") == 1


def test_a_stopped_writer_holds_nobody_up_and_loses_nothing(world, server):
    collector = world.collector(server, flush_every="10ms")
    program = world.spawn([SCENARIO, "numbered", 4, 250_000, 2000],
                          env={"TAILRACE_POOL_SIZE": "64MiB"})
    wait_for(lambda: pools(world.run_dir))
    for _ in range(5):
        time.sleep(0.02)
        program.send_signal(signal.SIGSTOP)
        assert_still_collects(world, server, collector)
        program.send_signal(signal.SIGCONT)
    assert program.wait() == 0
    assert_each_once(numbers(server, collector, f"pid={program.pid}"), 1_000_000)


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x40
    path.write_bytes(data)


SPOOL_DAMAGE = {
    "middle": lambda path: flip(path, path.stat().st_size // 2),
    "last frame": lambda path: flip(path, -1),
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "first head": lambda path: flip(path, 30),
    "second head": lambda path: flip(path, 100),
    "torn append": lambda path: path.write_bytes(path.read_bytes() + b"\x89TRrec\r\n" + bytes(50)),
}


def spool_five_frames(world, server):
    server.stop()
    collector = world.collector(server)
    for first in range(0, 500, 100):
        collector.emit([{"name": "numbered", "attrs": {"n": n}} for n in range(first, first + 100)])
    collector.kill()
    [path] = (collector.state / "spool").iterdir()
    return collector, path


@pytest.mark.parametrize("damage", SPOOL_DAMAGE)
def test_a_corrupt_spool_keeps_what_is_intact_and_counts_the_rest(world, server, damage):
    collector, path = spool_five_frames(world, server)
    SPOOL_DAMAGE[damage](path)
    server.start()
    collector.start()
    lost = {"middle": 100, "last frame": 100, "cut short": 300}.get(damage, 0)
    assert len(set(numbers(server, collector))) == 500 - lost
    assert losses(server) == ({"spool_corrupt": lost} if lost else {})
    assert path.name in collector.log() and not path.exists()


def test_a_spool_of_noise_is_reported_once(world, server):
    collector, path = spool_five_frames(world, server)
    path.write_bytes(os.urandom(5000))
    (collector.state / "clock").write_bytes(os.urandom(100))
    server.start()
    for _ in range(2):
        collector.start().flush()
        collector.stop()
    [loss] = server.events()
    assert (loss["name"], loss["attrs"]) == ("spool_corrupt", {"at_least": True})


def test_with_nothing_to_send_it_sends_no_frame_and_writes_nothing(world, server):
    collector = world.collector(server, flush_every="10ms")
    Paused(world, "on_demand", 10)
    collector.flush()
    wait_for(lambda: not list((collector.state / "spool").iterdir()))

    def snapshot():
        paths = [*collector.state.rglob("*"), collector.state, *server.data.rglob("*")]
        return collector.status()["frames"], {path: path.stat().st_mtime_ns for path in paths}

    before = snapshot()
    time.sleep(2.5)
    collector.flush()
    assert snapshot() == before


@pytest.mark.long
def test_a_silent_server_is_given_up_and_found_again(world, server, collector):
    program = Paused(world, "on_demand", 1000)
    collector.flush()
    server.process.send_signal(signal.SIGSTOP)
    program.step()
    wait_for(lambda: not collector.status()["link"]["connected"], "the keep-alive to give up")
    server.process.send_signal(signal.SIGCONT)
    wait_for(lambda: collector.status()["link"]["connected"])
    assert_each_once(numbers(server, collector), 2000)


def test_an_absent_server_is_logged_once_and_then_counted(world, server):
    server.stop()
    collector = world.collector(server)
    before_kib = memory_kib(collector.pid)
    assert collector.ask("emit", input='{"name":"waiting"}\n').stderr == ""
    assert "cannot reach" in collector.ask("flush", "--timeout", "1s", check=False).stderr
    assert collector.log().count("cannot reach") == 1
    assert memory_kib(collector.pid) - before_kib < 8192
    collector.stop()
    assert "(repeated" in collector.log()


def test_a_proxy_in_the_environment_does_not_capture_the_link(world, server):
    world.env["http_proxy"] = "http://127.0.0.1:1"
    assert_still_collects(world, server, world.collector(server))


def test_a_deleted_run_directory_is_made_again(world, server):
    collector = world.collector(server, flush_every="10ms")
    survivor = Paused(world, "on_demand", 10)
    collector.flush()
    shutil.rmtree(world.run_dir)
    wait_for((world.run_dir / "collector.sock").exists)
    survivor.step()
    assert numbers(server, collector) == list(range(20))
    assert_still_collects(world, server, collector)


@pytest.mark.parametrize("shared", ["--state", "--run-dir"])
def test_a_second_collector_is_refused(world, server, collector, shared):
    places = {"--state": world.path / "other-state", "--run-dir": world.path / "other-run"}
    places[shared] = {"--state": collector.state, "--run-dir": collector.run_dir}[shared]
    flags = [word for pair in places.items() for word in pair]
    result = world.tailrace("collector", "--url", server.url, *flags, check=False)
    assert result.returncode == 1 and "in use by another collector" in result.stderr
    assert_still_collects(world, server, collector)


def rewrite_record(path, index, change):
    """Changes a record of a file, and gives it the right checksum."""
    data = bytearray(path.read_bytes())
    offset, size, _ = wire.records(data)[index]
    record = data[offset:offset + size]
    change(record)
    struct.pack_into("<Q", record, 8, xxhash.xxh3_64_intdigest(bytes(record[16:])))
    data[offset:offset + size] = record
    path.write_bytes(data)


VERSION_AT = 16
EVENTS_AT = 20


def rewrite_frame(path, number, field_at, value):
    def change(record):
        start = record.index(b"TRFR")
        struct.pack_into("<I", record, start + field_at, value)
        checksum = xxhash.xxh3_64_intdigest(bytes(record[start + 16:]))
        struct.pack_into("<Q", record, start + 8, checksum)

    rewrite_record(path, 2 + number, change)


def test_a_frame_that_the_server_refuses_is_a_loss_and_blocks_nothing(world, server):
    collector, path = spool_five_frames(world, server)
    for frame in [1, 4]:
        rewrite_frame(path, frame, EVENTS_AT, 7)
    server.start()
    collector.start()
    assert numbers(server, collector) == [*range(100), *range(200, 400)]
    assert losses(server) == {"frame_refused": 200}
    assert "is not its batch's" in collector.log()


def test_a_frame_too_new_for_the_server_waits_for_its_upgrade(world, server):
    collector, path = spool_five_frames(world, server)
    rewrite_frame(path, 1, VERSION_AT, 99)
    server.start()
    collector.start()
    wait_for(lambda: "version 99" in collector.log())
    collector.stop()
    rewrite_frame(path, 1, VERSION_AT, 1)
    collector.start()
    assert numbers(server, collector) == list(range(500))
    assert losses(server) == {}


def test_a_spool_of_a_newer_format_is_refused_by_name_and_kept(world, server):
    collector, path = spool_five_frames(world, server)
    rewrite_record(path, 0, lambda record: struct.pack_into("<H", record, 16, 2))
    before = path.read_bytes()
    result = world.tailrace("collector", "--url", server.url, "--state", collector.state,
                            check=False)
    assert result.returncode == 1
    assert path.name in result.stderr and "format version 2" in result.stderr
    assert path.read_bytes() == before


def test_a_kill_between_spooling_and_moving_the_cursors_repeats_nothing(world, server):
    server.stop()
    program = Paused(world, "open_spans", 1000)
    program.kill()
    [pool] = pools(world.run_dir)
    world.run(["cp", "--sparse=always", pool, world.path / "untouched"])
    collector = world.collector(server)
    wait_for(lambda: not pool.exists())
    collector.kill()
    world.run(["cp", "--sparse=always", world.path / "untouched", pool])

    server.start()
    collector.start()
    assert numbers(server, collector) == list(range(1000))
    assert len(server.events("unfinished=true")) == 4
    assert len(server.events("category=tailrace")) == 2
    assert pools(world.run_dir) == []


def test_emit_waits_for_a_small_spool_to_make_room(world, server):
    collector = world.collector(server, spool_size="256KiB")
    collector.flush()
    collector.emit([{"name": "numbered", "attrs": {"n": n, "noise": os.urandom(40).hex()}}
                    for n in range(20000)])
    assert numbers(server, collector) == list(range(20000))


FILE_DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "noise": lambda path: path.write_bytes(os.urandom(path.stat().st_size)),
    "headless end": lambda path: (flip(path, 100), flip(path, -1)),
}


@pytest.mark.parametrize("damage", FILE_DAMAGE)
@pytest.mark.parametrize("which", [0, 1, -1])
def test_a_wrecked_spool_file_is_counted_by_the_next_one(world, server, which, damage):
    server.stop()
    collector = world.collector(server, spool_size="128KiB")
    for first in range(0, 1200, 100):
        collector.emit([{"name": "numbered", "attrs": {"n": n, "noise": os.urandom(60).hex()}}
                        for n in range(first, first + 100)])
    collector.kill()
    files = sorted((collector.state / "spool").iterdir())
    assert len(files) >= 3
    FILE_DAMAGE[damage](files[which])
    # What one start finds out must still hold at the next.
    collector.start().stop()
    server.start()
    collector.start()
    missing = 1200 - len(set(numbers(server, collector)))
    assert missing >= 100
    if which == -1:
        assert {e["attrs"]["at_least"] for e in server.events("name=spool_corrupt")} == {True}
    else:
        assert losses(server) == {"spool_corrupt": missing}


@pytest.mark.root
def test_a_spool_that_may_not_be_read_is_not_taken_for_corrupt(world, server):
    collector, path = spool_five_frames(world, server)
    path.chmod(0)
    without_override = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    result = world.run([*without_override, TAILRACE, "collector", "--url", server.url,
                        "--state", collector.state], check=False)
    assert result.returncode == 1
    assert path.name in result.stderr and "Permission denied" in result.stderr
    server.start()
    assert numbers(server, collector.start()) == list(range(500))


def test_a_deleted_spool_directory_is_made_again(world, server, collector):
    shutil.rmtree(collector.state / "spool")
    assert_still_collects(world, server, collector)


def test_more_pools_than_descriptors_are_drained_in_turn(world, server):
    scenarios.run_many(world, 150, "numbered", 1, 10)
    world.spawn(["prlimit", "--nofile=100", TAILRACE, "collector", "--url", server.url])
    wait_for(lambda: not pools(world.run_dir))
    world.tailrace("flush")
    assert len(server.events("name=numbered")) == 1500
