"""The SDK is a guest: whatever the program does or meets, it is unharmed and goes on recording."""

import collections
import signal
import time

import pytest

import scenarios
from harness import wait_for
from scenarios import Paused, assert_each_once, count, losses, numbers, pools


def test_each_child_forked_from_busy_threads_gets_its_own_stream(world, server, collector):
    busy = int(scenarios.run(world, "forks", 100, TAILRACE_POOL_SIZE="256MiB"))
    collector.flush()
    [parent] = server.events("n=-1")
    by_pid = collections.defaultdict(list)
    for event in server.events("n>=0"):
        by_pid[event["pid"]].append(event["attrs"]["n"])
    assert len(by_pid) == 100 and parent["pid"] not in by_pid
    assert all(sorted(written) == list(range(300)) for written in by_pid.values())
    assert count(server, collector, f"name=busy pid={parent['pid']}") == busy
    assert [event["pid"] for event in server.events("name=forking")] == [parent["pid"]] * 100
    assert server.events("unfinished=true or kind=loss") == []
    assert len(server.events("name=process.start")) == 101


def test_a_child_does_not_keep_its_parents_pool_alive(world, server, collector):
    program = Paused(world, "daemon")
    assert program.process.wait() == 0
    collector.flush()
    assert pools(world.run_dir) == []
    program.release()
    assert program.process.stdout.read() == ""
    assert numbers(server, collector) == [0, 1]


def test_events_arrive_from_both_sides_of_an_exec(world, server, collector):
    scenarios.run(world, "exec")
    assert sorted(numbers(server, collector)) == list(range(-1, 1000))
    assert len({event["pid"] for event in server.events("name=process.start")}) == 1


def test_closing_every_descriptor_changes_nothing(world, server):
    collector = world.collector(server, flush_every="10ms")
    scenarios.run(world, "close_all", 100_000, ASAN_OPTIONS="detect_leaks=0")
    assert_each_once(numbers(server, collector), 100_000)
    assert [event["attrs"] for event in server.events("name=process.exit")] == [{"clean": True}]


@pytest.mark.root
def test_after_dropping_to_another_uid_the_pool_still_grows_and_wakes(world, server):
    collector = world.collector(server, flush_every="1h")
    collector.flush()
    program = Paused(world, "drop_uid", 100_000)
    program.step()
    wait_for(lambda: server.events("n=1"), "an early drain")
    program.finish()
    assert_each_once(numbers(server, collector), 100_001)


def test_signal_handlers_record_too_and_disturb_nothing(world, server, collector):
    signals = int(scenarios.run(world, "signals", 300_000, TAILRACE_POOL_SIZE="64MiB"))
    assert signals > 50
    assert_each_once(numbers(server, collector), 300_000)
    assert count(server, collector, "name=bare") == 300_000
    assert count(server, collector, "name=interrupted not h>=0") == 300_000
    assert count(server, collector, 'name="in handler"') == signals
    assert_each_once([event["attrs"]["h"] for event in server.events("name=handler")], signals)
    assert losses(server) == {}


def test_without_a_run_directory_the_sdk_is_off(world):
    missing = world.path / "missing"
    for scenario in [("numbered", 4, 100_000), ("kinds",), ("forks", 4)]:
        scenarios.run(world, *scenario, TAILRACE_RUN_DIR=str(missing))
    assert not missing.exists()


def test_a_limit_on_file_sizes_does_not_kill_the_program(world):
    scenarios.run(world, "file_limit", 1 << 20)
    assert pools(world.run_dir) == []


def test_events_before_there_is_address_space_for_a_pool_are_counted(world, server, collector):
    scenarios.run(world, "cramped")
    assert numbers(server, collector) == [1000]
    assert losses(server) == {"no_pool": 1000}


@pytest.mark.root
def test_a_program_that_locks_its_memory_records_and_locks_no_pool(world, server):
    scenarios.run(world, "locked")
    [pool] = pools(world.run_dir)
    assert pool.stat().st_blocks * 512 < 1 << 20
    assert numbers(server, world.collector(server)) == list(range(1000))


@pytest.mark.root
def test_a_full_run_directory_is_counted_loss_until_it_has_room(world, server):
    run_dir = world.tmpfs("run", "1m")
    collector = world.collector(server, run_dir=run_dir)
    collector.stop()
    early = Paused(world, "on_demand", 50_000, TAILRACE_RUN_DIR=str(run_dir))
    with pytest.raises(OSError):
        (run_dir / "filler").write_bytes(bytes(1 << 20))
    late = Paused(world, "on_demand", 100, TAILRACE_RUN_DIR=str(run_dir))
    scenarios.run(world, "kinds", TAILRACE_RUN_DIR=str(run_dir))

    world.run(["mount", "-o", "remount,size=16m", run_dir])
    collector.start()
    collector.flush()
    time.sleep(1.1)  # The SDK tries to create its pool once a second.
    early.step()
    late.step()
    early_numbers = numbers(server, collector, f"pid={early.pid}")
    assert early_numbers[-50_000:] == list(range(50_000, 100_000))
    assert numbers(server, collector, f"pid={late.pid}") == list(range(100, 200))
    assert losses(server) == {"run_dir_full": 100_000 - len(early_numbers), "no_pool": 100}


def test_a_stopped_collector_holds_nobody_up(world, server, collector):
    program = Paused(world, "on_demand", 400_000)
    collector.flush()
    collector.process.send_signal(signal.SIGSTOP)
    program.step()
    program.step()
    collector.process.send_signal(signal.SIGCONT)
    collector.flush()
    program.step()
    got = numbers(server, collector)
    assert got[-400_000:] == list(range(1_200_000, 1_600_000))
    assert losses(server) == {"pool_full": 1_600_000 - len(got)}


@pytest.mark.root
def test_two_processes_with_pid_1_stay_distinct(world, server, collector):
    namespace = ["unshare", "--pid", "--fork", "--kill-child"]
    first, second = [
        Paused(world, "on_demand", 10, prefix=namespace, TAILRACE_LABELS=f"container={name}",
               ASAN_OPTIONS="detect_leaks=0")
        for name in "ab"]
    collector.flush()
    assert [process["pid"] for process in collector.status()["processes"]] == [1, 1]
    first.finish()
    second.step()
    assert numbers(server, collector, "pid=1 container=a") == list(range(10))
    assert numbers(server, collector, "pid=1 container=b") == list(range(20))
    assert [e["labels"] for e in server.events("name=process.exit")] == [{"container": "a"}]
