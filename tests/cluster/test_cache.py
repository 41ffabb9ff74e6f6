"""The cache in front of a real S3."""

import random
import shutil

import pytest

from disks import take_room
from harness import open_files, wait_for
from probe import BUSY, INVALID, MIB, NOT_FOUND, digest, fails, probes_fixture  # noqa: F401
from relay import Relay

SIZE = 12 * MIB + 12345


@pytest.fixture(scope="module")
def original(s3, tmp_path_factory):
    """A file with what the object `big` has."""
    path = tmp_path_factory.mktemp("cached") / "big"
    path.write_bytes(random.Random(0).randbytes(SIZE))
    s3.put("cached/big", path.read_bytes())
    s3.put("cached/small", b"0123456789")
    yield path
    s3.delete("cached/big", "cached/small")
    path.unlink()


class Reader:
    def __init__(self, world, probe, original, seed):
        self.path = world.path / "cache"
        self.probe = probe
        self.original = original
        self.content = original.read_bytes()
        self.seed = seed

    def open(self, limit):
        self.probe.cache(self.path, limit)

    def requests(self):
        return self.probe.metric("s3_requests_total")

    def read(self, offset, size=1000):
        """Returns how many requests it took."""
        before = self.requests()
        assert (self.probe.read("big", SIZE, offset, size)
                == digest(self.content[offset:offset + size]))
        return self.requests() - before

    def in_threads(self, reads):
        return "read_in_threads", "big", self.original, 16, reads, self.seed

    def disk_bytes(self):
        return sum(path.stat().st_size for path in self.path.iterdir())


@pytest.fixture
def reader(world, probes, s3, original, chance):
    probe = probes(**s3.env)
    probe.bucket(s3.url("cached"))
    return Reader(world, probe, original, chance.randrange(1 << 30))


def test_every_range_is_right_and_a_second_read_needs_no_request(reader):
    ranges = [(0, 1), (MIB - 1, 2), (SIZE - 1, 1), (5 * MIB, MIB), (3 * MIB + 5, 7 * MIB),
              (0, SIZE)]
    reader.open(64 * MIB)
    assert all(reader.read(*part) > 0 for part in ranges)
    assert sum(reader.read(*part) for part in [*ranges, (SIZE, 0)]) == 0
    assert reader.probe.metric("s3_read_bytes_total") == reader.disk_bytes() == SIZE
    assert reader.probe.read("small", 10, 2, 3) == digest(b"234")
    fails(INVALID, "has no 2 bytes", reader.probe.read, "small", 10, 9, 2)


def test_threads_share_each_fetch_and_hold_no_files(reader):
    reader.open(64 * MIB)
    reader.probe.ask(*reader.in_threads(300))
    assert reader.probe.metric("s3_read_bytes_total") == SIZE
    assert not [path for path in open_files(reader.probe.process.pid).values()
                if path.startswith(str(reader.path))]


def test_a_scan_reads_ahead(reader):
    reader.open(1024 * MIB)
    # Of 1, 1, 2, 4, 4 and 1 pages.
    assert sum(reader.read(offset) for offset in range(0, SIZE, MIB // 2)) == 6


def test_what_was_read_longest_ago_goes_first(reader):
    reader.open(3 * MIB)
    pages = [0, 2, 4, 0, 6, 0, 4, 2]
    assert [reader.read(page * MIB) for page in pages] == [1, 1, 1, 0, 1, 0, 0, 1]
    assert reader.disk_bytes() == reader.probe.metric("cache_bytes") == 3 * MIB


@pytest.mark.parametrize("limit", [0, 1000, MIB, 5 * MIB + 1])
def test_a_small_cache_serves_all_and_keeps_to_its_limit(reader, limit):
    reader.open(limit)
    reader.probe.ask(*reader.in_threads(6))
    assert reader.read(0, SIZE) > 0
    assert reader.disk_bytes() <= limit


def test_it_starts_empty(reader):
    reader.open(64 * MIB)
    reader.read(0)
    reader.open(64 * MIB)
    assert reader.disk_bytes() == 0
    assert reader.read(0) == 1


def test_files_that_are_cut_or_wiped_are_fetched_again(reader):
    reader.open(64 * MIB)
    reader.read(0)
    for path in reader.path.iterdir():
        path.write_bytes(b"")
    assert [reader.read(0), reader.read(0)] == [1, 0]
    shutil.rmtree(reader.path)
    assert [reader.read(0), reader.read(0)] == [1, 0]
    assert reader.disk_bytes() == reader.probe.metric("cache_bytes") == MIB
    assert reader.probe.metric("cache_disk_failures_total") == 2


def test_without_a_directory_memory_stands_in(reader):
    reader.open(4 * MIB)
    shutil.rmtree(reader.path)
    reader.path.write_text("in the way")
    assert [reader.read(0), reader.read(0)] == [1, 0]
    reader.probe.ask(*reader.in_threads(6))
    assert "cannot write to the cache" in reader.probe.log()


@pytest.mark.root
def test_a_full_disk_gets_room_back_and_fails_no_read(world, reader):
    disk = world.tmpfs("disk", "8m")
    reader.path = disk / "cache"
    reader.open(64 * MIB)
    reader.read(0, 4 * MIB)
    take_room(disk)
    assert [reader.read(8 * MIB), reader.read(8 * MIB)] == [1, 0]
    assert shutil.disk_usage(disk).free == 2 * MIB
    assert "No space left" in reader.probe.log()
    reader.probe.ask(*reader.in_threads(20))


def test_a_failure_reaches_all_who_wait_and_is_not_kept(s3, reader):
    relay = Relay([s3.port])
    reader.probe.bucket(s3.url("cached", relay.port))
    reader.open(64 * MIB)
    reader.read(0)
    relay.silence()
    reader.probe.send(*reader.in_threads(50))
    wait_for(lambda: len(relay.connections) > 3, "requests")
    relay.refuse()
    fails(BUSY, "cannot read 'tests/cached/big' in S3", reader.probe.answer)
    assert reader.read(0) == 0
    relay.mend()
    reader.probe.ask(*reader.in_threads(50))
    fails(NOT_FOUND, "NoSuchKey", reader.probe.read, "none", 10, 0, 1)
    fails(NOT_FOUND, "ends before", reader.probe.read, "small", 11, 0, 1)
    relay.close()
