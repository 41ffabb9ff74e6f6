"""Large pools, many processes, many threads, many names."""

import shutil

import pytest

import scenarios
from harness import SANITIZED, descriptors, memory_kib, wait_for
from scenarios import Paused, assert_each_once, losses, numbers, pools
from skips import missing

PAGES_PER_MIB = 256


def run_dir_bytes(world):
    return sum(path.stat().st_blocks * 512 for path in world.run_dir.iterdir())


def assert_memory_grew_less_than(pid, before_kib, limit_kib):
    # A sanitizer keeps freed memory aside; there its leak check at exit does this job.
    assert SANITIZED or memory_kib(pid) - before_kib < limit_kib


@pytest.mark.long
@pytest.mark.parametrize("mib", [1, 257, 3072])
def test_a_pool_holds_exactly_sixteen_blocks_a_mebibyte(world, server, mib):
    if shutil.disk_usage(world.run_dir).free < (mib + 64) << 20:
        missing(f"{mib} MiB free in /dev/shm")
    # Each event takes a page, and no collector is there to free one.
    pages = mib * PAGES_PER_MIB
    Paused(world, "bulky", pages + 10, TAILRACE_POOL_SIZE=f"{mib}MiB")
    assert mib << 20 < run_dir_bytes(world) < (mib << 20) * 1.002 + (128 << 10)

    collector = world.collector(server)
    collector.flush()
    [process] = collector.status()["processes"]
    assert (process["blocks"], process["events"]) == (mib * 16, pages)
    assert losses(server) == {"pool_full": 10}
    for first in {0, pages * 2 // 3 - 50, pages - 100}:
        events = server.events(f"n>={first} n<{first + 100}")
        assert [event["attrs"] for event in events] == [
            {"n": n, "pad": "x" * 3899} for n in range(first, first + 100)]
    assert server.events('name=numbered not pad=~"^x{3899}$"') == []


def test_a_thousand_short_processes_leave_nothing_behind(world, server, collector):
    def run_processes(count):
        scenarios.run_many(world, count, "numbered", 1, 3)
        collector.flush()

    run_processes(100)
    before = (sorted(world.run_dir.iterdir()), run_dir_bytes(world))
    before_descriptors = descriptors(collector.pid)
    before_kib = memory_kib(collector.pid)
    run_processes(1000)
    assert (sorted(world.run_dir.iterdir()), run_dir_bytes(world)) == before
    wait_for(lambda: descriptors(collector.pid) <= before_descriptors)
    assert_memory_grew_less_than(collector.pid, before_kib, 1024)
    assert len(server.events("name=numbered")) == 3300
    assert len(server.events("name=process.exit clean=true")) == 1100


def test_ten_thousand_short_threads_leave_nothing_behind(world, server, collector):
    program = Paused(world, "short_threads", 1000)
    collector.flush()
    before = (run_dir_bytes(world), memory_kib(program.pid), memory_kib(collector.pid))
    for _ in range(10):
        program.step()
        collector.flush()
    assert run_dir_bytes(world) <= before[0] + (64 << 10)
    assert_memory_grew_less_than(program.pid, before[1], 64)
    assert_memory_grew_less_than(collector.pid, before[2], 1024)
    program.finish()
    assert_each_once(numbers(server, collector), 11000)
    assert pools(world.run_dir) == []


@pytest.mark.parametrize("threads", [2000, 5000])
def test_parked_threads_lose_nothing_in_the_default_pool(world, server, collector, threads):
    # More than the pool holds at once, and with 5,000 more threads than it has slots or pages.
    scenarios.run(world, "parked", threads, 600_000)
    assert_each_once(numbers(server, collector), 2 * threads + 600_000)
    assert len({event["tid"] for event in server.events("name=parked")}) == threads
    assert losses(server) == {}


@pytest.mark.long
def test_ten_million_distinct_names_stay_within_bounded_memory(world, server, collector):
    # A sanitizer's run does not measure memory. Each tenth still fills several batches.
    count = 2_000_000 if SANITIZED else 10_000_000
    program = Paused(world, "names", count, TAILRACE_POOL_SIZE="64MiB")
    collector.flush()
    pids = [program.pid, collector.pid, server.pid]
    before_kib = [memory_kib(pid) for pid in pids]
    for _ in range(9):
        program.step()
        collector.flush()
    for pid, kib in zip(pids, before_kib):
        assert_memory_grew_less_than(pid, kib, 16 << 10)
    assert run_dir_bytes(world) < 65 << 20
    assert collector.status()["processes"][0]["events"] == count
    assert len(server.events(f"name=name-0 or name=name-{count - 1}")) == 2
    assert losses(server) == {}
