"""Written = stored + reported lost, through kills, power cuts and overflow."""

import os
import shutil
import struct
import time

import pytest

import scenarios
from disks import Disk
from harness import wait_for
from scenarios import SCENARIO, Paused, assert_each_once, losses, numbers, pools


@pytest.mark.long
def test_five_million_events_are_stored_once_through_twenty_kills(world, chance):
    server = world.server(roll_size="64KiB")
    collector = world.collector(server, flush_every="50ms")
    victims = [server, collector] * 10
    chance.shuffle(victims)
    program = Paused(world, "numbered", 4, 1_250_000, 1000, 20, TAILRACE_POOL_SIZE="256MiB")
    for victim in victims:
        # A twentieth of the events takes 62 ms or more, so each kill falls among them.
        wait_for(lambda: collector.status()["link"]["connected"])
        program.release()
        time.sleep(chance.uniform(0, 0.06))
        victim.kill()
        time.sleep(chance.uniform(0, 0.1))
        victim.start()
    program.finish()

    got = numbers(server, collector)
    assert_each_once(got, 5_000_000)
    for thread in range(4):
        own = [n for n in got if n // 1_250_000 == thread]
        assert all(a < b for a, b in zip(own, own[1:])), "a thread's events keep their order"
    assert losses(server) == {}
    assert len(server.get("/api/v1/segments")["segments"]) > 20
    assert [e["name"] for e in server.events("category=tailrace")] == [
        "process.start", "process.exit"]
    world.tailrace("verify", server.data)


def test_a_collector_killed_in_the_midst_of_draining_repeats_nothing(world, server, chance):
    collector = world.collector(server)
    collector.stop()
    scenarios.run(world, "numbered", 2, 1_000_000, TAILRACE_POOL_SIZE="128MiB")
    kills = 0
    while pools(world.run_dir) and kills < 100:
        collector.start()
        time.sleep(chance.uniform(0, 0.005))
        collector.kill()
        kills += 1
    collector.start()
    assert_each_once(numbers(server, collector), 2_000_000)
    assert losses(server) == {}


@pytest.mark.root
def test_acknowledged_events_survive_the_servers_power_cuts(world, chance):
    disk = Disk(world, "disk")
    server = world.server(data=disk.path / "var" / "data", roll_size="64KiB")
    collector = world.collector(server, flush_every="20ms")
    program = world.spawn([SCENARIO, "numbered", 2, 300_000, 20000])
    while program.poll() is None:
        time.sleep(chance.uniform(0.2, 0.6))
        disk.cut_power(server)
        server.start()
    collector.flush()
    # The collector has deleted what was acknowledged, so only the server's disk has it.
    wait_for(lambda: not list((collector.state / "spool").iterdir()))
    disk.cut_power(server)
    server.start()
    assert_each_once(numbers(server, collector), 600_000)
    assert losses(server) == {}


@pytest.mark.root
def test_a_spool_that_waits_for_the_server_survives_a_power_cut(world, server):
    disk = Disk(world, "disk")
    server.stop()
    collector = world.collector(server, state=disk.path / "state", flush_every="20ms")
    scenarios.run(world, "numbered", 1, 50000)
    wait_for(lambda: not pools(world.run_dir))
    # The promise is that a frame is synced within two seconds.
    time.sleep(4)
    disk.cut_power(collector)
    server.start()
    collector.start()
    assert_each_once(numbers(server, collector), 50000)


def test_a_collector_restored_from_an_old_copy_loses_nothing_new(world, server, collector):
    program = Paused(world, "on_demand", 1000)
    collector.flush()
    server.stop()
    program.step()
    collector.stop()
    old_copy = shutil.copytree(collector.state, world.path / "old-copy")
    assert list((old_copy / "spool").iterdir())

    server.start()
    for _ in range(2):
        collector.start()
        program.step()
        collector.flush()
        program.step()
        collector.kill()
        shutil.rmtree(collector.state)
        shutil.copytree(old_copy, collector.state)
    collector.start()
    program.finish()
    assert_each_once(numbers(server, collector), 6000)
    assert losses(server) == {}


def test_a_killed_program_loses_nothing_and_its_open_spans_arrive(world, server, collector):
    program = Paused(world, "open_spans", 1000)
    collector.flush()
    time.sleep(0.1)
    collector.flush()
    program.kill()

    assert_each_once(numbers(server, collector), 1000)
    spans = scenarios.by_name(server, collector, "kind=span")
    assert set(spans) == {"outer", "inner", "job", "waiting"}
    assert all(span["unfinished"] and span["dur"] > 100_000_000 for span in spans.values())
    assert spans["outer"]["attrs"] == {"user": "ada"}
    assert spans["inner"]["parent"] == spans["outer"]["id"]
    assert spans["waiting"]["thread"] == "waiter"
    assert server.events("name=process.exit")[0]["attrs"] == {"clean": False}
    assert pools(world.run_dir) == []


def test_a_program_killed_at_any_instruction_has_each_span_once(world, server, collector, chance):
    for _ in range(40):
        with open(world.path / "ended", "w+b", buffering=0) as ended:
            ended.truncate(8)
            program = world.spawn([SCENARIO, "until_killed", ended.fileno()],
                                  pass_fds=[ended.fileno()], env={"TAILRACE_POOL_SIZE": "1GiB"})
            while os.pread(ended.fileno(), 8, 0) == bytes(8):
                assert program.poll() is None
            time.sleep(chance.uniform(0, 0.001))
            program.kill()
            program.wait()
            [finished] = struct.unpack("q", ended.read(8))
        got = numbers(server, collector, f"pid={program.pid}")
        assert len(got) in (finished, finished + 1)
        assert_each_once(got, len(got))
    assert losses(server) == {}


def test_a_program_that_came_and_went_unseen_is_drained_later(world, server):
    before = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime())
    scenarios.run(world, "numbered", 2, 5000)
    assert len(pools(world.run_dir)) == 1
    collector = world.collector(server)
    assert_each_once(numbers(server, collector), 10000)
    own = server.events("category=tailrace", from_=before, to="now")
    assert [event["name"] for event in own] == ["process.start", "process.exit"]
    assert pools(world.run_dir) == []


def test_a_tiny_pool_counts_exactly_what_it_drops(world, server, collector):
    scenarios.run(world, "numbered", 12, 100_000, TAILRACE_POOL_SIZE="64KiB")
    got = numbers(server, collector)
    lost = losses(server)
    assert len(set(got)) == len(got) > 0
    assert lost["pool_full"] > 0 and set(lost) <= {"pool_full", "too_many_threads"}
    assert len(got) + sum(lost.values()) == 1_200_000
    assert collector.status()["losses"] == lost


def test_a_full_spool_counts_exactly_what_it_refuses(world, server):
    server.stop()
    collector = world.collector(server, spool_size="128KiB", flush_every="20ms")
    living = Paused(world, "on_demand", 20000, TAILRACE_POOL_SIZE="1MiB")
    written = 20000
    while not collector.status()["spool"]["full"]:
        living.step()
        written += 20000
    for _ in range(3):
        living.step()
        written += 20000
    # Ended programs must not pile up in the run directory meanwhile.
    for _ in range(3):
        scenarios.run(world, "numbered", 1, 7000)
        written += 7000
    wait_for(lambda: len(pools(world.run_dir)) == 1)
    noise = "".join(f'{{"name":"{os.urandom(50).hex()}"}}\n' for _ in range(1000))
    refused = collector.ask("emit", input=noise, check=False)
    assert refused.returncode == 1 and "spool is full" in refused.stderr
    assert sum(f.stat().st_size for f in (collector.state / "spool").iterdir()) <= 128 * 1024

    collector.kill()
    collector.start()
    server.start()
    stored = len(numbers(server, collector))
    lost = losses(server)
    assert lost["spool_full"] > 21000 and set(lost) <= {"spool_full", "pool_full"}
    assert stored + sum(lost.values()) == written


def test_ended_programs_do_not_pile_up_however_long_the_spool_is_full(world, server):
    server.stop()
    collector = world.collector(server, spool_size="64KiB", flush_every="10ms")
    # The second wave outlasts the room that is kept for loss events.
    for _ in range(2):
        scenarios.run_many(world, 100, "numbered", 1, 2000)
        wait_for(lambda: not pools(world.run_dir))
        collector.kill()
        collector.start()
    server.start()
    stored = len(numbers(server, collector))
    collector.kill()
    collector.start().flush()
    assert server.events("kind=loss service=scenario_static")
    assert server.events("kind=loss not pid>0")
    assert losses(server) == {"spool_full": 400_000 - stored}


def test_a_small_spool_loses_nothing_while_the_server_keeps_up(world, server):
    collector = world.collector(server, spool_size="64KiB")
    scenarios.run(world, "numbered", 1, 400_000)
    assert_each_once(numbers(server, collector), 400_000)


@pytest.mark.root
def test_a_full_disk_under_the_spool_is_a_full_spool(world, server):
    disk = world.tmpfs("disk", "1m")
    collector = world.collector(server, state=disk / "state", flush_every="20ms")
    with pytest.raises(OSError):
        (disk / "filler").write_bytes(bytes(2 << 20))
    program = Paused(world, "on_demand", 20000, TAILRACE_POOL_SIZE="1MiB")
    wait_for(lambda: collector.status()["spool"]["full"])
    program.step()
    server.stop()
    scenarios.run(world, "numbered", 1, 500)
    wait_for(lambda: len(pools(world.run_dir)) == 1)
    (disk / "filler").unlink()
    server.start()
    stored = len(numbers(server, collector))
    assert stored < 40000 and losses(server) == {"spool_full": 40500 - stored}
